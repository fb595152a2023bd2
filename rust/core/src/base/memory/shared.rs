//! Lets several threads fill different rows of the same buffers.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Mutex;

use super::{Buffer, Pool};
use crate::base::error::Result;
use crate::base::threads::lock;

/// The end of each range of rows that has been given out, by its start.
#[derive(Default)]
pub(super) struct Claims(Mutex<BTreeMap<usize, usize>>);

impl Claims {
    /// It panics if there are no rows, or if one of them has been claimed before.
    pub fn claim(&self, rows: Range<usize>) {
        let mut claimed = lock(&self.0);
        assert!(!rows.is_empty() && claimed.range(..rows.end).next_back().is_none_or(|(_, end)| *end <= rows.start));
        claimed.insert(rows.start, rows.end);
    }
}

/// A buffer for each of some columns. Each row can be claimed once, by any thread.
pub(crate) struct SharedColumns {
    columns: Vec<Column>,
    rows: usize,
    claims: Claims,
}

struct Column {
    buffer: Buffer,
    start: NonNull<u8>,
    row_bytes: usize,
}

// SAFETY: `start` points into `buffer`, which is `Send` and keeps its bytes in place when it moves.
unsafe impl Send for SharedColumns {}
// SAFETY: a shared reference reaches the bytes only through `claim`, which gives each of them out once.
unsafe impl Sync for SharedColumns {}

impl SharedColumns {
    /// Takes `rows` rows for each column, of which `row_bytes` has the size of one row.
    pub fn new(pool: &Pool, rows: usize, row_bytes: &[usize]) -> Result<Self> {
        let column = |&row_bytes: &usize| {
            let mut buffer = pool.take(row_bytes.saturating_mul(rows))?;
            let start = NonNull::from(&mut *buffer).cast();
            Ok(Column { buffer, start, row_bytes })
        };
        Ok(Self { columns: row_bytes.iter().map(column).collect::<Result<_>>()?, rows, claims: Claims::default() })
    }

    /// The bytes of `rows` in each column. It panics if there are none, or if one of them has been claimed before.
    #[expect(clippy::mut_from_ref, reason = "`claims` makes the access exclusive")]
    pub fn claim(&self, rows: Range<usize>) -> Vec<&mut [u8]> {
        assert!(rows.end <= self.rows);
        self.claims.claim(rows.clone());
        let bytes = |column: &Column| {
            // SAFETY: the rows lie inside the buffer, which lives as long as `self`, and no other claim has them.
            unsafe {
                let first = column.start.add(rows.start * column.row_bytes);
                std::slice::from_raw_parts_mut(first.as_ptr(), rows.len() * column.row_bytes)
            }
        };
        self.columns.iter().map(bytes).collect()
    }

    pub fn into_buffers(self) -> Vec<Buffer> {
        self.columns.into_iter().map(|column| column.buffer).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_fill_their_own_rows() {
        let shared = SharedColumns::new(&Pool::new(0), 3, &[1, 2]).unwrap();
        std::thread::scope(|scope| {
            for row in 0..3 {
                let shared = &shared;
                scope.spawn(move || shared.claim(row..row + 1).into_iter().for_each(|bytes| bytes.fill(row as u8)));
            }
        });
        let buffers = shared.into_buffers();
        assert_eq!([&*buffers[0], &*buffers[1]], [&[0, 1, 2][..], &[0, 0, 1, 1, 2, 2]]);
    }

    #[test]
    fn no_row_is_claimed_twice() {
        for (rows, is_free) in [(0..2, true), (4..6, true), (1..3, false), (3..5, false), (0..6, false), (5..7, false)]
        {
            let shared = SharedColumns::new(&Pool::new(0), 6, &[1]).unwrap();
            shared.claim(2..4);
            let claim = std::panic::AssertUnwindSafe(|| drop(shared.claim(rows)));
            assert_eq!(std::panic::catch_unwind(claim).is_ok(), is_free);
        }
    }
}
