//! What only `tfrush.tf` needs: TensorFlow's record order, and an op that hands it arrays.

mod api;
mod kernel;
mod order;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kernel::register_op, module)?)?;
    module.add_function(wrap_pyfunction!(kernel::refuse_calls, module)?)?;
    module.add_function(wrap_pyfunction!(kernel::calls_running, module)?)?;
    order::register(module)
}
