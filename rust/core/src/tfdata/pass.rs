//! One iterator's pass over a pipeline, as tensors.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::order::Scope;
use super::parser::{OnUnusual, Parser, put_records};
use super::runs::{Content, Entry, Log, Runs};
use super::seeds;
use super::spec::{Grouping, PipelineSpec};
use crate::base::cancel::{CancelToken, Interrupt};
use crate::base::error::{Error, Result};
use crate::base::threads::lock;
use crate::columns::{self, Schema, SchemaSpec, Sharing, Value};
use crate::order::Remainder;
use crate::pipeline::Reader;
use crate::plan::Env;
use crate::read::feed::{self, Argument, Feed, Status, Tensors};
use crate::read::{FileName, OnError, Options, Source, SourceSpec};
use crate::storage::Compression;

/// A chunk holds about this much: enough to be worth a call from the graph, and little enough to stay in the cache.
const CHUNK_BYTES: usize = 1 << 20;
/// What plain local files read ahead in all, for each thread. More would only push records out of the cache, and less
/// would make chunks so small that much of each large record is read twice.
const PLAIN_BYTES_AHEAD: usize = 8 << 20;

/// The native part of a tf.data pipeline.
pub struct Pipeline(Arc<Compiled>);

struct Compiled {
    spec: PipelineSpec,
    /// It has no columns if the records are not parsed.
    schema: Arc<Schema>,
    parser: Option<Parser>,
}

impl Pipeline {
    pub fn new(spec: PipelineSpec, on_unusual: OnUnusual) -> Result<Self> {
        let parser = spec.parsing.as_ref().map(|parsing| Parser::new(parsing, on_unusual)).transpose()?;
        let schema = match &parser {
            Some(parser) => Arc::clone(&parser.schema),
            None => {
                Arc::new(Schema::new(&SchemaSpec { columns: Some(Vec::new()), ..SchemaSpec::payloads(true, false) })?)
            }
        };
        Ok(Self(Arc::new(Compiled { spec, schema, parser })))
    }
}

/// All that decides a pass's further elements. A checkpoint stores it.
struct Position {
    /// The records and errors that have been delivered or dropped.
    rows: u64,
    chance: u64,
    /// The counts of the seed generators at the start.
    counts: Vec<u64>,
}

impl Feed for Pipeline {
    /// An integer argument tells apart the datasets that one graph makes. Strings are the names of the files.
    fn open(
        &self,
        arguments: &[Argument],
        saved: Option<&[u64]>,
        _: Interrupt<'_>,
    ) -> Result<Box<dyn feed::Pass>, Status> {
        let spec = &self.0.spec;
        let mut generators = spec.generators.clone();
        let mut source = spec.source.clone();
        for argument in arguments {
            match argument {
                Argument::Ints(instance) => {
                    generators.iter_mut().for_each(|generator| *generator ^= instance[0] as u64)
                }
                Argument::Strings(names) => source.paths = names.iter().cloned().map(FileName::Bytes).collect(),
            }
        }
        source.paths.iter_mut().for_each(strip_file_scheme);
        let saved = match saved {
            None => None,
            Some([rows, chance, counts @ ..]) if counts.len() == generators.len() => {
                Some(Position { rows: *rows, chance: *chance, counts: counts.to_vec() })
            }
            Some(_) => return Err(Error::Invalid("the checkpoint is of another pipeline".to_owned()).into()),
        };
        Ok(Box::new(Pass::start(Arc::clone(&self.0), &source, generators, saved)?))
    }
}

/// Turns a `file://` URL into a path as TensorFlow does, which drops the host and unquotes nothing.
fn strip_file_scheme(name: &mut FileName) {
    if let FileName::Bytes(bytes) = name
        && let Some(rest) = bytes.strip_prefix(b"file://")
    {
        *bytes = rest.iter().copied().skip_while(|byte| *byte != b'/').collect();
    }
}

struct Pass {
    pipeline: Arc<Compiled>,
    reader: Reader,
    log: Log,
    scope: Arc<Scope>,
    generators: Vec<u64>,
    position: Position,
    pending: VecDeque<Element>,
}

/// Some rows, and what becomes of them.
struct Element {
    entries: Vec<Entry>,
    /// `None` if they are left to TensorFlow, or end with an error.
    values: Option<Vec<Value>>,
}

impl Element {
    fn len(&self) -> usize {
        self.entries.iter().map(|entry| entry.rows.len()).sum()
    }

    fn records(&self) -> Vec<&[u8]> {
        self.entries.iter().flat_map(|entry| entry.rows.payloads(0..entry.rows.len())).collect()
    }
}

impl Pass {
    fn start(
        pipeline: Arc<Compiled>,
        files: &SourceSpec,
        generators: Vec<u64>,
        saved: Option<Position>,
    ) -> Result<Self> {
        let source = Source::open(files)?;
        let mut options = Options { on_error: OnError::Skip, ..Options::default() };
        let size = match pipeline.spec.grouping {
            Grouping::Batches { size, .. } => size.get(),
            Grouping::Chunks { most } => {
                options.batch_bytes = Some(CHUNK_BYTES);
                let row_bytes = pipeline.schema.row_bytes().iter().sum::<usize>().max(1);
                most.get().min(CHUNK_BYTES.div_ceil(row_bytes) as u64)
            }
        };
        let env = options.env(&[&source], CancelToken::default());
        let width = pipeline.spec.order.width(source.files.len());
        let scans = Options { memory: memory_of_a_file(&env, files, width), ..Options::default() };
        let (rows, chance) =
            saved.as_ref().map_or_else(|| (0, RandomState::new().hash_one(0)), |saved| (saved.rows, saved.chance));
        let scan_env = scans.env(&[&source], env.stop.clone());
        let (counts, (order, scope)) = seeds::begin_pass(&generators, saved.map(|saved| saved.counts), |counts| {
            let separates = pipeline.spec.order.keeps_many();
            let scope = Arc::new(Scope { files: Arc::clone(&source.files), env: scan_env, counts, separates });
            (pipeline.spec.order.dataset(&scope, chance)(), scope)
        });
        let position = Position { rows, chance, counts };
        let log = Log::default();
        let usual = pipeline.parser.as_ref().map(|parser| Arc::clone(&parser.usual));
        let plan = Runs::new(order, Arc::clone(&scope), usual, Arc::clone(&log), position.rows);
        let context = options.context(Arc::clone(&pipeline.schema), 0, Sharing::HeldByConsumer, None);
        let batching = options.batching(size, Remainder::Keep);
        let reader = Reader::start(Box::new(plan), &env, context, batching, env.threads, false)?;
        Ok(Self { pipeline, reader, log, scope, generators, position, pending: [].into() })
    }

    /// Adds the elements of the reader's next batch to `pending`. Returns false at the end.
    fn receive(&mut self, interrupt: Interrupt<'_>) -> Result<bool, Status> {
        let Some(delivery) = self.reader.next(interrupt)? else {
            seeds::publish(&self.generators, &self.scope.counts.current().collect::<Vec<_>>());
            return Ok(false);
        };
        let mut entries = Vec::new();
        let mut left = delivery.rows;
        while left > 0 {
            let entry = Entry::take_front(&mut lock(&self.log), left).expect("a row is logged before it is decoded");
            left -= entry.rows.len();
            entries.push(entry);
        }
        let is_usual = entries.iter().all(|entry| matches!(entry.content, Content::Usual));
        let values = delivery.values.filter(|_| is_usual && delivery.skipped.is_empty());
        match self.pipeline.spec.grouping {
            _ if entries.is_empty() => {}
            Grouping::Chunks { .. } if values.is_none() => self.take_apart(entries.into()),
            _ => self.pending.push_back(Element { entries, values }),
        }
        Ok(true)
    }

    /// Makes each row that may fail an element of its own, so that its error costs no other.
    #[cold]
    fn take_apart(&mut self, mut entries: VecDeque<Entry>) {
        let schema = &self.pipeline.schema;
        let parse = |element: &Element| columns::parse(schema, &element.records()).ok();
        let decoded = |entries| {
            let element = Element { entries, values: None };
            Element { values: parse(&element), ..element }
        };
        let mut fitting = Vec::new();
        while let Some(entry) = Entry::take_front(&mut entries, 1) {
            let is_usual = matches!(entry.content, Content::Usual);
            let alone = Element { entries: vec![entry], values: None };
            if is_usual && parse(&alone).is_some() {
                fitting.extend(alone.entries);
                continue;
            }
            if !fitting.is_empty() {
                self.pending.push_back(decoded(std::mem::take(&mut fitting)));
            }
            self.pending.push_back(alone);
        }
        if !fitting.is_empty() {
            self.pending.push_back(decoded(fitting));
        }
    }

    fn put(&self, mut element: Element, out: &mut dyn Tensors) -> Result<(), Status> {
        let Some(parser) = &self.pipeline.parser else { return put_records(element.len(), &element.records(), out) };
        if let Some(values) = element.values.take() {
            return parser.put_parsed(element.len(), values, out);
        }
        if element.entries.iter().any(|entry| matches!(entry.content, Content::Unusual)) {
            parser.note_unusual();
        }
        parser.put_unparsed(&element.records(), out)
    }
}

/// The memory for the scan of each file, if `width` of them are open at once.
fn memory_of_a_file(env: &Env, files: &SourceSpec, width: usize) -> usize {
    let is_plain = env.requests == 0 && files.compression.declared() == Some(Compression::None);
    let budget = if is_plain { env.budget.min(env.threads * PLAIN_BYTES_AHEAD) } else { env.budget };
    // A scan takes half of its memory for records.
    2 * (budget / width.saturating_add(env.threads)).max(CHUNK_BYTES)
}

impl feed::Pass for Pass {
    fn next(&mut self, out: &mut dyn Tensors, interrupt: Interrupt<'_>) -> Result<bool, Status> {
        loop {
            let Some(element) = self.pending.pop_front() else {
                if self.receive(interrupt)? {
                    continue;
                }
                return Ok(false);
            };
            let len = element.len() as u64;
            self.position.rows += len;
            let last = element.entries.last().expect("an element has rows");
            seeds::publish(&self.generators, &last.counts);
            if let Content::Error(status) = &last.content {
                return Err(status.clone());
            }
            match self.pipeline.spec.grouping {
                Grouping::Batches { size, drop_remainder: true } if len < size.get() => {}
                _ => return self.put(element, out).map(|()| true),
            }
        }
    }

    fn save(&mut self, words: &mut Vec<u64>) {
        words.extend([self.position.rows, self.position.chance]);
        words.extend(&self.position.counts);
    }
}
