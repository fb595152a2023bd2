//! PNG, as TensorFlow decodes it to 8 bits.

use std::io::{Cursor, ErrorKind};

use png::{BitDepth, ColorType, Compression, Decoder, DecodingError, Encoder, Info, OutputInfo, Transformations};

use super::luma::{self, Linear};
use super::pixels::{Buffer, Pixels, pack};
use super::{Format, Header, ImageError, Window};

pub const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

/// libpng's limit. Row buffers grow with the width alone, so the limit on pixels does not keep them small.
const MAX_SIDE: u32 = 1_000_000;

const SRGB_GAMMA: u32 = 45_455;

pub fn header(bytes: &[u8]) -> Result<Header, ImageError> {
    let broken = |reason| ImageError::broken(Format::Png, reason);
    let mut chunks = chunks(bytes);
    let first = chunks.next().ok_or_else(|| ImageError::truncated(Format::Png))?;
    let (b"IHDR", &[w0, w1, w2, w3, h0, h1, h2, h3, _, colour_type, _, _, _]) = first else {
        return Err(broken("it does not start with a header chunk"));
    };
    let channels = match colour_type {
        0 => 1,
        4 => 2,
        3 if chunks.take_while(|(name, _)| *name != b"IDAT").any(|(name, _)| name == b"tRNS") => 4,
        2 | 3 => 3,
        6 => 4,
        _ => return Err(broken("its colour type is unknown")),
    };
    let (height, width) = (u32::from_be_bytes([h0, h1, h2, h3]), u32::from_be_bytes([w0, w1, w2, w3]));
    if height.max(width) > MAX_SIDE {
        let found = format!("a PNG that declares {height} x {width}");
        return Err(ImageError::new(format!("expected at most {MAX_SIDE} pixels a side, found {found}")));
    }
    Ok(Header { format: Format::Png, height, width, channels })
}

/// The name and body of each whole chunk.
fn chunks(bytes: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    let mut rest = bytes.get(SIGNATURE.len()..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (len, tail) = rest.split_first_chunk()?;
        let (name, tail) = tail.split_first_chunk()?;
        let (body, tail) = tail.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        (_, rest) = tail.split_first_chunk::<4>()?;
        Some((name, body))
    })
}

/// The samples as they are stored, with palettes and depths below 8 bits expanded; their layout; and their gamma.
pub fn samples<'a>(
    bytes: &[u8],
    buffer: &'a mut Buffer,
) -> Result<(&'a mut [u8], OutputInfo, Option<u32>), ImageError> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.ignore_checksums(false);
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info()?;
    let data = buffer.take(reader.output_buffer_size().ok_or(DecodingError::LimitsExceeded)?)?;
    let frame = reader.next_frame(data)?;
    reader.finish()?;
    if (frame.width, frame.height) != reader.info().size() {
        return Err(ImageError::broken(Format::Png, "its first frame does not fill it"));
    }
    Ok((data, frame, gamma(reader.info())))
}

/// The window's pixels, with alpha if the image has any: grey if the image is grey or `grey` is set, otherwise RGB.
pub fn decode<'a>(bytes: &[u8], window: &Window, grey: bool, buffer: &'a mut Buffer) -> Result<Pixels<'a>, ImageError> {
    let (data, frame, gamma) = samples(bytes, buffer)?;
    let sixteen_bits = frame.bit_depth == BitDepth::Sixteen;
    let mut channels = frame.color_type.samples();
    if grey && channels >= 3 {
        let linear = gamma.and_then(|gamma| Linear::new(gamma, sixteen_bits));
        to_grey(data, channels == 4, sixteen_bits, linear.as_ref());
        channels -= 2;
    } else if sixteen_bits {
        pack(data, |[high, _low]| [high]);
    }
    Ok(Pixels::new(data, frame.height as usize, frame.width as usize, channels).crop(window))
}

/// Encodes rows of interleaved 8-bit pixels: grey, grey and alpha, RGB or RGBA, for 1 to 4 `channels`.
pub fn encode_png(pixels: &[u8], height: u32, width: u32, channels: u8) -> Result<Vec<u8>, ImageError> {
    let colour = match channels {
        1 => ColorType::Grayscale,
        2 => ColorType::GrayscaleAlpha,
        3 => ColorType::Rgb,
        4 => ColorType::Rgba,
        _ => return Err(ImageError::new(format!("expected 1 to 4 channels, found {channels}"))),
    };
    let len = pixels.len();
    if len == 0 || len as u128 != u128::from(height) * u128::from(width) * u128::from(channels) {
        return Err(ImageError::new(format!("expected {height} x {width} x {channels} samples, found {len}")));
    }
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, width, height);
    encoder.set_color(colour);
    encoder.set_compression(Compression::Fast);
    let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels).and(writer.finish()));
    written.map_err(|error| ImageError::new(format!("expected pixels that a PNG can hold: {error}")))?;
    Ok(bytes)
}

/// The alpha that TensorFlow adds to an image that has none: the largest stored sample, so not 255 below 8 bits.
pub fn added_alpha(bytes: &[u8]) -> u8 {
    match chunks(bytes).next().and_then(|(_, header)| header.get(8)) {
        Some(bits @ 1..8) => (1 << bits) - 1,
        _ => u8::MAX,
    }
}

fn gamma(info: &Info) -> Option<u32> {
    info.srgb.map(|_| SRGB_GAMMA).or(info.gama_chunk.map(|gamma| gamma.into_scaled()))
}

/// Leaves 8-bit grey, and alpha if there was any, at the start of `data`.
fn to_grey(data: &mut [u8], alpha: bool, sixteen_bits: bool, linear: Option<&Linear>) {
    let grey = |rgb| linear.map_or_else(|| luma::png(rgb), |linear| linear.grey(rgb));
    let grey_16 = |pixel: &[u8]| {
        let rgb = [0, 2, 4].map(|at| u16::from_be_bytes([pixel[at], pixel[at + 1]]));
        linear.map_or_else(|| luma::png_16(rgb), |linear| linear.grey_16(rgb))
    };
    match (sixteen_bits, alpha) {
        (false, false) => pack(data, |rgb| [grey(rgb)]),
        (false, true) => pack(data, |[red, green, blue, alpha]| [grey([red, green, blue]), alpha]),
        (true, false) => pack(data, |pixel: [u8; 6]| [grey_16(&pixel)]),
        (true, true) => pack(data, |pixel: [u8; 8]| [grey_16(&pixel), pixel[6]]),
    }
}

impl From<DecodingError> for ImageError {
    fn from(error: DecodingError) -> Self {
        match error {
            DecodingError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => Self::truncated(Format::Png),
            // The crate's own words for this are a dump of its types.
            other if other.to_string().starts_with("CRC") => Self::broken(Format::Png, "a chunk's checksum is wrong"),
            other => Self::broken(Format::Png, other),
        }
    }
}
