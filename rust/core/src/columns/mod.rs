//! Specs, compiled into decoders that turn rows into the columns of a batch.
//!
//! A batch is made in two steps. Columns whose rows have one known size are filled in place, by as many threads as
//! the batch has segments. The thread that ends last then finishes the batch: it decodes the columns whose size
//! depends on the data, and wraps them all as [`Value`]s.

use std::sync::Arc;

use crate::error::Error;
use crate::memory::{Buffer, Pool};
use crate::records::Rows;

/// What to make of each record.
pub struct Schema {
    row_bytes: Vec<usize>,
}

impl Schema {
    /// One column, of each record's payload as it is.
    pub fn payloads() -> Self {
        Self { row_bytes: Vec::new() }
    }

    /// The size of one row of each column that is filled in place.
    pub(crate) fn row_bytes(&self) -> &[usize] {
        &self.row_bytes
    }

    /// Whether [`Decoder::finish`] reads the records. If not, their memory is reused sooner.
    pub(crate) fn finishes_from_records(&self) -> bool {
        true
    }
}

/// One column of a batch.
pub enum Value {
    Payloads(Vec<Vec<u8>>),
}

impl Value {
    /// The memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let Self::Payloads(payloads) = self;
        payloads.iter().map(Vec::len).sum()
    }
}

/// The fault of one row, counted from the first row of the call.
pub(crate) struct RowError {
    pub row: usize,
    pub error: Error,
}

/// Which of the requested keys the decoders of one iterator have met.
pub(crate) struct Census;

impl Census {
    pub fn new(_: &Schema) -> Self {
        Self
    }

    /// What to tell the user, once a whole pass has been decoded.
    pub fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What the decoders of one iterator share.
pub(crate) struct Context {
    pub schema: Arc<Schema>,
    pub census: Census,
    pub pool: Pool,
    /// Keys random crops and flips, together with each row's pick.
    pub seed: u64,
    /// No record comes twice from the same memory, so an unbatched `Raw` array may be a writable view of it.
    pub views: bool,
}

/// One thread's scratch memory.
pub(crate) struct Decoder {
    _context: Arc<Context>,
}

impl Decoder {
    pub fn new(context: Arc<Context>) -> Self {
        Self { _context: context }
    }

    /// Decodes `rows` into `outs`, which has exactly their bytes of each of [`Schema::row_bytes`]' columns.
    /// An error names the lowest faulty row.
    pub fn fill(&mut self, _rows: &Rows, _outs: &mut [&mut [u8]]) -> Result<(), RowError> {
        Ok(())
    }

    /// Makes the batch of `len` rows, at least one. `filled` has been cut to that length. `segments` holds the rows
    /// in order, but may be empty unless [`Schema::finishes_from_records`]. An error names the lowest faulty row.
    pub fn finish(&mut self, _len: usize, segments: &[Rows], _filled: Vec<Buffer>) -> Result<Vec<Value>, RowError> {
        let payloads = segments.iter().flat_map(|rows| rows.payloads(0..rows.len()));
        Ok(vec![Value::Payloads(payloads.map(<[u8]>::to_vec).collect())])
    }
}
