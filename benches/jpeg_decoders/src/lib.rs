//! Each function decodes a JPEG to RGB at the start of `out`.

use std::cell::RefCell;

use tfrush_core::image::{self, Crop, Decoder, Options};
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

thread_local!(static DECODER: RefCell<Decoder> = RefCell::default());

macro_rules! export {
    ($name:ident, $decode:expr) => {
        /// # Safety
        /// Each pointer is valid for its length, and the two do not overlap.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(jpeg: *const u8, len: usize, out: *mut u8, room: usize) {
            let decode: fn(&[u8], &mut [u8]) = $decode;
            // SAFETY: the caller's promise.
            unsafe { decode(std::slice::from_raw_parts(jpeg, len), std::slice::from_raw_parts_mut(out, room)) }
        }
    };
}

export!(zune, |jpeg, out| {
    let options = DecoderOptions::new_fast().jpeg_set_out_colorspace(ColorSpace::RGB);
    zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(jpeg), options).decode_into(out).unwrap();
});

export!(turbo_rs, |jpeg, out| {
    let mut decoder = libjpeg_turbo_rs::Decoder::new(jpeg).unwrap();
    decoder.set_output_format(libjpeg_turbo_rs::PixelFormat::Rgb);
    decoder.decode_image_into(out).unwrap();
});

export!(whole, |jpeg, out| tfrush(jpeg, None, Crop::None, out));
export!(resized, |jpeg, out| tfrush(jpeg, Some((224, 224)), Crop::None, out));
export!(cropped, |jpeg, out| tfrush(jpeg, Some((224, 224)), Crop::Center { fraction: 0.5 }, out));

fn tfrush(jpeg: &[u8], size: Option<(u32, u32)>, crop: Crop, out: &mut [u8]) {
    let (header, options) = (image::header(jpeg).unwrap(), Options { size, crop, ..Options::default() });
    let window = options.window(&header, 0);
    let out = &mut out[..options.shape(&window).iter().product()];
    DECODER.with_borrow_mut(|decoder| decoder.decode(jpeg, &header, &window, &options, out)).unwrap();
}
