//! Pillow's bilinear resize, whose triangle widens as the image shrinks.
//!
//! Rows are summed first, because that runs over contiguous values and leaves fewer for the sums across. Unlike
//! Pillow, nothing is rounded between the two.

use super::pixels::Pixels;
use super::simd::vectorised;

/// Values summed for each pixel: one vector. Those beyond its channels are dropped.
const LANES: usize = 4;

#[derive(Default)]
pub struct Resizer {
    down: Filter,
    across: Filter,
    summed_down: Vec<f32>,
    summed_across: Vec<f32>,
}

impl Resizer {
    pub fn resize(&mut self, source: Pixels, height: usize, width: usize, out: &mut [u8]) {
        let channels = source.channels;
        self.down.plan(source.height, height);
        self.across.plan(source.width, width);
        self.summed_down.resize(source.width * channels + LANES, 0.0);
        self.summed_across.resize(width * channels + LANES, 0.0);

        let sum_across = [sum_across_for::<1>, sum_across_for::<2>, sum_across_for::<3>, sum_across_for::<4>];
        let sum_across = sum_across[channels - 1](self.across.len);
        for (row, (top, weights)) in out.chunks_exact_mut(width * channels).zip(self.down.taps()) {
            vectorised(
                #[inline(always)]
                || {
                    self.summed_down.fill(0.0);
                    let (pairs, odd) = weights.as_chunks();
                    for (y, &weights) in (top..).step_by(2).zip(pairs) {
                        add_rows([source.row(y), source.row(y + 1)], weights, &mut self.summed_down);
                    }
                    if let &[weight] = odd {
                        add_row(source.row(top + weights.len() - 1), weight, &mut self.summed_down);
                    }
                },
            );
            sum_across(&self.summed_down, &self.across, &mut self.summed_across);
            vectorised(
                #[inline(always)]
                || row.iter_mut().zip(&self.summed_across).for_each(|(out, &sum)| *out = round(sum)),
            );
        }
    }
}

#[inline(always)]
fn add_row(row: &[u8], weight: f32, sums: &mut [f32]) {
    for (sum, &sample) in sums.iter_mut().zip(row) {
        *sum += f32::from(sample) * weight;
    }
}

#[inline(always)]
fn add_rows([upper, lower]: [&[u8]; 2], weights: [f32; 2], sums: &mut [f32]) {
    for ((sum, &upper), &lower) in sums.iter_mut().zip(upper).zip(lower) {
        *sum += f32::from(upper) * weights[0] + f32::from(lower) * weights[1];
    }
}

/// The usual numbers of weights get a loop of their own, which the compiler unrolls.
fn sum_across_for<const CHANNELS: usize>(len: usize) -> fn(&[f32], &Filter, &mut [f32]) {
    match len {
        2 => |row, filter, out| sum_across::<CHANNELS>(row, filter, 2, out),
        3 => |row, filter, out| sum_across::<CHANNELS>(row, filter, 3, out),
        4 => |row, filter, out| sum_across::<CHANNELS>(row, filter, 4, out),
        5 => |row, filter, out| sum_across::<CHANNELS>(row, filter, 5, out),
        6 => |row, filter, out| sum_across::<CHANNELS>(row, filter, 6, out),
        _ => |row, filter, out| sum_across::<CHANNELS>(row, filter, filter.len, out),
    }
}

#[inline(always)]
fn sum_across<const CHANNELS: usize>(row: &[f32], filter: &Filter, len: usize, out: &mut [f32]) {
    for (x, (&left, weights)) in filter.starts.iter().zip(filter.weights.chunks_exact(len)).enumerate() {
        let pixels = &row[left * CHANNELS..][..(len - 1) * CHANNELS + LANES];
        let mut sum = [0.0; LANES];
        for (i, &weight) in weights.iter().enumerate() {
            let pixel = &pixels[i * CHANNELS..][..LANES];
            sum = std::array::from_fn(|lane| sum[lane] + pixel[lane] * weight);
        }
        out[x * CHANNELS..][..LANES].copy_from_slice(&sum);
    }
}

/// Adding 2^23 leaves the nearest integer in the low bits. Unlike a cast, it vectorises on x86-64.
#[inline(always)]
fn round(level: f32) -> u8 {
    (level.min(255.0) + 8_388_608.0).to_bits() as u8
}

/// The weights along one axis. All output positions have equally many, so that the loop over them is predictable.
#[derive(Default)]
struct Filter {
    starts: Vec<usize>,
    weights: Vec<f32>,
    len: usize,
}

impl Filter {
    fn plan(&mut self, from: usize, to: usize) {
        let scale = from as f64 / to as f64;
        let radius = scale.max(1.0);
        self.len = ((2.0 * radius).ceil() as usize).min(from);
        self.starts.clear();
        self.weights.clear();
        for i in 0..to {
            let centre = (i as f64 + 0.5) * scale;
            let start = ((centre - radius + 0.5) as usize).min(from - self.len);
            let triangle = (start..start + self.len).map(|at| (radius - (at as f64 + 0.5 - centre).abs()).max(0.0));
            let total: f64 = triangle.clone().sum();
            self.starts.push(start);
            self.weights.extend(triangle.map(|weight| (weight / total) as f32));
        }
    }

    /// For each output position, the first source position and the weights from there on.
    fn taps(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.starts.iter().copied().zip(self.weights.chunks_exact(self.len))
    }
}
