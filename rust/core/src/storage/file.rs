//! A data file: its name, its identity and its stored bytes.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::Xxh3;

use super::{Compression, system};
use crate::error::{Error, Location, Result};
use crate::frame;
use crate::index::FileIndex;
use crate::memory::Bytes;
use crate::sync::Stop;

/// Larger files are sampled when opened, so that a writer who appends does not end a read.
const SAMPLED_FROM: u64 = 1 << 20;

/// A file of a dataset, not yet opened.
pub struct DataFile {
    pub(crate) path: PathBuf,
    /// What the user said its compression is.
    declared: Option<Compression>,
    /// The index that was last loaded or built. It may have gone stale since.
    pub(crate) index: Mutex<Option<Arc<FileIndex>>>,
}

/// Tells one state of a file from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub size: u64,
    pub modified: u64,
    /// When the inode last changed, which programs that restore `modified` cannot forge.
    pub touched: u64,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let nanoseconds = |seconds: i64, part: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(part) as u64;
        Self {
            size: metadata.len(),
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            touched: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Ignores what `chmod` and `ln` change, so that those do not end a run.
    pub fn same_content(self, other: Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }
}

impl DataFile {
    /// `compression` is `None` to tell it from the content.
    pub fn new(path: PathBuf, compression: Option<Compression>) -> Arc<Self> {
        Arc::new(Self { path, declared: compression, index: Mutex::new(None) })
    }

    /// Whether each read is a request that takes milliseconds.
    pub(crate) fn is_remote(&self) -> bool {
        false
    }

    /// The file's stamp, or [`Error::NotSeekable`]. A pipe is not opened, which its writer would notice.
    pub(crate) fn stamp(&self, stop: &Stop) -> Result<Stamp> {
        stop.check()?;
        let metadata = fs::metadata(&self.path).map_err(|error| Error::io(&self.path, error))?;
        if metadata.is_file() { Ok(Stamp::of(&metadata)) } else { Err(Error::NotSeekable { path: self.path.clone() }) }
    }

    pub(crate) fn open(self: &Arc<Self>, stop: &Stop) -> Result<OpenFile> {
        // Without O_NONBLOCK, opening a pipe waits for a writer and cannot be interrupted.
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.path);
        let (metadata, file) =
            opened.and_then(|file| Ok((file.metadata()?, file))).map_err(|error| Error::io(&self.path, error))?;
        let mut open = OpenFile {
            data: Arc::clone(self),
            file,
            stamp: Stamp::of(&metadata),
            seekable: metadata.is_file(),
            stop: stop.clone(),
            first_sample: None,
            can_try: AtomicBool::new(true),
        };
        if open.seekable && open.stamp.size >= SAMPLED_FROM {
            open.first_sample = Some(open.sample()?);
        }
        Ok(open)
    }

    /// The compression of this file if it starts with `head`.
    pub(crate) fn compression(&self, head: &[u8]) -> Result<Compression> {
        match (self.declared, Compression::detect(head)) {
            (Some(declared), Some(found)) if declared != found => Err(Error::Corrupt {
                at: Location::in_file(&self.path, 0, 0),
                problem: format!(
                    "expected compression=\"{}\", found {}; pass compression=\"{}\" or leave the option out",
                    declared.name(),
                    if found == Compression::None { "uncompressed records" } else { found.name() },
                    found.name(),
                ),
            }),
            (_, found) => Ok(found.unwrap_or(Compression::None)),
        }
    }
}

pub(crate) struct OpenFile {
    pub data: Arc<DataFile>,
    file: File,
    /// As it was when opened. What is appended later is not read.
    pub stamp: Stamp,
    pub seekable: bool,
    stop: Stop,
    first_sample: Option<u64>,
    /// Whether its file system can read without waiting.
    can_try: AtomicBool,
}

impl OpenFile {
    fn failed(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::changed(&self.data.path),
            _ => Error::io(&self.data.path, error),
        }
    }

    /// Fills `out` from a range within the file's size.
    pub fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        self.stop.check()?;
        self.file.read_exact_at(out, offset).map_err(|error| self.failed(error))
    }

    /// Fills each of several ranges.
    pub fn read_ranges(&self, ranges: &mut [(u64, &mut [u8])]) -> Result<()> {
        ranges.iter_mut().try_for_each(|(offset, out)| self.read_at(out, *offset))
    }

    /// Fails if what was read may be a blend of two contents, as when the file is rewritten in place.
    pub fn confirm_unchanged(&self) -> Result<()> {
        let now = Stamp::of(&self.file.metadata().map_err(|error| self.failed(error))?);
        let intact = !self.seekable
            || now.same_content(self.stamp)
            || now.size > self.stamp.size && self.first_sample == Some(self.sample()?);
        if intact { Ok(()) } else { Err(Error::changed(&self.data.path)) }
    }

    /// Like [`Self::read_at`], but where it would wait for the disk it only starts the transfer and returns `false`.
    pub fn try_read_at(&self, out: &mut [u8], offset: u64) -> bool {
        if self.can_try.load(Ordering::Relaxed) {
            match system::read_cached(&self.file, out, offset) {
                Some(done) => return done,
                None => self.can_try.store(false, Ordering::Relaxed),
            }
        }
        self.read_at(out, offset).is_ok()
    }

    /// Waits for a pipe's next bytes; 0 means its end.
    pub fn read_pipe(&self, out: &mut [u8]) -> Result<usize> {
        while !self.stop.is_set() {
            if system::wait_readable(&self.file, 20).map_err(|error| self.failed(error))? {
                match (&self.file).read(out) {
                    Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                    outcome => return outcome.map_err(|error| self.failed(error)),
                }
            }
        }
        Err(Error::Interrupted)
    }

    pub fn map(&self) -> Result<Arc<Bytes>> {
        Bytes::map(&self.file, self.stamp.size as usize).map_err(|error| self.failed(error))
    }

    /// The compression of a seekable file.
    pub fn compression(&self) -> Result<Compression> {
        let mut head = [0; frame::HEADER];
        let head = &mut head[..self.stamp.size.min(frame::HEADER as u64) as usize];
        self.read_at(head, 0)?;
        self.data.compression(head)
    }

    /// A hash of the size and of 4 KiB each at the start, the middle and the end. Indexes and resume states store it.
    pub fn sample(&self) -> Result<u64> {
        let mut buffer = [0; 4096];
        let size = self.stamp.size;
        let piece = &mut buffer[..size.min(4096) as usize];
        let last = size - piece.len() as u64;
        let mut hash = Xxh3::with_seed(size);
        for offset in [0, last / 2, last] {
            self.read_at(piece, offset)?;
            hash.update(piece);
        }
        Ok(hash.digest())
    }
}
