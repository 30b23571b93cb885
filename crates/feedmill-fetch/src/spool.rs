//! Holding a body while it arrives: in memory when it is small, else in a file without a name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_model::{Code, Error, Size};
use twox_hash::XxHash3_128;

use crate::{Body, Progress, Request, Spooled, errors};

/// The most that one download gathers in memory.
const BUFFER_BYTES: usize = 128 << 10;

pub struct Spool {
    folder: Arc<Path>,
    seed: u64,
}

impl Spool {
    pub fn new(folder: PathBuf, seed: u64) -> Self {
        Self { folder: folder.into(), seed }
    }

    /// Starts a body, which is refused at once if its `declared` length is too large.
    pub fn writer<'a>(&'a self, request: Request<'a>, declared: Option<u64>) -> Result<Writer<'a>, Error> {
        let (declared, max_size) = (declared.unwrap_or(0), request.settings.max_size());
        check_size(declared, max_size)?;
        if let Some(progress) = request.progress {
            progress.received.store(0, Relaxed);
            progress.total.store(declared, Relaxed);
        }
        Ok(Writer {
            folder: &self.folder,
            progress: request.progress,
            max_size,
            buffer: Vec::with_capacity(if spills(declared) { 0 } else { declared as usize }),
            file: None,
            bytes: 0,
            hasher: XxHash3_128::with_seed(self.seed),
        })
    }
}

pub trait Chunk: AsRef<[u8]> + Send + 'static {}

impl<T: AsRef<[u8]> + Send + 'static> Chunk for T {}

/// One body on its way in.
pub struct Writer<'a> {
    folder: &'a Arc<Path>,
    progress: Option<&'a Progress>,
    max_size: u64,
    buffer: Vec<u8>,
    file: Option<File>,
    bytes: u64,
    hasher: XxHash3_128,
}

impl Writer<'_> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub async fn write(&mut self, chunk: impl Chunk) -> Result<(), Error> {
        self.bytes += chunk.as_ref().len() as u64;
        check_size(self.bytes, self.max_size)?;
        self.hasher.write(chunk.as_ref());
        if let Some(progress) = self.progress {
            progress.received.store(self.bytes, Relaxed);
        }
        if spills((self.buffer.len() + chunk.as_ref().len()) as u64) {
            self.file = Some(self.flush(chunk).await?);
        } else {
            self.buffer.extend_from_slice(chunk.as_ref());
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Body, Error> {
        let data = match self.file.take_if(|_| self.buffer.is_empty()) {
            Some(file) => Spooled::File(file),
            None if self.file.is_some() => Spooled::File(self.flush([]).await?),
            None => Spooled::Memory(self.buffer),
        };
        let hash = Some(self.hasher.finish_128());
        Ok(Body { data, bytes: self.bytes, hash, content_type: None, content_encoding: None })
    }

    /// Writes the buffer, and then `chunk` without copying it, on a blocking thread, as a busy disk can stall any write.
    async fn flush(&mut self, chunk: impl Chunk) -> Result<File, Error> {
        let (folder, file, buffer) =
            (self.folder.clone(), self.file.take(), std::mem::take(&mut self.buffer));
        let write = move || {
            let mut file = file.map_or_else(|| create(&folder), Ok)?;
            file.write_all(&buffer)?;
            file.write_all(chunk.as_ref()).map(|()| (file, buffer))
        };
        let written = tokio::task::spawn_blocking(write).await.map_err(errors::internal)?;
        let (file, buffer) = written.map_err(|error| unwritable(self.folder, &error))?;
        self.buffer = buffer;
        self.buffer.clear();
        Ok(file)
    }
}

fn create(folder: &Path) -> io::Result<File> {
    tempfile::tempfile_in(folder)
        .or_else(|_| fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)))
}

/// Whether a body of this size needs the disk.
pub fn spills(bytes: u64) -> bool {
    bytes > BUFFER_BYTES as u64
}

pub fn check_size(bytes: u64, max_size: u64) -> Result<(), Error> {
    if bytes <= max_size {
        return Ok(());
    }
    Err(Error::new(Code::TooLarge, format!("the body is larger than {}", Size(max_size)))
        .hint("if the feed really is that large, raise its `max_size`"))
}

fn unwritable(folder: &Path, error: &io::Error) -> Error {
    Error::new(Code::Spool, format!("the download could not be spooled: {error}"))
        .at(folder.display().to_string())
        .hint("free some space there, or set `spool` under [fetch] to a writable folder")
}
