//! Turns an [`Order`] into the dataset of its records.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::adaptors::{AssertCardinality, Dataset, Elements, IgnoreErrors, Repeat, Shuffle, Skip, Take, adapt};
use super::file::File;
use super::interleave::Interleave;
use super::philox::Philox;
use super::record::Record;
use super::seeds::Counts;
use super::spec::{Operation, Order, Parts, Seeding};
use crate::plan::Env;
use crate::storage::DataFile;

/// A record keeps the whole block that it was read in alive. A buffer of more records than this holds copies.
const MOST_SHUFFLED_IN_PLACE: usize = 256;

/// What the datasets of one pass share.
pub(super) struct Scope {
    pub files: Arc<[Arc<DataFile>]>,
    /// For the scan of one file.
    pub env: Arc<Env>,
    pub counts: Arc<Counts>,
    /// Whether each record is copied out of the block that it was read in.
    pub separates: bool,
}

impl Order {
    /// About how many files it reads at once, of `files` in all.
    pub fn width(&self, files: usize) -> usize {
        let (parts, each) = match &self.parts {
            Parts::Files(numbers) => (numbers.len(), 1),
            Parts::AllFiles => (files, 1),
            Parts::Orders(orders) => (orders.len(), orders.iter().map(|order| order.width(files)).max().unwrap_or(1)),
        };
        let is_repeated = self.picks.iter().any(|pick| matches!(pick, Operation::Repeat { .. }));
        let open = if is_repeated { self.cycle.get() } else { self.cycle.get().min(parts) };
        open.saturating_mul(each)
    }

    /// Whether one of its shuffles holds many records.
    pub fn keeps_many(&self) -> bool {
        let is_large = |operation: &Operation| match operation {
            Operation::Shuffle { size, .. } => size.is_none_or(|size| size.get() > MOST_SHUFFLED_IN_PLACE),
            _ => false,
        };
        let parts = if let Parts::Orders(orders) = &self.parts { &orders[..] } else { &[] };
        self.operations.iter().any(is_large) || parts.iter().any(|order| order.keeps_many())
    }

    /// `chance` seeds the unseeded shuffles. The same value gives the same orders, however far a pass reads ahead.
    pub fn dataset(self: &Arc<Self>, scope: &Arc<Scope>, mut chance: u64) -> Dataset<Record> {
        let len = match &self.parts {
            Parts::Files(numbers) => numbers.len(),
            Parts::AllFiles => scope.files.len(),
            Parts::Orders(orders) => orders.len(),
        };
        let numbers: Dataset<usize> = Arc::new(move || Box::new(0..len));
        let picks = apply(numbers, &self.picks, scope, &mut chance);
        let interleaved = self.interleaved(picks, scope, split(&mut chance));
        apply(interleaved, &self.operations, scope, &mut chance)
    }

    fn interleaved(self: &Arc<Self>, picks: Dataset<usize>, scope: &Arc<Scope>, chance: u64) -> Dataset<Record> {
        let order = Arc::clone(self);
        let scope = Arc::clone(scope);
        let iterators = AtomicU64::new(0);
        Arc::new(move || {
            let lookahead = scope.env.threads + scope.env.requests;
            let mut chance = Philox::child([chance, 0], iterators.fetch_add(1, Relaxed)).next_u64();
            let (parts, scope) = (Arc::clone(&order), Arc::clone(&scope));
            let open_part = move |pick| parts.open_part(pick, &scope, split(&mut chance));
            Box::new(Interleave::new(Arc::clone(&order), picks(), Box::new(open_part), lookahead))
        })
    }

    fn open_part(&self, pick: usize, scope: &Arc<Scope>, chance: u64) -> Box<dyn Elements<Record>> {
        match &self.parts {
            Parts::Files(numbers) => Box::new(File::new(&scope.env, &scope.files[numbers[pick]], scope.separates)),
            Parts::AllFiles => Box::new(File::new(&scope.env, &scope.files[pick], scope.separates)),
            Parts::Orders(orders) => orders[pick].dataset(scope, chance)(),
        }
    }
}

/// Moves `chance` on, and gives another value that is independent of it.
fn split(chance: &mut u64) -> u64 {
    let mut random = Philox::new([*chance, 1]);
    *chance = random.next_u64();
    random.next_u64()
}

fn apply<T: Send + 'static>(
    mut dataset: Dataset<T>,
    operations: &[Operation],
    scope: &Arc<Scope>,
    chance: &mut u64,
) -> Dataset<T> {
    for operation in operations {
        dataset = match *operation {
            Operation::Repeat { count, is_fused } => adapt(Arc::clone(&dataset), move || Repeat {
                dataset: Arc::clone(&dataset),
                left: count,
                is_fused,
                epoch_has_elements: false,
            }),
            Operation::Shuffle { size, seeding } => {
                let size = size.map_or(usize::MAX, usize::from);
                let generator = generator(seeding, scope, split(chance));
                adapt(dataset, move || Shuffle { buffer: VecDeque::new(), size, random: generator() })
            }
            Operation::Shard { count, index } => adapt(dataset, move || Skip { to_drop: index, gap: count.get() - 1 }),
            Operation::Skip(count) => adapt(dataset, move || Skip { to_drop: count, gap: 0 }),
            Operation::Take(count) => adapt(dataset, move || Take { left: count }),
            Operation::AssertCardinality(expected) => adapt(dataset, move || AssertCardinality { expected, seen: 0 }),
            Operation::IgnoreErrors => adapt(dataset, || IgnoreErrors),
        };
    }
    dataset
}

/// What gives each iterator of a shuffle its random numbers.
fn generator(seeding: Seeding, scope: &Arc<Scope>, chance: u64) -> impl Fn() -> Philox + Send + Sync + use<> {
    let scope = Arc::clone(scope);
    let iterators = AtomicU64::new(0);
    move || match seeding {
        Seeding::Unseeded => Philox::new([chance, iterators.fetch_add(1, Relaxed)]),
        Seeding::Fixed(seeds) => Philox::new(seeds),
        Seeding::Local(seeds) => Philox::child(seeds, iterators.fetch_add(1, Relaxed)),
        Seeding::Shared { seeds, generator } => Philox::child(seeds, scope.counts.draw(generator)),
    }
}
