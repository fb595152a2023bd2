//! Aligned buffers that are reused once their last owner lets go.

mod bytes;
mod cuda;
mod growing;
mod pages;
mod pool;
mod shared;
mod whole;

pub(crate) use bytes::mapped_files;
pub use bytes::{Bytes, View};
pub use cuda::gpu_memory;
pub(crate) use growing::{Growing, populate};
pub use pool::{Buffer, Pool};
pub(crate) use shared::SharedColumns;
pub(crate) use whole::WholeColumns;
