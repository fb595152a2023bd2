//! Turns columns into records, and records into files.
//!
//! ```text
//! Table, Payloads, Spool -> produce -> Writer -> Stream -> Sink
//!        the records        all cores  shards    deflate   whole or absent
//! ```
//!
//! The bytes of a file depend only on its records: not on the threads, nor on the batches in which they came.

mod chunk;
mod deflate;
mod example;
mod local;
mod produce;
mod sink;
mod spool;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod varint;
mod writer;

pub use deflate::Deflate;
pub use produce::{Payloads, Records};
pub use spool::Spool;
pub use table::{Column, Ints, Splits, Strings, Table, Values};
pub use writer::{Layout, Options, Writer};
