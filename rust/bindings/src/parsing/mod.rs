//! Schemas, and batches as Python objects.

pub mod arrays;
mod images;
mod survey;
mod vocabulary;

use std::sync::Arc;

use numpy::PyArrayDescr;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};
use tfrush_core::columns::{self as core, Data, Name, Value, ValueType};

use crate::errors::{detached, exception};
use arrays::StringsAs;

#[pyclass(frozen, module = "tfrush._native.parsing")]
pub struct Schema {
    pub core: Arc<core::Schema>,
    /// The name and dtype of each output.
    outputs: Vec<(Py<PyAny>, Py<PyArrayDescr>)>,
    /// A dict that has every name already, so that a copy of it never grows.
    template: Py<PyDict>,
}

#[pymethods]
impl Schema {
    /// `spec` is a `SchemaSpec` as JSON.
    #[new]
    fn new(py: Python<'_>, spec: &str) -> PyResult<Self> {
        let spec =
            py.detach(|| serde_json::from_str(spec)).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let core = py.detach(|| core::Schema::new(&spec)).map_err(|error| exception(py, &error))?;
        Self::of(py, Arc::new(core))
    }

    /// Elements are each record's payload: `bytes`, or a list of them. With `real_rows`, a pair of that list and the
    /// mask of the rows that are not padding.
    #[staticmethod]
    pub fn payloads(py: Python<'_>, batched: bool, real_rows: bool) -> PyResult<Self> {
        Self::of(py, Arc::new(core::Schema::payloads(batched, real_rows)))
    }

    /// The `ColumnType` of each output, as a JSON list.
    fn column_types(&self) -> PyResult<String> {
        let types: Vec<_> = self.core.outputs().iter().map(|output| &output.column_type).collect();
        serde_json::to_string(&types).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    /// The columns that `records` make, in order. There is exactly one record, unless the schema is batched.
    fn parse<'py>(&self, py: Python<'py>, records: Vec<Bound<'py, PyBytes>>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let payloads: Vec<_> = records.iter().map(|record| record.as_bytes()).collect();
        let values = detached(py, |_| core::parse(&self.core, &payloads))?;
        values.into_iter().zip(&self.outputs).map(|(value, (_, dtype))| self.column(value, dtype.bind(py))).collect()
    }
}

impl Schema {
    /// Prepares to turn the batches of `core` into Python objects.
    pub fn of(py: Python<'_>, core: Arc<core::Schema>) -> PyResult<Self> {
        let template = PyDict::new(py);
        let mut outputs = Vec::new();
        for output in core.outputs() {
            let name = python_name(py, &output.name)?;
            template.set_item(&name, py.None())?;
            outputs.push((name.unbind(), numpy_dtype(py, &output.column_type.dtype)?.unbind()));
        }
        Ok(Self { core, outputs, template: template.unbind() })
    }

    /// A batch as the user sees it: a dict of columns, or payloads.
    pub fn element<'py>(&self, py: Python<'py>, values: Vec<Value>) -> PyResult<Bound<'py, PyAny>> {
        if self.core.spec().columns.is_none() {
            return self.payloads_element(py, values);
        }
        self.named(self.template.bind(py).copy()?, values.into_iter().enumerate()).map(Bound::into_any)
    }

    /// Puts columns into `dict` under their names. Each comes with its position among the outputs.
    pub fn named<'py>(
        &self,
        dict: Bound<'py, PyDict>,
        columns: impl IntoIterator<Item = (usize, Value)>,
    ) -> PyResult<Bound<'py, PyDict>> {
        for (output, value) in columns {
            let (name, dtype) = &self.outputs[output];
            dict.set_item(name, self.column(value, dtype.bind(dict.py()))?)?;
        }
        Ok(dict)
    }

    fn column<'py>(&self, value: Value, dtype: &Bound<'py, PyArrayDescr>) -> PyResult<Bound<'py, PyAny>> {
        let strings_as = if self.core.spec().packed_strings { StringsAs::Packed } else { StringsAs::Objects };
        arrays::column_with(value, dtype, strings_as)
    }

    /// The payloads alone, or the pair of the payloads and the mask of real rows. A batch of `bytes` is a list.
    fn payloads_element<'py>(&self, py: Python<'py>, values: Vec<Value>) -> PyResult<Bound<'py, PyAny>> {
        let spec = self.core.spec();
        let mut parts = values.into_iter().zip(&self.outputs).map(|(value, (_, dtype))| match &value {
            Value::Array(core::Array { data: Data::Strings(strings), .. }) if !spec.packed_strings => {
                let mut payloads = strings.iter().map(|payload| PyBytes::new(py, payload));
                if spec.batched {
                    PyList::new(py, payloads).map(Bound::into_any)
                } else {
                    Ok(payloads.next().into_pyobject(py)?)
                }
            }
            _ => self.column(value, dtype.bind(py)),
        });
        match (parts.next().transpose()?, parts.next().transpose()?) {
            (Some(payloads), None) => Ok(payloads),
            pair => pair.into_pyobject(py).map(Bound::into_any),
        }
    }
}

fn python_name<'py>(py: Python<'py>, name: &Name) -> PyResult<Bound<'py, PyAny>> {
    let bytes = PyBytes::new(py, &name.bytes).into_any();
    if name.is_bytes {
        return Ok(bytes);
    }
    PyString::from_encoded_object(&bytes, Some(c"utf-8"), Some(c"surrogateescape")).map(Bound::into_any)
}

fn numpy_dtype<'py>(py: Python<'py>, dtype: &ValueType) -> PyResult<Bound<'py, PyArrayDescr>> {
    let (function, text) = match dtype {
        ValueType::Common(dtype) => ("named", dtype.name()),
        ValueType::Numpy { descr, .. } => ("described", descr.as_str()),
    };
    Ok(py.import("tfrush._specs.dtypes")?.call_method1(function, (text,))?.cast_into()?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(images::decode_images, module)?)?;
    module.add_function(wrap_pyfunction!(images::image_format, module)?)?;
    module.add_class::<images::ImageHeader>()?;
    module.add_class::<Schema>()?;
    module.add_class::<vocabulary::Vocabulary>()?;
    module.add("MAX_FEATURES", core::MAX_FEATURES)?;
    survey::register(module)
}
