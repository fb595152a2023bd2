//! Letting the shared workers and one consumer take turns at a schedule.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::assemble::Assembler;
use super::dealer::Batching;
use super::queue::Output;
use super::schedule::{Done, Schedule, Work};
use crate::base::cancel::{Interrupt, WAIT_SLICE};
use crate::base::error::{Error, Result};
use crate::base::process::ForkGuard;
use crate::base::threads::{Garbage, Task, collecting_drops, lock};
use crate::base::workers::WorkerPool;
use crate::columns::Context;
use crate::plan::{Env, Plan};

/// Busy workers let the consumer sleep this long, since waking it for each small batch costs more than making one.
const LEAST_SLEEP: Duration = Duration::from_micros(500);
/// It is woken at once for a batch of this size, whose memory would leave the cache before it is reused.
const URGENT_BYTES: usize = 2 << 20;
/// The consumer looks for itself after this long, in case the workers have gone on to slow tasks.
const FIRST_LOOK: Duration = Duration::from_millis(3);

/// Where the time has gone. The workers' times are summed over the threads.
#[derive(Clone, Copy, Default)]
pub struct Stats {
    pub elapsed: Duration,
    /// The consumer's wait for batches that were not ready.
    pub waiting: Duration,
    /// Reading, inflating and verifying.
    pub fetching: Duration,
    pub decoding: Duration,
    /// The workers' time under the lock, which more cores cannot shorten.
    pub scheduling: Duration,
}

/// A pipeline's state, which any thread may stop or look at.
pub struct Control {
    state: Mutex<State>,
    /// Wakes the consumer when it has output, and the pipeline's drop when the last worker has left.
    changed: Condvar,
    pub(super) env: Arc<Env>,
    context: Arc<Context>,
    batching: Batching,
    /// It is `None` if the consumer does the work.
    pool: Option<Arc<WorkerPool>>,
    most_workers: usize,
    started: Instant,
    process: ForkGuard,
}

struct State {
    /// It is `None` once the pipeline has been dropped.
    schedule: Option<Schedule>,
    is_stopped: bool,
    workers: usize,
    /// The pool has been asked for one more worker, which has yet to come.
    awaits_worker: bool,
    /// The scratch memory of the workers that have left, for those that come.
    spare_assemblers: Vec<Assembler>,
    /// Since when the consumer has waited, while it does.
    waited_since: Option<Instant>,
    panic: Option<Error>,
    stats: Stats,
}

type Locked<'a> = MutexGuard<'a, State>;

impl State {
    fn has_output(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.dealer.has_output())
    }

    fn is_output_urgent(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.dealer.next_output_bytes() >= URGENT_BYTES)
    }

    /// Takes in the result of a worker's last work, and hands out its next if it `stays`.
    fn exchange(&mut self, done: Option<Done>, stays: bool) -> (Option<Work>, Garbage) {
        collecting_drops(|| {
            let schedule = self.schedule.as_mut()?;
            done.into_iter().for_each(|done| schedule.complete(done));
            if stays { schedule.next_work() } else { None }
        })
    }
}

impl Control {
    /// Cancels the work, and makes a waiting consumer see the end.
    pub fn stop(&self) {
        self.env.stop.cancel();
        if !self.is_forked() {
            drop(lock(&self.state));
            self.changed.notify_all();
        }
    }

    pub fn stats(&self) -> Stats {
        let stats = if self.is_forked() { Stats::default() } else { lock(&self.state).stats };
        Stats { elapsed: self.started.elapsed(), ..stats }
    }

    /// In the child of a fork the workers are gone, and may have left any lock held.
    pub fn is_forked(&self) -> bool {
        self.process.is_forked()
    }

    fn is_stopped(&self, state: &State) -> bool {
        state.is_stopped || self.env.stop.is_cancelled()
    }

    /// The task by which a thread of the pool becomes a worker here. It does not keep the pipeline alive.
    fn invitation(self: &Arc<Self>) -> Task {
        let control = Arc::downgrade(self);
        Box::new(move || control.upgrade().iter().for_each(Self::visit))
    }

    /// Releases the lock, and asks the pool for one more worker if there may be one more.
    fn unlock_and_invite(self: &Arc<Self>, mut state: Locked<'_>) {
        let invites = !state.awaits_worker && state.workers < self.most_workers;
        state.awaits_worker |= invites;
        drop(state);
        if let Some(pool) = self.pool.as_ref().filter(|_| invites) {
            // If the pool has no thread, the consumer learns of it once it waits.
            let _ = pool.submit(self.invitation());
        }
    }

    /// Works here until there is nothing to do.
    fn visit(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        state.awaits_worker = false;
        if state.workers == self.most_workers || self.is_stopped(&state) {
            return;
        }
        state.workers += 1;
        let mut assembler = state.spare_assemblers.pop();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.work(state, &mut assembler, |_| false)));
        let mut state = outcome.unwrap_or_else(|panic| {
            let mut state = lock(&self.state);
            state.panic = Some(Error::panicked(&*panic));
            state.is_stopped = true;
            state
        });
        state.workers -= 1;
        state.spare_assemblers.extend(assembler);
        let is_awaited = self.is_stopped(&state) || state.waited_since.is_some() && state.has_output();
        drop(state);
        if is_awaited {
            self.changed.notify_all();
        }
    }

    /// Does one piece of work after another, until there is none or `has_enough` says so.
    fn work<'a>(
        self: &'a Arc<Self>,
        mut state: Locked<'a>,
        assembler: &mut Option<Assembler>,
        has_enough: impl Fn(&State) -> bool,
    ) -> Locked<'a> {
        let mut done = None;
        loop {
            let locked_at = Instant::now();
            let gives_way = state.workers > 1 && self.pool.as_ref().is_some_and(|pool| pool.has_backlog());
            let stays = !(gives_way || self.is_stopped(&state) || has_enough(&state));
            let (work, garbage) = state.exchange(done.take(), stays);
            let start = Instant::now();
            state.stats.scheduling += start - locked_at;
            if work.is_none() && garbage.is_empty() {
                return state;
            }

            let has_spare_core = state.workers < self.most_workers;
            let is_due = |since| has_spare_core || state.is_output_urgent() || start - since >= LEAST_SLEEP;
            let wakes_consumer = state.waited_since.is_some_and(is_due) && state.has_output();
            self.unlock_and_invite(state);
            if wakes_consumer {
                self.changed.notify_all();
                if !has_spare_core {
                    // The system might otherwise let the consumer wait for the end of this thread's time slice.
                    std::thread::yield_now();
                }
            }
            let new_assembler = || Assembler::new(Arc::clone(&self.context), self.batching);
            drop(garbage);
            done = work.map(|work| work.run(assembler.get_or_insert_with(new_assembler)));
            let spent = start.elapsed();

            state = lock(&self.state);
            match done {
                Some(Done::Decoded(_)) => state.stats.decoding += spent,
                Some(Done::Fetched) | None => state.stats.fetching += spent,
            }
        }
    }

    /// Sleeps until there is output, for `slice` at most.
    fn wait<'a>(&'a self, mut state: Locked<'a>, since: Instant, slice: Duration) -> Locked<'a> {
        let start = Instant::now();
        state.waited_since = Some(since);
        let is_in_vain = |state: &mut State| !state.has_output() && !self.is_stopped(state);
        state = self.changed.wait_timeout_while(state, slice, is_in_vain).unwrap_or_else(PoisonError::into_inner).0;
        state.waited_since = None;
        state.stats.waiting += start.elapsed();
        state
    }
}

/// A running schedule. Dropping it waits for its workers to leave, and closes its files.
pub(super) struct Pipeline {
    pub control: Arc<Control>,
}

impl Pipeline {
    /// With no `workers`, the consumer does the work as it waits.
    pub fn start(
        plan: Box<dyn Plan>,
        env: &Arc<Env>,
        context: &Arc<Context>,
        batching: Batching,
        workers: usize,
    ) -> Result<Self> {
        // A consumer that waited for a server itself could not be interrupted.
        let most_workers = workers.max(usize::from(env.requests > 0));
        let state = State {
            schedule: Some(Schedule::new(plan, env, context, batching)),
            is_stopped: false,
            workers: 0,
            awaits_worker: true,
            spare_assemblers: Vec::new(),
            waited_since: None,
            panic: None,
            stats: Stats::default(),
        };
        let control = Arc::new(Control {
            state: Mutex::new(state),
            changed: Condvar::new(),
            env: Arc::clone(env),
            context: Arc::clone(context),
            batching,
            // The pool has threads to spare, so that a reader whose workers are blocked leaves others their cores.
            pool: (most_workers > 0).then(|| WorkerPool::join(most_workers.saturating_add(env.threads))),
            most_workers,
            started: Instant::now(),
            process: ForkGuard::default(),
        });
        let pipeline = Self { control };
        if let Some(pool) = &pipeline.control.pool {
            pool.submit(pipeline.control.invitation())?;
        }
        Ok(pipeline)
    }

    /// Appends the next outputs, which are none only at the end. It must not be called in the child of a fork.
    pub fn receive(&self, out: &mut VecDeque<Output>, interrupt: Interrupt<'_>) -> Result<()> {
        let control = &self.control;
        let since = Instant::now();
        let mut asked_at = since;
        let mut slice = FIRST_LOOK;
        let mut state = lock(&control.state);
        loop {
            let is_stopped = control.is_stopped(&state);
            let Some(schedule) = state.schedule.as_mut().filter(|_| !is_stopped) else {
                return state.panic.take().map_or(Ok(()), Err);
            };
            if schedule.dealer.has_output() || schedule.is_exhausted() {
                schedule.dealer.take_output(out);
                if schedule.wants_rows() {
                    control.unlock_and_invite(state);
                }
                return Ok(());
            }
            if asked_at.elapsed() >= WAIT_SLICE {
                drop(state);
                if interrupt() {
                    return Err(Error::Interrupted);
                }
                asked_at = Instant::now();
                state = lock(&control.state);
                continue;
            }
            let Some(pool) = &control.pool else {
                let mut assembler = state.spare_assemblers.pop();
                state =
                    control.work(state, &mut assembler, |state| state.has_output() || asked_at.elapsed() >= WAIT_SLICE);
                state.spare_assemblers.extend(assembler);
                continue;
            };
            state = control.wait(state, since, slice);
            slice = WAIT_SLICE;
            if state.workers == 0 && !state.has_output() && !control.is_stopped(&state) {
                drop(state);
                pool.submit_urgently(control.invitation())?;
                state = lock(&control.state);
            }
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let control = &self.control;
        if control.is_forked() {
            return std::mem::forget(Arc::clone(control));
        }
        let mut state = lock(&control.state);
        state.is_stopped = true;
        state = control.changed.wait_while(state, |state| state.workers > 0).unwrap_or_else(PoisonError::into_inner);
        let remains = (state.schedule.take(), std::mem::take(&mut state.spare_assemblers));
        drop(state);
        drop(remains);
        if let Some(pool) = &control.pool {
            pool.leave();
        }
    }
}
