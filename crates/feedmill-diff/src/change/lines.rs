//! Changes as JSON lines in a spool.

use feedmill_model::{Code, Error};
use feedmill_spool::{DataReader, Spool, SpoolDir};

use super::{Change, ChangeBuffer, ChangeWriter};

/// About how many bytes of lines are worked on together.
pub const BATCH_BYTES: usize = 512 << 10;

/// Collects changes until the work that produces them has ended, because work that fails late must show none.
pub struct JsonLines {
    dir: SpoolDir,
    spool: Spool,
    line: Vec<u8>,
}

impl JsonLines {
    /// No lines yet. They move to a file in `dir` once they outgrow memory.
    pub fn new(dir: &SpoolDir) -> JsonLines {
        JsonLines { dir: dir.clone(), spool: Spool::new(dir), line: Vec::new() }
    }

    /// Reads the lines from the first.
    pub fn into_reader(self) -> Result<DataReader, Error> {
        Ok(self.spool.into_part()?.data.into_reader())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spool.bytes() == 0
    }

    /// Passes the changes to `visit` in their order, a batch at a time.
    pub(crate) fn for_each_batch(
        &self,
        mut visit: impl FnMut(&[Change]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut text = Vec::new();
        let mut offset = 0;
        while offset < self.spool.bytes() {
            let start = text.len();
            let length = (self.spool.bytes() - offset).min(BATCH_BYTES.max(start) as u64);
            text.resize(start + length as usize, 0);
            self.spool.read_exact_at(&mut text[start..], offset)?;
            offset += length;
            let whole = memchr::memrchr(b'\n', &text).map_or(0, |end| end + 1);
            with_changes(&text[..whole], &mut visit)?;
            text.drain(..whole);
        }
        Ok(())
    }
}

/// Parses lines that each have a change, and passes all of those to `visit`.
pub fn with_changes<T>(text: &[u8], visit: impl FnOnce(&[Change]) -> Result<T, Error>) -> Result<T, Error> {
    let lines = Vec::from_iter(lines(text));
    let mut keys = vec![String::new(); lines.len()];
    let changes = lines.into_iter().zip(&mut keys).map(|(line, key)| Change::parse(line, key));
    visit(
        &changes
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| Error::new(Code::CorruptState, "a stored change cannot be read"))?,
    )
}

/// The lines of a text, each of which has its line end.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

impl ChangeWriter for JsonLines {
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        self.line.clear();
        change.write_json(&mut self.line);
        self.line.push(b'\n');
        self.spool.append(&self.line).map(drop)
    }
}

impl ChangeBuffer for JsonLines {
    fn discard(&mut self) -> Result<(), Error> {
        self.spool = Spool::new(&self.dir);
        Ok(())
    }
}
