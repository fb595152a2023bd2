//! The consumer's end of a pipeline.

use std::collections::VecDeque;
use std::sync::Arc;

use super::assemble::Assembler;
use super::control::Pipeline;
use super::queue::{Batch, Output};
use super::{Batching, Control};
use crate::base::cancel::Interrupt;
use crate::base::error::{Error, Result};
use crate::base::threads::lock;
use crate::columns::{Context, Value};
use crate::order::Remainder;
use crate::plan::{Env, Fault, Plan};
use crate::records::Rows;

/// One step of an iteration.
#[derive(Default)]
pub struct Delivery {
    /// `None` if every row of the batch was skipped, or if this only tells of an epoch's end.
    pub values: Option<Vec<Value>>,
    /// How many places in the order it took, with those of the skipped rows.
    pub rows: usize,
    /// Whether it takes a batch's place in the order.
    pub is_step: bool,
    pub ends_epoch: bool,
    pub skipped: Vec<Fault>,
    pub warnings: Vec<String>,
}

/// Batches in order. Dropping it ends its work and closes its files.
pub struct Reader {
    pipeline: Pipeline,
    context: Arc<Context>,
    batching: Batching,
    received: VecDeque<Output>,
    /// An intact row of the latest batch.
    spare: Option<Rows>,
    /// The next epoch's end is that of the first whole pass.
    awaits_census: bool,
    warnings: Vec<String>,
}

impl Reader {
    pub(crate) fn start(
        plan: Box<dyn Plan>,
        env: &Arc<Env>,
        context: Arc<Context>,
        batching: Batching,
        workers: usize,
        whole_pass: bool,
    ) -> Result<Self> {
        Ok(Self {
            pipeline: Pipeline::start(plan, env, &context, batching, workers)?,
            context,
            batching,
            received: VecDeque::new(),
            spare: None,
            awaits_census: whole_pass,
            warnings: Vec::new(),
        })
    }

    pub fn control(&self) -> Arc<Control> {
        Arc::clone(&self.pipeline.control)
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Whether [`Self::next`] will return at once.
    pub fn is_ready(&self) -> bool {
        matches!(self.received.front(), Some(Output::Batch(Batch { values: Some(_), .. })))
    }

    /// Waits until there is something to deliver, or the end has come.
    pub(crate) fn wait(&mut self, interrupt: Interrupt<'_>) -> Result<()> {
        if self.pipeline.control.is_forked() {
            let cure = "its threads stayed in the parent process: call iter() on the Dataset again in this one";
            return Err(Error::Runtime(format!("this iterator was started before a fork, and {cure}")));
        }
        if self.received.is_empty() { self.receive(interrupt) } else { Ok(()) }
    }

    /// `None` at the end. After [`Error::Interrupted`] it may be called again, and nothing is lost.
    pub fn next(&mut self, interrupt: Interrupt<'_>) -> Result<Option<Delivery>, Arc<Error>> {
        self.wait(interrupt)?;
        let filler = self.filler(interrupt)?;
        let mut delivery = Delivery { warnings: std::mem::take(&mut self.warnings), ..Delivery::default() };
        match self.received.pop_front() {
            None => return Ok(None),
            Some(Output::Failure(error)) => return Err(error),
            Some(Output::Batch(Batch { values, rows, skipped, spare })) => {
                delivery.rows = rows;
                delivery.values = values.or(filler);
                delivery.skipped = skipped;
                delivery.is_step = true;
                self.spare = spare.or(self.spare.take());
            }
            Some(end) => self.received.push_front(end),
        }
        if let Some(Output::EpochEnd(dropped)) = self.received.pop_front_if(|next| matches!(next, Output::EpochEnd(_)))
        {
            delivery.ends_epoch = true;
            delivery.skipped.extend(dropped);
            if std::mem::take(&mut self.awaits_census) {
                delivery.warnings.extend(self.context.census.warnings());
            }
        }
        Ok(Some(delivery))
    }

    fn receive(&mut self, interrupt: Interrupt<'_>) -> Result<()> {
        self.pipeline.receive(&mut self.received, interrupt)?;
        self.warnings.append(&mut lock(&self.pipeline.control.env.warnings));
        Ok(())
    }

    /// What takes the place of the next batch, if it must be full and has no intact row: the record before it, or
    /// at the very start the record after it.
    fn filler(&mut self, interrupt: Interrupt<'_>) -> Result<Option<Vec<Value>>> {
        let has_no_row = matches!(self.received.front(), Some(Output::Batch(Batch { values: None, .. })));
        if !has_no_row || self.batching.remainder == Remainder::Keep {
            return Ok(None);
        }
        let mut at = 0;
        while self.spare.is_none() {
            if at == self.received.len() {
                self.receive(interrupt)?;
            }
            let Some(Output::Batch(batch)) = self.received.get(at) else { break };
            self.spare = batch.spare.clone();
            at += 1;
        }
        let filler = |spare| Assembler::new(Arc::clone(&self.context), self.batching).filler(spare);
        self.spare.as_ref().map(filler).transpose()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.pipeline.control.stop();
    }
}
