//! Runs the two phases of a schema over rows.

use std::sync::Arc;

use super::cells::{AHEAD, CellTable, Items};
use super::census::{Census, Tally};
use super::errors::{Cause, CellError};
use super::layouts::Workspace;
use super::schema::{Column, Feature, Schema};
use super::strings::Blocks;
use super::value::{Array, Value, shape};
use super::{mixed, stack, stored_keys};
use crate::base::error::{Error, Result};
use crate::base::memory::{Buffer, Bytes, Pool, WholeColumns};
use crate::base::simd::prefetch_start;
use crate::format::example::Map;
use crate::order::Part;
use crate::records::Rows;

/// Rows that are scanned together: few enough that they and their cells are in cache for the second pass.
const TILE: usize = 60;
/// With very many features a tile has fewer rows, so that its table stays near this many cells.
const TILE_CELLS: usize = 1 << 18;
/// Several batches are under way at once. With a column of more than this, they leave the cache before they are used.
const LARGE_COLUMN_BYTES: usize = 4 << 20;

/// The error of one row, counted from the first row of the call.
pub(crate) struct RowError {
    pub row: usize,
    pub error: Error,
}

/// What the decoders of one iterator share.
pub(crate) struct Context {
    pub schema: Arc<Schema>,
    pub census: Census,
    pub pool: Pool,
    /// Keys random crops and flips, together with each row's pick.
    pub seed: u64,
    pub sharing: Sharing,
    /// If there are any, the columns that are filled in place go there, and have no values in the batches.
    pub whole: Option<WholeColumns>,
}

impl Context {
    /// It takes no census, makes no views, and crops as seed 0 does.
    pub fn new(schema: Arc<Schema>, pool: Pool) -> Self {
        Self { schema, census: Census::silent(), pool, seed: 0, sharing: Sharing::Unknown, whole: None }
    }

    /// Hands over the first `len` rows of the whole columns, each with its position among the outputs.
    pub fn take_whole(&self, len: usize) -> Result<Vec<(usize, Value)>> {
        let buffers = self.whole.as_ref().map(|whole| whole.take(len)).transpose()?;
        let outputs = self.schema.filled_outputs.iter().zip(buffers.unwrap_or_default());
        Ok(outputs.map(|(output, buffer)| (*output, self.filled(*output, len, buffer))).collect())
    }

    /// The rows of a column that has gone into `whole` have no values in their batch, but it still counts them.
    fn filled(&self, output: usize, len: usize, buffer: Buffer) -> Value {
        let dims = self.schema.outputs()[output].column_type.known_dims().unwrap_or_default();
        let is_elsewhere = len > 0 && buffer.is_empty();
        Value::Array(Array::new(shape(len, if is_elsewhere { &[0] } else { &dims }), buffer))
    }
}

/// What is known of the memory of the records, which a batch may share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Unknown,
    /// No record comes twice from the same memory, except as a row of padding. An unbatched `Raw` array may then be a
    /// writable view of its record.
    Exclusive,
    /// The consumer holds each record until it has taken that record's batch.
    HeldByConsumer,
}

/// One thread's scratch memory.
pub(crate) struct Decoder {
    context: Arc<Context>,
    workspace: Workspace,
    tally: Tally,
    /// One for each of the schema's inputs.
    inputs: Vec<Self>,
}

/// An error, and the feature that met it. A record that cannot be scanned is no feature's fault.
pub(super) struct Blamed<'a> {
    error: CellError,
    feature: Option<&'a Feature>,
}

impl<'a> Blamed<'a> {
    pub fn nobody(error: impl Into<CellError>) -> Self {
        Self { error: error.into(), feature: None }
    }

    pub fn on(feature: &'a Feature) -> impl Fn(CellError) -> Self {
        move |error| Self { error, feature: Some(feature) }
    }
}

/// Where a record of a batch is: its segment, and its row in that.
type Place<'a> = (&'a Rows, usize);

impl Decoder {
    pub fn new(context: Arc<Context>) -> Self {
        let inputs = mixed::decoders(&context);
        Self { workspace: Workspace::new(context.pool.clone()), tally: Tally::new(&context.schema), inputs, context }
    }

    /// A decoder that belongs to no iterator.
    pub fn standalone(schema: Arc<Schema>, pool: Pool) -> Self {
        Self::new(Arc::new(Context::new(schema, pool)))
    }

    /// A decoder for batches of `rows` rows or `most_bytes`, of which each call may fill only a part.
    pub fn for_batches(context: Arc<Context>, rows: usize, most_bytes: usize) -> Self {
        let widest = context.schema.row_bytes().iter().max().unwrap_or(&0);
        let is_batch_large = widest.saturating_mul(rows).min(most_bytes) > LARGE_COLUMN_BYTES;
        let mut decoder = Self::new(context);
        decoder.workspace.is_batch_large = is_batch_large;
        decoder
    }

    /// Runs both phases on this thread, to make one batch of `rows`. An error names the lowest faulty row.
    pub fn decode(&mut self, rows: &Rows) -> Result<Vec<Value>, RowError> {
        let Context { schema, pool, .. } = &*self.context;
        let buffers = schema.row_bytes().iter().map(|size| pool.take(size.saturating_mul(rows.len())));
        let mut filled = buffers.collect::<Result<Vec<_>>>().map_err(|error| RowError { row: 0, error })?;
        let segments = std::slice::from_ref(rows);
        if let Err(error) = self.fill(rows, &mut filled.iter_mut().map(|buffer| &mut **buffer).collect::<Vec<_>>()) {
            return Err(self.build(segments, error.row).err().unwrap_or(error));
        }
        self.finish(rows.len(), segments, filled)
    }

    /// The same for the rows of several `segments`, but an error may name any faulty row.
    pub(super) fn decode_segments(&mut self, segments: &[Rows]) -> Result<Vec<Value>, RowError> {
        let context = Arc::clone(&self.context);
        let row_bytes = context.schema.row_bytes();
        let len = segments.iter().map(Rows::len).sum();
        let mut filled = context.pool.take_columns(len, row_bytes).map_err(|error| RowError { row: 0, error })?;
        let mut first = 0;
        for rows in segments {
            let columns = filled.iter_mut().zip(row_bytes);
            let mut outs: Vec<_> = columns.map(|(out, size)| &mut out[first * size..][..rows.len() * size]).collect();
            self.fill(rows, &mut outs).map_err(|error| RowError { row: first + error.row, ..error })?;
            first += rows.len();
        }
        self.finish(len, segments, filled)
    }

    /// Decodes `rows` into `outs`, which has exactly their bytes of each of [`Schema::row_bytes`]' columns.
    /// An error names the lowest faulty row.
    pub fn fill(&mut self, rows: &Rows, outs: &mut [&mut [u8]]) -> Result<(), RowError> {
        let Context { schema, census, seed, .. } = &*self.context;
        if let (Some(_), Some(mask)) = (&schema.spec().real_rows, outs.last_mut()) {
            mask.fill(u8::from(!rows.padding));
        }
        let phase = &schema.filled;
        if phase.columns.is_empty() {
            return Ok(());
        }
        let mut table = CellTable::default();
        let mut records = Vec::new();
        let tile_rows = (TILE_CELLS / phase.keys.len().max(1)).clamp(1, TILE);
        for first in (0..rows.len()).step_by(tile_rows) {
            let end = rows.len().min(first + tile_rows);
            let tile = rows.records_of(first..end);
            records.clear();
            records.extend(rows.payloads(tile.clone()));
            let place = |at: usize| (rows, tile.start + at);
            let identity = |at: usize| identity(*seed, place(at));
            lowest_error(records.len(), |len| {
                table.scan(&phase.wanted, &records[..len]).map_err(Blamed::nobody)?;
                rows.payloads(rows.records_of(end..rows.len())).take(AHEAD).for_each(prefetch_start);
                let parts = rows.parts(tile.start..tile.start + len);
                let whole_rows = rows.row_of(tile.start + len - 1) + 1 - first;
                self.tally.filled.observe(census, phase, &table, &records[..len], &place);
                for ((column, out), size) in phase.columns.iter().zip(&mut *outs).zip(schema.row_bytes()) {
                    fill_column(
                        column,
                        &table,
                        &identity,
                        parts,
                        &mut out[first * size..][..whole_rows * size],
                        &mut self.workspace,
                    )?;
                }
                Ok(())
            })
            .map_err(|blamed| RowError {
                row: rows.row_of(tile.start + blamed.error.at),
                error: report(blamed, &records, &place),
            })?;
        }
        Ok(())
    }

    /// Makes the batch of `len` rows. `filled` has been cut to that length. `segments` holds the rows in order, but
    /// may be empty unless [`Schema::finishes_from_records`]. An error names the lowest faulty row.
    pub fn finish(&mut self, len: usize, segments: &[Rows], filled: Vec<Buffer>) -> Result<Vec<Value>, RowError> {
        let built = if self.context.schema.finishes_from_records() { self.build(segments, len)? } else { Vec::new() };
        let schema = &*self.context.schema;
        let mut values = Vec::with_capacity(built.len() + filled.len());
        let mut built = built.into_iter();
        for (output, buffer) in schema.filled_outputs.iter().zip(filled) {
            values.extend(built.by_ref().take(output - values.len()));
            values.push(self.context.filled(*output, len, buffer));
        }
        values.extend(built);
        Ok(if schema.spec().batched { values } else { values.into_iter().map(Value::only_row).collect() })
    }

    /// The columns whose size depends on the data, for the first `len` rows of `segments`.
    fn build(&mut self, segments: &[Rows], len: usize) -> Result<Vec<Value>, RowError> {
        if !self.inputs.is_empty() {
            return mixed::decode(&self.context, &mut self.inputs, segments);
        }
        let are_held = self.context.sharing == Sharing::HeldByConsumer;
        self.workspace.blocks =
            self.context.schema.gives_single_strings.then(|| Arc::new(Blocks::of(segments, are_held)));
        let values = self.build_columns(segments, len);
        self.workspace.blocks = None;
        values
    }

    fn build_columns(&mut self, segments: &[Rows], len: usize) -> Result<Vec<Value>, RowError> {
        let Context { schema, census, pool, seed, .. } = &*self.context;
        let mut records = Vec::with_capacity(len);
        let mut parts = Vec::new();
        let mut ends = Vec::with_capacity(segments.len());
        for rows in segments {
            records.extend(rows.payloads(0..rows.len()));
            parts.extend_from_slice(rows.parts(0..rows.len()));
            ends.push(records.len());
        }
        records.truncate(len);
        if schema.spec().columns.is_none() {
            let payloads = self.workspace.strings(shape(records.len(), &[]), &records);
            return Ok(vec![Value::Array(payloads.map_err(|error| RowError { row: 0, error })?)]);
        }
        let place = |at: usize| {
            let segment = ends.partition_point(|end| *end <= at);
            (&segments[segment], at + segments[segment].len() - ends[segment])
        };
        let identity = |at: usize| identity(*seed, place(at));
        let phase = &schema.finished;
        let mut table = CellTable::default();
        lowest_error(records.len(), |len| {
            table.scan(&phase.wanted, &records[..len]).map_err(Blamed::nobody)?;
            self.tally.finished.observe(census, phase, &table, &records[..len], &place);
            let mut values = Vec::with_capacity(phase.columns.len());
            for column in &phase.columns {
                let store = if len == 1 { viewable_store(&self.context, column, place(0)) } else { None };
                let mut build = |feature| {
                    let feature: &Feature = feature;
                    let items =
                        Items { store, ..items(&table, feature, &identity, parts.get(..len).unwrap_or_default()) };
                    feature.layout.build(&items, &mut self.workspace).map_err(Blamed::on(feature))
                };
                values.push(if column.is_stack {
                    let parts = column.features.iter().map(build).collect::<Result<Vec<_>, _>>()?;
                    stack::join(&parts, pool).map_err(Blamed::nobody)?
                } else {
                    build(&column.features[0])?
                });
            }
            Ok(values)
        })
        .map_err(|blamed| RowError { row: blamed.error.at, error: report(blamed, &records, &place) })
    }
}

/// The memory of a record, if the array of `column` may be a writable view of it.
///
/// `Bytes::get` is sound only while nobody reads a range that has become a view. This is the one place where views
/// are allowed, and it needs all three of these: no other column reads the feature, the record is not delivered again
/// from this memory, and the row is not padding, which repeats a record that is delivered itself.
fn viewable_store<'a>(context: &Context, column: &Column, (rows, row): Place<'a>) -> Option<&'a Arc<Bytes>> {
    (column.may_view && context.sharing == Sharing::Exclusive && !rows.padding).then(|| rows.store(row))
}

/// Decodes the scanned rows of one column into `out`.
fn fill_column<'a>(
    column: &'a Column,
    table: &CellTable,
    identity: &dyn Fn(usize) -> [u64; 3],
    parts: &[Part],
    out: &mut [u8],
    workspace: &mut Workspace,
) -> Result<(), Blamed<'a>> {
    let fill = |feature: &'a Feature, out: &mut [u8], workspace: &mut Workspace| {
        let layout = feature.layout.in_place().expect("the schema fills only the columns that allow it");
        layout.fill(&items(table, feature, identity, parts), out, workspace).map_err(Blamed::on(feature))
    };
    if !column.is_stack {
        return fill(&column.features[0], out, workspace);
    }
    // Each part is decoded alone, into memory that stays in cache, so that it keeps its fast loop.
    let width = column.features.len();
    let value_size = column.column_type.dtype.size().unwrap_or(1);
    let mut part = workspace.pool.take(out.len() / width).map_err(Blamed::nobody)?;
    for (number, feature) in column.features.iter().enumerate() {
        fill(feature, &mut part, workspace)?;
        stack::scatter(&part, value_size, number, width, out);
    }
    Ok(())
}

fn identity(seed: u64, (rows, row): Place) -> [u64; 3] {
    let pick = rows.pick(row);
    [seed, pick.epoch, pick.record]
}

pub(super) fn items<'a>(
    table: &'a CellTable,
    feature: &Feature,
    identity: &'a dyn Fn(usize) -> [u64; 3],
    parts: &'a [Part],
) -> Items<'a> {
    let helpers = feature.helper_slots.iter().map(|slot| table.column(*slot)).collect();
    Items { parts, ..Items::of_features(table.column(feature.slot), helpers, identity) }
}

/// Decodes `len` rows. The first error that is met may not be the lowest, since work goes column by column, so the
/// rows before it are decoded again until they pass.
fn lowest_error<'a, T>(len: usize, mut decode: impl FnMut(usize) -> Result<T, Blamed<'a>>) -> Result<T, Blamed<'a>> {
    decode(len).map_err(|mut lowest| {
        while lowest.error.at > 0
            && let Err(lower) = decode(lowest.error.at)
        {
            lowest = lower;
        }
        lowest
    })
}

#[cold]
pub(super) fn report<'a>(
    Blamed { error, feature }: Blamed,
    records: &[&[u8]],
    place: &dyn Fn(usize) -> Place<'a>,
) -> Error {
    let problem = match *error.problem {
        Cause::Failure(error) => return error,
        Cause::Unfit(message) => message,
        Cause::Record(flaw) => stored_keys::describe_malformed(records[error.at], flaw),
        Cause::Missing { other, cure } => {
            let (map, own) = feature.map_or((Map::Features, &[][..]), |feature| (feature.key.0, &feature.key.1));
            stored_keys::describe_missing(records[error.at], map, other.as_deref().unwrap_or(own), cure)
        }
    };
    let (rows, row) = place(error.at);
    Error::Parse { at: rows.location(row), feature: feature.map(|feature| feature.label.clone()), problem }
}

/// Decodes `payloads` as one batch, on this thread.
pub fn parse(schema: &Arc<Schema>, payloads: &[&[u8]]) -> Result<Vec<Value>> {
    if !schema.spec().batched && payloads.len() != 1 {
        return Err(Error::Invalid(format!("an unbatched schema parses one record, not {}", payloads.len())));
    }
    if schema.row_rule().is_some() && !payloads.is_empty() {
        return Err(Error::Invalid("packed and windowed columns come only from a Dataset".to_owned()));
    }
    let pool = Pool::new(0);
    let rows = Rows::given(payloads, &pool)?;
    Decoder::standalone(Arc::clone(schema), pool).decode(&rows).map_err(|faulty| faulty.error)
}
