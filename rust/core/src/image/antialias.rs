//! Pillow's bilinear resize, whose triangle widens as the image shrinks.
//!
//! Rows are summed first, because that runs over contiguous values and leaves fewer for the sums across. Unlike
//! Pillow, nothing is rounded between the two.

use super::pixels::Pixels;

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

        for (row, (top, weights)) in out.chunks_exact_mut(width * channels).zip(self.down.taps()) {
            self.summed_down.fill(0.0);
            for (y, &weight) in (top..).zip(weights).filter(|&(_, &weight)| weight != 0.0) {
                add_row(source.row(y), weight, &mut self.summed_down);
            }
            let sum_across = [sum_across::<1>, sum_across::<2>, sum_across::<3>, sum_across::<4>][channels - 1];
            sum_across(&self.summed_down, &self.across, &mut self.summed_across);
            for (out, &sum) in row.iter_mut().zip(&self.summed_across) {
                *out = round(sum);
            }
        }
    }
}

fn add_row(row: &[u8], weight: f32, sums: &mut [f32]) {
    for (sum, &sample) in sums.iter_mut().zip(row) {
        *sum += f32::from(sample) * weight;
    }
}

fn sum_across<const CHANNELS: usize>(row: &[f32], filter: &Filter, out: &mut [f32]) {
    for (x, (left, weights)) in filter.taps().enumerate() {
        let pixels = row[left * CHANNELS..].windows(LANES).step_by(CHANNELS);
        let sum = pixels
            .zip(weights)
            .fold([0.0; LANES], |sum, (pixel, &weight)| std::array::from_fn(|lane| sum[lane] + pixel[lane] * weight));
        out[x * CHANNELS..][..LANES].copy_from_slice(&sum);
    }
}

/// Adding 2^23 leaves the nearest integer in the low bits. Unlike a cast, it vectorises on x86-64.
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
