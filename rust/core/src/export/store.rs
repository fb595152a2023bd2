//! Flat arrays that grow, in memory or in files.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use crate::base::error::{Error, Result};
use crate::base::memory::{Buffer, Growing, populate};

/// The size of a huge page. Jobs end at its multiples, so that no two threads wait for the same page.
pub(super) const JOB_BYTES: usize = 2 << 20;

/// The bytes of one array.
pub struct Store {
    pub(super) len: usize,
    place: Place,
}

enum Place {
    Memory(Growing),
    /// The file is open only during a job, since there may be more columns than a process may have open files.
    File {
        path: PathBuf,
        header: usize,
    },
}

impl Store {
    pub fn in_memory() -> Self {
        Self { len: 0, place: Place::Memory(Growing::default()) }
    }

    /// A store in the existing file `path`, after its first `header` bytes.
    pub fn in_file(path: PathBuf, header: usize) -> Self {
        Self { len: 0, place: Place::File { path, header } }
    }

    /// The array, which is empty if it lies in a file.
    pub fn into_buffer(self) -> Result<Buffer> {
        match self.place {
            Place::Memory(bytes) => bytes.into_buffer(self.len),
            Place::File { .. } => Growing::default().into_buffer(0),
        }
    }

    pub(super) fn grow_to(&mut self, len: usize) -> Result<()> {
        if let Place::Memory(bytes) = &mut self.place {
            bytes.reserve(len)?;
        }
        self.len = len;
        Ok(())
    }

    pub(super) fn read(&self, range: Range<usize>) -> Result<Cow<'_, [u8]>> {
        match &self.place {
            Place::Memory(bytes) => Ok(Cow::Borrowed(&bytes[range])),
            Place::File { path, header } => {
                let mut bytes = vec![0; range.len()];
                let read =
                    File::open(path).and_then(|file| file.read_exact_at(&mut bytes, (header + range.start) as u64));
                read.map_err(|error| Error::io(path, error))?;
                Ok(Cow::Owned(bytes))
            }
        }
    }

    /// The sole right to write `range`.
    pub(super) fn target(&mut self, range: Range<usize>) -> Target<'_> {
        match &mut self.place {
            Place::Memory(bytes) => Target::Memory(&mut bytes[range]),
            Place::File { path, header } => Target::File { path, offset: *header + range.start },
        }
    }
}

/// A range of a store.
pub(super) enum Target<'a> {
    Memory(&'a mut [u8]),
    File { path: &'a Path, offset: usize },
}

impl Target<'_> {
    /// Splits off the first `len` bytes.
    pub fn take_front(&mut self, len: usize) -> Self {
        match self {
            Self::Memory(bytes) => Self::Memory(bytes.split_off_mut(..len).expect("the range is that long")),
            Self::File { path, offset } => Self::File { path, offset: std::mem::replace(offset, *offset + len) },
        }
    }

    /// Fills the range with `parts`, end to end.
    pub fn write<'p>(self, parts: impl Iterator<Item = Cow<'p, [u8]>>) -> Result<()> {
        match self {
            Self::Memory(mut bytes) => {
                populate(bytes.as_mut_ptr(), bytes.len());
                for part in parts {
                    bytes.split_off_mut(..part.len()).expect("the parts fit the range").copy_from_slice(&part);
                }
                Ok(())
            }
            Self::File { path, offset } => write_file(path, offset, parts).map_err(|error| Error::io(path, error)),
        }
    }
}

fn write_file<'p>(path: &Path, start: usize, parts: impl Iterator<Item = Cow<'p, [u8]>>) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let mut end = start as u64;
    for part in parts {
        file.write_all_at(&part, end)?;
        end += part.len() as u64;
    }
    if end - start as u64 == JOB_BYTES as u64 {
        crate::write::start_write_back(&file, start as u64..end);
    }
    Ok(())
}

/// Maps a whole file for reading. Unlike Python's `mmap`, the mapping holds no file descriptor.
pub fn map_file(path: &Path) -> Result<Mmap> {
    // SAFETY: an export is replaced by renaming, and never changed in place. Whoever cuts one short by other means
    // while it is loaded gets the signal that `numpy.memmap` would give.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(|error| Error::io(path, error))
}
