//! Joins the arrays of many batches into one array each, in memory or in files, on all cores.
//!
//! The caller takes each column apart into flat arrays, and gives every such array a [`Store`]. It then appends the
//! [`Piece`]s of several batches in one call, which cuts the stores' new bytes into equal jobs. Most of a job's time
//! goes into getting fresh pages from the system, so this is what has to run side by side.
//!
//! Columns of a fixed size that stay in memory need none of this, since the reader decodes them into place.

mod gatherer;
mod padding;
mod piece;
mod store;
#[cfg(test)]
mod tests;

pub use gatherer::Gatherer;
pub use padding::Run;
pub use piece::Piece;
pub use store::{Store, map_file};
