//! Reads and writes TFRecord files on all cores. `docs/architecture.md` has the map.
//!
//! ```text
//! storage -> frame -> plan -> pipeline -> columns
//!               index, order /               \ example, image
//! ```

#[cfg(any(test, fuzzing))]
pub mod checks;
pub mod columns;
pub mod error;
mod example;
mod frame;
pub mod image;
mod index;
pub mod memory;
pub mod order;
mod pipeline;
mod plan;
pub mod read;
mod records;
mod resync;
mod simd;
pub mod storage;
mod sync;
#[cfg(any(test, fuzzing))]
mod testing;
pub mod write;

pub use error::{Error, Result};
pub use sync::{Interrupt, Stop, interruptible};
