//! Fast paths that are chosen at run time. Each is tested against a plain twin.
#![allow(unsafe_code)]

pub(crate) mod crc;
pub(crate) mod varint;

/// Asks for the cache line of `address`, which is about to be read.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
