//! One iteration of a read: its batches, each with the position after it.

use std::sync::Arc;

use super::Snapshot;
use crate::base::cancel::Interrupt;
use crate::base::error::{Error, Result};
use crate::columns::{Context, Value};
use crate::order::{Dealing, Position, Remainder, Worker};
use crate::pipeline::{Control, Delivery, Reader};
use crate::plan::Fault;

/// What one call of [`Iteration::next`] has to tell.
pub struct Element {
    /// `None` if every row of the batch was skipped, or if this only tells of faults or of an epoch's end.
    pub values: Option<Vec<Value>>,
    /// Where an iteration goes on once this element has been taken.
    pub position: Position,
    /// How many rows of all ranks come before it in its epoch.
    pub first_row: u64,
    pub ends_epoch: bool,
    pub skipped: Vec<Fault>,
    pub warnings: Vec<String>,
}

/// The columns that an iteration has decoded into one array each. They outlast it.
pub struct Whole(Arc<Context>);

impl Whole {
    /// Hands them over, each with its position among the outputs. The iteration must have delivered `rows` rows.
    pub fn take(&self, rows: usize) -> Result<Vec<(usize, Value)>> {
        self.0.take_whole(rows)
    }
}

/// Dropping it ends its threads and closes its files.
pub struct Iteration {
    reader: Reader,
    snapshot: Snapshot,
    dealing: Dealing,
    worker: Worker,
    position: Position,
    /// The steps of the rank from the position up to and including the next that this worker takes.
    steps_to_next: u64,
    is_endless: bool,
    /// How many more records may be skipped.
    errors_left: usize,
    epoch_has_values: bool,
    state: State,
}

enum State {
    Starting,
    Running,
    Failed(Arc<Error>),
    Ended,
}

/// What an iteration needs to know of its read.
pub(super) struct Course {
    pub dealing: Dealing,
    pub worker: Worker,
    pub start: Position,
    pub is_endless: bool,
    pub max_errors: Option<u64>,
}

impl Iteration {
    pub(super) fn new(reader: Reader, snapshot: Snapshot, course: Course) -> Self {
        let Course { dealing, worker, start, is_endless, max_errors } = course;
        Self {
            reader,
            snapshot,
            dealing,
            worker,
            steps_to_next: worker.first_turn + 1,
            is_endless,
            errors_left: max_errors.map_or(usize::MAX, |most| most as usize),
            epoch_has_values: !start.history.is_empty() || worker.first_turn >= worker.count,
            position: start,
            state: State::Starting,
        }
    }

    pub fn control(&self) -> Arc<Control> {
        self.reader.control()
    }

    /// The files as this iteration found them. It outlasts the iteration.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot.clone()
    }

    /// `None` unless [`super::Options::whole_columns`] holds.
    pub fn whole(&self) -> Option<Whole> {
        let context = self.reader.context();
        context.whole.is_some().then(|| Whole(Arc::clone(context)))
    }

    /// Whether [`Self::next`] will return at once.
    pub fn is_ready(&self) -> bool {
        matches!(self.state, State::Running) && self.reader.is_ready()
    }

    /// `None` at the end. After [`Error::Interrupted`] it may be called again, and nothing is lost.
    pub fn next(&mut self, interrupt: Interrupt<'_>) -> Result<Option<Element>, Arc<Error>> {
        match &self.state {
            State::Starting => {
                // Only a consumer that waits for the reader is sure to get a worker, and a worker takes the snapshot.
                self.reader.wait(interrupt)?;
                self.snapshot.wait_if_quick(interrupt)?;
                self.state = State::Running;
            }
            State::Running => {}
            State::Failed(error) => return Err(Arc::clone(error)),
            State::Ended => return Ok(None),
        }
        Ok(self.reader.next(interrupt)?.map(|delivery| self.take(delivery)))
    }

    fn take(&mut self, delivery: Delivery) -> Element {
        let Delivery { values, rows, is_step, ends_epoch, mut skipped, mut warnings } = delivery;
        if let Some(one_too_many) = skipped.get(self.errors_left) {
            self.state = State::Failed(Arc::clone(&one_too_many.error));
            skipped.truncate(self.errors_left);
            let position = self.position.clone();
            return Element { values: None, position, first_row: 0, ends_epoch: false, skipped, warnings };
        }
        self.errors_left -= skipped.len();
        self.epoch_has_values |= values.is_some();
        if is_step {
            // The ranks' last batches may differ in size. They count as full, so that all ranks have one position.
            let is_counted_as_full = ends_epoch || self.worker != Worker::ONLY;
            let batch_size = if is_counted_as_full { self.dealing.batch_size } else { rows as u64 };
            self.position.advance(self.dealing.stint(batch_size, self.steps_to_next));
            self.steps_to_next = self.worker.count;
        }
        let position = self.position.clone();
        if ends_epoch {
            warnings.extend(self.warning_of_no_batch());
            self.end_epoch();
        }
        let first_row = position.rows_before_latest_batch(self.dealing.rank);
        Element { values, position, first_row, ends_epoch, skipped, warnings }
    }

    fn warning_of_no_batch(&self) -> Option<String> {
        let Dealing { rank, world, batch_size, remainder, .. } = self.dealing;
        if !self.position.history.is_empty() || self.worker.first_turn > 0 {
            None
        } else if remainder == Remainder::Drop {
            let needed = batch_size.saturating_mul(world);
            Some(format!("the epoch has no batch: drop_remainder needs at least {needed} records, and there are fewer"))
        } else {
            (world > 1).then(|| format!("rank {rank} gets no record: there are fewer of them than the {world} ranks"))
        }
    }

    fn end_epoch(&mut self) {
        if self.is_endless && !self.epoch_has_values {
            // Every later epoch would be empty too.
            self.state = State::Ended;
        }
        self.epoch_has_values = false;
        self.position.start_next_epoch();
        self.steps_to_next = self.worker.in_a_whole_epoch().first_turn + 1;
    }
}
