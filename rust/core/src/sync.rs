//! Small tools for work shared between threads.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::error::{Error, Result};

/// How long a wait lasts before its [`Interrupt`] is asked.
pub(crate) const WAIT_SLICE: Duration = Duration::from_millis(20);

/// Locks without regard to poison: a worker's panic is reported as an error and ends the pipeline.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asked every few milliseconds during a wait; `true` ends the wait with [`crate::Error::Interrupted`].
pub type Interrupt<'a> = &'a mut dyn FnMut() -> bool;

/// Tells work that may take long that nobody wants its result any more.
#[derive(Clone, Default)]
pub struct Stop(Arc<Errand>);

/// One iterator or call.
#[derive(Default)]
struct Errand {
    stopped: AtomicBool,
    shared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Stop {
    pub fn set(&self) {
        self.0.stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.stopped.load(Ordering::Relaxed)
    }

    /// [`Error::Interrupted`] once it is set.
    pub fn check(&self) -> Result<()> {
        if self.is_set() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The one `T` of all the work that this stops, such as its idle connections. It ends with that work.
    pub(crate) fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut shared = lock(&self.0.shared);
        shared.iter().find_map(|value| Arc::clone(value).downcast().ok()).unwrap_or_else(|| {
            let value = Arc::<T>::default();
            shared.push(value.clone());
            value
        })
    }
}

/// Runs `work` on another thread, so that this one can ask `interrupt` meanwhile.
pub fn interruptible<T: Send>(interrupt: Interrupt<'_>, work: impl FnOnce(&Stop) -> Result<T> + Send) -> Result<T> {
    let (stop, (running, ended)) = (Stop::default(), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().name("tfrush".to_owned()).spawn_scoped(scope, || {
            let _running = running;
            work(&stop)
        });
        let worker = worker.map_err(Error::no_thread)?;
        while ended.recv_timeout(WAIT_SLICE) == Err(RecvTimeoutError::Timeout) {
            if interrupt() {
                stop.set();
            }
        }
        worker.join().unwrap_or_else(|panic| Err(Error::panicked(&*panic)))
    })
}

/// Work for any worker, done outside the pipeline's lock.
pub(crate) type Task = Box<dyn FnOnce() + Send>;

/// The result of a [`Task`], once it has run.
pub(crate) struct Promise<T>(Arc<Mutex<Option<T>>>);

impl<T: Send + 'static> Promise<T> {
    pub fn new(work: impl FnOnce() -> T + Send + 'static) -> (Self, Task) {
        let slot = Arc::new(Mutex::new(None));
        let promise = Self(Arc::clone(&slot));
        let task = move || {
            let result = work();
            *lock(&slot) = Some(result);
        };
        (promise, Box::new(task))
    }

    pub fn take(&self) -> Option<T> {
        lock(&self.0).take()
    }
}
