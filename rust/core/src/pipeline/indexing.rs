//! Building indexes: a scan that has no rows to deliver.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Batching;
use super::control::Pipeline;
use super::queue::Output;
use crate::base::error::{Error, Result};
use crate::columns::{Context, Schema};
use crate::index::IndexSlot;
use crate::order::Remainder;
use crate::plan::{Env, Scan};

/// Indexes the files of `slots` on all cores. The error is that of the first faulty file.
pub(crate) fn build_indexes(env: &Arc<Env>, slots: Arc<[Arc<IndexSlot>]>) -> Result<()> {
    slots.iter().for_each(|slot| slot.set_building(true));
    let outcome = run_to_the_end(env, Scan::only_indexing(env, Arc::clone(&slots)));
    slots.iter().for_each(|slot| slot.set_building(false));
    match outcome? {
        Some(Output::Failure(error)) => Err(Arc::into_inner(error).expect("the scan held the only other reference")),
        Some(_) => Ok(()),
        None => Err(Error::Interrupted),
    }
}

/// Returns the end of the scan's epoch or its failure, or nothing if it was cancelled.
fn run_to_the_end(env: &Arc<Env>, scan: Scan) -> Result<Option<Output>> {
    let schema = Arc::new(Schema::payloads(false, false));
    let context = Arc::new(Context::new(schema, env.pool.clone()));
    let batching = Batching::new(1, Remainder::Keep, env.skip);
    let pipeline = Pipeline::start(Box::new(scan), env, &context, batching, env.threads + env.requests)?;
    let mut outputs = VecDeque::new();
    pipeline.receive(&mut outputs, &mut || false)?;
    Ok(outputs.pop_front())
}
