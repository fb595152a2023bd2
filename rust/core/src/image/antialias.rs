//! Pillow's bilinear resize, whose triangle widens as the image shrinks.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x2, U8x3, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions};

use super::pixels::Pixels;

#[derive(Default)]
pub struct Resizer(fast_image_resize::Resizer);

impl Resizer {
    pub fn resize(&mut self, source: Pixels, height: usize, width: usize, out: &mut [u8]) {
        match source.channels {
            1 => self.resize_as::<U8>(source, height, width, out),
            2 => self.resize_as::<U8x2>(source, height, width, out),
            3 => self.resize_as::<U8x3>(source, height, width, out),
            _ => self.resize_as::<U8x4>(source, height, width, out),
        }
    }

    fn resize_as<P: PixelTrait>(&mut self, source: Pixels, height: usize, width: usize, out: &mut [u8]) {
        let (left, rows) = (source.left as u32, source.height as u32);
        let band = TypedImageRef::<P>::from_buffer(source.stride as u32, rows, source.band).expect("rows are whole");
        // A cropped view, not a crop option: with that, the filter would reach outside the window.
        let source = TypedCroppedImage::from_ref(&band, left, 0, source.width as u32, rows)
            .expect("the window lies within the pixels");
        let mut out = TypedImage::<P>::from_buffer(width as u32, height as u32, out).expect("`out` has this size");
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear)).use_alpha(false);
        self.0.resize_typed(&source, &mut out, &options).expect("no crop option is set");
    }
}
