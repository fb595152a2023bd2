//! Writing files.

mod batch;
mod writer;

pub use batch::bytes_of;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<writer::Spool>()?;
    module.add_class::<writer::Writer>()
}
