//! Small tools for work shared between threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Locks without regard to poison: a worker's panic is reported as an error and ends the pipeline.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asked every few milliseconds during a wait; `true` ends the wait with [`crate::Error::Interrupted`].
pub type Interrupt<'a> = &'a mut dyn FnMut() -> bool;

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
