//! The memory behind a buffer.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::cuda::{Gpu, Registered};
use crate::base::address_space;

/// TensorFlow takes an array without a copy only if it has this alignment.
pub(super) const ALIGNMENT: usize = 64;
/// Smaller buffers lie on the heap. As mappings they would waste much of a page each, and their number is limited.
pub(super) const MAPPED_FROM: usize = 16 << 10;
const PAGE: usize = 4096;
pub(super) const HUGE_PAGE: usize = 2 << 20;

/// The size of the mapping for a buffer of `len` bytes, or `None` if there can be no such mapping.
///
/// There are four sizes between one power of two and the next, so that buffers whose lengths vary can be reused.
pub(super) fn size_class(len: usize) -> Option<usize> {
    let least_step = if len > HUGE_PAGE / 2 { HUGE_PAGE } else { PAGE };
    len.checked_next_multiple_of((len.checked_next_power_of_two()? / 8).max(least_step))
}

pub(super) enum Pages {
    /// It is a `Vec`, because moving a `Box` would invalidate pointers into it.
    Heap {
        heap: Vec<u8>,
        start: usize,
    },
    Ordinary(MmapMut),
    /// A GPU can read them directly.
    Locked(Registered),
}

impl Pages {
    pub fn on_heap(len: usize) -> Option<Self> {
        let mut heap = Vec::<u8>::new();
        heap.try_reserve_exact(len + ALIGNMENT - 1).ok()?;
        let start = heap.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        heap.resize(start + len, 0);
        Some(Self::Heap { heap, start })
    }

    /// Maps `size` bytes, of which `len` will be used. They are locked for `gpu`, unless its driver refuses.
    pub fn new(size: usize, len: usize, gpu: Option<Gpu>) -> Option<Self> {
        if size > address_space::available() {
            return None;
        }
        let map = MmapMut::map_anon(size).ok()?;
        // A huge page that stayed mostly empty would hold memory that no budget counts.
        let huge_bytes = (len + HUGE_PAGE / 4) / HUGE_PAGE * HUGE_PAGE;
        if huge_bytes > 0 {
            // This is only a hint, since small pages work too.
            #[cfg(target_os = "linux")]
            let _ = map.advise_range(memmap2::Advice::HugePage, 0, huge_bytes);
        }
        Some(match gpu {
            Some(gpu) => gpu.register(map).map_or_else(Self::Ordinary, Self::Locked),
            None => Self::Ordinary(map),
        })
    }
}

impl Deref for Pages {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap { heap, start } => &heap[*start..],
            Self::Ordinary(map) => map,
            Self::Locked(registered) => registered.bytes(),
        }
    }
}

impl DerefMut for Pages {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap { heap, start } => &mut heap[*start..],
            Self::Ordinary(map) => map,
            Self::Locked(registered) => registered.bytes_mut(),
        }
    }
}
