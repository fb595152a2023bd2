//! The core's columns as numpy arrays, which take over their memory without a copy.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList};
use tfrush_core::columns::{Array, Data, Strings, Value};

/// The base of an array. The memory goes back to its pool when the last view of it is gone.
#[pyclass(frozen, module = "tfrush._native.parsing")]
struct Memory {
    _data: Data,
}

/// One column, whose values are of `dtype`. An array of no dimensions becomes a scalar.
pub fn column<'py>(value: Value, dtype: &Bound<'py, PyArrayDescr>) -> PyResult<Bound<'py, PyAny>> {
    static RAGGED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static SPARSE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = dtype.py();
    let ints = |ints| array(ints, &numpy::dtype::<i64>(py));
    match value {
        Value::Array(scalar) if scalar.shape.is_empty() => array(scalar, dtype)?.get_item(()),
        Value::Array(values) => array(values, dtype),
        Value::List(arrays) => {
            let arrays = arrays.into_iter().map(|values| array(values, dtype)).collect::<PyResult<Vec<_>>>()?;
            PyList::new(py, arrays).map(Bound::into_any)
        }
        Value::Ragged { values, splits } => {
            let find = || py.import("tfrush._arrays")?.getattr("RaggedArray")?.getattr("_trusted").map(Bound::unbind);
            RAGGED.get_or_try_init(py, find)?.bind(py).call1((column(*values, dtype)?, ints(splits)?))
        }
        Value::Sparse { indices, values, dense_shape } => {
            let parts = (ints(indices)?, array(values, dtype)?, ints(dense_shape)?);
            SPARSE.import(py, "tfrush._arrays", "SparseArray")?.call1(parts)
        }
    }
}

fn array<'py>(Array { shape, mut data }: Array, dtype: &Bound<'py, PyArrayDescr>) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    let (start, len, is_writable) = match &mut data {
        Data::Strings(strings) => return objects(py, &shape, strings),
        Data::Buffer(buffer) => (buffer.as_mut_ptr(), buffer.len(), true),
        Data::View(view, len) => (view.as_ptr(), *len, view.is_writable()),
    };
    if dtype.has_object() || shape.iter().try_fold(dtype.itemsize(), |bytes, dim| bytes.checked_mul(*dim)) != Some(len)
    {
        return Err(PyValueError::new_err("a column's dtype does not match its layout"));
    }
    let owner = Bound::new(py, Memory { _data: data })?;
    // SAFETY: the memory has the size of the shape, holds no objects, and does not move with `data`. It lives as long
    // as the array, whose base takes over the reference to `owner`.
    unsafe {
        let array = new_array(dtype.clone(), &shape, start, if is_writable { NPY_ARRAY_WRITEABLE } else { 0 })?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) < 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(array)
    }
}

fn objects<'py>(py: Python<'py>, shape: &[usize], strings: &Strings) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: with a null pointer numpy allocates the memory itself.
    let array = unsafe { new_array(PyArrayDescr::object(py), shape, ptr::null_mut(), 0)? };
    // SAFETY: it is an array of objects.
    let slots = unsafe { array.cast_unchecked::<PyArrayDyn<Py<PyAny>>>().data() };
    for (at, string) in strings.iter().take(shape.iter().product()).enumerate() {
        // SAFETY: `at` is within the shape. numpy made the slot null, and the array takes over the reference.
        unsafe { slots.add(at).write(PyBytes::new(py, string).into_any().unbind()) };
    }
    Ok(array)
}

/// A C-contiguous array.
///
/// # Safety
/// `start` is null, or points to the values of `shape` for as long as the array lives.
unsafe fn new_array<'py>(
    dtype: Bound<'py, PyArrayDescr>,
    shape: &[usize],
    start: *mut u8,
    flags: c_int,
) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    // SAFETY: numpy takes over the reference to the dtype, and only reads the sizes, which are as wide as its own.
    unsafe {
        let class = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let (rank, dims) = (shape.len() as c_int, shape.as_ptr().cast_mut().cast());
        let (dtype, strides, prototype) = (dtype.into_dtype_ptr(), ptr::null_mut(), ptr::null_mut());
        let array =
            PY_ARRAY_API.PyArray_NewFromDescr(py, class, dtype, rank, dims, strides, start.cast(), flags, prototype);
        Bound::from_owned_ptr_or_err(py, array)
    }
}
