//! Reads, their sources and their iterations.

mod cursor;
mod iteration;
mod source;
mod step;

use std::num::NonZeroU64;
use std::sync::Arc;

use pyo3::prelude::*;
use tfrush_core::base::process;
use tfrush_core::order::Worker;
use tfrush_core::read;

use crate::devices::Pool;
use crate::errors::{detached, exception};
use crate::json;
use crate::parsing::Schema;
use cursor::Claim;
pub use cursor::Cursor;
pub use iteration::Iteration;
use iteration::Stats;
use source::FileFacts;
pub use source::Source;
use step::Step;
pub use step::{Position, skipped_error};

#[pyclass(frozen, module = "tfrush._native.reading")]
pub struct Read {
    pub core: read::Read,
    schema: Py<Schema>,
}

#[pymethods]
impl Read {
    /// `options` is the JSON of `OrderOptions` and `Options` in one object.
    #[new]
    fn new(sources: Vec<PyRef<'_, Source>>, schema: Bound<'_, Schema>, options: &str) -> PyResult<Self> {
        let sources = sources.iter().map(|source| Arc::clone(&source.core)).collect();
        let core =
            read::Read::new(sources, Arc::clone(&schema.get().core), json::parse(options)?, json::parse(options)?);
        Ok(Self { core: core.map_err(|error| exception(schema.py(), &error))?, schema: schema.unbind() })
    }

    fn records(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        detached(py, |interrupt| self.core.records(interrupt))
    }

    fn steps(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        detached(py, |interrupt| self.core.steps(interrupt))
    }

    fn position(&self, py: Python<'_>, epoch: u64, steps: u64) -> PyResult<Position> {
        Ok(Position { core: detached(py, |interrupt| self.core.position(epoch, steps, interrupt))? })
    }

    fn get(&self, py: Python<'_>, epoch: u64, steps: Vec<u64>) -> PyResult<Vec<Step>> {
        let elements = detached(py, |interrupt| Ok(self.core.get(epoch, &steps, interrupt)))?;
        let elements = elements.map_err(|error| exception(py, &error))?;
        elements.into_iter().map(|element| Step::new(py, self.schema.get(), element)).collect()
    }

    /// It takes the turn `first_turn` at the rank's steps, and every `workers`-th after it.
    fn start(
        &self,
        py: Python<'_>,
        position: &Position,
        pool: Option<&Pool>,
        first_turn: u64,
        workers: NonZeroU64,
    ) -> PyResult<Iteration> {
        let worker = Worker { first_turn, count: workers.get() };
        let pool = pool.map(|pool| pool.core.clone());
        let iteration = detached(py, |_| self.core.start_as(worker, position.core.clone(), pool))?;
        Ok(Iteration::new(iteration, self.schema.clone_ref(py)))
    }
}

#[pyclass(frozen, module = "tfrush._native.reading")]
struct ForkGuard(process::ForkGuard);

#[pymethods]
impl ForkGuard {
    #[new]
    fn new() -> Self {
        Self(process::ForkGuard::default())
    }

    #[getter]
    fn is_forked(&self) -> bool {
        self.0.is_forked()
    }
}

#[pyfunction]
fn usable_cores() -> usize {
    tfrush_core::base::threads::usable_cores()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(usable_cores, module)?)?;
    module.add_class::<Claim>()?;
    module.add_class::<Cursor>()?;
    module.add_class::<FileFacts>()?;
    module.add_class::<ForkGuard>()?;
    module.add_class::<Iteration>()?;
    module.add_class::<Position>()?;
    module.add_class::<Read>()?;
    module.add_class::<Source>()?;
    module.add_class::<Stats>()?;
    module.add_class::<Step>()
}
