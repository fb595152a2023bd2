//! Memory for batches that go to a device.

use pyo3::prelude::*;
use tfrush_core::memory;

#[pyclass(frozen, module = "tfrush._native.devices")]
pub struct Pool {
    pub core: memory::Pool,
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Pool>()
}
