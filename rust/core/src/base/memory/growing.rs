//! Arrays whose final size is not known, and which grow without being copied.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::MmapMut;

use super::Buffer;
use super::pages::{HUGE_PAGE, MAPPED_FROM, Pages};
use crate::base::error::{Error, Result};

const LEAST_CAPACITY: usize = 16 << 10;
/// Spare capacity costs no memory, but it counts against `ulimit -v`.
const MOST_SPARE: usize = 128 << 20;
/// An array of this size dwarfs the unused part of its last huge page.
const HUGE_PAGES_FROM: usize = 24 << 20;
/// So many growing arrays get huge pages from the smaller size on. Together they leave at most 64 MiB unused.
const MOST_EARLY_ARRAYS: usize = 32;
const EARLY_HUGE_PAGES_FROM: usize = 128 << 10;

static EARLY_ARRAYS: AtomicUsize = AtomicUsize::new(0);

/// An array's right to huge pages. They are ten times cheaper to get, but the last one costs its whole size however
/// little of it is used.
struct HugePages {
    is_early: bool,
}

impl HugePages {
    fn for_array_of(len: usize) -> Option<Self> {
        let is_early = len < HUGE_PAGES_FROM;
        let one_more = |arrays| (arrays < MOST_EARLY_ARRAYS).then_some(arrays + 1);
        let takes_a_place =
            || len >= EARLY_HUGE_PAGES_FROM && EARLY_ARRAYS.fetch_update(Relaxed, Relaxed, one_more).is_ok();
        (!is_early || takes_a_place()).then(|| Self { is_early })
    }
}

impl Drop for HugePages {
    fn drop(&mut self) {
        EARLY_ARRAYS.fetch_sub(usize::from(self.is_early), Relaxed);
    }
}

/// Bytes that are zero until they are written. As a slice it is all of its capacity.
#[derive(Default)]
pub(crate) struct Growing {
    /// `None` until the first byte is wanted.
    map: Option<MmapMut>,
    huge_pages: Option<HugePages>,
}

impl Growing {
    /// Makes room for `len` bytes. The bytes may then have another address.
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if len <= self.len() {
            return Ok(());
        }
        let had_huge_pages = self.has_huge_pages();
        self.huge_pages = self.huge_pages.take().or_else(|| HugePages::for_array_of(len));
        let has_huge_pages = self.has_huge_pages();
        let wanted = len.saturating_add((len / 2).min(MOST_SPARE));
        let step = if has_huge_pages { HUGE_PAGE } else { LEAST_CAPACITY };
        let capacity = wanted.checked_next_multiple_of(step).ok_or(Error::OutOfMemory { bytes: len })?;
        // A few small pages would keep the first huge one out, so their bytes move to a new mapping.
        let starts_anew = has_huge_pages && !had_huge_pages && self.len() < HUGE_PAGE;
        let mut fresh = None;
        let map = if starts_anew { &mut fresh } else { &mut self.map };
        system::grow(map, capacity, has_huge_pages).map_err(|_| Error::OutOfMemory { bytes: len })?;
        if let Some(mut fresh) = fresh {
            fresh[..self.len()].copy_from_slice(self);
            self.map = Some(fresh);
        }
        Ok(())
    }

    pub fn has_huge_pages(&self) -> bool {
        self.huge_pages.is_some()
    }

    /// The first `len` bytes. The rest goes back to the system.
    pub fn into_buffer(self, len: usize) -> Result<Buffer> {
        assert!(len <= self.len());
        let pages = match self.map {
            Some(map) if len >= MAPPED_FROM => Pages::Ordinary(system::trimmed(map, len)),
            _ => {
                let mut small = Pages::on_heap(len).ok_or(Error::OutOfMemory { bytes: len })?;
                small.copy_from_slice(&self[..len]);
                small
            }
        };
        Ok(Buffer::owning(pages, len))
    }
}

impl Deref for Growing {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.map.as_deref().unwrap_or_default()
    }
}

impl DerefMut for Growing {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.map.as_deref_mut().unwrap_or_default()
    }
}

pub(crate) use system::populate;

#[cfg(target_os = "linux")]
mod system {
    use memmap2::{Advice, MmapMut, RemapOptions};

    /// Linux moves the pages of a mapping that grows, and copies nothing.
    pub fn grow(pages: &mut Option<MmapMut>, capacity: usize, has_huge_pages: bool) -> std::io::Result<()> {
        let pages = match pages {
            Some(pages) => {
                // SAFETY: the mapping is anonymous, so all of its new length is valid, and nothing borrows it.
                unsafe { pages.remap(capacity, RemapOptions::new().may_move(true))? };
                pages
            }
            None => pages.insert(MmapMut::map_anon(capacity)?),
        };
        if has_huge_pages {
            // This is only a hint, and small pages work too.
            let _ = pages.advise(Advice::HugePage);
        }
        Ok(())
    }

    /// Gives back the pages after the first `len` bytes. If that fails they only stay.
    pub fn trimmed(mut pages: MmapMut, len: usize) -> MmapMut {
        // SAFETY: the mapping only gets shorter, and nothing borrows it.
        let _ = unsafe { pages.remap(len, RemapOptions::new()) };
        pages
    }

    /// Gets the pages that start among `len` bytes in one call, which is faster than a fault for each. A failure
    /// leaves them to faults.
    pub fn populate(start: *mut u8, len: usize) {
        let skipped = start.align_offset(4096);
        if skipped < len {
            // SAFETY: the call changes no content, and only fails if the range is not mapped.
            unsafe { libc::madvise(start.wrapping_add(skipped).cast(), len - skipped, libc::MADV_POPULATE_WRITE) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use memmap2::MmapMut;

    pub fn grow(pages: &mut Option<MmapMut>, capacity: usize, _: bool) -> std::io::Result<()> {
        // Doubling keeps the time for all the copies linear.
        let mut larger = MmapMut::map_anon(capacity.saturating_mul(2))?;
        let old = pages.as_deref().unwrap_or_default();
        larger[..old.len()].copy_from_slice(old);
        *pages = Some(larger);
        Ok(())
    }

    pub fn trimmed(pages: MmapMut, _: usize) -> MmapMut {
        pages
    }

    pub fn populate(_: *mut u8, _: usize) {}
}
