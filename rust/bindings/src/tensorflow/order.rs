//! Reading by TensorFlow's rules.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tfrush_core::read::tensorflow::{self as core, Demand, Mark, Operation, Usual};
use tfrush_core::storage::{Compression, DataFile};

use crate::errors::{detached, exception};
use crate::parsing::Schema;
use crate::reading::Reader;

/// A method's name, its arguments as TensorFlow has them, and the number of map functions before it.
type Call = (String, Vec<i64>, usize);

fn operation((name, numbers, maps): Call) -> PyResult<Operation> {
    let count = |count: i64| u64::try_from(count).ok();
    Ok(match (name.as_str(), numbers.as_slice()) {
        ("repeat", &[times]) => Operation::Repeat(count(times)),
        ("take", &[len]) => Operation::Take(count(len).unwrap_or(u64::MAX)),
        ("skip", &[..0]) => Operation::Take(0),
        ("skip", &[len]) => Operation::Skip { count: len as u64, maps },
        ("shard", &[shards, index]) if (0..shards).contains(&index) => {
            Operation::Shard { count: shards as u64, index: index as u64, maps }
        }
        ("shuffle", &[size @ (-2 | 1..), first, second, iteration]) => Operation::Shuffle {
            size: usize::try_from(size).unwrap_or(usize::MAX),
            seeds: [first as u64, second as u64],
            iteration: count(iteration),
        },
        _ => return Err(PyValueError::new_err(format!("unknown step {name}{numbers:?}"))),
    })
}

fn demand((key, name): (Vec<u8>, String)) -> PyResult<(Vec<u8>, Demand)> {
    match name.as_str() {
        "" => Ok((key, Demand::None)),
        "not empty" => Ok((key, Demand::NotEmpty)),
        "tensor" => Ok((key, Demand::Tensor)),
        other => crate::reading::unknown(other),
    }
}

#[pyclass(frozen, module = "tfrush._native.tensorflow")]
pub struct Order {
    core: Arc<core::Order>,
}

#[pymethods]
impl Order {
    #[new]
    fn new(
        paths: Vec<PathBuf>,
        compression: &str,
        cycle: usize,
        reshuffle_files: bool,
        calls: Vec<Call>,
        features: Vec<(Vec<u8>, String)>,
    ) -> PyResult<Self> {
        let known = [Compression::None, Compression::Gzip, Compression::Zlib];
        let Some(compression) = known.into_iter().find(|known| known.name() == compression) else {
            return Err(PyValueError::new_err(format!("unknown compression {compression:?}")));
        };
        let files = paths.into_iter().map(|path| DataFile::new(path, Some(compression))).collect();
        let operations = calls.into_iter().map(operation).collect::<PyResult<_>>()?;
        let usual = Arc::new(Usual::new(features.into_iter().map(demand).collect::<PyResult<_>>()?));
        Ok(Self { core: Arc::new(core::Order { files, cycle, reshuffle_files, operations, usual }) })
    }

    fn columns(&self, schema: Bound<'_, Schema>, size: u64) -> PyResult<Reader> {
        let core = Arc::clone(&schema.get().core);
        Ok(Reader::new(detached(schema.py(), |_| self.core.columns(core, size))?, schema.unbind()))
    }

    fn records(
        &self,
        payloads: Bound<'_, Schema>,
        check: Option<&Schema>,
        size: u64,
        first: u64,
    ) -> PyResult<(Reader, Marks)> {
        let check = check.map(|schema| Arc::clone(&schema.core));
        let (reader, core) = detached(payloads.py(), |_| self.core.records(check, size, first))?;
        Ok((Reader::new(reader, payloads.unbind()), Marks { core }))
    }
}

#[pyclass(frozen, module = "tfrush._native.tensorflow")]
pub struct Marks {
    core: core::Marks,
}

/// The first row and the end, the number of map functions for dropped rows, and the file and error for a fault.
type Marked = (u64, u64, usize, Option<(OsString, PyErr)>);

#[pymethods]
impl Marks {
    fn take(&self, py: Python<'_>, end: u64) -> Vec<Marked> {
        let marked = |(rows, mark): (std::ops::Range<u64>, Mark)| match mark {
            Mark::Dropped(maps) => (rows.start, rows.end, maps, None),
            Mark::Fault(path, error) => (rows.start, rows.end, 0, Some((path.into_os_string(), exception(py, &error)))),
        };
        self.core.take(end).into_iter().map(marked).collect()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Order>()?;
    module.add_class::<Marks>()
}
