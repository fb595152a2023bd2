//! JPEG, as TensorFlow decodes it with `dct_method="INTEGER_ACCURATE"`.

use libjpeg_turbo_rs::{DecodeLimits, DecodeWarning, Decoder, ImageInfo, JpegError, PixelFormat};

use super::pixels::{Buffer, Pixels};
use super::{Format, Header, ImageError, MAX_PIXELS, Window, luma};

pub const SIGNATURE: &[u8] = b"\xff\xd8\xff";
const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

/// Encoders write about ten scans. Each one costs a pass over the image, however few bytes it has.
const MAX_SCANS: usize = 500;

/// Columns decoded on either side of a window. Chroma is interpolated from its neighbours, so the outermost pixels of
/// a partial decode differ from those of a whole one.
const MARGIN: usize = 8;

pub fn header(bytes: &[u8]) -> Result<Header, ImageError> {
    let Preamble { height, width, components, .. } = Preamble::read(bytes)?;
    let channels = if components == 1 { 1 } else { 3 };
    Ok(Header { format: Format::Jpeg, height: height.into(), width: width.into(), channels })
}

/// The window's pixels: grey if the image is grey or `grey` is set, otherwise RGB.
pub fn decode<'a>(bytes: &[u8], window: &Window, grey: bool, buffer: &'a mut Buffer) -> Result<Pixels<'a>, ImageError> {
    let preamble = Preamble::read(bytes)?;
    // Bytes may follow the marker, so search, but from the end, where it nearly always is.
    if !preamble.scans.windows(2).rev().any(|pair| pair == END_OF_IMAGE) {
        return Err(ImageError::truncated(Format::Jpeg));
    }
    let format = match preamble.components {
        4 => PixelFormat::Cmyk,
        3 if !grey => PixelFormat::Rgb,
        _ => PixelFormat::Grayscale,
    };
    let limits = DecodeLimits { max_pixels: MAX_PIXELS, max_scans: MAX_SCANS, ..DecodeLimits::default() };
    let mut decoder = Decoder::new_with_limits(bytes, limits)?;
    decoder.set_output_format(format);
    decoder.set_block_smoothing(true);

    let [top, left, height, width] = [window.top, window.left, window.height, window.width].map(|n| n as usize);
    let (mut end, mut skipped) = (usize::from(preamble.width), 0);
    if format != PixelFormat::Cmyk {
        let start = left.saturating_sub(MARGIN);
        if width + 2 * MARGIN < end {
            end = end.min(left + width + MARGIN);
            decoder.set_crop(start, end - start);
        }
        if std::env::var_os("VCROP").is_some() && height < usize::from(preamble.height) {
            decoder.set_crop_y(top, height);
            skipped = top;
        }
    }

    let data = buffer.take(decoder.output_buffer_size()?)?;
    let decoded = decode_into(&mut decoder, data)?;
    let channels = match format {
        PixelFormat::Cmyk => from_cmyk(&mut data[..decoded.bytes_written], preamble.adobe, grey),
        _ => format.bytes_per_pixel(),
    };
    // The decoder moves the left edge back to the start of a block.
    let start = end - decoded.width;
    Ok(Pixels::new(data, decoded.height, decoded.width, channels).crop(top - skipped, left - start, height, width))
}

/// Like libjpeg, fills in for a scan that a marker ends early. Any other damage is an error.
fn decode_into(decoder: &mut Decoder, data: &mut [u8]) -> Result<ImageInfo, JpegError> {
    match decoder.decode_image_into(data) {
        Err(JpegError::UnexpectedEof) => decoder.set_lenient(true),
        outcome => return outcome,
    }
    let decoded = decoder.decode_image_into(data)?;
    let harmless = |w: &_| matches!(w, DecodeWarning::TruncatedData { .. } | DecodeWarning::ExtraneousData { .. });
    if decoded.warnings.iter().all(harmless) { Ok(decoded) } else { Err(JpegError::UnexpectedEof) }
}

/// Converts to RGB or grey in place, and returns the number of channels. Adobe's files store each ink inverted.
fn from_cmyk(data: &mut [u8], adobe: bool, grey: bool) -> usize {
    for pixel in 0..data.len() / 4 {
        let light = |ink: usize| u16::from(if adobe { data[4 * pixel + ink] } else { !data[4 * pixel + ink] });
        let rgb = [0, 1, 2].map(|ink| (light(ink) * light(3) / 255) as u8);
        if grey {
            data[pixel] = luma::plain(rgb);
        } else {
            data[3 * pixel..][..3].copy_from_slice(&rgb);
        }
    }
    if grey { 1 } else { 3 }
}

/// What the segments before the first scan say. Reading it builds none of the decoder's tables.
struct Preamble<'a> {
    height: u16,
    width: u16,
    components: u8,
    adobe: bool,
    /// Everything after the first scan's header.
    scans: &'a [u8],
}

impl<'a> Preamble<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, ImageError> {
        let broken = |reason| ImageError::broken(Format::Jpeg, reason);
        let (mut rest, mut frame, mut adobe) = (bytes, None, false);
        loop {
            match next_segment(&mut rest).ok_or_else(|| ImageError::truncated(Format::Jpeg))? {
                (0xc0..=0xc2 | 0xc9 | 0xca, _) if frame.is_some() => return Err(broken("it has two frame headers")),
                (0xc0..=0xc2 | 0xc9 | 0xca, body) => frame = Some(body),
                (0xc3 | 0xcb, _) => return Err(unsupported("a lossless one")),
                (0xc5..=0xc7 | 0xcd..=0xcf, _) => return Err(unsupported("a hierarchical one")),
                (0xee, body) => adobe |= body.len() >= 12 && body.starts_with(b"Adobe"),
                (0xda, _) => break,
                _ => {}
            }
        }
        let Some(&[bits, h0, h1, w0, w1, components]) = frame.and_then(<[u8]>::first_chunk) else {
            return Err(broken("it has no frame header"));
        };
        if bits != 8 || !matches!(components, 1 | 3 | 4) {
            return Err(unsupported(&format!("{components} components of {bits} bits")));
        }
        let (height, width) = (u16::from_be_bytes([h0, h1]), u16::from_be_bytes([w0, w1]));
        Ok(Self { height, width, components, adobe, scans: rest })
    }
}

/// The next marker that has a body, and that body. Like libjpeg, skips stray bytes between segments.
fn next_segment<'a>(rest: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let at = rest.windows(2).position(|pair| pair[0] == 0xff && !matches!(pair[1], 0 | 1 | 0xd0..=0xd9 | 0xff))?;
    let (&[_, marker, high, low], tail) = rest[at..].split_first_chunk()?;
    let (body, tail) = tail.split_at_checked(usize::from(u16::from_be_bytes([high, low])).saturating_sub(2))?;
    *rest = tail;
    Some((marker, body))
}

fn unsupported(found: &str) -> ImageError {
    ImageError::new(format!("expected an 8-bit grey, colour or CMYK JPEG, baseline or progressive, found {found}"))
}

impl From<JpegError> for ImageError {
    fn from(error: JpegError) -> Self {
        match error {
            JpegError::UnexpectedEof => Self::truncated(Format::Jpeg),
            other => Self::broken(Format::Jpeg, other),
        }
    }
}
