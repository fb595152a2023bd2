//! Where the bytes of a file go.

use std::path::Path;

use super::local;
use crate::error::{Error, Printable, Result};
use crate::sync::Interrupt;

/// One file in the making. Dropping it before [`Sink::commit`] leaves nothing behind.
///
/// The shards of a set are written and sealed one after the other, and then all are committed.
pub(super) trait Sink: Send {
    fn write(&mut self, bytes: &[u8], interrupt: Interrupt<'_>) -> Result<()>;

    /// Follows the last write. Does all that is slow or may fail, and frees what is scarce, but shows nothing yet.
    fn seal(&mut self, interrupt: Interrupt<'_>) -> Result<()>;

    /// Makes the file appear, whole, as `path`. That is the path it was created with, except in a set of shards that
    /// are cut by size: their names hold their count, so each is created as `NAME-0000i-of-00000`.
    fn commit(&mut self, path: &Path) -> Result<()>;

    /// Makes the commit survive a power cut. It comes after all the commits of a set, to keep those close together.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The sink for `path`. With `in_place`, a local file is emptied now and grows under its own name.
pub(super) fn create(path: &Path, storage_options: &[(String, String)], in_place: bool) -> Result<Box<dyn Sink>> {
    if is_url(path) {
        let _ = storage_options;
        return Err(Error::Invalid(format!("cannot write to the URL {}", Printable::path(path))));
    }
    local::create(path, in_place)
}

pub(super) fn is_url(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}
