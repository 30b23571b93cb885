//! A downloaded body, which any number of cursors can read at once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use feedmill_model::{Code, Error};

use crate::Result;

/// Where a body lies. A file may be positioned anywhere.
pub enum Data {
    Memory(Vec<u8>),
    File(File),
}

/// A body as downloaded, still compressed.
pub struct Source {
    pub data: Data,
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
}

impl From<Data> for Source {
    fn from(data: Data) -> Source {
        Source { data, content_type: None, content_encoding: None }
    }
}

impl From<Vec<u8>> for Source {
    fn from(bytes: Vec<u8>) -> Source {
        Data::Memory(bytes).into()
    }
}

impl Data {
    /// Fills `buffer` from `offset` on.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64)? {
                0 => return Err(Error::new(Code::Truncated, "the file shrank while it was read")),
                length => filled += length,
            }
        }
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        match self {
            Data::Memory(bytes) => {
                let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..));
                rest.unwrap_or_default().read(buffer).map_err(unreadable)
            }
            Data::File(file) => loop {
                match file.read_at(buffer, offset) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => return result.map_err(unreadable),
                }
            },
        }
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::new(Code::File, format!("cannot read the body: {error}"))
}

/// A cursor over shared data.
#[derive(Clone)]
pub struct Body {
    pub data: Arc<Data>,
    pub size: u64,
    position: u64,
    /// Shared with clones, which may be read on another thread.
    consumed: Arc<AtomicU64>,
}

impl Body {
    pub fn new(data: Data) -> Result<Body> {
        let size = match &data {
            Data::Memory(bytes) => bytes.len() as u64,
            Data::File(file) => file.metadata().map_err(unreadable)?.len(),
        };
        Ok(Body { data: Arc::new(data), size, position: 0, consumed: Arc::default() })
    }

    pub fn consumed(&self) -> u64 {
        self.consumed.load(Ordering::Relaxed).min(self.size)
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.data.read_at(buffer, self.position).map_err(io::Error::other)?;
        self.position += length as u64;
        self.consumed.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

impl Seek for Body {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.size.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
