//! Schemas, and batches as Python objects.

use std::sync::Arc;

use pyo3::prelude::*;
use tfrush_core::columns::{self, Value};

#[pyclass(frozen, module = "tfrush._native.parsing")]
pub struct Schema {
    pub core: Arc<columns::Schema>,
}

#[pymethods]
impl Schema {
    /// Elements are each record's payload: `bytes`, or a list of them. With `real_rows`, a pair of that list and the
    /// mask of the rows that are not padding.
    #[staticmethod]
    fn payloads(batched: bool, real_rows: bool) -> Self {
        let _ = (batched, real_rows);
        Self { core: Arc::new(columns::Schema::payloads()) }
    }
}

impl Schema {
    /// A batch as the user sees it: a dict of columns, or payloads.
    pub fn element<'py>(&self, py: Python<'py>, mut values: Vec<Value>) -> PyResult<Bound<'py, PyAny>> {
        let Value::Payloads(payloads) = values.remove(0);
        payloads.into_pyobject(py)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Schema>()
}
