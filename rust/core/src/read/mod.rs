//! The entry to reading. A [`Read`] has sources, a schema and options, and an [`Iteration`] runs it.

mod cursor;
pub mod feed;
mod iteration;
mod lengths;
mod options;
mod planning;
mod rows;
mod sampling;
mod snapshot;
mod source;
mod spec;

use std::sync::Arc;

pub use cursor::{Claim, Cursor};
pub use iteration::{Element, Iteration, Whole};
pub use options::{OnError, Options};
pub use snapshot::Snapshot;
pub use source::{FileFacts, Source};
pub use spec::{CompressionOption, FileName, MixInput, OrderOptions, SourceSpec};

use crate::base::cancel::{CancelToken, Interrupt, interruptible};
use crate::base::error::{Error, Result};
use crate::base::memory::Pool;
use crate::columns::{Context, Schema, Sharing};
pub use crate::index::{IndexPlace, IndexProgress};
use crate::order::{Dealing, EpochRoute, Population, Position, Remainder, Route, Share, Worker};
use crate::pipeline::Batching;
pub use crate::pipeline::{Control, Delivery, Reader, Stats};
pub use crate::plan::Fault;
use crate::plan::{Env, Epochs, Indexed};
use iteration::Course;
use planning::EpochPart;

/// Reading this many scattered steps is worth starting a thread.
const STEPS_PER_THREAD: usize = 16;

#[derive(Clone)]
pub struct Read {
    sources: Vec<Arc<Source>>,
    schema: Arc<Schema>,
    order: OrderOptions,
    dealing: Dealing,
    options: Options,
}

impl Read {
    /// A read of sources that are open already, and so keep the indexes that they hold.
    pub fn new(sources: Vec<Arc<Source>>, schema: Arc<Schema>, order: OrderOptions, options: Options) -> Result<Self> {
        if sources.len() != order.mix.as_ref().map_or(1, Vec::len) {
            return Err(Error::Invalid("a read has one source, or one for each input of its mix".to_owned()));
        }
        if ![0, sources.len()].contains(&schema.distinct_sources())
            || schema.distinct_sources() > 0 && order.mix.is_none()
        {
            return Err(Error::Invalid("a schema with inputs needs a mix of as many".to_owned()));
        }
        Ok(Self { sources, schema, dealing: order.dealing()?, order, options })
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Reads from `start` to the end of its epochs. Batches come from `pool` if one is given.
    pub fn start(&self, start: Position, pool: Option<Pool>) -> Result<Iteration> {
        self.start_as(Worker::ONLY, start, pool)
    }

    /// Like [`Self::start`], but takes only the turns of one worker. Its positions are not those of a state.
    pub fn start_as(&self, worker: Worker, start: Position, pool: Option<Pool>) -> Result<Iteration> {
        let env = self.env(CancelToken::default());
        let snapshot = Snapshot::new(&self.sources, &self.options, &env.stop);
        let end_epoch = match self.order.epochs {
            None => u64::MAX,
            Some(0) => start.epoch,
            // A state that was saved in a later epoch than this read would reach still finishes that epoch.
            Some(epochs) => start.first_epoch.saturating_add(epochs).max(start.epoch + 1),
        };
        if end_epoch == start.epoch || !self.options.saves_state {
            snapshot.give_up();
        }
        let plan_epoch = {
            let read = self.clone();
            let env = Arc::clone(&env);
            let snapshot = snapshot.clone();
            let start = start.clone();
            move |epoch| {
                let part = if epoch == start.epoch {
                    EpochPart { epoch, history: &start.history, worker }
                } else {
                    EpochPart { epoch, history: &[], worker: worker.in_a_whole_epoch() }
                };
                read.plan(&env, &part, &snapshot).inspect_err(|_| snapshot.give_up())
            }
        };
        let plan = Box::new(Epochs::new(start.epoch..end_epoch, plan_epoch));
        let is_whole_pass = start.history.is_empty();
        let threads = env.threads + env.requests;
        let reader = Reader::start(plan, &env, self.context(pool), self.batching(), threads, is_whole_pass)?;
        let is_endless = self.order.epochs.is_none();
        let course = Course { dealing: self.dealing, worker, start, is_endless, max_errors: self.order.max_errors };
        Ok(Iteration::new(reader, snapshot, course))
    }

    /// How many records an epoch has before it is dealt to ranks; `None` for a mix. It may build the indexes.
    pub fn records(&self, interrupt: Interrupt<'_>) -> Result<Option<u64>> {
        if self.order.mix.is_some() {
            return Ok(None);
        }
        interruptible(interrupt, |stop| self.sources[0].len(&self.env(stop.clone()))).map(Some)
    }

    /// How many rows an epoch has before it is dealt to ranks; `None` for a mix. It may build the indexes, and count
    /// the records' lengths.
    fn rows(&self, interrupt: Interrupt<'_>) -> Result<Option<u64>> {
        if self.order.mix.is_some() || self.schema.row_rule().is_none() {
            return self.records(interrupt);
        }
        interruptible(interrupt, |stop| {
            let env = self.env(stop.clone());
            Ok(self.rows_of(&env, 0, &self.sources[0].population(&env)?)?.map(|rows| rows.len()))
        })
    }

    /// How many batches this rank gets of an epoch; `None` for a mix. It may build the indexes.
    pub fn steps(&self, interrupt: Interrupt<'_>) -> Result<Option<u64>> {
        self.rows(interrupt)?.map(|rows| Ok(self.share(rows)?.steps())).transpose()
    }

    /// The facts of each source's files, as they are now.
    pub fn facts(&self, interrupt: Interrupt<'_>) -> Result<Vec<Vec<FileFacts>>> {
        self.sources.iter().map(|source| source.facts(&self.options, interrupt)).collect()
    }

    /// The position at which each rank has taken `steps` batches of `epoch`.
    pub fn position(&self, epoch: u64, steps: u64, interrupt: Interrupt<'_>) -> Result<Position> {
        let mut position = Position::start_of(epoch);
        let may_pass_a_short_step = steps > 0 && self.dealing.evens_out;
        match may_pass_a_short_step.then(|| self.rows(interrupt)).transpose()?.flatten() {
            Some(rows) => self.share(rows)?.advance(&mut position, steps),
            None => position.advance(self.dealing.stint(self.dealing.batch_size, steps)),
        }
        Ok(position)
    }

    /// This rank's batches of `epoch` with the numbers `steps`, which ascend. Those past the last are left out.
    pub fn get(&self, epoch: u64, steps: &[u64], interrupt: Interrupt<'_>) -> Result<Vec<Element>, Arc<Error>> {
        let ([source], None) = (&self.sources[..], &self.order.mix) else { return Ok(Vec::new()) };
        // Looking at every file again would cost far more than the read, which notices a change itself.
        match source.last_population().map(|population| self.get_from(population, epoch, steps, interrupt)) {
            Some(Err(error)) if matches!(*error, Error::Changed { .. }) => {}
            Some(Ok(elements)) if elements.len() < steps.len() => {}
            Some(outcome) => return outcome,
            None => {}
        }
        let current = interruptible(interrupt, |stop| source.population(&self.env(stop.clone())))?;
        self.get_from(current, epoch, steps, interrupt)
    }

    fn get_from(
        &self,
        population: Arc<Population>,
        epoch: u64,
        steps: &[u64],
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Element>, Arc<Error>> {
        let env = self.env(CancelToken::default());
        let catalog = Arc::clone(&population.catalog);
        let route = Arc::new(self.route_of_steps(population, epoch, steps, interrupt)?);
        let plan = Indexed::some(&env, catalog, Arc::clone(&route) as Arc<dyn Route>, 0..route.share.rows, true);
        let threads = (steps.len() / STEPS_PER_THREAD).min(env.threads + env.requests);
        let plan = Box::new(Epochs::only(Box::new(plan)));
        let mut reader = Reader::start(plan, &env, self.context(None), self.batching(), threads, false)?;
        let mut elements = Vec::new();
        for step in steps {
            let Some(delivery) = reader.next(interrupt)?.filter(|delivery| delivery.is_step) else { break };
            let Delivery { values, skipped, warnings, .. } = delivery;
            let mut position = Position::start_of(epoch);
            route.share.advance(&mut position, step + 1);
            let first_row = position.rows_before_latest_batch(self.dealing.rank);
            elements.push(Element { values, position, first_row, ends_epoch: false, skipped, warnings });
        }
        Ok(elements)
    }

    fn route_of_steps(
        &self,
        population: Arc<Population>,
        epoch: u64,
        steps: &[u64],
        interrupt: Interrupt<'_>,
    ) -> Result<EpochRoute> {
        if self.schema.row_rule().is_some()
            && let Some(rows) = interruptible(interrupt, |stop| self.rows_of(&self.env(stop.clone()), 0, &population))?
        {
            let share = self.share(rows.len())?.only_steps(steps);
            return Ok(Self::route_of_rows(&self.env(CancelToken::default()), &rows, self.draw(epoch, &[]), share));
        }
        let share = self.share(population.len())?.only_steps(steps);
        Ok(EpochRoute { order: Arc::new(self.order_of(population, epoch, &[])), share, row_bytes: None })
    }

    /// This rank's share of a whole epoch of `rows`.
    fn share(&self, rows: u64) -> Result<Share> {
        self.dealing.check(rows, &[])?;
        Ok(self.shuffle().share(rows, &[], self.dealing, Worker::ONLY))
    }

    fn env(&self, stop: CancelToken) -> Arc<Env> {
        self.options.env(&self.sources.iter().collect::<Vec<_>>(), stop)
    }

    fn batching(&self) -> Batching {
        let mut batching = self.options.batching(self.dealing.batch_size, self.dealing.remainder);
        batching.is_always_full |= self.order.mix.is_some();
        batching
    }

    fn context(&self, pool: Option<Pool>) -> Arc<Context> {
        // An array may be a writable view of its record only if no other row can have the same record.
        let repeats_records =
            self.order.mix.is_some() || self.schema.row_rule().is_some() || self.sources[0].may_repeat_records();
        let is_exclusive = !repeats_records && self.dealing.remainder == Remainder::Keep;
        let sharing = if is_exclusive { Sharing::Exclusive } else { Sharing::Unknown };
        self.options.context(Arc::clone(&self.schema), self.order.seed, sharing, pool)
    }
}
