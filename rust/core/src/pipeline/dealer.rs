//! Dealing a plan's rows to batches, and keeping the batches ahead of the consumer within their budget.
//!
//! A run becomes one job. Batches that lie wholly within it are that job's own. A batch that spans jobs is a
//! [`SharedBatch`].

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::queue::{Finished, Output, Queue};
use super::shared_batch::{Room, Seal, SharedBatch};
use crate::base::error::{Error, Result};
use crate::base::threads::drop_later;
use crate::columns::{Context, Sharing};
use crate::order::Remainder;
use crate::plan::{Env, Run};

/// A job makes about this much output: enough to be worth a lock, and little enough to share a batch among threads.
const JOB_BYTES: usize = 1 << 20;
/// More output than this, or than keeps the threads busy, would only push batches out of the cache.
const USUAL_BYTES_AHEAD: usize = 16 << 20;
/// An epoch's end counts as this much output, which bounds how many empty epochs run ahead.
const EPOCH_END_BYTES: usize = 256 << 10;
/// A batch is taken to cost this much beyond its values, until one has been measured.
const BATCH_OVERHEAD: usize = 4096;
/// A larger batch is reserved in advance only if there are known to be records for it.
const MOST_RESERVED_ON_TRUST: usize = 64 << 20;

/// How rows become batches.
#[derive(Clone, Copy)]
pub(crate) struct Batching {
    pub size: usize,
    /// A batch that holds about this much ends early.
    pub most_bytes: usize,
    pub remainder: Remainder,
    /// A faulty record costs its row, and not the iteration.
    pub skip: bool,
    /// The rows never run out within a batch, because they are padded or endless.
    pub is_always_full: bool,
}

impl Batching {
    pub fn new(size: usize, remainder: Remainder, skip: bool) -> Self {
        Self { size, most_bytes: usize::MAX, remainder, skip, is_always_full: remainder == Remainder::Pad }
    }
}

pub(super) struct Job {
    pub runs: Vec<Run>,
    /// Where the runs' rows go, in order.
    pub targets: Vec<Target>,
}

pub(super) enum Target {
    /// Whole batches.
    Own { ticket: u64, batches: usize },
    /// Some rows of a batch. With no rows, the job only finishes the batch, if no other job holds it.
    Part { batch: Arc<SharedBatch>, rows: Range<usize> },
    /// All the rows, which are only looked at for damage.
    Dropped { ticket: u64 },
}

/// The batch whose rows are being dealt.
struct OpenBatch {
    batch: Arc<SharedBatch>,
    rows: usize,
    bytes: usize,
}

pub(super) struct Dealer {
    queue: Queue,
    env: Arc<Env>,
    batching: Batching,
    open: Option<OpenBatch>,
    /// Whether a batch holds on to its records until it is finished.
    keeps_records: bool,
    /// The size of a row's columns of fixed size.
    fixed_row_bytes: usize,
    /// The size of a row as output, as the latest batches had it.
    row_bytes: usize,
    /// Some columns' size depends on the data, and no batch has yet shown it. An image may grow a thousandfold.
    is_size_unknown: bool,
    has_filled_a_batch: bool,
    /// If the rows go into whole columns, how many of them lie in the batches before the open one.
    whole_rows: Option<usize>,
}

impl Dealer {
    pub fn new(context: &Context, batching: Batching, env: &Arc<Env>) -> Self {
        let schema = &context.schema;
        let fixed_row_bytes = schema.row_bytes().iter().fold(1, |sum: usize, bytes| sum.saturating_add(*bytes));
        Self {
            queue: Queue::new(context.sharing == Sharing::HeldByConsumer),
            env: Arc::clone(env),
            batching,
            open: None,
            keeps_records: schema.finishes_from_records() || batching.skip,
            fixed_row_bytes,
            row_bytes: fixed_row_bytes.saturating_add(BATCH_OVERHEAD / batching.size),
            is_size_unknown: schema.finishes_from_records(),
            has_filled_a_batch: false,
            whole_rows: context.whole.as_ref().map(|_| 0),
        }
    }

    /// Whether a batch is sure to follow the last one in the queue.
    fn has_batch_coming(&self) -> bool {
        self.open.is_some() && self.batching.remainder != Remainder::Drop
    }

    pub fn has_room(&self) -> bool {
        if !self.queue.knows_what_follows_first(self.has_batch_coming()) {
            return true;
        }
        let batch_bytes = self.row_bytes.saturating_mul(self.batching.size);
        let for_all_threads = batch_bytes.max(JOB_BYTES).saturating_mul(self.env.threads + 2);
        let held = self.queue.bytes() + self.open.as_ref().map_or(0, |open| open.bytes);
        !self.is_size_unknown && held < for_all_threads.max(USUAL_BYTES_AHEAD).min(self.env.read_ahead())
    }

    pub fn has_output(&self) -> bool {
        self.queue.has_output(self.has_batch_coming())
    }

    /// About how much memory the next output holds.
    pub fn next_output_bytes(&self) -> usize {
        self.queue.first_bytes()
    }

    pub fn take_output(&mut self, out: &mut VecDeque<Output>) {
        self.queue.take(self.has_batch_coming(), out);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn set_plan_is_idle(&mut self, is_idle: bool) {
        self.queue.plan_is_idle = is_idle;
    }

    /// How many rows the next job should have. Where it can, a job ends with a batch.
    pub fn wanted_rows(&self) -> usize {
        let size = self.batching.size;
        let dealt = self.open.as_ref().map_or(0, |open| open.rows);
        let rows = (JOB_BYTES.min(self.env.read_ahead()) / self.row_bytes).max(1);
        if dealt + rows < size {
            rows
        } else if self.is_size_unknown {
            size - dealt
        } else {
            rows - (dealt + rows) % size
        }
    }

    /// It fails if the open batch has got no memory, so that no more rows are read for it.
    pub fn deal(&mut self, run: Run) -> Result<Job, Arc<Error>> {
        if let Some(error) = self.open.as_ref().and_then(|open| open.batch.failure()) {
            drop_later(run);
            return Err(error);
        }
        let size = self.batching.size;
        let record_bytes = if self.keeps_records { run.bytes() / run.len() } else { 0 };
        let row_bytes = if self.queue.holds_records {
            self.row_bytes.saturating_add(record_bytes)
        } else {
            self.row_bytes.max(record_bytes)
        };
        let mut left = run.len();
        let mut targets = Vec::new();
        while left > 0 {
            if self.open.is_none() && left >= size && self.whole_rows.is_none() {
                let batches = left / size;
                targets.push(Target::Own { ticket: self.queue.reserve(batches * size * row_bytes, false), batches });
                left %= size;
                continue;
            }
            let mut open = self.open.take().unwrap_or_else(|| self.open_batch());
            let rows = open.rows..size.min(open.rows + left);
            left -= rows.len();
            open.rows = rows.end;
            open.bytes += rows.len() * row_bytes;
            self.has_filled_a_batch |= open.rows == size;
            let batch = if open.rows == size || open.bytes >= self.batching.most_bytes {
                self.seal(open, false)
            } else {
                Arc::clone(&self.open.insert(open).batch)
            };
            targets.push(Target::Part { batch, rows });
        }
        Ok(Job { runs: vec![run], targets })
    }

    fn open_batch(&self) -> OpenBatch {
        let is_small = self.fixed_row_bytes.saturating_mul(self.batching.size) <= MOST_RESERVED_ON_TRUST;
        let reserves = is_small || self.has_filled_a_batch || self.batching.is_always_full;
        let room = match self.whole_rows {
            Some(first) => Room::Whole(first),
            None if reserves => Room::Reserved(self.batching.size),
            None => Room::ForEachJob,
        };
        OpenBatch { batch: Arc::new(SharedBatch::new(room)), rows: 0, bytes: 0 }
    }

    /// Gives the batch its place in the queue, and gives up the dealer's own hold on it.
    fn seal(&mut self, open: OpenBatch, is_dropped: bool) -> Arc<SharedBatch> {
        let ticket = self.queue.reserve(open.bytes + usize::from(is_dropped) * EPOCH_END_BYTES, is_dropped);
        open.batch.seal(Seal { ticket, rows: open.rows, is_dropped });
        self.whole_rows = self.whole_rows.map(|rows| rows + open.rows);
        open.batch
    }

    fn seal_early(&mut self, is_dropped: bool) -> Option<Target> {
        let open = self.open.take()?;
        Some(Target::Part { batch: self.seal(open, is_dropped), rows: 0..0 })
    }

    /// Ends the open batch with the rows that it has.
    pub fn end_batch(&mut self) -> Option<Job> {
        Some(Job { runs: Vec::new(), targets: vec![self.seal_early(false)?] })
    }

    /// A plan that leaves out rows itself deals only whole batches, so `dropped` and an open batch never meet.
    pub fn end_epoch(&mut self, dropped: Vec<Run>) -> Option<Job> {
        // A batch that is dropped takes the place of the epoch's end.
        let drops_open = self.open.is_some() && self.batching.remainder == Remainder::Drop;
        let mut targets = Vec::from_iter(self.seal_early(drops_open));
        if !drops_open {
            let ticket = self.queue.reserve(EPOCH_END_BYTES, true);
            if dropped.is_empty() {
                self.queue.publish(Finished::new(ticket, vec![Output::EpochEnd(Vec::new())], 0));
            } else {
                targets.push(Target::Dropped { ticket });
            }
        }
        (!targets.is_empty()).then_some(Job { runs: dropped, targets })
    }

    /// Nothing is dealt after this. The open batch is not whole, so a failure takes its place.
    pub fn end(&mut self, failure: Option<Arc<Error>>) {
        drop_later(self.open.take());
        self.queue.plan_is_idle = true;
        let ticket = self.queue.reserve(0, false);
        self.queue.publish(Finished::new(ticket, Vec::from_iter(failure.map(Output::Failure)), 0));
    }

    pub fn publish(&mut self, finished: Finished) {
        if finished.bytes > 0 {
            self.row_bytes = (finished.bytes / finished.rows).max(self.fixed_row_bytes);
            self.is_size_unknown = false;
        }
        self.queue.publish(finished);
    }
}
