//! A mix whose inputs have different specs. Each input's rows are decoded as a batch of their own, and then merged.

use std::sync::Arc;

use super::decoder::{Context, Decoder, RowError};
use super::merge::{Run, merge};
use super::schema::{Output, Schema};
use super::spec::SchemaSpec;
use super::types::ColumnType;
use super::value::Value;
use crate::base::error::{Error, Printable, Result};
use crate::records::Rows;

/// One input's schema, and for each output of the mix, its place among that input's.
pub(super) struct Input {
    pub schema: Arc<Schema>,
    places: Vec<usize>,
}

/// The schema of each input, and their common outputs. The vocabularies of `spec` must be in use.
pub(super) fn compile(spec: &SchemaSpec) -> Result<(Vec<Input>, Vec<Output>)> {
    let mut inputs = Vec::new();
    let mut outputs = Vec::new();
    for (number, columns) in spec.inputs.iter().enumerate() {
        let own = SchemaSpec {
            columns: Some(columns.clone()),
            real_rows: spec.real_rows.clone(),
            exhaustive: spec.exhaustive,
            ..SchemaSpec::payloads(true, false)
        };
        let schema = Arc::new(Schema::new(&own)?);
        if number == 0 {
            outputs = schema.outputs().to_vec();
        }
        let places = agree(&mut outputs, schema.outputs())
            .map_err(|difference| Error::Invalid(format!("input {number} of the mix {difference}")))?;
        inputs.push(Input { schema, places });
    }
    Ok((inputs, outputs))
}

/// The place in `own` of each of `outputs`, or how the two differ.
fn agree(outputs: &mut [Output], own: &[Output]) -> Result<Vec<usize>, String> {
    let own_places: std::collections::HashMap<_, _> =
        own.iter().enumerate().map(|(place, output)| (&output.name.bytes, place)).collect();
    let mut places = Vec::new();
    for output in outputs.iter_mut() {
        let name = Printable(&output.name.bytes);
        let place =
            *own_places.get(&output.name.bytes).ok_or_else(|| format!("lacks the column '{name}' of input 0"))?;
        let (theirs, ours) = (&own[place].column_type, &mut output.column_type);
        let form = |of: &ColumnType| (of.dtype.clone(), of.dims.clone(), of.ragged_rank, of.listed, of.sparse);
        if form(theirs) != form(ours) {
            return Err(format!("has '{name}' as {}, and input 0 as {}", describe(theirs), describe(ours)));
        }
        if theirs.fill != ours.fill && ours.known_dims().is_none() {
            return Err(format!("pads '{name}' in another way than input 0"));
        }
        ours.compressed |= theirs.compressed;
        places.push(place);
    }
    match (0..own.len()).find(|place| own.len() > places.len() && !places.contains(place)) {
        Some(extra) => Err(format!("has the column '{}', which input 0 lacks", Printable(&own[extra].name.bytes))),
        None => Ok(places),
    }
}

fn describe(column: &ColumnType) -> String {
    let size = |size: &Option<usize>| size.map_or("None".to_owned(), |size| size.to_string());
    let shape = column.dims.as_ref().map(|dims| super::errors::tuple(&dims.iter().map(size).collect::<Vec<_>>()));
    let form = match column {
        ColumnType { sparse: true, .. } => "sparse ",
        ColumnType { ragged_rank: 1.., .. } => "ragged ",
        ColumnType { listed: true, .. } => "a list of ",
        _ => "",
    };
    format!(
        "{form}{} of {}",
        column.dtype.name(),
        shape.map_or("any shape".to_owned(), |shape| format!("shape {shape}"))
    )
}

/// A decoder for each input of the context's schema.
pub(super) fn decoders(context: &Context) -> Vec<Decoder> {
    let decoder = |input: &Input| {
        let own = Context::new(Arc::clone(&input.schema), context.pool.clone());
        Decoder::new(Arc::new(Context { seed: context.seed, ..own }))
    };
    context.schema.inputs.iter().map(decoder).collect()
}

/// The columns of the batch that `segments` make. An error names the lowest faulty row.
pub(super) fn decode(context: &Context, decoders: &mut [Decoder], segments: &[Rows]) -> Result<Vec<Value>, RowError> {
    let owners: Vec<_> = segments.iter().flat_map(|rows| (0..rows.len()).map(|row| rows.input(row))).collect();
    let mut columns: Vec<Vec<Value>> = context.schema.outputs().iter().map(|_| Vec::new()).collect();
    // For each input, the number of its batch among those that have rows.
    let mut batches = Vec::new();
    let mut errors = Vec::new();
    for (number, (input, decoder)) in context.schema.inputs.iter().zip(decoders).enumerate() {
        batches.push(columns[0].len());
        let own: Vec<_> = segments.iter().map(|rows| rows.of_input(number)).filter(|rows| !rows.is_empty()).collect();
        if own.is_empty() && !(owners.is_empty() && number == 0) {
            continue;
        }
        match decoder.decode_segments(&own) {
            Ok(values) => {
                let mut values: Vec<_> = values.into_iter().map(Some).collect();
                columns.iter_mut().zip(&input.places).for_each(|(column, place)| column.extend(values[*place].take()));
            }
            Err(RowError { row, error }) => {
                let row = (0..owners.len()).filter(|at| owners[*at] == number).nth(row).unwrap_or(0);
                errors.push(RowError { row, error });
            }
        }
    }
    if let Some(lowest) = errors.into_iter().min_by_key(|error| error.row) {
        return Err(lowest);
    }
    let runs: Vec<_> = owners.chunk_by(usize::eq).map(|run| Run { source: batches[run[0]], len: run.len() }).collect();
    let merged = columns.into_iter().zip(context.schema.outputs()).map(|(sources, output)| {
        merge(sources, &runs, output, &context.pool).map_err(|error| RowError { row: 0, error })
    });
    merged.collect()
}
