//! Colour to grey, rounding as libjpeg and libpng do.

/// The Y of a JPEG.
pub fn jpeg(rgb: [u8; 3]) -> u8 {
    let [red, green, blue] = rgb.map(u32::from);
    ((19595 * red + 38470 * green + 7471 * blue + (1 << 15)) >> 16) as u8
}

/// libpng's weights, times 2^15.
fn weigh([red, green, blue]: [u16; 3]) -> u32 {
    9797 * u32::from(red) + 19234 * u32::from(green) + 3737 * u32::from(blue)
}

fn weigh_and_round(rgb: [u16; 3]) -> u16 {
    ((weigh(rgb) + (1 << 14)) >> 15) as u16
}

/// The grey of a PNG's 8-bit samples, weighed as they are stored.
pub fn png(rgb: [u8; 3]) -> u8 {
    (weigh(rgb.map(u16::from)) >> 15) as u8
}

/// The 8-bit grey of a PNG's 16-bit samples, weighed as they are stored.
pub fn png_16(rgb: [u16; 3]) -> u8 {
    (weigh_and_round(rgb) >> 8) as u8
}

/// Weighs in linear light, for a PNG that declares its gamma.
pub struct Linear {
    to_linear: Vec<u16>,
    from_linear: Vec<u16>,
}

impl Linear {
    /// The low bits of a 16-bit sample that the tables ignore.
    const IGNORED_BITS: u32 = 5;

    /// `gamma` is a PNG's, times 100,000. `None` where libpng takes it for 1.
    pub fn new(gamma: u32, sixteen_bits: bool) -> Option<Self> {
        let reciprocal = |gamma: f64| (1e10 / gamma).round();
        let decoding = reciprocal(f64::from(gamma));
        let near_one = |gamma: f64| (95_000.0..=105_000.0).contains(&gamma);
        if gamma == 0 || near_one(f64::from(gamma)) && near_one(decoding) {
            return None;
        }
        let (last, white) = if sixteen_bits { (u16::MAX >> Self::IGNORED_BITS, 65535.0) } else { (255, 255.0) };
        let table = |gamma: f64| {
            let power = if near_one(gamma) { 1.0 } else { gamma * 1e-5 };
            (0..=last).map(|i| (white * libm::pow(f64::from(i) / f64::from(last), power)).round() as u16).collect()
        };
        Some(Self { to_linear: table(decoding), from_linear: table(reciprocal(decoding)) })
    }

    pub fn grey(&self, rgb: [u8; 3]) -> u8 {
        if rgb == [rgb[0]; 3] { rgb[0] } else { self.weigh(rgb.map(u16::from), 0) as u8 }
    }

    pub fn grey_16(&self, rgb: [u16; 3]) -> u8 {
        if rgb == [rgb[0]; 3] {
            // libpng sends pure greys through its 16-to-8-bit table, and this is that table in closed form.
            let last = u32::from(u16::MAX >> Self::IGNORED_BITS);
            let kept = u32::from(rgb[0] >> Self::IGNORED_BITS);
            return (kept * 65535).saturating_sub(32768 + 128 * last).div_ceil(257 * last) as u8;
        }
        (self.weigh(rgb, Self::IGNORED_BITS) >> 8) as u8
    }

    fn weigh(&self, rgb: [u16; 3], shift: u32) -> u16 {
        let linear = weigh_and_round(rgb.map(|sample| self.to_linear[usize::from(sample >> shift)]));
        self.from_linear[usize::from(linear >> shift)]
    }
}
