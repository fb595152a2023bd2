//! Writers and spools as Python classes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyList;
use tfrush_core::write::{self as core, Deflate, Layout, Options, Payloads, Records, Table};

use super::batch::{Column, Items, bytes_of};
use crate::errors::{detached, exception};

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn with_table(rows: usize, columns: &Bound<'_, PyList>, work: impl FnOnce(&Table<'_>) -> PyResult<()>) -> PyResult<()> {
    let held = columns.iter().map(|column| Column::new(&column)).collect::<PyResult<Vec<_>>>()?;
    let table = Table::new(rows, held.iter().map(Column::borrow).collect::<PyResult<_>>()?);
    work(&table.map_err(|error| exception(columns.py(), &error))?)
}

#[pyclass(module = "tfrush._native.writing")]
pub struct Spool(core::Spool);

#[pymethods]
impl Spool {
    #[new]
    fn new(py: Python<'_>, folder: PathBuf) -> PyResult<Self> {
        detached(py, |_| core::Spool::new(&folder, cores())).map(Self)
    }

    fn __len__(&self) -> usize {
        self.0.count() as usize
    }

    fn write_columns(&mut self, py: Python<'_>, rows: usize, columns: &Bound<'_, PyList>) -> PyResult<()> {
        with_table(rows, columns, |table| detached(py, |interrupt| self.0.write(table, interrupt)))
    }

    fn write_payloads(&mut self, py: Python<'_>, payloads: &Bound<'_, PyList>) -> PyResult<()> {
        let items = Items::new(payloads);
        let payloads = Payloads(items.borrow()?);
        detached(py, |interrupt| self.0.write(&payloads, interrupt))
    }
}

/// Threads may share it, and take turns.
#[pyclass(frozen, module = "tfrush._native.writing")]
pub struct Writer {
    /// `None` once it is closed.
    core: Mutex<Option<core::Writer>>,
    /// The thread that holds `core`. A signal handler runs on that thread, and must not wait for it.
    holder: Mutex<Option<ThreadId>>,
}

impl Writer {
    fn locked<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Option<core::Writer>) -> PyResult<T>) -> PyResult<T> {
        let holder = || self.holder.lock().unwrap_or_else(PoisonError::into_inner);
        let this_thread = Some(thread::current().id());
        if *holder() == this_thread {
            return Err(PyRuntimeError::new_err("the writer was called again in the middle of a call"));
        }
        let mut core = self.core.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        *holder() = this_thread;
        let outcome = work(&mut core);
        *holder() = None;
        outcome
    }

    fn open<T>(&self, py: Python<'_>, work: impl FnOnce(&mut core::Writer) -> PyResult<T>) -> PyResult<T> {
        self.locked(py, |core| work(core.as_mut().ok_or_else(|| PyValueError::new_err("the writer is closed"))?))
    }

    fn write(&self, py: Python<'_>, records: &impl Records, seed: Option<u64>) -> PyResult<()> {
        self.open(py, |writer| detached(py, |interrupt| writer.write(records, seed, interrupt)))
    }
}

#[pymethods]
impl Writer {
    #[new]
    #[pyo3(signature = (path, deflate, storage_options, *, shards=None, max_bytes=None, in_place=false))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        deflate: Option<(i32, i32, i32, i32)>,
        storage_options: Vec<(String, String)>,
        shards: Option<(u64, u64)>,
        max_bytes: Option<u64>,
        in_place: bool,
    ) -> PyResult<Self> {
        let layout = match (shards, max_bytes) {
            (Some((shards, records)), _) => Layout::ByCount { shards, records },
            (_, Some(bytes)) => Layout::BySize(bytes),
            _ if in_place => Layout::InPlace,
            _ => Layout::Single,
        };
        let core = detached(py, |_| {
            let deflate =
                deflate.map(|(level, window, memory, strategy)| Deflate::new(level, window, memory, strategy));
            core::Writer::create(
                path,
                Options { layout, deflate: deflate.transpose()?, threads: cores(), storage_options },
            )
        })?;
        Ok(Self { core: Mutex::new(Some(core)), holder: Mutex::new(None) })
    }

    fn write_one(&self, py: Python<'_>, payload: &Bound<'_, PyAny>) -> PyResult<()> {
        let payload = bytes_of(payload)?;
        self.open(py, |writer| {
            if writer.has_room(payload.len()) {
                // Releasing the GIL would cost more than the copy.
                return writer.write_one(payload, &mut || false).map_err(|error| exception(py, &error));
            }
            detached(py, |interrupt| writer.write_one(payload, interrupt))
        })
    }

    #[pyo3(signature = (rows, columns, seed=None))]
    fn write_columns(
        &self,
        py: Python<'_>,
        rows: usize,
        columns: &Bound<'_, PyList>,
        seed: Option<u64>,
    ) -> PyResult<()> {
        with_table(rows, columns, |table| self.write(py, table, seed))
    }

    fn write_payloads(&self, py: Python<'_>, payloads: &Bound<'_, PyList>) -> PyResult<()> {
        self.write(py, &Payloads(Items::new(payloads).borrow()?), None)
    }

    fn write_spool(&self, py: Python<'_>, spool: &Spool, seed: Option<u64>) -> PyResult<()> {
        self.write(py, &spool.0, seed)
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        self.open(py, |writer| detached(py, |interrupt| writer.flush(interrupt)))
    }

    /// The paths, or `None` if it was closed before.
    fn finish(&self, py: Python<'_>) -> PyResult<Option<Vec<OsString>>> {
        let finish = |writer: core::Writer| detached(py, |interrupt| writer.finish(interrupt));
        let paths = self.locked(py, |core| core.take().map(finish).transpose())?;
        Ok(paths.map(|paths| paths.into_iter().map(PathBuf::into_os_string).collect()))
    }

    /// Whether it was still open.
    fn abandon(&self, py: Python<'_>) -> PyResult<bool> {
        let abandon = |writer| py.detach(|| drop(writer));
        self.locked(py, |core| Ok(core.take().map(abandon).is_some()))
    }
}
