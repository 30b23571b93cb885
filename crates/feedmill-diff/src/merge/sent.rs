//! Turns the records of a primary's own snapshot into those that the app was sent.

use std::sync::Mutex;

use super::entries::Entries;
use super::entry::Subject;
use crate::change::lines::{BATCH_BYTES, with_changes};
use crate::snapshot::blocks::SharedBlocks;
use crate::snapshot::{Keys, Snapshot};
use crate::{Blocks, Change, ChangeWriter, Result};

/// Runs `work`, which writes unchanged records of a feed's own snapshot, and passes them to `records` as the app has them.
/// Also returns how many of them the app lacks.
pub fn with_sent_records<T>(
    merge_head: Option<&[u8]>,
    is_one_key: bool,
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
    work: impl FnOnce(&mut dyn Blocks, &mut dyn ChangeWriter) -> Result<T>,
) -> Result<(T, u64)> {
    let Some(head) = merge_head else { return Ok((work(blocks, records)?, 0)) };
    let blocks = &Mutex::new(blocks);
    let keys = if is_one_key { Keys::Few } else { Keys::Many };
    let mut merge_blocks = SharedBlocks(blocks);
    let entries = Entries::new(Snapshot::for_query(head, keys, &mut merge_blocks)?);
    let mut patcher = Patcher { entries, lines: Vec::new(), records, absent: 0 };
    let result = work(&mut SharedBlocks(blocks), &mut patcher)?;
    patcher.flush().map(|()| (result, patcher.absent))
}

struct Patcher<'a, 'b> {
    entries: Entries<'a>,
    /// The records that wait for their entries to be read.
    lines: Vec<u8>,
    records: &'b mut dyn ChangeWriter,
    absent: u64,
}

impl Patcher<'_, '_> {
    fn flush(&mut self) -> Result<()> {
        with_changes(&self.lines, |own| {
            let names = Vec::from_iter(own.iter().map(|own| Subject::of_key(own.key).name()));
            self.entries.open(names.iter().cloned())?;
            for (own, name) in own.iter().zip(&names) {
                match self.entries.get(name).sent.record(own.record) {
                    Some(record) => self.records.write(Change { record: &record, ..*own })?,
                    None => self.absent += 1,
                }
            }
            self.entries.close()
        })?;
        self.lines.clear();
        Ok(())
    }
}

impl ChangeWriter for Patcher<'_, '_> {
    fn write(&mut self, own: Change<'_>) -> Result<()> {
        own.write_json(&mut self.lines);
        self.lines.push(b'\n');
        if self.lines.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }
}
