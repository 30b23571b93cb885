//! A downloaded body, which any number of cursors can read at once.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use feedmill_spool::Data;

/// A cursor over shared data.
#[derive(Clone)]
pub struct Body {
    pub data: Arc<Data>,
    pub size: u64,
    position: u64,
    /// The bytes read by this cursor and its clones, which may be on another thread.
    consumed: Arc<AtomicU64>,
}

impl Body {
    pub fn new(data: Data, size: u64) -> Body {
        Body { data: Arc::new(data), size, position: 0, consumed: Arc::default() }
    }

    /// A cursor whose reads are counted apart from this one's.
    pub fn uncounted(&self) -> Body {
        Body { consumed: Arc::default(), ..self.clone() }
    }

    /// A cursor at `position`, with all that is before it counted as read.
    pub fn moved_to(&self, position: u64) -> Body {
        self.consumed.store(position, Ordering::Relaxed);
        Body { position, ..self.clone() }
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
