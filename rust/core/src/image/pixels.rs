//! What the stages hand each other, and the memory behind it.

use super::ImageError;

/// A borrowed rectangle of interleaved 8-bit pixels: grey, grey and alpha, RGB or RGBA.
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    /// The whole rows that the rectangle lies in.
    pub band: &'a [u8],
    /// Pixels in each of those rows.
    pub stride: usize,
    pub left: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl<'a> Pixels<'a> {
    pub fn new(data: &'a [u8], height: usize, width: usize, channels: usize) -> Self {
        Self { band: &data[..height * width * channels], stride: width, left: 0, height, width, channels }
    }

    pub fn crop(self, top: usize, left: usize, height: usize, width: usize) -> Self {
        assert!(top + height <= self.height && left + width <= self.width, "the crop lies within the pixels");
        let row = self.stride * self.channels;
        Self { band: &self.band[top * row..][..height * row], left: self.left + left, height, width, ..self }
    }

    pub fn row(self, y: usize) -> &'a [u8] {
        &self.band[(y * self.stride + self.left) * self.channels..][..self.width * self.channels]
    }

    pub fn rows(self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.height).map(move |y| self.row(y))
    }
}

/// Bytes that are reused without being cleared.
#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// Enough for a 20-megapixel photograph.
    const WORTH_KEEPING: usize = 64 << 20;

    /// `len` bytes of unspecified content.
    pub fn take(&mut self, len: usize) -> Result<&mut [u8], ImageError> {
        if len > self.0.len() {
            let no_memory = |_| ImageError::new(format!("expected {len} bytes of memory for an image, found too few"));
            self.0.try_reserve_exact(len - self.0.len()).map_err(no_memory)?;
            self.0.resize(len, 0);
        }
        Ok(&mut self.0[..len])
    }

    pub fn is_huge(&self) -> bool {
        self.0.capacity() > Self::WORTH_KEEPING
    }
}
