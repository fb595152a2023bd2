//! The bits of a scan. Escapes and markers are taken out first, so that reading needs no test for them.

use super::super::segments::END_OF_IMAGE;

const FIRST_RESTART: u8 = 0xd0;

/// Zeros after the data, so that a refill near its end finds a whole word.
const PADDING: usize = 16;

#[derive(Default)]
pub struct CodedData {
    bytes: Vec<u8>,
    /// Where each restart interval ends.
    ends: Vec<usize>,
}

impl CodedData {
    /// `None` unless the restart markers are in order and the image ends with this scan.
    pub fn unstuff(&mut self, mut scan: &[u8]) -> Option<()> {
        self.bytes.clear();
        self.ends.clear();
        self.bytes.try_reserve(scan.len() + PADDING).ok()?;
        loop {
            let (data, tail) = scan.split_at(memchr::memchr(0xff, scan)?);
            self.bytes.extend_from_slice(data);
            let at = tail.iter().position(|&byte| byte != 0xff)?;
            match tail[at] {
                0 => self.bytes.push(0xff),
                END_OF_IMAGE => break,
                marker if marker == FIRST_RESTART + (self.ends.len() % 8) as u8 => self.ends.push(self.bytes.len()),
                _ => return None,
            }
            scan = &tail[at + 1..];
        }
        self.ends.push(self.bytes.len());
        self.bytes.extend([0; PADDING]);
        Some(())
    }

    pub fn intervals(&self) -> impl Iterator<Item = Bits<'_>> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| Bits {
            bytes: &self.bytes[..end + PADDING],
            next: start,
            word: 0,
            count: 0,
        })
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }
}

#[derive(Clone, Copy)]
pub struct Bits<'a> {
    /// Up to the end of the interval, and [`PADDING`] more.
    bytes: &'a [u8],
    next: usize,
    /// The coming bits, from the top down. `count` of them come from before `next`.
    word: u64,
    count: u32,
}

impl Bits<'_> {
    /// Bits that can be taken after a refill.
    pub const REFILLED: u32 = 56;

    #[inline(always)]
    pub fn refill(&mut self) -> Option<()> {
        self.word |= u64::from_be_bytes(*self.bytes.get(self.next..)?.first_chunk()?) >> self.count;
        self.next += (63 - self.count as usize) / 8;
        self.count |= Self::REFILLED;
        Some(())
    }

    #[inline(always)]
    pub fn peek(&self, len: u32) -> u32 {
        // In two steps, because `len` may be 0.
        (self.word >> 32 >> (32 - len)) as u32
    }

    #[inline(always)]
    pub fn skip(&mut self, len: u32) {
        self.word <<= len;
        self.count -= len;
    }

    /// Whether more bits were taken than the interval has.
    pub fn ran_out(&self) -> bool {
        8 * self.next - self.count as usize > 8 * (self.bytes.len() - PADDING)
    }
}
