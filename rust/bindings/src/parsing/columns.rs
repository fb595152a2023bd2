//! The arguments of specs, as the core's layouts and columns.

use std::num::NonZeroUsize;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tfrush_core::columns::{self as core, Dim, Dtype, Padding, Partition, RawType, Reading, Shape};
use tfrush_core::image::{Crop, Options, Sample};

use crate::errors::exception;

/// How one Feature is decoded.
#[pyclass(frozen, module = "tfrush._native.parsing")]
pub struct Layout(core::Layout);

/// One output, and the stored key that it is made of.
#[pyclass(frozen, module = "tfrush._native.parsing")]
pub struct Column(pub core::Column);

#[derive(FromPyObject)]
enum SizeOrKey {
    Size(i64),
    Key(Vec<u8>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ImageOptions {
    size: Option<(u32, u32)>,
    channels: u8,
    center: Option<f64>,
    random: Option<((f64, f64), (f64, f64))>,
    flip: bool,
    antialias: bool,
    dtype: String,
    scale: f64,
    mean: Vec<f64>,
    std: Vec<f64>,
    channels_first: bool,
}

fn dtype_named(name: &str) -> PyResult<Dtype> {
    Dtype::named(name).ok_or_else(|| PyValueError::new_err(format!("unknown dtype {name:?}")))
}

fn shape_of(shape: &Bound<'_, PyAny>) -> PyResult<Shape> {
    if let Ok(key) = shape.extract::<&[u8]>() {
        return Ok(Shape::Named(key.to_vec()));
    }
    let dim = |dim| match dim {
        SizeOrKey::Size(size) => usize::try_from(size).map_or(Dim::Free, Dim::Size),
        SizeOrKey::Key(key) => Dim::Named(key),
    };
    Ok(Shape::Dims(shape.extract::<Vec<SizeOrKey>>()?.into_iter().map(dim).collect()))
}

fn partition((kind, by): (String, SizeOrKey)) -> PyResult<Partition> {
    let partition = match (kind.as_str(), by) {
        ("UniformRowLength", SizeOrKey::Size(length)) => NonZeroUsize::new(length.try_into()?).map(Partition::Uniform),
        ("RowLengths", SizeOrKey::Key(key)) => Some(Partition::Lengths(key)),
        ("RowSplits", SizeOrKey::Key(key)) => Some(Partition::Splits(key)),
        ("RowStarts", SizeOrKey::Key(key)) => Some(Partition::Starts(key)),
        ("RowLimits", SizeOrKey::Key(key)) => Some(Partition::Limits(key)),
        ("ValueRowIds", SizeOrKey::Key(key)) => Some(Partition::RowIds(key)),
        _ => None,
    };
    partition.ok_or_else(|| PyValueError::new_err(format!("invalid partition {kind}")))
}

impl TryFrom<ImageOptions> for Options {
    type Error = PyErr;

    fn try_from(given: ImageOptions) -> PyResult<Self> {
        let ImageOptions { size, channels, flip, antialias, scale, mean, std, channels_first, .. } = given;
        let crop = match (given.center, given.random) {
            (Some(fraction), _) => Crop::Center { fraction },
            (_, Some((area, aspect))) => Crop::Random { area, aspect },
            _ => Crop::None,
        };
        let sample = match dtype_named(&given.dtype)? {
            Dtype::F16 => Sample::F16,
            Dtype::BF16 => Sample::BF16,
            Dtype::F32 => Sample::F32,
            Dtype::F64 => Sample::F64,
            _ => Sample::U8,
        };
        Ok(Self { size, channels, crop, flip, antialias, sample, scale, mean, std, channels_first })
    }
}

impl Layout {
    fn checked(py: Python<'_>, layout: tfrush_core::Result<core::Layout>) -> PyResult<Self> {
        layout.map(Self).map_err(|error| exception(py, &error))
    }
}

#[pymethods]
impl Layout {
    #[staticmethod]
    fn fixed(dtype: &str, shape: &Bound<'_, PyAny>, default: Option<Vec<Vec<u8>>>, stack: bool) -> PyResult<Self> {
        Self::checked(shape.py(), core::Layout::fixed(dtype_named(dtype)?, shape_of(shape)?, default, stack))
    }

    #[staticmethod]
    fn raw(name: String, size: usize, swap: usize, shape: &Bound<'_, PyAny>, stack: bool) -> PyResult<Self> {
        Self::checked(shape.py(), core::Layout::raw(RawType { name, size, swap }, shape_of(shape)?, stack))
    }

    #[staticmethod]
    fn tensor(dtype: &str, shape: Option<Vec<i64>>, stack: bool) -> PyResult<Self> {
        Ok(Self(core::Layout::tensor(dtype_named(dtype)?, shape, stack)))
    }

    #[staticmethod]
    fn image(options: ImageOptions, view: u64, stack: bool) -> PyResult<Self> {
        Ok(Self(core::Layout::image(options.try_into()?, view, stack)))
    }

    #[staticmethod]
    fn windows(options: ImageOptions, view: u64) -> PyResult<Self> {
        Ok(Self(core::Layout::windows(options.try_into()?, view)))
    }

    #[staticmethod]
    fn ragged(dtype: &str, partitions: Vec<(String, SizeOrKey)>) -> PyResult<Self> {
        let partitions = partitions.into_iter().map(partition).collect::<PyResult<_>>()?;
        Ok(Self(core::Layout::ragged(dtype_named(dtype)?, partitions)))
    }

    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "those of the spec")]
    fn padded(
        py: Python<'_>,
        dtype: &str,
        item: Vec<usize>,
        fill: Vec<u8>,
        length: Option<usize>,
        multiple_of: NonZeroUsize,
        truncate: bool,
        is_mask: bool,
    ) -> PyResult<Self> {
        let padding = Padding { dtype: dtype_named(dtype)?, item, fill, length, multiple_of, truncate };
        Self::checked(py, core::Layout::padded(padding, is_mask))
    }

    #[staticmethod]
    fn encoded(strings: &Self, item: &Self, zlib: bool) -> Self {
        Self(core::Layout::encoded(strings.0.clone(), item.0.clone(), zlib))
    }

    #[staticmethod]
    fn deep_png(is_float: bool, size: Option<(usize, usize)>, channels: usize) -> Self {
        Self(core::Layout::deep_png(is_float, size, channels))
    }

    #[staticmethod]
    fn var_len(dtype: &str) -> PyResult<Self> {
        Ok(Self(core::Layout::var_len(dtype_named(dtype)?)))
    }

    #[staticmethod]
    fn sparse(dtype: &str, axes: Vec<(Vec<u8>, i64)>, already_sorted: bool) -> PyResult<Self> {
        Ok(Self(core::Layout::sparse(dtype_named(dtype)?, axes, already_sorted)))
    }
}

#[pymethods]
impl Column {
    #[staticmethod]
    fn feature(name: String, key: Vec<u8>, layout: &Layout) -> Self {
        Self(core::Column { name, key, reading: Reading::Feature(layout.0.clone()) })
    }

    #[staticmethod]
    fn steps(name: String, key: Vec<u8>, layout: &Layout) -> Self {
        Self(core::Column { name, key, reading: Reading::Steps(layout.0.clone()) })
    }

    #[staticmethod]
    fn padded_steps(
        name: String,
        key: Vec<u8>,
        dtype: &str,
        shape: Vec<usize>,
        fill: Vec<u8>,
        required: bool,
    ) -> PyResult<Self> {
        let reading = Reading::PaddedSteps { dtype: dtype_named(dtype)?, shape, fill, required };
        Ok(Self(core::Column { name, key, reading }))
    }

    #[staticmethod]
    fn sparse_steps(name: String, key: Vec<u8>, dtype: &str) -> PyResult<Self> {
        Ok(Self(core::Column { name, key, reading: Reading::SparseSteps(dtype_named(dtype)?) }))
    }

    #[staticmethod]
    fn step_counts(name: String, key: Vec<u8>) -> Self {
        Self(core::Column { name, key, reading: Reading::StepCounts })
    }
}
