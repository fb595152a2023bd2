//! Paths and URLs.

use std::ffi::OsString;
use std::sync::Arc;

use pyo3::prelude::*;
use tfrush_core::storage::{Compression, DataFile};

pub fn data_files(
    _: Python<'_>,
    paths: Vec<OsString>,
    compression: Option<Compression>,
    _storage_options: Vec<(String, String)>,
) -> PyResult<Vec<Arc<DataFile>>> {
    Ok(paths.into_iter().map(|path| DataFile::new(path.into(), compression)).collect())
}

pub fn register(_: &Bound<'_, PyModule>) -> PyResult<()> {
    Ok(())
}
