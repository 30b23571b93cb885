//! Scratch space for blocking code.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use feedmill_model::Error;

use crate::{Data, Part, SpoolDir};

const BUFFER_BYTES: usize = 2 << 20;

/// Bytes that are appended and read back. The latest stay in memory, and the rest go to a temporary file.
pub struct Spool {
    dir: SpoolDir,
    file: Option<File>,
    file_bytes: u64,
    buffer: Vec<u8>,
}

impl Spool {
    /// An empty spool. It creates no file until it needs one.
    pub fn new(dir: &SpoolDir) -> Spool {
        Spool { dir: dir.clone(), file: None, file_bytes: 0, buffer: Vec::new() }
    }

    /// The memory of a spool that has been given this many bytes.
    pub fn memory(bytes: usize) -> usize {
        bytes.min(BUFFER_BYTES)
    }

    /// How many bytes have been appended.
    pub fn bytes(&self) -> u64 {
        self.file_bytes + self.buffer.len() as u64
    }

    /// Adds `bytes`, and returns the offset at which they can be read back.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.flush()?;
        }
        let offset = self.bytes();
        self.buffer.extend_from_slice(bytes);
        Ok(offset)
    }

    /// Reads back any part of what was appended.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        let in_file = self.file_bytes.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let (head, tail) = buffer.split_at_mut(in_file);
        if let Some(file) = &self.file {
            file.read_exact_at(head, offset).map_err(|error| io_error(&self.dir, &error))?;
        }
        tail.copy_from_slice(&self.buffer[offset.saturating_sub(self.file_bytes) as usize..][..tail.len()]);
        Ok(())
    }

    /// Everything that was appended.
    pub fn into_part(mut self) -> Result<Part, Error> {
        if self.file.is_some() {
            self.flush()?;
        }
        let bytes = self.bytes();
        Ok(Part::new(self.file.map_or(Data::Memory(self.buffer), Data::File), bytes))
    }

    fn flush(&mut self) -> Result<(), Error> {
        let full = || self.dir.full_error("the spool's disk is too full for a temporary file");
        let _reservation = self.dir.reserve(self.buffer.len() as u64).ok_or_else(full)?;
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(self.dir.create_file().map_err(|error| io_error(&self.dir, &error))?),
        };
        file.write_all(&self.buffer).map_err(|error| io_error(&self.dir, &error))?;
        self.file_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

fn io_error(dir: &SpoolDir, error: &io::Error) -> Error {
    dir.io_error(format!("cannot use a temporary file: {error}"))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use feedmill_model::{Code, Size};

    use super::*;

    const PIECE: usize = BUFFER_BYTES / 2 + 1;

    fn fill(dir: &SpoolDir) -> Result<Spool, Error> {
        let mut spool = Spool::new(dir);
        (0..3).try_for_each(|byte| spool.append(&vec![byte; PIECE]).map(drop)).map(|()| spool)
    }

    #[test]
    fn bytes_read_back_the_same_from_the_file_and_from_memory() {
        let spool = fill(&SpoolDir::default()).unwrap();
        for piece in 0..3 {
            let mut byte = [9];
            spool.read_exact_at(&mut byte, (piece * PIECE) as u64).unwrap();
            assert_eq!(usize::from(byte[0]), piece);
        }
        let mut across = [9; 2];
        spool.read_exact_at(&mut across, 2 * PIECE as u64 - 1).unwrap();
        assert_eq!(across, [1, 2]);
        let part = spool.into_part().unwrap();
        let mut all = Vec::new();
        part.data.into_reader().read_to_end(&mut all).unwrap();
        assert!(all == [0, 1, 2].map(|byte| vec![byte; PIECE]).concat() && part.bytes == all.len() as u64);
    }

    #[test]
    fn the_file_goes_into_the_configured_folder_and_leaves_the_reserve_free() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("spool");
        fill(&SpoolDir::new(Some(folder.clone()), None)).unwrap();
        assert!(folder.is_dir());
        let error = fill(&SpoolDir::new(Some(folder), Some(Size(u64::MAX)))).err().unwrap();
        assert_eq!(error.code, Code::Spool);
    }
}
