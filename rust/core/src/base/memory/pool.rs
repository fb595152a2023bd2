//! Buffers and the pool they return to. Fresh pages cost more than filling them, so large buffers are reused.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::cuda::Gpu;
use super::pages::{MAPPED_FROM, Pages, size_class};
use crate::base::error::{Error, Result};
use crate::base::process::ForkGuard;
use crate::base::threads::{assert_unlocked, drop_later, lock};

/// The allocator reuses smaller buffers well enough. Freeing a larger one costs the consumer a lock that workers hold.
const POOLED_FROM: usize = 2 << 10;
/// A spare buffer that has waited this long has a size that is no longer asked for.
const STALE: Duration = Duration::from_secs(2);
/// This many spare buffers are kept however large they are, so that a batch beyond the limit is still reused.
const ALWAYS_KEPT: usize = 2;
/// This many buffers of one size may be locked whatever the limit, since a loader holds about as many batches.
const ALWAYS_LOCKED: usize = 4;
const LARGEST_LOCKED: usize = 1 << 30;

/// This much of the buffers that outlive their pool is kept.
const MOST_LEFTOVER_BYTES: usize = 128 << 20;

/// The spare buffers of pools that are gone. They save the next epoch's iterator, the next `ds[i]` and the next file's
/// reader from faulting their pages in anew.
static LEFTOVERS: Mutex<Spares> = Mutex::new(Spares::new());

/// Nobody waits for the leftovers. A fork may have left them locked, and they only save time.
fn leftovers() -> Option<MutexGuard<'static, Spares>> {
    LEFTOVERS.try_lock().ok()
}

/// Takes in pages whose pool is gone.
fn leave_over(pages: Pages) {
    if matches!(pages, Pages::Ordinary(_))
        && pages.len() <= MOST_LEFTOVER_BYTES
        && let Some(mut leftovers) = leftovers()
    {
        let surplus = leftovers.add_ordinary(pages, MOST_LEFTOVER_BYTES, 0);
        drop(leftovers);
        drop_later(surplus);
    }
}

/// A source of [`Buffer`]s. Buffers may outlive it.
#[derive(Clone)]
pub struct Pool(Arc<Store>);

struct Store {
    spares: Mutex<Spares>,
    limit: usize,
    gpu: Option<Gpu>,
    process: ForkGuard,
}

struct Spares {
    /// The oldest is first. Each has the time of its return.
    ordinary: VecDeque<(Pages, Instant)>,
    ordinary_bytes: usize,
    /// These stay as long as the pool does, since locking and unlocking memory may stall the GPU.
    locked: Vec<Pages>,
    /// All that the driver has been asked to lock, whether it is spare or in use.
    locked_bytes: usize,
}

impl Spares {
    const fn new() -> Self {
        Self { ordinary: VecDeque::new(), ordinary_bytes: 0, locked: Vec::new(), locked_bytes: 0 }
    }

    /// Returns the oldest spares that are stale or over `limit`, for the caller to unmap once it holds no lock.
    fn add_ordinary(&mut self, pages: Pages, limit: usize, always_kept: usize) -> Vec<Pages> {
        let now = Instant::now();
        self.ordinary_bytes += pages.len();
        self.ordinary.push_back((pages, now));
        let mut surplus = Vec::new();
        while self.ordinary.len() > always_kept && (self.ordinary_bytes > limit || now - self.ordinary[0].1 > STALE) {
            surplus.extend(self.remove_ordinary(0));
        }
        surplus
    }

    fn take_ordinary(&mut self, size: usize) -> Option<Pages> {
        let fitting = size..=size.saturating_add(size / 2);
        // The newest that fits is the likeliest to be in cache.
        let at = self.ordinary.iter().rposition(|(pages, _)| fitting.contains(&pages.len()))?;
        self.remove_ordinary(at)
    }

    fn remove_ordinary(&mut self, at: usize) -> Option<Pages> {
        let (pages, _) = self.ordinary.remove(at)?;
        self.ordinary_bytes -= pages.len();
        Some(pages)
    }
}

impl Store {
    /// In the child of a fork the lock may belong to a thread that does not exist there, so the child never waits.
    fn spares(&self) -> Option<MutexGuard<'_, Spares>> {
        if self.process.is_forked() { self.spares.try_lock().ok() } else { Some(lock(&self.spares)) }
    }

    /// Pages that the GPU can read, while the limit allows them.
    fn take_locked(&self, size: usize, len: usize) -> Option<Pages> {
        let gpu = self.gpu.filter(|_| size <= LARGEST_LOCKED && !self.process.is_forked())?;
        let mut spares = self.spares()?;
        let fitting = spares.locked.iter().enumerate().filter(|(_, pages)| (size..=2 * size).contains(&pages.len()));
        if let Some((at, _)) = fitting.min_by_key(|(_, pages)| pages.len()) {
            return Some(spares.locked.swap_remove(at));
        }
        if spares.locked_bytes + size > self.limit.max(ALWAYS_LOCKED * size) {
            return None;
        }
        // A refusal counts too, so that a driver that refuses is not asked for ever.
        spares.locked_bytes += size;
        drop(spares);
        Pages::new(size, len, Some(gpu))
    }

    fn take(&self, len: usize) -> Option<Pages> {
        let spare = |size| self.spares()?.take_ordinary(size);
        if len < MAPPED_FROM {
            return spare(len).or_else(|| Pages::on_heap(len));
        }
        let size = size_class(len)?;
        let reused = self.take_locked(size, len).or_else(|| spare(size)).or_else(|| leftovers()?.take_ordinary(size));
        reused.or_else(|| self.take_fresh(size, len))
    }

    fn take_fresh(&self, size: usize, len: usize) -> Option<Pages> {
        Pages::new(size, len, None).or_else(|| {
            // Memory is short, and the spares of other sizes may be what takes it.
            for mut spares in [self.spares(), leftovers()].into_iter().flatten() {
                while spares.remove_ordinary(0).is_some() {}
            }
            Pages::new(size, len, None)
        })
    }

    fn give_back(&self, pages: Pages) {
        let Some(mut spares) = self.spares() else { return };
        if matches!(pages, Pages::Locked(_)) {
            return spares.locked.push(pages);
        }
        let surplus = spares.add_ordinary(pages, self.limit, ALWAYS_KEPT);
        drop(spares);
        if !surplus.is_empty() {
            drop_later(surplus);
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let spares = self.spares().map(|mut spares| std::mem::take(&mut spares.ordinary));
        spares.into_iter().flatten().for_each(|(pages, _)| leave_over(pages));
    }
}

impl Pool {
    /// A pool that keeps about `limit` bytes of spare buffers at most.
    pub fn new(limit: usize) -> Self {
        Self::for_gpu(limit, None)
    }

    /// A pool whose buffers a CUDA device can read directly. It locks about `limit` bytes at most, each of them once,
    /// and beyond that hands out ordinary memory. So it does with no driver or no such device.
    ///
    /// Whoever starts a copy from a buffer holds that buffer until the copy has finished.
    pub fn page_locked(limit: usize, ordinal: u16) -> Self {
        Self::for_gpu(limit, Gpu::open(ordinal))
    }

    fn for_gpu(limit: usize, gpu: Option<Gpu>) -> Self {
        Self(Arc::new(Store { spares: Mutex::new(Spares::new()), limit, gpu, process: ForkGuard::default() }))
    }

    /// A 64-byte aligned buffer with arbitrary content.
    pub fn take(&self, len: usize) -> Result<Buffer> {
        assert_unlocked("taking a buffer");
        let home = (len >= POOLED_FROM).then(|| Arc::downgrade(&self.0));
        let pages = if home.is_some() { self.0.take(len) } else { Pages::on_heap(len) };
        Ok(Buffer { pages: Some(pages.ok_or(Error::OutOfMemory { bytes: len })?), len, home })
    }

    /// A buffer of `rows` rows for each column, of which `row_bytes` has the size of one row.
    pub(crate) fn take_columns(&self, rows: usize, row_bytes: &[usize]) -> Result<Vec<Buffer>> {
        row_bytes.iter().map(|bytes| self.take(bytes.saturating_mul(rows))).collect()
    }
}

/// Bytes with one owner, aligned to 64. Moving the buffer leaves pointers to them valid.
pub struct Buffer {
    /// It is `None` only during the drop.
    pages: Option<Pages>,
    len: usize,
    /// The pool that it returns to, if it is reused.
    home: Option<Weak<Store>>,
}

impl Buffer {
    /// The first `len` bytes of `pages`, which belong to no pool.
    pub(super) fn owning(pages: Pages, len: usize) -> Self {
        Self { pages: Some(pages), len, home: None }
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The content as whole values of `T`.
    pub(crate) fn typed<T: bytemuck::Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.pages.as_deref().unwrap_or_default()[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.pages.as_deref_mut().unwrap_or_default()[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let (Some(home), Some(pages)) = (&self.home, self.pages.take()) {
            match home.upgrade() {
                Some(home) => home.give_back(pages),
                None => leave_over(pages),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::pages::ALIGNMENT;
    use super::*;

    #[test]
    fn buffers_are_aligned_and_exact() {
        let pool = Pool::new(1 << 20);
        for len in [0, 1, 63, POOLED_FROM, MAPPED_FROM - 1, MAPPED_FROM, 100_001, 3 << 20] {
            let buffer = pool.take(len).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr().addr() % ALIGNMENT), (len, 0));
        }
    }

    #[test]
    fn a_buffer_is_reused_only_after_its_release() {
        let pool = Pool::new(1 << 20);
        let mut first = pool.take(100_000).unwrap();
        first.fill(7);
        let address = first.as_ptr();
        assert_ne!(pool.take(100_000).unwrap().as_ptr(), address);
        drop(first);
        let again = pool.take(99_000).unwrap();
        assert_eq!((again.as_ptr(), again[0]), (address, 7));
    }

    #[test]
    fn spares_stay_within_the_limit() {
        let pool = Pool::new(1 << 20);
        drop((0..100).map(|_| pool.take(64 << 10).unwrap()).collect::<Vec<_>>());
        assert!((900 << 10..=1 << 20).contains(&lock(&pool.0.spares).ordinary_bytes));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for len in [usize::MAX, 1 << 60] {
            assert!(matches!(Pool::new(0).take(len), Err(Error::OutOfMemory { .. })));
        }
    }
}
