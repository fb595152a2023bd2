//! The options that never change which record goes where.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::{FileName, Source};
use crate::base::cancel::CancelToken;
use crate::base::memory::{Pool, WholeColumns};
use crate::base::threads::usable_cores;
use crate::columns::{Census, Context, Schema, Sharing};
use crate::index::{IndexCache, IndexPlace};
use crate::order::{Remainder, WINDOW_BYTES};
use crate::pipeline::Batching;
use crate::plan::Env;
use crate::storage::remote::requests_for;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// `None` means every core that the process may use.
    pub threads: Option<usize>,
    /// Half is for fetched records, and half for batches.
    pub memory: usize,
    pub mmap: bool,
    pub on_error: OnError,
    /// Where indexes are kept.
    pub index_folder: Option<FileName>,
    /// A batch ends early once it holds about this much. It is for a consumer that joins the batches.
    pub batch_bytes: Option<usize>,
    /// Columns of a fixed size are decoded into one array each, which [`super::Whole`] hands over.
    pub whole_columns: bool,
    /// An iteration takes a [`super::Snapshot`] of its files.
    pub saves_state: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    Raise,
    Skip,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: None,
            memory: 512 << 20,
            mmap: false,
            on_error: OnError::Raise,
            index_folder: None,
            batch_bytes: None,
            whole_columns: false,
            saves_state: false,
        }
    }
}

impl Options {
    fn skips(&self) -> bool {
        self.on_error == OnError::Skip
    }

    pub(crate) fn env(&self, sources: &[&Arc<Source>], stop: CancelToken) -> Arc<Env> {
        self.env_with(sources, stop, IndexPlace::Anywhere)
    }

    pub(super) fn env_with(&self, sources: &[&Arc<Source>], stop: CancelToken, place: IndexPlace) -> Arc<Env> {
        let threads = self.threads.unwrap_or_else(usable_cores).max(1);
        Arc::new(Env {
            threads,
            requests: if sources.iter().any(|source| source.remote) { requests_for(threads) } else { 0 },
            budget: (self.memory / 2).max(1),
            mmap: self.mmap,
            skip: self.skips(),
            index_cache: IndexCache {
                folder: self.index_folder.as_ref().map(FileName::to_path),
                place,
                with_faults: self.skips(),
            },
            // A window's buffers are all let go at once, and the next window wants them.
            pool: Pool::new((self.memory / 2).max(WINDOW_BYTES as usize)),
            stop,
            warnings: Mutex::default(),
        })
    }

    pub(crate) fn batching(&self, batch_size: u64, remainder: Remainder) -> Batching {
        let size = usize::try_from(batch_size).unwrap_or(usize::MAX);
        Batching { most_bytes: self.batch_bytes.unwrap_or(usize::MAX), ..Batching::new(size, remainder, self.skips()) }
    }

    pub(crate) fn context(&self, schema: Arc<Schema>, seed: u64, sharing: Sharing, pool: Option<Pool>) -> Arc<Context> {
        let pool = pool.unwrap_or_else(|| Pool::new(self.memory / 2));
        assert!(!(self.whole_columns && self.skips()), "a row that is skipped would leave a gap");
        let whole = self.whole_columns.then(|| WholeColumns::new(schema.row_bytes()));
        Arc::new(Context { census: Census::new(&schema), schema, pool, seed, sharing, whole })
    }
}
