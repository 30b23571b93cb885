//! Local files, which are read in place and so may be rewritten during a scan.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::FileExt;

use feedmill_model::{Code, Error};
use feedmill_spool::{Data, Part};
use twox_hash::XxHash3_128;

/// A local file, with its size and modification time from before it was read.
pub struct LocalFile {
    file: File,
    opened: Metadata,
}

impl LocalFile {
    /// Starts to watch `part`, if it is a local file.
    pub fn watch(part: &Part) -> Result<Option<LocalFile>, Error> {
        let (Data::File(file), None) = (&part.data, part.hash) else { return Ok(None) };
        let opened = file.metadata().map_err(unreadable)?;
        Ok(Some(LocalFile { file: file.try_clone().map_err(unreadable)?, opened }))
    }

    /// Hashes the file until it ends, or has given `most` bytes.
    pub fn hash(&self, seed: u64, most: u64) -> Result<u128, Error> {
        let (mut hasher, mut buffer, mut offset) = (XxHash3_128::with_seed(seed), vec![0; 128 << 10], 0);
        loop {
            let room = (most - offset).min(buffer.len() as u64) as usize;
            let length = self.file.read_at(&mut buffer[..room], offset).map_err(unreadable)?;
            if length == 0 {
                return Ok(hasher.finish_128());
            }
            hasher.write(&buffer[..length]);
            offset += length as u64;
        }
    }

    /// Fails if the file changed while it was read, because its records may then mix two versions, and its hash
    /// may describe other contents than its records.
    pub fn check_unchanged(&self) -> Result<(), Error> {
        let now = self.file.metadata().map_err(unreadable)?;
        if (now.len(), now.modified().ok()) == (self.opened.len(), self.opened.modified().ok()) {
            return Ok(());
        }
        Err(Error::new(Code::Truncated, "the file was being written while it was read")
            .hint("write feeds under another name and rename them into place"))
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::new(Code::File, format!("cannot read the file: {error}"))
}
