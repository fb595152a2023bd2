//! Cuts the writing of stores into jobs, and runs those on all cores.

use std::ops::Range;

use super::padding::{self, Run};
use super::piece::Piece;
use super::store::{JOB_BYTES, Store, Target};
use crate::base::cancel::Interrupt;
use crate::base::error::{Error, Result};
use crate::base::threads::parallel_map;

/// The stores of one export. After an error their content is of no use.
pub struct Gatherer {
    pub stores: Vec<Store>,
    threads: usize,
}

/// A range of a store, and the parts of pieces that fill it.
struct CopyJob<'a> {
    target: Target<'a>,
    parts: Vec<(Piece<'a>, Range<usize>)>,
}

impl Gatherer {
    pub fn new(threads: usize) -> Self {
        Self { stores: Vec::new(), threads }
    }

    /// Appends to each store the pieces that have its place in `pieces`.
    pub fn append(&mut self, pieces: &[Vec<Piece<'_>>]) -> Result<()> {
        let mut jobs = Vec::new();
        for (store, pieces) in self.stores.iter_mut().zip(pieces) {
            let start = store.len;
            let end = start + pieces.iter().map(|piece| piece.len()).sum::<usize>();
            store.grow_to(end)?;
            cut_into_jobs(store, start, pieces, &mut jobs);
        }
        run(jobs, self.threads)
    }

    /// Pads the rows of a store, which are those of `runs`, to the shape `widest`.
    pub fn pad(
        &mut self,
        store: usize,
        runs: &[Run],
        widest: &[usize],
        fill: &[u8],
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let store = &mut self.stores[store];
        let row_bytes: usize = widest.iter().product();
        if row_bytes == 0 {
            return Ok(());
        }
        let rows: usize = runs.iter().map(|run| run.rows).sum();
        store.grow_to(rows.saturating_mul(row_bytes))?;
        // Rows only move toward the end. So by starting with the last ones, none is overwritten before it is read.
        for blocks in padding::blocks(runs, row_bytes).rchunks(2 * self.threads) {
            if interrupt() {
                return Err(Error::Interrupted);
            }
            let padded = parallel_map(blocks.iter(), self.threads, |block| {
                Ok(block.padded(&store.read(block.unpadded.clone())?, widest, fill))
            })?;
            let pieces: Vec<_> = padded.iter().map(|bytes| Piece::Values(bytes)).collect();
            let mut jobs = Vec::new();
            cut_into_jobs(store, blocks[0].rows.start * row_bytes, &pieces, &mut jobs);
            run(jobs, self.threads)?;
        }
        Ok(())
    }
}

/// Adds the jobs that write `pieces` to `store` from `start` on.
fn cut_into_jobs<'a>(store: &'a mut Store, start: usize, pieces: &[Piece<'a>], jobs: &mut Vec<CopyJob<'a>>) {
    let end = start + pieces.iter().map(|piece| piece.len()).sum::<usize>();
    let mut rest = store.target(start..end);
    let mut job_start = start;
    let mut at = start;
    let mut parts = Vec::new();
    for &piece in pieces {
        let mut done = 0;
        while done < piece.len() {
            let len = (piece.len() - done).min(JOB_BYTES - at % JOB_BYTES);
            parts.push((piece, done..done + len));
            done += len;
            at += len;
            if at.is_multiple_of(JOB_BYTES) || at == end {
                jobs.push(CopyJob { target: rest.take_front(at - job_start), parts: std::mem::take(&mut parts) });
                job_start = at;
            }
        }
    }
}

fn run(jobs: Vec<CopyJob<'_>>, threads: usize) -> Result<()> {
    let write = |job: CopyJob<'_>| job.target.write(job.parts.into_iter().map(|(piece, range)| piece.bytes(range)));
    parallel_map(jobs.into_iter(), threads, write).map(drop)
}
