//! A running read. Its lock is never waited for with the GIL held, so threads may share it.

use std::sync::{Arc, Mutex, Weak};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tfrush_core::base::threads::lock;
use tfrush_core::read::{self, Control};

use super::source::FileFacts;
use super::step::Step;
use crate::errors::{detached, exception};
use crate::parsing::Schema;

#[pyclass(frozen, module = "tfrush._native.reading")]
pub struct Iteration {
    core: Mutex<Option<read::Iteration>>,
    control: Weak<Control>,
    pub snapshot: read::Snapshot,
    whole: Option<read::Whole>,
    schema: Py<Schema>,
    /// The step that was given last, with its number. An interrupt may make the caller lose it and ask again.
    latest: Mutex<Option<(u64, Py<Step>)>>,
    last_stats: Mutex<read::Stats>,
}

/// Seconds since the start; of those, the consumer's waiting; and the threads' sums for the rest.
#[pyclass(frozen, get_all, module = "tfrush._native.reading")]
pub struct Stats {
    elapsed: f64,
    waiting: f64,
    fetching: f64,
    decoding: f64,
    scheduling: f64,
}

impl Iteration {
    pub fn new(core: read::Iteration, schema: Py<Schema>) -> Self {
        Self {
            control: Arc::downgrade(&core.control()),
            snapshot: core.snapshot(),
            whole: core.whole(),
            core: Mutex::new(Some(core)),
            schema,
            latest: Mutex::default(),
            last_stats: Mutex::default(),
        }
    }

    fn next_element(&self, py: Python<'_>) -> PyResult<Option<read::Element>> {
        // An element that is ready is not worth releasing the GIL for.
        let take_ready = |core: &mut read::Iteration| core.is_ready().then(|| core.next(&mut || false));
        let ready = self.core.try_lock().ok().and_then(|mut core| core.as_mut().and_then(take_ready));
        let next = match ready {
            Some(next) => next,
            None => {
                detached(py, |interrupt| Ok(lock(&self.core).as_mut().map_or(Ok(None), |core| core.next(interrupt))))?
            }
        };
        next.map_err(|error| exception(py, &error))
    }
}

#[pymethods]
impl Iteration {
    /// The step that was given last if `number` is the same again, and otherwise the next. `None` at the end.
    fn get(&self, py: Python<'_>, number: u64) -> PyResult<Option<Py<Step>>> {
        let latest = lock(&self.latest).take();
        let step = match latest.filter(|(latest, _)| *latest == number) {
            Some((_, step)) => step,
            None => {
                let Some(element) = self.next_element(py)? else { return Ok(None) };
                Py::new(py, Step::new(py, self.schema.get(), element)?)?
            }
        };
        *lock(&self.latest) = Some((number, step.clone_ref(py)));
        Ok(Some(step))
    }

    /// The facts of each source's files, as the iteration found them.
    fn facts(&self, py: Python<'_>) -> PyResult<Vec<Vec<FileFacts>>> {
        let sources = detached(py, |interrupt| self.snapshot.facts(interrupt))?;
        Ok(sources.into_iter().map(|files| files.into_iter().map(FileFacts::from).collect()).collect())
    }

    /// The columns that were decoded into one array each, by name. All `rows` rows have been taken.
    fn take_whole<'py>(&self, py: Python<'py>, rows: usize) -> PyResult<Bound<'py, PyDict>> {
        let columns = detached(py, |_| self.whole.as_ref().map_or(Ok(Vec::new()), |whole| whole.take(rows)))?;
        self.schema.get().named(PyDict::new(py), columns)
    }

    fn stats(&self) -> Stats {
        let mut last = lock(&self.last_stats);
        *last = self.control.upgrade().map_or(*last, |control| control.stats());
        Stats {
            elapsed: last.elapsed.as_secs_f64(),
            waiting: last.waiting.as_secs_f64(),
            fetching: last.fetching.as_secs_f64(),
            decoding: last.decoding.as_secs_f64(),
            scheduling: last.scheduling.as_secs_f64(),
        }
    }

    fn close(&self, py: Python<'_>) {
        self.stats();
        let latest = lock(&self.latest).take();
        drop(latest);
        let Some(control) = self.control.upgrade() else { return };
        py.detach(|| {
            control.stop();
            // Whoever is inside `get` sees the stop. That may be this very thread, in a signal handler.
            drop(self.core.try_lock().map(|mut core| core.take()));
            drop(control);
        });
    }
}
