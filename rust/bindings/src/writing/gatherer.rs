//! The arrays of an export, as a Python class.
#![allow(unsafe_code)]

use std::any::Any;
use std::path::PathBuf;

use numpy::ndarray::ArrayView1;
use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use tfrush_core::export::{self as core, Piece, Run, Store};

use super::batch::bytes_of;
use crate::errors::detached;
use crate::parsing::arrays;

/// From an `_export.stores.Piece`.
#[derive(FromPyObject)]
struct HeldPiece<'py> {
    array: Bound<'py, PyAny>,
    shift: Option<i64>,
    stride: usize,
    as_spans: bool,
}

impl HeldPiece<'_> {
    fn borrow(&self) -> PyResult<Piece<'_>> {
        let Some(shift) = self.shift else { return bytes_of(&self.array).map(Piece::Values) };
        // SAFETY: `self` keeps the array alive, and tfrush borrows no array mutably.
        let ints = unsafe { self.array.cast::<PyArray1<i64>>()?.as_slice()? };
        Ok(if self.as_spans {
            Piece::Spans { offsets: ints, shift }
        } else {
            Piece::Positions { ints, stride: self.stride, shift }
        })
    }
}

/// From an `_export.stores.Run`.
#[derive(FromPyObject)]
struct HeldRun {
    rows: usize,
    shape: Vec<usize>,
}

/// Stores are known by their numbers, which count from 0 in the order in which they were added.
#[pyclass(module = "tfrush._native.writing")]
pub struct Gatherer(core::Gatherer);

#[pymethods]
impl Gatherer {
    #[new]
    fn new(threads: usize) -> Self {
        Self(core::Gatherer::new(threads))
    }

    fn add_store(&mut self, path: Option<PathBuf>, header: usize) -> usize {
        self.0.stores.push(path.map_or_else(Store::in_memory, |path| Store::in_file(path, header)));
        self.0.stores.len() - 1
    }

    fn append(&mut self, py: Python<'_>, pieces: Vec<Vec<HeldPiece<'_>>>) -> PyResult<()> {
        let borrowed = pieces.iter().map(|own| own.iter().map(HeldPiece::borrow).collect());
        let borrowed = borrowed.collect::<PyResult<Vec<_>>>()?;
        detached(py, |_| self.0.append(&borrowed))
    }

    fn pad(
        &mut self,
        py: Python<'_>,
        store: usize,
        runs: Vec<HeldRun>,
        widest: Vec<usize>,
        fill: &[u8],
    ) -> PyResult<()> {
        let runs: Vec<_> = runs.into_iter().map(|HeldRun { rows, shape }| Run { rows, shape }).collect();
        detached(py, |interrupt| self.0.pad(store, &runs, &widest, fill, interrupt))
    }

    /// Hands over the memory of a store, which is then empty.
    fn take<'py>(&mut self, py: Python<'py>, store: usize) -> PyResult<Bound<'py, PyAny>> {
        let store = std::mem::replace(&mut self.0.stores[store], Store::in_memory());
        arrays::bytes(py, detached(py, |_| store.into_buffer())?)
    }
}

/// The base of a file's array, which unmaps it when the last view is gone.
#[pyclass(frozen, module = "tfrush._native.writing")]
struct Mapping {
    _pages: Box<dyn Any + Send + Sync>,
}

/// The whole file as a read-only array.
#[pyfunction]
pub fn map_file(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyArray1<u8>>> {
    let pages = detached(py, |_| core::map_file(&path))?;
    let (start, len) = (pages.as_ptr(), pages.len());
    let owner = Bound::new(py, Mapping { _pages: Box::new(pages) })?;
    // SAFETY: the pages stay at this address as long as `owner` lives, which the array keeps as its base. The array is
    // made read-only at once, and numpy does not undo that for an array whose base exports no writable buffer.
    let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from_shape_ptr(len, start), owner.into_any()) };
    array.readwrite().make_nonwriteable();
    Ok(array)
}
