//! Scratch space that starts in memory and moves to a nameless temporary file as it grows.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use feedmill_model::{Code, Error};

use super::Data;
use crate::Result;

const IN_MEMORY: usize = 2 << 20;

#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    written: u64,
    tail: Vec<u8>,
}

impl Spool {
    /// Returns the offset at which `bytes` can be read back.
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        if self.tail.len() + bytes.len() > IN_MEMORY {
            self.flush().map_err(failed)?;
        }
        let offset = self.written + self.tail.len() as u64;
        self.tail.extend_from_slice(bytes);
        Ok(offset)
    }

    /// Reads what one `append` wrote, or a part of it.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match &self.file {
            Some(file) if offset < self.written => file.read_exact_at(buffer, offset).map_err(failed),
            _ => {
                buffer.copy_from_slice(&self.tail[(offset - self.written) as usize..][..buffer.len()]);
                Ok(())
            }
        }
    }

    pub(crate) fn into_data(mut self) -> Result<Data> {
        if self.file.is_some() {
            self.flush().map_err(failed)?;
        }
        Ok(self.file.map_or(Data::Memory(self.tail), Data::File))
    }

    fn flush(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.tail)?;
        self.written += self.tail.len() as u64;
        self.tail.clear();
        Ok(())
    }
}

fn failed(error: io::Error) -> Error {
    Error::new(Code::Spool, format!("cannot use a temporary file: {error}"))
        .hint("point TMPDIR at a writable folder with room for the unpacked feed")
}
