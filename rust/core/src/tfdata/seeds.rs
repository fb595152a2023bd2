//! The seed generators of shuffles, which give each epoch its order.
//!
//! TensorFlow keeps one generator for each `shuffle` call, and every pipeline that is made from that call draws on it.
//! A generator's state is how many pairs of seeds it has given. A pass reads ahead with a copy of those counts, and
//! publishes them as it delivers, so that reading ahead never changes the order of the next pass.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::base::threads::lock;

/// The count of each generator that has been drawn on, by its identity.
static PUBLISHED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// Has `begin` make the first draws of a pass, from the `saved` counts or else from the published ones. It returns
/// those counts too.
///
/// The draws are published before any other pass can begin, so that two which begin at once get different orders.
pub(super) fn begin_pass<T>(
    generators: &[u64],
    saved: Option<Vec<u64>>,
    begin: impl FnOnce(Arc<Counts>) -> T,
) -> (Vec<u64>, T) {
    let mut published = lock(&PUBLISHED);
    let known = |generator| published.get(generator).copied().unwrap_or(0);
    let start = saved.unwrap_or_else(|| generators.iter().map(known).collect());
    let counts = Arc::new(Counts(start.iter().copied().map(AtomicU64::new).collect()));
    let begun = begin(Arc::clone(&counts));
    raise(&mut published, generators, counts.current());
    (start, begun)
}

pub(super) fn publish(generators: &[u64], counts: &[u64]) {
    if !generators.is_empty() {
        raise(&mut lock(&PUBLISHED), generators, counts.iter().copied());
    }
}

fn raise(published: &mut BTreeMap<u64, u64>, generators: &[u64], counts: impl Iterator<Item = u64>) {
    for (generator, count) in generators.iter().zip(counts) {
        let known = published.entry(*generator).or_default();
        *known = (*known).max(count);
    }
}

/// The counts of one pass, as far as it has read ahead.
pub(super) struct Counts(Vec<AtomicU64>);

impl Counts {
    /// The number of the next pair of seeds.
    pub fn draw(&self, generator: usize) -> u64 {
        self.0[generator].fetch_add(1, Relaxed)
    }

    pub fn current(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|count| count.load(Relaxed))
    }
}
