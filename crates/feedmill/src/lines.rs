//! Lines that wait until the work that makes them has ended, since work that fails late must have shown none.

use std::io::{self, BufWriter, Seek, Write};

use feedmill_diff::ChangeWriter;
use feedmill_model::{Code, Error};
use tempfile::SpooledTempFile;

const IN_MEMORY: usize = 4 << 20;
const BUFFER: usize = 256 << 10;

/// In memory, then in a temporary file once they grow.
pub struct SpooledLines(BufWriter<SpooledTempFile>);

impl Default for SpooledLines {
    fn default() -> Self {
        SpooledLines(BufWriter::with_capacity(BUFFER, SpooledTempFile::new(IN_MEMORY)))
    }
}

impl SpooledLines {
    /// The lines, ready to be read from the first.
    pub fn into_file(self) -> Result<SpooledTempFile, Error> {
        let mut file = self.0.into_inner().map_err(|error| spool_failure(error.into_error()))?;
        file.rewind().map_err(spool_failure).map(|()| file)
    }
}

impl ChangeWriter for SpooledLines {
    fn write(&mut self, change: feedmill_diff::Change<'_>) -> Result<(), Error> {
        let mut json = Vec::new();
        change.write_json(&mut json);
        let line = &json[..];
        self.0.write_all(line).and_then(|()| self.0.write_all(b"\n")).map_err(spool_failure)
    }
}

pub fn spool_failure(error: io::Error) -> Error {
    Error::new(Code::Spool, format!("cannot use a temporary file: {error}"))
        .hint("make room in the temporary folder, or name another in TMPDIR")
}
