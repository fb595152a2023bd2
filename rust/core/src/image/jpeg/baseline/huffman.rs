//! Huffman decoding, which takes most of a JPEG's time.
//!
//! Each look-up must wait for the length that the one before it gives. So an [`AcTable`] makes one look-up do as much as
//! it can: it yields two whole coefficients, with their runs of zeros and their values, wherever both fit its index.

use super::bits::Bits;
use super::idct::{BlockPair, END_OF_BLOCK};

const SHORT_BITS: u32 = 9;
const STEP_BITS: u32 = 11;

/// Gives one symbol at a time.
pub struct Table {
    definition: Vec<u8>,
    /// The length and symbol of the code that starts with these bits. The length is 0 if the code is longer.
    short: Box<[[u8; 2]; 1 << SHORT_BITS]>,
    /// For each length, the first code that is not in use, and how many codes are this long or shorter.
    ends: [(u32, u32); 17],
}

impl Default for Table {
    fn default() -> Self {
        Self { definition: Vec::new(), short: Box::new([[0; 2]; _]), ends: [(0, 0); _] }
    }
}

impl Table {
    /// `definition` has passed [`Frame::read`](super::Frame::read), so its codes fit their lengths.
    pub fn define(&mut self, definition: &[u8]) {
        if self.definition == definition {
            return;
        }
        definition.clone_into(&mut self.definition);
        self.short.fill([0; 2]);
        for (code, len, symbol) in codes(definition).take_while(|&(_, len, _)| len <= SHORT_BITS) {
            starting_with(&mut self.short[..], code, len).fill([len as u8, symbol]);
        }
        for (len, &count) in definition[..16].iter().enumerate() {
            let (code, total) = self.ends[len];
            self.ends[len + 1] = (2 * code + u32::from(count), total + u32::from(count));
        }
    }

    /// Reads a code and the value after it: at most 31 bits.
    #[inline(always)]
    fn read(&self, bits: &mut Bits) -> Option<(u8, i16)> {
        let [len, symbol] = match self.short[bits.peek(SHORT_BITS) as usize] {
            [0, _] => self.long(bits.peek(16))?,
            found => found,
        };
        bits.skip(len.into());
        let size = u32::from(symbol & 15);
        let value = signed(bits.peek(size), size);
        bits.skip(size);
        Some((symbol, value))
    }

    #[inline(always)]
    fn long(&self, bits: u32) -> Option<[u8; 2]> {
        let len = (SHORT_BITS as usize + 1..17).find(|&len| bits >> (16 - len) < self.ends[len].0)?;
        let (end, total) = self.ends[len];
        Some([len as u8, self.definition[(16 + total + (bits >> (16 - len)) - end) as usize]])
    }
}

/// Gives up to two coefficients at a time.
pub struct AcTable {
    plain: Table,
    steps: Box<[Step; 1 << STEP_BITS]>,
    /// Every coefficient that fits the index, with its bits.
    singles: Vec<(u32, Step)>,
}

/// Two coefficients. A lone one is given twice, at the same place.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Step {
    /// Bits up to the end of each. 0 if not even the first fits the index.
    lens: [u8; 2],
    /// Places from the coefficient before.
    advances: [u8; 2],
    values: [i16; 2],
}

impl Default for AcTable {
    fn default() -> Self {
        Self { plain: Table::default(), steps: Box::new([Step::default(); _]), singles: Vec::new() }
    }
}

impl AcTable {
    pub fn define(&mut self, definition: &[u8]) {
        if self.plain.definition == definition {
            return;
        }
        self.plain.define(definition);
        self.singles.clear();
        for total in 1..=STEP_BITS {
            for (code, len, symbol) in codes(definition).take_while(|&(_, len, _)| len <= total) {
                let size = u32::from(symbol & 15);
                if len + size == total {
                    let (lens, advances) = ([total as u8; 2], [advance(symbol), 0]);
                    let single = |raw| (code << size | raw, Step { lens, advances, values: [signed(raw, size); 2] });
                    self.singles.extend((0..1 << size).map(single));
                }
            }
        }
        self.steps.fill(Step::default());
        for &(bits, first) in &self.singles {
            let steps = starting_with(&mut self.steps[..], bits, first.lens[0].into());
            steps.fill(first);
            let room = if first.advances[0] == END_OF_BLOCK { 0 } else { STEP_BITS as u8 - first.lens[0] };
            for &(bits, second) in self.singles.iter().take_while(|(_, second)| second.lens[0] <= room) {
                starting_with(steps, bits, second.lens[0].into()).fill(Step {
                    lens: [first.lens[0], first.lens[0] + second.lens[0]],
                    advances: [first.advances[0], second.advances[0]],
                    values: [first.values[0], second.values[0]],
                });
            }
        }
    }
}

/// Reads one block into one side of `pair`, which holds zeros. `dc` is the DC coefficient of the block before.
#[inline(always)]
pub fn read_block(
    bits: &mut Bits,
    dc_table: &Table,
    ac_table: &AcTable,
    dc: &mut i16,
    pair: &mut BlockPair,
    side: usize,
) -> Option<()> {
    let (mut set, steps) = (pair.setter(side), &*ac_table.steps);
    bits.refill()?;
    *dc = dc.checked_add(dc_table.read(bits)?.1)?;
    set(0, *dc);
    let mut at = 0;
    loop {
        bits.refill()?;
        for _ in 0..Bits::REFILLED / STEP_BITS {
            let step = &steps[bits.peek(STEP_BITS) as usize];
            if step.lens[1] == 0 {
                bits.refill()?;
                let (symbol, value) = ac_table.plain.read(bits)?;
                at += usize::from(advance(symbol));
                set(at, value);
                if at >= 63 {
                    return Some(());
                }
                break;
            }
            at += usize::from(step.advances[0]);
            set(at, step.values[0]);
            if at >= 63 {
                bits.skip(step.lens[0].into());
                return Some(());
            }
            bits.skip(step.lens[1].into());
            at += usize::from(step.advances[1]);
            set(at, step.values[1]);
            if at >= 63 {
                return Some(());
            }
        }
    }
}

/// Each code with its length and symbol, shortest first.
fn codes(definition: &[u8]) -> impl Iterator<Item = (u32, u32, u8)> {
    let (counts, symbols) = definition.split_at(16);
    let lens = (1..).zip(counts).flat_map(|(len, &count)| std::iter::repeat_n(len, count.into()));
    // The next code, padded to 16 bits.
    let mut next = 0;
    lens.zip(symbols).map(move |(len, &symbol)| {
        let code = next >> (16 - len);
        next += 1 << (16 - len);
        (code, len, symbol)
    })
}

/// The entries of a table whose index starts with these `len` bits.
fn starting_with<T>(table: &mut [T], bits: u32, len: u32) -> &mut [T] {
    let count = table.len() >> len;
    &mut table[bits as usize * count..][..count]
}

/// A symbol's high half counts zeros and its low half the bits of the value. With no value, it is 16 zeros or the end.
#[inline(always)]
fn advance(symbol: u8) -> u8 {
    if symbol & 15 == 0 && symbol != 0xf0 { END_OF_BLOCK } else { (symbol >> 4) + 1 }
}

/// Values whose first bit is 0 are negative.
#[inline(always)]
fn signed(raw: u32, size: u32) -> i16 {
    let (raw, span) = (raw as i32, (1 << size) - 1);
    (raw - (span & ((2 * raw - span) >> 31))) as i16
}
