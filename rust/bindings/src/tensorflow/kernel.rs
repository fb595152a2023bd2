//! The op `TfrushCall`, which calls Python and turns the arrays that come back into tensors without a copy.
//!
//! Unlike `tf.numpy_function` it converts nothing in Python, raises any of TensorFlow's error types, and stops asking
//! for the GIL when the interpreter is about to end, which would otherwise hang the exit.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::{ptr, slice};

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use super::api::{Api, Handle, STRING_BYTES, TF_INT64, TF_STRING};

const NAME: &CStr = c"TfrushCall";
const CANCELLED: c_int = 1;
const INTERNAL: c_int = 13;

/// The API, and what the op calls. That takes a flat list for each input, and returns a list with an array for each
/// output, or a tuple of an error code and a message.
static OP: OnceLock<(Api, Py<PyAny>)> = OnceLock::new();
static REFUSING: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Defines the op in TensorFlow's `library`, once. Returns whether the op exists.
#[pyfunction]
pub fn register_op(library: PathBuf, dispatch: Py<PyAny>) -> bool {
    let api = CString::new(library.into_os_string().into_vec()).ok().and_then(|path| Api::find(&path));
    if api.is_none_or(|api| OP.set((api, dispatch)).is_err()) {
        return false;
    }
    let Some((api, _)) = OP.get() else { return false };
    // SAFETY: the calls follow ops.h and kernels.h. Each registration takes over its builder.
    unsafe {
        let (status, op) = ((api.TF_NewStatus)(), (api.TF_NewOpDefinitionBuilder)(NAME.as_ptr()));
        (api.TF_OpDefinitionBuilderAddAttr)(op, c"Tin: list(type)".as_ptr());
        (api.TF_OpDefinitionBuilderAddAttr)(op, c"Tout: list(type)".as_ptr());
        (api.TF_OpDefinitionBuilderAddInput)(op, c"arguments: Tin".as_ptr());
        (api.TF_OpDefinitionBuilderAddOutput)(op, c"results: Tout".as_ptr());
        (api.TF_OpDefinitionBuilderSetIsStateful)(op, true);
        (api.TF_OpDefinitionBuilderSetShapeInferenceFunction)(op, api.TF_ShapeInferenceContextSetUnknownShape);
        (api.TF_RegisterOpDefinition)(op, status);
        if (api.TF_GetCode)(status) == 0 {
            let none = ptr::null_mut();
            let kernel = (api.TF_NewKernelBuilder)(NAME.as_ptr(), c"CPU".as_ptr(), none, compute, none);
            (api.TF_RegisterKernelBuilder)(NAME.as_ptr(), kernel, status);
        }
        let code = (api.TF_GetCode)(status);
        (api.TF_DeleteStatus)(status);
        code == 0
    }
}

/// Makes every later call fail without touching Python.
#[pyfunction]
pub fn refuse_calls() {
    REFUSING.store(true, SeqCst);
}

#[pyfunction]
pub fn calls_running() -> usize {
    RUNNING.load(SeqCst)
}

extern "C" fn compute(_: Handle, context: Handle) {
    let Some((api, dispatch)) = OP.get() else { return };
    // SAFETY: it takes no argument.
    let call = Call { api, context, status: unsafe { (api.TF_NewStatus)() } };
    RUNNING.fetch_add(1, SeqCst);
    let run = |py: Python<'_>| call.run(dispatch.bind(py)).unwrap_or_else(|error| Some((INTERNAL, error.to_string())));
    let outcome = if REFUSING.load(SeqCst) { None } else { Python::try_attach(run) };
    RUNNING.fetch_sub(1, SeqCst);
    let failure = outcome.unwrap_or_else(|| Some((CANCELLED, "Python is shutting down".to_owned())));
    // SAFETY: the context is that of this call, and the status is ours. The message is copied.
    unsafe {
        if let Some((code, message)) = failure {
            let message = CString::new(message.replace('\0', "\\0")).unwrap_or_default();
            (api.TF_SetStatus)(call.status, code, message.as_ptr());
            (api.TF_OpKernelContext_Failure)(context, call.status);
        }
        (api.TF_DeleteStatus)(call.status);
    }
}

/// It may run on any thread, so pyo3 lets go of the array when the GIL is next taken.
extern "C" fn release(_: Handle, _: usize, array: Handle) {
    // SAFETY: `Call::numbers` made the pointer from this box, and TensorFlow calls this once.
    drop(unsafe { Box::from_raw(array.cast::<Py<PyUntypedArray>>()) });
}

/// One run of the kernel, during which `context` and `status` are valid.
struct Call<'a> {
    api: &'a Api,
    context: Handle,
    status: Handle,
}

/// A `TF_Tensor` of ours.
struct Tensor<'a>(&'a Api, Handle);

impl Drop for Tensor<'_> {
    fn drop(&mut self) {
        // SAFETY: the tensor is valid, and is not used again.
        unsafe { (self.0.TF_DeleteTensor)(self.1) }
    }
}

fn unfit() -> PyErr {
    PyTypeError::new_err("an argument or result of TfrushCall does not fit its type")
}

impl<'a> Call<'a> {
    fn run(&self, dispatch: &Bound<'_, PyAny>) -> PyResult<Option<(c_int, String)>> {
        // SAFETY: the context is valid.
        let (inputs, outputs) =
            unsafe { ((self.api.TF_NumInputs)(self.context), (self.api.TF_NumOutputs)(self.context)) };
        let arguments = (0..inputs).map(|at| self.input(dispatch.py(), at)).collect::<PyResult<Vec<_>>>()?;
        let results = dispatch.call1(PyTuple::new(dispatch.py(), arguments)?)?;
        let Ok(results) = results.cast::<PyList>() else { return results.extract().map(Some) };
        for at in 0..outputs {
            let array = results.get_item(at as usize)?.cast_into::<PyUntypedArray>()?;
            let dims: Vec<i64> = array.shape().iter().map(|size| *size as i64).collect();
            // SAFETY: the context is valid, and has this output.
            match unsafe { (self.api.TF_ExpectedOutputDataType)(self.context, at) } {
                TF_STRING => self.strings(at, &array, &dims)?,
                dtype => self.numbers(at, dtype, array, &dims)?,
            }
        }
        Ok(None)
    }

    fn owned(&self, tensor: Handle) -> PyResult<Tensor<'a>> {
        if tensor.is_null() { Err(unfit()) } else { Ok(Tensor(self.api, tensor)) }
    }

    fn input<'py>(&self, py: Python<'py>, at: c_int) -> PyResult<Bound<'py, PyList>> {
        let (api, mut tensor) = (self.api, ptr::null_mut());
        // SAFETY: the context has this input. Its data holds `count` values of its type while `tensor` lives.
        unsafe {
            (api.TF_GetInput)(self.context, at, &raw mut tensor, self.status);
            let tensor = self.owned(tensor)?;
            let (data, count) = ((api.TF_TensorData)(tensor.1), (api.TF_TensorElementCount)(tensor.1) as usize);
            let string = |string| match (api.TF_StringGetSize)(string) {
                0 => PyBytes::new(py, &[]),
                len => PyBytes::new(py, slice::from_raw_parts((api.TF_StringGetDataPointer)(string), len)),
            };
            match (api.TF_TensorType)(tensor.1) {
                TF_INT64 => PyList::new(py, (0..count).map(|at| data.cast::<i64>().add(at).read_unaligned())),
                TF_STRING => PyList::new(py, (0..count).map(|at| string(data.add(at * STRING_BYTES)))),
                _ => Err(unfit()),
            }
        }
    }

    fn numbers(&self, at: c_int, dtype: c_int, array: Bound<'_, PyUntypedArray>, dims: &[i64]) -> PyResult<()> {
        let (api, own, rank) = (self.api, array.dtype(), dims.len() as c_int);
        // SAFETY: it takes no pointer.
        if !array.is_c_contiguous() || own.has_object() || own.itemsize() != unsafe { (api.TF_DataTypeSize)(dtype) } {
            return Err(unfit());
        }
        // SAFETY: the array has `len` contiguous bytes, and `release` keeps it alive for as long as TensorFlow uses
        // them. TensorFlow never writes to memory that it does not own.
        unsafe {
            let (data, len) = (
                (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast(),
                array.len() * own.itemsize(),
            );
            let owner = Box::into_raw(Box::new(array.unbind())).cast();
            let tensor = self.owned((api.TF_NewTensor)(dtype, dims.as_ptr(), rank, data, len, release, owner))?;
            (api.TF_SetOutput)(self.context, at, tensor.1, self.status);
        }
        Ok(())
    }

    fn strings(&self, at: c_int, array: &Bound<'_, PyUntypedArray>, dims: &[i64]) -> PyResult<()> {
        let (api, count, rank) = (self.api, array.len(), dims.len() as c_int);
        let items = array
            .call_method0(pyo3::intern!(array.py(), "ravel"))?
            .call_method0(pyo3::intern!(array.py(), "tolist"))?;
        // SAFETY: the output gets `count` initialised strings, and each copy goes to one of them.
        unsafe {
            let len = count * STRING_BYTES;
            let tensor = (api.TF_AllocateOutput)(self.context, at, TF_STRING, dims.as_ptr(), rank, len, self.status);
            let tensor = self.owned(tensor)?;
            let data = (api.TF_TensorData)(tensor.1);
            for (place, item) in items.cast::<PyList>()?.iter().take(count).enumerate() {
                let bytes = crate::writing::bytes_of(&item)?;
                (api.TF_StringCopy)(data.add(place * STRING_BYTES), bytes.as_ptr(), bytes.len());
            }
        }
        Ok(())
    }
}
