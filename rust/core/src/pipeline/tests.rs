//! Plans whose work is done on one thread in seeded random orders, as any number of threads might do it.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::assemble::Assembler;
use super::queue::Output;
use super::schedule::{Done, Schedule, Work};
use super::{Batching, build_indexes};
use crate::base::cancel::CancelToken;
use crate::base::memory::Pool;
use crate::base::random::Random;
use crate::base::threads::collecting_drops;
use crate::columns::{Context, Data, Schema, Value};
use crate::index::{Catalog, IndexCache, IndexPlace, IndexSlot};
use crate::order::{Dealing, EpochRoute, Order, Picks, Population, Remainder, Route, Shuffle, Worker};
use crate::plan::{Env, Epochs, Indexed, Plan, Scan, Stride};
use crate::storage::DataFile;
use crate::testing::framed;

const SEEDS: u64 = 40;

/// Files of records that start with their numbers.
struct Dataset {
    _folder: tempfile::TempDir,
    files: Arc<[Arc<DataFile>]>,
    records: u64,
}

/// A zlib stream of stored blocks.
fn zlib(content: &[u8]) -> Vec<u8> {
    let mut stream = vec![0x78, 0x01];
    for block in content.chunks(50_000) {
        let len = block.len() as u16;
        stream.extend([&[0][..], &len.to_le_bytes(), &(!len).to_le_bytes(), block].concat());
    }
    let add = |(a, b): (u32, u32), byte: &u8| ((a + u32::from(*byte)) % 65521, (a + b + u32::from(*byte)) % 65521);
    let (a, b) = content.iter().fold((1, 0), add);
    [&stream[..], &[1, 0, 0, 0xff, 0xff], &(b << 16 | a).to_be_bytes()].concat()
}

impl Dataset {
    /// Some files are empty and some compressed. Some records span chunks, and hold framed records that fool a guess.
    fn new(random: &mut Random, damaged: Option<u64>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let decoys = framed([&b"a decoy"[..]; 4000]);
        let mut records = 0;
        let mut files = Vec::new();
        for file in 0..5 {
            let mut content = Vec::new();
            let count = if file > 0 && random.below(4) == 0 { 0 } else { 20 + random.below(150) };
            for number in records..records + count {
                let filling = random.below(if number % 40 == 7 { decoys.len() as u64 } else { 900 }) as usize;
                content.extend(framed([&[&number.to_le_bytes(), &decoys[..filling]].concat()[..]]));
                *content.last_mut().unwrap() ^= u8::from(damaged == Some(number));
            }
            records += count;
            let path = folder.path().join(file.to_string());
            std::fs::write(&path, if random.below(3) == 0 { zlib(&content) } else { content }).unwrap();
            files.push(DataFile::new(path, None));
        }
        Self { _folder: folder, files: files.into(), records }
    }

    fn slots(&self) -> Arc<[Arc<IndexSlot>]> {
        self.files.iter().cloned().map(IndexSlot::new).collect()
    }
}

fn random_env(random: &mut Random, skip: bool) -> Arc<Env> {
    Arc::new(Env {
        threads: 1 + random.below(8) as usize,
        requests: 0,
        budget: [1, 100_000, 1 << 30][random.below(3) as usize],
        mmap: random.below(4) == 0,
        skip,
        index_cache: IndexCache { folder: None, place: IndexPlace::Anywhere, with_faults: skip },
        pool: Pool::new(1 << 20),
        stop: CancelToken::default(),
        warnings: Mutex::default(),
    })
}

fn random_size(random: &mut Random) -> u64 {
    [1, 7, 64, 1000][random.below(4) as usize]
}

#[derive(Debug, PartialEq)]
enum Event {
    Batch { numbers: Vec<u64>, skipped: usize },
    EpochEnd,
    Failure,
}

fn event(output: Output) -> Event {
    let batch = match output {
        Output::Batch(batch) => batch,
        Output::EpochEnd(_) => return Event::EpochEnd,
        Output::Failure(_) => return Event::Failure,
    };
    let numbers = match batch.values.as_deref() {
        Some([Value::Array(array), ..]) => {
            let Data::Strings(payloads) = &array.data else { panic!("payloads are strings") };
            payloads.iter().map(|payload| u64::from_le_bytes(*payload.first_chunk().unwrap())).collect()
        }
        _ => Vec::new(),
    };
    Event::Batch { numbers, skipped: batch.skipped.len() }
}

/// One epoch's events, if its records come in the order of `numbers`.
fn epoch_of(numbers: &[u64], size: u64, lost: Option<u64>) -> Vec<Event> {
    let batch = |rows: &[u64]| {
        let numbers: Vec<_> = rows.iter().copied().filter(|number| Some(*number) != lost).collect();
        Event::Batch { skipped: rows.len() - numbers.len(), numbers }
    };
    numbers.chunks(size as usize).map(batch).chain([Event::EpochEnd]).collect()
}

/// Each turn hands out work, does some, hands in some result, or takes the output. It panics if none is possible.
fn run_in_random_order(plan: impl Plan + 'static, env: &Arc<Env>, size: u64, random: &mut Random) -> Vec<Event> {
    let schema = Arc::new(Schema::payloads(true, true));
    let context = Arc::new(Context::new(schema, Pool::new(0)));
    let batching = Batching::new(size as usize, Remainder::Keep, env.skip);
    let mut schedule = Schedule::new(Box::new(plan), env, &context, batching);
    let mut assembler = Assembler::new(context, batching);
    let mut handed_out: Vec<Work> = Vec::new();
    let mut results: Vec<Done> = Vec::new();
    let mut outputs = VecDeque::new();
    // Work may be handed out only after the changes at which a real worker would look for it.
    let mut has_changed = true;
    while !schedule.is_exhausted() {
        let busy = handed_out.len() + results.len();
        assert!(has_changed || busy > 0 || schedule.dealer.has_output(), "the schedule is stuck");
        match random.below(4) {
            0 if has_changed && busy < env.threads => {
                let (work, _garbage) = collecting_drops(|| schedule.next_work());
                has_changed = work.is_some();
                handed_out.extend(work);
            }
            1 if !handed_out.is_empty() => {
                let work = handed_out.swap_remove(random.below(handed_out.len() as u64) as usize);
                results.push(work.run(&mut assembler));
            }
            2 if !results.is_empty() => {
                let done = results.swap_remove(random.below(results.len() as u64) as usize);
                collecting_drops(|| schedule.complete(done));
                has_changed = true;
            }
            3 if schedule.dealer.has_output() => {
                schedule.dealer.take_output(&mut outputs);
                has_changed |= schedule.wants_rows();
            }
            _ => {}
        }
    }
    outputs.into_iter().map(event).collect()
}

fn dealing(rank: u64, world: u64, batch_size: u64) -> Dealing {
    Dealing { rank, world, batch_size, remainder: Remainder::Keep, evens_out: false }
}

#[test]
fn scans_give_each_epoch_in_file_order() {
    for mut random in (0..SEEDS).map(Random::new) {
        let dataset = Dataset::new(&mut random, None);
        let env = random_env(&mut random, false);
        let size = random_size(&mut random);
        let plan = Epochs::new(0..2, {
            let env = Arc::clone(&env);
            let files = Arc::clone(&dataset.files);
            move |epoch| Ok(Box::new(Scan::new(&env, Arc::clone(&files), epoch)))
        });
        let numbers: Vec<_> = (0..dataset.records).collect();
        let expected: Vec<_> = (0..2).flat_map(|_| epoch_of(&numbers, size, None)).collect();
        assert_eq!(run_in_random_order(plan, &env, size, &mut random), expected);
    }
}

#[test]
fn damage_costs_its_row_or_comes_after_every_whole_batch() {
    for mut random in (0..SEEDS).map(Random::new) {
        let damaged = 1 + random.below(19);
        let dataset = Dataset::new(&mut random, Some(damaged));
        let size = random_size(&mut random);
        for skip in [false, true] {
            let env = random_env(&mut random, skip);
            let mut expected = epoch_of(&Vec::from_iter(0..dataset.records), size, Some(damaged));
            if !skip {
                expected.splice((damaged / size) as usize.., [Event::Failure]);
            }
            let plan = Scan::new(&env, Arc::clone(&dataset.files), 0);
            assert_eq!(run_in_random_order(plan, &env, size, &mut random), expected);
        }
    }
}

#[test]
fn a_rank_gets_its_batches_and_leaves_the_indexes_that_a_build_makes() {
    for mut random in (0..SEEDS).map(Random::new) {
        let dataset = Dataset::new(&mut random, None);
        let env = random_env(&mut random, false);
        let size = random_size(&mut random);
        let dealing = dealing(random.below(3), 3, size);
        let slots = dataset.slots();
        let stride = Stride::new(Scan::indexing(&env, Arc::clone(&slots), 0), dealing, Worker::ONLY);
        let share = Shuffle::FileOrder.share(dataset.records, &[], dealing, Worker::ONLY);
        let numbers: Vec<_> = share.positions(0..share.rows).into_iter().flatten().collect();
        let events = run_in_random_order(Epochs::only(Box::new(stride)), &env, size, &mut random);
        assert_eq!(events, epoch_of(&numbers, size, None));

        let built = dataset.slots();
        let events = run_in_random_order(Scan::only_indexing(&env, Arc::clone(&built)), &env, 1, &mut random);
        assert_eq!(events, [Event::EpochEnd]);
        for (left, built) in slots.iter().zip(&*built) {
            assert_eq!(left.held().unwrap().stored(), built.held().unwrap().stored());
        }
    }
}

#[test]
fn shuffles_give_the_order_of_their_route() {
    for mut random in (0..SEEDS).map(Random::new) {
        let dataset = Dataset::new(&mut random, None);
        let env = random_env(&mut random, false);
        let size = random_size(&mut random);
        let slots = dataset.slots();
        build_indexes(&env, Arc::clone(&slots)).unwrap();
        let files = slots.iter().map(|slot| (Arc::clone(&slot.file), slot.held().unwrap()));
        let catalog = Arc::new(Catalog::new(files.collect()));
        let population = Arc::new(Population::new(Arc::clone(&catalog), None, &[]).unwrap());
        for shuffle in [Shuffle::FileOrder, Shuffle::Global, Shuffle::Blocks] {
            let order = Arc::new(Order::new(Arc::clone(&population), shuffle, random.next(), 0, 1));
            let share = shuffle.share(dataset.records, &[], dealing(0, 1, size), Worker::ONLY);
            let route = Arc::new(EpochRoute { order, share, row_bytes: None });
            let mut picks = Picks::default();
            route.picks(&route.share.positions(0..dataset.records), &mut picks);
            let numbers: Vec<_> = picks.records.iter().map(|pick| pick.record).collect();
            let plan = Epochs::only(Box::new(Indexed::new(&env, Arc::clone(&catalog), route, dataset.records, true)));
            assert_eq!(run_in_random_order(plan, &env, size, &mut random), epoch_of(&numbers, size, None));
        }
    }
}

#[test]
#[should_panic(expected = "under the scheduler's lock")]
fn taking_a_buffer_under_the_lock_is_caught() {
    collecting_drops(|| Pool::new(0).take(1).is_ok());
}

#[test]
#[should_panic(expected = "under the scheduler's lock")]
fn closing_a_file_under_the_lock_is_caught() {
    let file = DataFile::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml"), None);
    let open = file.open(&CancelToken::default()).unwrap();
    collecting_drops(|| drop(open));
}
