//! Aligned buffers that are reused once their last owner lets go.

mod bytes;
mod pool;
mod region;

pub(crate) use bytes::mapped_files;
pub use bytes::{Bytes, View};
pub use pool::{Buffer, Pool};
pub(crate) use region::{Region, SharedBuffer};
