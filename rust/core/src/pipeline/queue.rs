//! Batches in the order of delivery, from when their last row is dealt until the consumer takes them.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::error::Error;
use crate::columns::Value;
use crate::plan::Fault;
use crate::records::Rows;

/// What a column costs beyond its values.
const COLUMN_OVERHEAD: usize = 192;
/// The consumer takes about this much at a time, so that small batches do not cost a lock each.
const HANDFUL_BYTES: usize = 1 << 20;

pub(super) enum Output {
    Batch(Batch),
    /// With the damage among the rows that were dropped.
    EpochEnd(Vec<Fault>),
    Failure(Arc<Error>),
}

pub(super) struct Batch {
    /// `None` if every row was skipped.
    pub values: Option<Vec<Value>>,
    /// How many places in the order it took, with those of the skipped rows.
    pub rows: usize,
    pub skipped: Vec<Fault>,
    /// An intact row, where a later batch may have to be filled with one.
    pub spare: Option<Rows>,
}

/// The outputs of one entry.
pub(super) struct Finished {
    pub ticket: u64,
    pub outputs: Vec<Output>,
    pub rows: usize,
    pub bytes: usize,
}

impl Finished {
    pub fn new(ticket: u64, outputs: Vec<Output>, rows: usize) -> Self {
        let batches = outputs
            .iter()
            .filter_map(|output| if let Output::Batch(batch) = output { batch.values.as_ref() } else { None });
        let bytes = batches.flatten().map(|value| value.bytes() + COLUMN_OVERHEAD).sum();
        Self { ticket, outputs, rows, bytes }
    }
}

struct Entry {
    outputs: Option<Vec<Output>>,
    bytes: usize,
    ends_epoch: bool,
}

pub(super) struct Queue {
    entries: VecDeque<Entry>,
    first_ticket: u64,
    bytes: usize,
    /// An entry holds its records until it is taken, so it never counts for less than was reserved.
    pub holds_records: bool,
    /// No further entry may come soon, so the last is not held back for one.
    pub plan_is_idle: bool,
}

impl Queue {
    pub fn new(holds_records: bool) -> Self {
        Self { entries: VecDeque::new(), first_ticket: 0, bytes: 0, holds_records, plan_is_idle: false }
    }

    /// Reserves the next place for outputs of about `bytes`.
    pub fn reserve(&mut self, bytes: usize, ends_epoch: bool) -> u64 {
        self.bytes += bytes;
        self.entries.push_back(Entry { outputs: None, bytes, ends_epoch });
        self.first_ticket + self.entries.len() as u64 - 1
    }

    pub fn publish(&mut self, finished: Finished) {
        let entry = &mut self.entries[(finished.ticket - self.first_ticket) as usize];
        entry.outputs = Some(finished.outputs);
        let least_bytes = if self.holds_records { entry.bytes } else { 0 };
        if finished.bytes > least_bytes {
            self.bytes = self.bytes - std::mem::replace(&mut entry.bytes, finished.bytes) + finished.bytes;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// About how much memory the entries hold, or will once they are finished.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn first_bytes(&self) -> usize {
        self.entries.front().map_or(0, |first| first.bytes)
    }

    /// `has_batch_coming` says that a batch is sure to follow the last entry.
    pub fn knows_what_follows_first(&self, has_batch_coming: bool) -> bool {
        self.entries.len() + usize::from(has_batch_coming) >= 2
    }

    /// A batch waits until it is known whether it is its epoch's last, since the epoch advances with that one.
    pub fn has_output(&self, has_batch_coming: bool) -> bool {
        match (self.entries.front(), self.entries.get(1)) {
            (None | Some(Entry { outputs: None, .. }), _) => false,
            (Some(first), _) if first.ends_epoch => true,
            (_, Some(second)) => !second.ends_epoch || second.outputs.is_some(),
            (_, None) => has_batch_coming || self.plan_is_idle,
        }
    }

    pub fn take(&mut self, has_batch_coming: bool, out: &mut VecDeque<Output>) {
        let mut taken = 0;
        while self.has_output(has_batch_coming)
            && let Some(entry) = self.entries.pop_front_if(|entry| taken < HANDFUL_BYTES || entry.ends_epoch)
        {
            self.first_ticket += 1;
            self.bytes -= entry.bytes;
            taken += entry.bytes;
            out.extend(entry.outputs.into_iter().flatten());
        }
    }
}
