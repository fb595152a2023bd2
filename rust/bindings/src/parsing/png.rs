//! Pixels as a PNG file.

use numpy::{PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tfrush_core::image;

/// `pixels` is a contiguous `[height, width, channels]`.
#[pyfunction]
pub fn encode_png(pixels: PyReadonlyArray3<'_, u8>) -> PyResult<Vec<u8>> {
    let shape = pixels.shape();
    image::encode_png(pixels.as_slice()?, shape[0].try_into()?, shape[1].try_into()?, shape[2].try_into()?)
        .map_err(|error| PyValueError::new_err(error.to_string()))
}
