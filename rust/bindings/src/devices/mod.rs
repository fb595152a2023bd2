//! Memory for batches that go to a device.

use pyo3::prelude::*;
use tfrush_core::base::memory;

use crate::errors::exception;
use crate::parsing::arrays;

#[pyclass(frozen, weakref, module = "tfrush._native.devices")]
pub struct Pool {
    pub core: memory::Pool,
}

#[pymethods]
impl Pool {
    #[new]
    fn new(py: Python<'_>, limit: usize, gpu: Option<u16>) -> Self {
        let pool = || gpu.map_or_else(|| memory::Pool::new(limit), |gpu| memory::Pool::page_locked(limit, gpu));
        Self { core: py.detach(pool) }
    }

    /// A uint8 array with arbitrary content.
    fn take<'py>(&self, py: Python<'py>, size: usize) -> PyResult<Bound<'py, PyAny>> {
        let buffer = py.detach(|| self.core.take(size)).map_err(|error| exception(py, &error))?;
        arrays::bytes(py, buffer)
    }
}

#[pyfunction]
fn gpu_memory(py: Python<'_>, gpu: u16) -> Option<usize> {
    py.detach(|| memory::gpu_memory(gpu))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Pool>()?;
    module.add_function(wrap_pyfunction!(gpu_memory, module)?)
}
