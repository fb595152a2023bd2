//! Schemas, and batches as Python objects.

pub mod arrays;
mod columns;
mod png;
mod survey;

use std::sync::Arc;

use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use tfrush_core::columns::{self as core, Data, Value};

use crate::errors::detached;
use columns::{Column, Layout};

#[pyclass(frozen, module = "tfrush._native.parsing")]
pub struct Schema {
    pub core: Arc<core::Schema>,
    /// `None` for payloads.
    outputs: Option<Outputs>,
}

struct Outputs {
    columns: Vec<(Py<PyAny>, Py<PyArrayDescr>)>,
    /// Has every name already, so that a copy of it never grows.
    template: Py<PyDict>,
}

#[pymethods]
impl Schema {
    /// Elements are dicts. `outputs` has the name and dtype of each column, and then those of the mask of real rows.
    #[new]
    fn new(
        py: Python<'_>,
        columns: Vec<PyRef<'_, Column>>,
        outputs: Vec<(Py<PyAny>, Py<PyArrayDescr>)>,
        batched: bool,
        real_rows: bool,
    ) -> PyResult<Self> {
        let core = core::Schema::new(columns.iter().map(|column| column.0.clone()).collect(), batched, real_rows);
        if outputs.len() != core.outputs() {
            return Err(PyValueError::new_err("every column needs one output"));
        }
        let template = PyDict::new(py);
        outputs.iter().try_for_each(|(name, _)| template.set_item(name, py.None()))?;
        Ok(Self { core: Arc::new(core), outputs: Some(Outputs { columns: outputs, template: template.unbind() }) })
    }

    /// Elements are each record's payload: `bytes`, or a list of them. With `real_rows`, a pair of that list and the
    /// mask of the rows that are not padding.
    #[staticmethod]
    pub fn payloads(batched: bool, real_rows: bool) -> Self {
        Self { core: Arc::new(core::Schema::payloads(batched, real_rows)), outputs: None }
    }

    /// The element that `records` make: exactly one of them, unless the schema is batched.
    fn parse<'py>(&self, py: Python<'py>, records: Vec<Bound<'py, PyBytes>>) -> PyResult<Bound<'py, PyAny>> {
        let payloads: Vec<_> = records.iter().map(|record| record.as_bytes()).collect();
        self.element(py, detached(py, |_| core::parse(&self.core, &payloads))?)
    }
}

impl Schema {
    /// A batch as the user sees it: a dict of columns, or payloads.
    pub fn element<'py>(&self, py: Python<'py>, values: Vec<Value>) -> PyResult<Bound<'py, PyAny>> {
        let Some(outputs) = &self.outputs else { return payloads(py, values) };
        let element = outputs.template.bind(py).copy()?;
        for ((name, dtype), value) in outputs.columns.iter().zip(values) {
            element.set_item(name, arrays::column(value, dtype.bind(py))?)?;
        }
        Ok(element.into_any())
    }
}

fn payloads(py: Python<'_>, values: Vec<Value>) -> PyResult<Bound<'_, PyAny>> {
    let mut parts = values.into_iter().map(|value| match &value {
        Value::Array(core::Array { shape, data: Data::Strings(strings) }) => {
            let mut payloads = strings.iter().map(|payload| PyBytes::new(py, payload));
            match shape.is_empty().then(|| payloads.next()).flatten() {
                Some(payload) => Ok(payload.into_any()),
                None => PyList::new(py, payloads).map(Bound::into_any),
            }
        }
        _ => arrays::column(value, &numpy::dtype::<bool>(py)),
    });
    match (parts.next().transpose()?, parts.next().transpose()?) {
        (Some(payloads), None) => Ok(payloads),
        pair => pair.into_pyobject(py).map(Bound::into_any),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(png::encode_png, module)?)?;
    module.add_class::<Column>()?;
    module.add_class::<Layout>()?;
    module.add_class::<Schema>()?;
    module.add_class::<survey::Survey>()
}
