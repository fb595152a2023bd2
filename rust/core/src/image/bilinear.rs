//! `tf.image.resize`: each output pixel blends the four source pixels around its centre.
//!
//! For each output row, two source rows are blended, each pixel's left and right neighbours are copied out of the
//! result, and those two lists are blended. Both blends thus run over contiguous 16-bit values, which the compiler
//! vectorises on every target, and source rows that no output row needs are never read.
//!
//! Values have 8 fractional bits and weights 15 or 16, so the result is within 0.03 of TensorFlow's before it is rounded.

use super::pixels::Pixels;

/// Values copied for each pixel. One 8-byte move beats an exact copy, and the next pixel overwrites the excess.
const LANES: usize = 4;

#[derive(Default)]
pub struct Resizer {
    /// For each output pixel, where in `blended` its left neighbour starts.
    offsets: Vec<u32>,
    /// For each output sample, the share of its right neighbour.
    weights: Vec<u16>,
    blended: Vec<u16>,
    left: Vec<u16>,
    right: Vec<u16>,
}

impl Resizer {
    pub fn resize(&mut self, source: Pixels, height: usize, width: usize, out: &mut [u8]) {
        let channels = source.channels;
        self.offsets.clear();
        self.weights.clear();
        for (x, weight) in taps(source.width, width) {
            self.offsets.push((x * channels) as u32);
            self.weights.extend(std::iter::repeat_n(weight, channels));
        }
        // The last pixel's right neighbour is padding, and has no weight.
        self.blended.resize(source.width * channels + 2 * LANES, 0);
        self.left.resize(width * channels + LANES, 0);
        self.right.resize(width * channels + LANES, 0);

        for (row, (y, weight)) in out.chunks_exact_mut(width * channels).zip(taps(source.height, height)) {
            blend_rows(source.row(y), source.row((y + 1).min(source.height - 1)), weight, &mut self.blended);
            match channels {
                1 => self.gather::<1>(),
                2 => self.gather::<2>(),
                3 => self.gather::<3>(),
                _ => self.gather::<4>(),
            }
            blend_columns(&self.left, &self.right, &self.weights, row);
        }
    }

    fn gather<const CHANNELS: usize>(&mut self) {
        let len = self.offsets.len() * CHANNELS + LANES;
        let (blended, left, right) = (&self.blended[..], &mut self.left[..len], &mut self.right[..len]);
        for (x, &offset) in self.offsets.iter().enumerate() {
            let pair = &blended[offset as usize..offset as usize + CHANNELS + LANES];
            let at = x * CHANNELS;
            left[at..at + LANES].copy_from_slice(&pair[..LANES]);
            right[at..at + LANES].copy_from_slice(&pair[CHANNELS..]);
        }
    }
}

/// For each output position, the source position at or before it and the share of the next one. The arithmetic is
/// TensorFlow's, whose float32 rounding shows in large images.
fn taps(from: usize, to: usize) -> impl Iterator<Item = (usize, u16)> {
    let scale = from as f32 / to as f32;
    (0..to).map(move |i| {
        let centre = ((i as f32 + 0.5) * scale - 0.5).clamp(0.0, (from - 1) as f32);
        let before = centre as usize;
        (before, ((centre - before as f32) * 65536.0) as u16)
    })
}

fn blend_rows(upper: &[u8], lower: &[u8], weight: u16, out: &mut [u16]) {
    // Two products that fit 16 bits. One wide product compiles to 32-bit lanes on x86-64.
    let (coarse, fine) = ((weight >> 8) as i16, (weight >> 1 & 0x7f) as i16);
    for ((out, &upper), &lower) in out.iter_mut().zip(upper).zip(lower) {
        let step = i16::from(lower) - i16::from(upper);
        *out = (u16::from(upper) << 8).wrapping_add_signed(step.wrapping_mul(coarse).wrapping_add((step * fine) >> 7));
    }
}

fn blend_columns(left: &[u16], right: &[u16], weights: &[u16], out: &mut [u8]) {
    for (((out, &left), &right), &weight) in out.iter_mut().zip(left).zip(right).zip(weights) {
        let share = |value: u16| ((u32::from(value) * u32::from(weight)) >> 16) as u16;
        *out = ((left - share(left) + share(right) + 128) >> 8) as u8;
    }
}
