//! A batch that spans jobs. Each job fills its own rows, and whichever lets go of the batch last finishes it.
//!
//! [`Room`] says where those rows lie.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::base::error::{Error, Result};
use crate::base::memory::{Buffer, Pool, SharedColumns};
use crate::base::threads::lock;
use crate::columns::Context;
use crate::plan::Piece;

/// A short last batch is copied out of buffers that are this much too large, so that keeping it pins little.
const MOST_SLACK: usize = 1 << 20;
/// Beyond this the copy would cost more memory than it saves: the slack of so large a buffer was never touched.
const LARGEST_COPY: usize = 64 << 20;

/// The memory of a batch's columns of fixed size.
#[derive(Clone, Copy)]
pub(super) enum Room {
    /// The first job takes buffers for this many rows. That is the usual way.
    Reserved(usize),
    /// The batch may be far larger than the dataset. So each job fills buffers of its own, which are joined at the end.
    ForEachJob,
    /// The context's whole columns, from this row on.
    Whole(usize),
}

pub(super) struct SharedBatch {
    room: Room,
    columns: OnceLock<Option<SharedColumns>>,
    /// Why some buffer could not be had.
    failure: OnceLock<Arc<Error>>,
    parts: Mutex<Vec<Part>>,
    /// A batch that a failure cuts short gets none.
    seal: OnceLock<Seal>,
}

/// What the dealer knows of a batch once it has dealt its last row.
#[derive(Clone, Copy)]
pub(super) struct Seal {
    pub ticket: u64,
    pub rows: usize,
    pub is_dropped: bool,
}

/// What a job has found in its rows.
#[derive(Default)]
pub(super) struct Findings {
    /// The rows, if they are needed to finish the batch.
    pub pieces: Vec<Piece>,
    /// The fault of the lowest faulty row.
    pub fault: Option<Arc<Error>>,
}

struct Part {
    first_row: usize,
    findings: Findings,
    /// It is empty except under [`Room::ForEachJob`].
    own_buffers: Vec<Buffer>,
}

/// A batch that every job has let go of.
pub(super) struct FilledBatch {
    pub seal: Seal,
    pub pieces: Vec<Piece>,
    /// The columns of fixed size, or the first fault.
    pub buffers: Result<Vec<Buffer>, Arc<Error>>,
}

impl SharedBatch {
    pub fn new(room: Room) -> Self {
        Self {
            room,
            columns: OnceLock::new(),
            failure: OnceLock::new(),
            parts: Mutex::default(),
            seal: OnceLock::new(),
        }
    }

    pub fn failure(&self) -> Option<Arc<Error>> {
        self.failure.get().cloned()
    }

    pub fn seal(&self, seal: Seal) {
        self.seal.get_or_init(|| seal);
    }

    /// Lets `decode` fill the bytes of `rows` in each column of fixed size.
    pub fn fill(&self, context: &Context, rows: Range<usize>, decode: impl FnOnce(Vec<&mut [u8]>) -> Findings) {
        let row_bytes = context.schema.row_bytes();
        let mut own_buffers = Vec::new();
        let findings = match self.room {
            Room::Reserved(reserved) => {
                let reserve = || self.unless_failed(SharedColumns::new(&context.pool, reserved, row_bytes));
                self.columns.get_or_init(reserve).as_ref().map(|columns| decode(columns.claim(rows.clone())))
            }
            // No pool keeps them, so that the batch is never in memory twice.
            Room::ForEachJob => self.unless_failed(Pool::new(0).take_columns(rows.len(), row_bytes)).map(|buffers| {
                own_buffers = buffers;
                decode(own_buffers.iter_mut().map(|buffer| &mut **buffer).collect())
            }),
            Room::Whole(first) => {
                let whole = context.whole.as_ref().expect("the dealer has seen them");
                self.unless_failed(whole.fill(first + rows.start..first + rows.end, decode))
            }
        };
        lock(&self.parts).extend(findings.map(|findings| Part { first_row: rows.start, findings, own_buffers }));
    }

    fn unless_failed<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.get_or_init(|| Arc::new(error))).ok()
    }

    /// It returns `None` if the batch was never sealed.
    pub fn into_filled(self, context: &Context) -> Option<FilledBatch> {
        let seal = self.seal.into_inner()?;
        let mut parts = self.parts.into_inner().unwrap_or_else(PoisonError::into_inner);
        parts.sort_unstable_by_key(|part| part.first_row);
        let pieces = parts.iter_mut().flat_map(|part| std::mem::take(&mut part.findings.pieces)).collect();
        let fault = self.failure.into_inner().or_else(|| parts.iter().find_map(|part| part.findings.fault.clone()));
        let buffers = match (fault, self.columns.into_inner().flatten()) {
            (Some(fault), _) => Err(fault),
            (None, _) if seal.is_dropped => Ok(Vec::new()),
            (None, Some(columns)) => cut(context, columns, seal.rows).map_err(Arc::new),
            (None, None) if matches!(self.room, Room::Whole(_)) => {
                context.pool.take_columns(0, context.schema.row_bytes()).map_err(Arc::new)
            }
            (None, None) => join(context, parts, seal.rows).map_err(Arc::new),
        };
        Some(FilledBatch { seal, pieces, buffers })
    }
}

/// The first `rows` rows of each column.
fn cut(context: &Context, columns: SharedColumns, rows: usize) -> Result<Vec<Buffer>> {
    let cut_column = |(mut buffer, row_bytes): (Buffer, &usize)| {
        let len = rows * row_bytes;
        if buffer.len() - len > MOST_SLACK && len <= LARGEST_COPY {
            let mut smaller = context.pool.take(len)?;
            smaller.copy_from_slice(&buffer[..len]);
            return Ok(smaller);
        }
        buffer.truncate(len);
        Ok(buffer)
    };
    columns.into_buffers().into_iter().zip(context.schema.row_bytes()).map(cut_column).collect()
}

fn join(context: &Context, parts: Vec<Part>, rows: usize) -> Result<Vec<Buffer>> {
    let row_bytes = context.schema.row_bytes();
    let mut columns = context.pool.take_columns(rows, row_bytes)?;
    for part in parts {
        for ((column, own), row_bytes) in columns.iter_mut().zip(part.own_buffers).zip(row_bytes) {
            column[part.first_row * row_bytes..][..own.len()].copy_from_slice(&own);
        }
    }
    Ok(columns)
}
