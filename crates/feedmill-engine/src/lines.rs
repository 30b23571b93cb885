//! Changes as JSON lines in a spool.

use feedmill_diff::{Change, ChangeBuffer, ChangeWriter};
use feedmill_model::Error;
use feedmill_spool::{DataReader, Spool, SpoolDir};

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
