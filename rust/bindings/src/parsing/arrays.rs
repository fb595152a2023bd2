//! The core's columns as numpy arrays, which take over their memory without a copy.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;
use std::sync::Mutex;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArray1, PyArrayDescr, PyArrayDescrMethods, PyArrayDyn, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList, PyTuple, PyType};
use tfrush_core::base::memory::Buffer;
use tfrush_core::base::threads::lock;
use tfrush_core::columns::{Array, Data, Strings, Value};

use crate::errors::exception;

/// How Python gets an array of strings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StringsAs {
    Objects,
    Packed,
}

/// The base of an array. The memory goes back to its pool when the last view of it is gone.
#[pyclass(frozen, module = "tfrush._native.parsing")]
struct Memory(Mutex<Data>);

/// One column, whose values are of `dtype`. An array of no dimensions becomes a scalar.
///
/// It runs no Python bytecode, in which a KeyboardInterrupt could be raised and lose the batch.
pub fn column<'py>(value: Value, dtype: &Bound<'py, PyArrayDescr>) -> PyResult<Bound<'py, PyAny>> {
    column_with(value, dtype, StringsAs::Objects)
}

/// All of a buffer as a uint8 array.
pub fn bytes(py: Python<'_>, buffer: Buffer) -> PyResult<Bound<'_, PyAny>> {
    array(Array { shape: std::iter::once(buffer.len()).collect(), data: Data::Buffer(buffer) }, &numpy::dtype::<u8>(py))
}

/// [`column`], with a choice of the form of strings.
pub fn column_with<'py>(
    value: Value,
    dtype: &Bound<'py, PyArrayDescr>,
    strings_as: StringsAs,
) -> PyResult<Bound<'py, PyAny>> {
    static RAGGED: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    static SPARSE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = dtype.py();
    let ints = |ints| array(ints, &numpy::dtype::<i64>(py));
    let leaf = |values: Array| match values.data {
        Data::Strings(strings) if strings_as == StringsAs::Packed => packed(py, &values.shape, strings),
        _ => array(values, dtype),
    };
    match value {
        Value::Array(scalar) if scalar.shape.is_empty() => array(scalar, dtype)?.get_item(()),
        Value::Array(values) => leaf(values),
        Value::List(arrays) => {
            let arrays = arrays.into_iter().map(leaf).collect::<PyResult<Vec<_>>>()?;
            PyList::new(py, arrays).map(Bound::into_any)
        }
        Value::Ragged { values, splits } => {
            let class = RAGGED.import(py, "tfrush._arrays", "RaggedArray")?;
            let ragged = class.call_method1(intern!(py, "__new__"), (class,))?;
            ragged.setattr(intern!(py, "values"), column_with(*values, dtype, strings_as)?)?;
            ragged.setattr(intern!(py, "row_splits"), ints(splits)?)?;
            Ok(ragged)
        }
        Value::Sparse { indices, values, dense_shape } => {
            let parts = (ints(indices)?, leaf(values)?, ints(dense_shape)?);
            let class = SPARSE.import(py, "tfrush._arrays", "SparseArray")?;
            py.get_type::<PyTuple>().call_method1(intern!(py, "__new__"), (class, parts))
        }
    }
}

fn array<'py>(Array { shape, data }: Array, dtype: &Bound<'py, PyArrayDescr>) -> PyResult<Bound<'py, PyAny>> {
    let py = dtype.py();
    if let Data::Strings(strings) = &data {
        return objects(py, &shape, strings);
    }
    // The pointer is taken once the data has reached its final place, since moving a box ends the pointers into it.
    let owner = Bound::new(py, Memory(Mutex::new(data)))?;
    let (start, len, is_writable) = match &mut *lock(&owner.get().0) {
        Data::Buffer(buffer) => (buffer.as_mut_ptr(), buffer.len(), true),
        Data::View(view, len) => (view.as_ptr(), *len, view.is_writable()),
        Data::Strings(_) => unreachable!("strings have become objects"),
    };
    if dtype.has_object() || shape.iter().try_fold(dtype.itemsize(), |bytes, dim| bytes.checked_mul(*dim)) != Some(len)
    {
        return Err(PyValueError::new_err("a column's dtype does not match its layout"));
    }
    // SAFETY: the memory has the size of the shape and holds no objects. It lives as long
    // as the array, whose base takes over the reference to `owner`.
    unsafe {
        let array = new_array(dtype.clone(), &shape, start, if is_writable { NPY_ARRAY_WRITEABLE } else { 0 })?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) < 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(array)
    }
}

fn packed<'py>(py: Python<'py>, shape: &[usize], strings: Strings) -> PyResult<Bound<'py, PyAny>> {
    static PACKED: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let (data, ends) = strings.into_parts().map_err(|error| exception(py, &error))?;
    let offsets = PyArray1::from_iter(py, std::iter::once(0).chain(ends).map(|offset| offset as i64));
    let class = PACKED.import(py, "tfrush._arrays", "PackedStrings")?;
    let packed = class.call_method1(intern!(py, "__new__"), (class,))?;
    packed.setattr(intern!(py, "data"), bytes(py, data)?)?;
    packed.setattr(intern!(py, "offsets"), offsets)?;
    packed.setattr(intern!(py, "shape"), PyTuple::new(py, shape)?)?;
    Ok(packed)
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
