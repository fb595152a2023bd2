//! What the stages hand each other, and the memory behind it.

use super::{ImageError, Window};

/// A borrowed rectangle of interleaved 8-bit pixels: grey, grey and alpha, RGB or RGBA.
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    data: &'a [u8],
    /// Bytes from one row to the next.
    stride: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl<'a> Pixels<'a> {
    pub fn new(data: &'a [u8], height: usize, width: usize, channels: usize) -> Self {
        Self { data, stride: width * channels, height, width, channels }
    }

    pub fn crop(self, window: &Window) -> Self {
        let [top, left, height, width] = [window.top, window.left, window.height, window.width].map(|n| n as usize);
        assert!(top + height <= self.height && left + width <= self.width, "the crop lies within the pixels");
        Self { data: &self.data[top * self.stride + left * self.channels..], height, width, ..self }
    }

    pub fn row(self, y: usize) -> &'a [u8] {
        &self.data[y * self.stride..][..self.width * self.channels]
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
    pub const WORTH_KEEPING: usize = 64 << 20;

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

/// Replaces each `FROM` bytes with `TO`, which is no more, in place.
pub fn pack<const FROM: usize, const TO: usize>(data: &mut [u8], convert: impl Fn([u8; FROM]) -> [u8; TO]) {
    for i in 0..data.len() / FROM {
        data.as_chunks_mut().0[i] = convert(data.as_chunks().0[i]);
    }
}
