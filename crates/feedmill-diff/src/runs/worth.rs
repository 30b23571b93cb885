//! Whether passing over runs saves more than the records that are left over cost.

use feedmill_read::Chunk;

use crate::Context;

/// A record that is left over is split, copied and read again, which costs its length and about this much more.
const LEFT_RECORD_BYTES: usize = 70;
/// In the same measure, this is what a scan saves on each record by not loading and recognising it.
const SAVED_BYTES: usize = 25;
/// Grouping rows costs so much that passing over them pays until one group in this many is left over.
const LEFT_GROUP_ONE_IN: usize = 3;

/// The index of a feed with fewer records is loaded about as quickly as its runs.
pub fn min_records(cx: &Context) -> usize {
    cx.chunk_size / 16
}

/// Many feeds have their changes at the top, so a feed of this many `records` is judged as if at least this many had
/// been read already.
pub fn head_start(cx: &Context, records: usize) -> usize {
    (records / 8).max(2 * min_records(cx))
}

/// Raw records that are, or would be, in no intact run.
#[derive(Clone, Copy, Default)]
pub struct Left {
    pub records: usize,
    pub bytes: usize,
    pub are_groups: bool,
}

impl Left {
    pub fn add(&mut self, chunk: &Chunk, records: std::ops::Range<usize>) {
        self.records += records.len();
        self.are_groups |= chunk.group_key(records.start).is_some();
        self.bytes += records.map(|index| chunk.bytes(index).len()).sum::<usize>();
    }

    /// Whether these are too many among `all` raw records.
    pub fn outweigh(self, all: usize) -> bool {
        match self.are_groups {
            true => self.records * LEFT_GROUP_ONE_IN > all,
            false => self.bytes + self.records * LEFT_RECORD_BYTES > all * SAVED_BYTES,
        }
    }
}
