//! Finding a file's index in memory or in the cache folder.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use super::FileIndex;
use crate::error::Result;
use crate::memory::{Bytes, Pool};
use crate::storage::DataFile;
use crate::sync::lock;

/// How much of an index has to be verified.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Count,
    Offsets,
}

/// Where the index of the file at `path` is kept.
pub(super) fn entry(folder: &Path, path: &Path) -> PathBuf {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    folder.join(format!("{:032x}.idx", xxh3_128(path.as_os_str().as_encoded_bytes())))
}

/// An index of the file as it is now, unless one has to be built.
pub(crate) fn cached_index(file: &Arc<DataFile>, folder: Option<&Path>, need: Need) -> Result<Option<Arc<FileIndex>>> {
    let stamp = file.stamp()?;
    let usable = |index: &FileIndex| index.summary.stamp == stamp && (need == Need::Count || index.is_sound());
    let held = lock(&file.index).clone();
    if let Some(index) = held.filter(|index| usable(index)) {
        return Ok(Some(index));
    }
    let stored = folder.and_then(|folder| load(&File::open(entry(folder, &file.path)).ok()?).ok()?);
    let Some(index) = stored.filter(usable) else { return Ok(None) };
    let open = file.open()?;
    if open.sample()? != index.summary.sample || open.compression()? != index.summary.compression {
        return Ok(None);
    }
    Ok(Some(Arc::clone(lock(&file.index).insert(Arc::new(index)))))
}

/// Maps an index file, or reads it if it is smaller than a page. `None` if it is no valid index.
pub(super) fn load(file: &File) -> io::Result<Option<FileIndex>> {
    let len = file.metadata()?.len() as usize;
    let content = if len > 4096 && may_map() {
        Bytes::map(file, len)?
    } else {
        let mut buffer = Pool::new(0).take(len).map_err(io::Error::other)?;
        file.read_exact_at(&mut buffer, 0)?;
        Bytes::filled(buffer)
    };
    Ok(FileIndex::parse(content))
}

/// Linux allows a process about 65,000 mappings, and others need theirs.
fn may_map() -> bool {
    crate::memory::mapped_files() < 30_000
}
