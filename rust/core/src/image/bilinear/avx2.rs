//! The blend across a row, eight pixels at a time. Its values equal those of the portable one.

use std::arch::x86_64::*;

use bytemuck::cast;

/// Pixels blended at a time.
const STEP: usize = 8;

#[derive(Default)]
pub struct Across {
    steps: Vec<Step>,
    channels: usize,
    /// One row of output, and room for the excess of the last store.
    row: Vec<u8>,
}

#[derive(Clone, Default)]
struct Step {
    /// Where each pixel's left neighbour starts.
    offsets: [u32; STEP],
    /// The shares of the right neighbours, four lanes to a pixel, for pixels 0, 1, 4, 5 and for 2, 3, 6, 7.
    weights: [[[u16; 4]; 4]; 2],
}

impl Across {
    pub fn plan(&mut self, taps: impl ExactSizeIterator<Item = (usize, u16)>, channels: usize) {
        self.steps.clear();
        self.steps.resize(taps.len().div_ceil(STEP), Step::default());
        for (x, (left, weight)) in taps.enumerate() {
            let (step, at) = (&mut self.steps[x / STEP], x % STEP);
            step.offsets[at] = (left * channels) as u32;
            step.weights[at / 2 % 2][at / 4 * 2 + at % 2] = [weight; 4];
        }
        self.channels = channels;
        self.row.resize(self.steps.len() * STEP * channels + 16, 0);
    }

    /// `source` has 8 values from each offset on.
    #[target_feature(enable = "avx2")]
    pub fn blend(&mut self, source: &[u16], out: &mut [u8]) {
        match self.channels {
            1 => blend::<1>(&self.steps, source, &mut self.row),
            2 => blend::<2>(&self.steps, source, &mut self.row),
            3 => blend::<3>(&self.steps, source, &mut self.row),
            _ => blend::<4>(&self.steps, source, &mut self.row),
        }
        out.copy_from_slice(&self.row[..out.len()]);
    }
}

#[target_feature(enable = "avx2")]
fn blend<const CHANNELS: usize>(steps: &[Step], source: &[u16], out: &mut [u8]) {
    // One shuffle moves the right neighbour to the upper four lanes, and the other drops the unused lanes.
    let part: [u8; 16] = std::array::from_fn(|at| if at < 8 { at } else { at - 8 + 2 * CHANNELS } as u8);
    let join: [u8; 16] = std::array::from_fn(|at| (at / CHANNELS * 4 + at % CHANNELS) as u8);
    for (i, Step { offsets, weights }) in steps.iter().enumerate() {
        let mut neighbours = [[[0; 8]; 2]; STEP / 2];
        for (x, &offset) in offsets.iter().enumerate() {
            neighbours[x % 4][x / 4].copy_from_slice(&source[offset as usize..offset as usize + 8]);
        }
        let parted = |x: usize| _mm256_shuffle_epi8(cast(neighbours[x]), cast([part; 2]));
        let (first, second) =
            (mix(parted(0), parted(1), cast(weights[0])), mix(parted(2), parted(3), cast(weights[1])));
        let [low, high]: [[u8; 16]; 2] = cast(_mm256_shuffle_epi8(_mm256_packus_epi16(first, second), cast([join; 2])));
        let out = &mut out[i * STEP * CHANNELS..][..STEP / 2 * CHANNELS + 16];
        out[..16].copy_from_slice(&low);
        out[STEP / 2 * CHANNELS..].copy_from_slice(&high);
    }
}

/// Four pixels from their neighbours: each half of `first` and `second` has one's left and then its right.
#[inline]
#[target_feature(enable = "avx2")]
fn mix(first: __m256i, second: __m256i, weights: __m256i) -> __m256i {
    let (left, right) = (_mm256_unpacklo_epi64(first, second), _mm256_unpackhi_epi64(first, second));
    let rest = _mm256_sub_epi16(left, _mm256_mulhi_epu16(left, weights));
    let sum = _mm256_add_epi16(rest, _mm256_mulhi_epu16(right, weights));
    _mm256_srli_epi16::<8>(_mm256_add_epi16(sum, _mm256_set1_epi16(128)))
}
