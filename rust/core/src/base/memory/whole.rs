//! Lets several threads fill different rows of columns that grow to hold a whole pass.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use super::Buffer;
use super::growing::{Growing, populate};
use super::pages::HUGE_PAGE;
use super::shared::Claims;
use crate::base::error::Result;

/// Huge pages are got up to this far ahead of the rows. Threads that met at a missing one would each clear one.
const MOST_BYTES_AHEAD: usize = 16 << 20;

/// Each row can be filled once, by any thread. Growing moves the columns, so it waits for those who are filling rows.
pub(crate) struct WholeColumns {
    state: RwLock<State>,
    claims: Claims,
}

struct State {
    columns: Vec<Column>,
    /// How many rows all the columns have room for.
    capacity: usize,
}

#[derive(Default)]
struct Column {
    bytes: Growing,
    /// The first of `bytes`, through which they are written.
    start: AtomicPtr<u8>,
    row_bytes: usize,
    /// Some thread has seen to the pages before this offset.
    populated: AtomicUsize,
}

impl Column {
    fn populate_until(&self, end: usize) {
        let ahead = (end + (end / 16).min(MOST_BYTES_AHEAD)).next_multiple_of(HUGE_PAGE);
        let until = if self.bytes.has_huge_pages() { ahead.min(self.bytes.len()) } else { end };
        let from = self.populated.fetch_max(until, Relaxed);
        populate(self.start.load(Relaxed).wrapping_add(from), until.saturating_sub(from));
    }
}

impl WholeColumns {
    /// `row_bytes` has the size of one row of each column, and no size is 0.
    pub fn new(row_bytes: &[usize]) -> Self {
        let columns = row_bytes.iter().map(|&row_bytes| Column { row_bytes, ..Column::default() }).collect();
        Self { state: RwLock::new(State { columns, capacity: 0 }), claims: Claims::default() }
    }

    /// Gives `write` the bytes of `rows` in each column. It panics if one of the rows has been filled before.
    pub fn fill<T>(&self, rows: Range<usize>, write: impl FnOnce(Vec<&mut [u8]>) -> T) -> Result<T> {
        let state = self.with_room_for(rows.end)?;
        self.claims.claim(rows.clone());
        let bytes = |column: &Column| {
            column.populate_until(rows.end * column.row_bytes);
            // SAFETY: the rows lie inside the column, which cannot move while `state` is held, and no other claim has
            // them. The slices cannot outlive the call of `write`.
            unsafe {
                let first = column.start.load(Relaxed).add(rows.start * column.row_bytes);
                std::slice::from_raw_parts_mut(first, rows.len() * column.row_bytes)
            }
        };
        Ok(write(state.columns.iter().map(bytes).collect()))
    }

    fn with_room_for(&self, rows: usize) -> Result<RwLockReadGuard<'_, State>> {
        loop {
            let state = self.state.read().unwrap_or_else(PoisonError::into_inner);
            if rows <= state.capacity {
                return Ok(state);
            }
            drop(state);
            let State { columns, capacity } = &mut *self.state.write().unwrap_or_else(PoisonError::into_inner);
            for column in columns.iter_mut() {
                column.bytes.reserve(rows.saturating_mul(column.row_bytes))?;
                *column.start.get_mut() = column.bytes.as_mut_ptr();
            }
            *capacity = columns.iter().map(|column| column.bytes.len() / column.row_bytes).min().unwrap_or(usize::MAX);
        }
    }

    /// Hands over the first `rows` rows of each column. No column is left after that.
    pub fn take(&self, rows: usize) -> Result<Vec<Buffer>> {
        let columns = std::mem::take(&mut self.state.write().unwrap_or_else(PoisonError::into_inner).columns);
        columns.into_iter().map(|column| column.bytes.into_buffer(rows * column.row_bytes)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_fill_their_own_rows_while_the_columns_grow() {
        const WIDTHS: [usize; 3] = [1, 24, 5000];
        const RUN: usize = 7;
        const RUNS: usize = 900;
        let whole = WholeColumns::new(&WIDTHS);
        std::thread::scope(|scope| {
            for thread in 0..3 {
                let whole = &whole;
                scope.spawn(move || {
                    for run in (thread..RUNS).step_by(3) {
                        let write = |outs: Vec<&mut [u8]>| outs.into_iter().for_each(|out| out.fill(run as u8));
                        whole.fill(run * RUN..(run + 1) * RUN, write).unwrap();
                    }
                });
            }
        });
        let rows = RUNS * RUN - 2;
        for (buffer, width) in whole.take(rows).unwrap().iter().zip(WIDTHS) {
            assert_eq!(buffer.len(), rows * width);
            assert!(buffer.chunks(RUN * width).enumerate().all(|(run, bytes)| bytes.iter().all(|b| *b == run as u8)));
        }
    }

    #[test]
    fn too_many_rows_are_an_error() {
        assert!(WholeColumns::new(&[8]).fill(0..usize::MAX / 4, |_| ()).is_err());
    }
}
