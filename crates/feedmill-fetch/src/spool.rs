//! Holds a body while it arrives: in memory while it is small, and then in a temporary file.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_model::{Code, Error, Size};
use feedmill_spool::{Data, Part, SpoolDir};
use twox_hash::XxHash3_128;

use crate::{DownloadProgress, Request, errors};

/// The most that one download gathers in memory.
const BUFFER_BYTES: usize = 128 << 10;

/// Makes the spool for each download.
#[derive(Clone)]
pub struct Spooler {
    pub dir: SpoolDir,
    pub seed: u64,
}

impl Spooler {
    /// Starts a body, which is refused at once if its `declared` length is too large.
    pub fn start<'a>(&'a self, request: Request<'a>, declared: Option<u64>) -> Result<AsyncSpool<'a>, Error> {
        let (declared, max_size) = (declared.unwrap_or(0), request.source.max_size);
        check_size(declared, max_size)?;
        if let Some(progress) = request.progress {
            progress.received.store(0, Relaxed);
            progress.total.store(declared, Relaxed);
        }
        Ok(AsyncSpool {
            dir: &self.dir,
            progress: request.progress,
            max_size,
            buffer: Vec::with_capacity(if spills(declared) { 0 } else { declared as usize }),
            file: None,
            bytes: 0,
            hasher: XxHash3_128::with_seed(self.seed),
        })
    }
}

/// One body that is being downloaded.
pub struct AsyncSpool<'a> {
    dir: &'a SpoolDir,
    progress: Option<&'a DownloadProgress>,
    max_size: u64,
    buffer: Vec<u8>,
    file: Option<File>,
    bytes: u64,
    hasher: XxHash3_128,
}

impl AsyncSpool<'_> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub async fn write(&mut self, chunk: impl AsRef<[u8]> + Send + 'static) -> Result<(), Error> {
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

    pub async fn finish(mut self) -> Result<Part, Error> {
        let data = match self.file.take_if(|_| self.buffer.is_empty()) {
            Some(file) => Data::File(file),
            None if self.file.is_some() => Data::File(self.flush([]).await?),
            None => Data::Memory(self.buffer),
        };
        let hash = Some(self.hasher.finish_128());
        Ok(Part { hash, ..Part::new(data, self.bytes) })
    }

    /// Writes the buffer and then `chunk` to the file. This runs on a blocking thread, since a busy disk can
    /// stall any write.
    async fn flush(&mut self, chunk: impl AsRef<[u8]> + Send + 'static) -> Result<File, Error> {
        let (dir, file, buffer) = (self.dir.clone(), self.file.take(), std::mem::take(&mut self.buffer));
        let write = move || {
            let mut file = file.map_or_else(|| dir.create_file(), Ok)?;
            file.write_all(&buffer)?;
            file.write_all(chunk.as_ref()).map(|()| (file, buffer))
        };
        let written = tokio::task::spawn_blocking(write).await.map_err(errors::internal)?;
        let (file, buffer) = written
            .map_err(|error| self.dir.io_error(format!("the download could not be spooled: {error}")))?;
        self.buffer = buffer;
        self.buffer.clear();
        Ok(file)
    }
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
