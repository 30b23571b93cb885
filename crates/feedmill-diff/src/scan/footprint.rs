//! Works out how much memory a scan's index needs, before each chunk is applied to it.

use crate::Result;
use crate::context::meter::Meter;
use crate::news::entries::Entries;
use crate::snapshot::tables::keys::KeyTable;
use crate::snapshot::tables::raw_table::RawTable;
use crate::snapshot::{BATCH_BYTES, BYTES_PER_ENTRY, BodySizes, Index, UNWRITTEN_BYTES};

/// A new body is copied into a block, compressed, and sent.
const BODY_COPIES: usize = 3;
/// Each update is listed with its old hash, and with what the guards make of it.
const BYTES_PER_UPDATE: usize = 32;

/// The records of one chunk that had to be parsed, and so may be new.
#[derive(Clone, Copy, Default)]
pub struct Incoming {
    pub records: usize,
    pub key_bytes: usize,
    pub body_bytes: usize,
    pub largest_body: usize,
    /// How many records the chunk has in all.
    pub listed: usize,
}

pub struct Footprint {
    /// The number of slots and the bytes of their keys, as they were loaded.
    stored: (usize, usize),
    sizes: BodySizes,
    /// The totals of all the chunks so far.
    parsed: usize,
    body_bytes: usize,
    largest_body: usize,
    /// The memory of the runs that are being made.
    pub runs: usize,
}

impl Footprint {
    pub fn new(index: &Index) -> Footprint {
        let stored = (index.entries.len(), index.keys.text_bytes());
        Footprint { stored, sizes: BodySizes::new(index), parsed: 0, body_bytes: 0, largest_body: 0, runs: 0 }
    }

    /// Charges for applying a chunk that ends at this `share` of the feed.
    pub fn charge(
        &mut self,
        meter: &Meter,
        index: &Index,
        entries: Option<&Entries>,
        incoming: Incoming,
        share: f64,
    ) -> Result<()> {
        self.parsed += incoming.records;
        self.body_bytes += incoming.body_bytes;
        self.largest_body = self.largest_body.max(incoming.largest_body);
        let (slots, key_bytes) = self.stored;
        let held = self.buffers() + RawTable::memory(slots) + slots + self.runs;
        if let Some(entries) = entries {
            let waiting = entries.memory(incoming.listed, incoming.records, incoming.key_bytes);
            let (items, item_keys) = entries.waiting();
            let added = index.memory(items + incoming.records, item_keys + incoming.key_bytes);
            let grown = waiting + added - index.memory(0, 0);
            let spool = feedmill_spool::Spool::memory(self.body_bytes);
            return meter.growing_tables(held + added + waiting + spool, grown, share);
        }
        // Only in a first scan is a parsed record known to be new before it is looked up.
        let (more, more_bytes) = if slots == 0 { (incoming.records, incoming.key_bytes) } else { (0, 0) };
        let grown = (index.entries.len() - slots + more) * (BYTES_PER_ENTRY + KeyTable::BYTES_PER_KEY)
            + (index.keys.text_bytes() - key_bytes + more_bytes);
        meter.growing_tables(held + index.memory(incoming.records, incoming.key_bytes), grown, share)
    }

    /// Charges for matching the waiting items of a news feed and adding them to the index.
    pub fn charge_matching(&self, meter: &Meter, index: &Index, entries: &Entries) -> Result<()> {
        let (items, key_bytes) = entries.waiting();
        let held = self.buffers() + entries.memory(0, 0, 0) + feedmill_spool::Spool::memory(self.body_bytes);
        meter.tables(held + index.memory(items, key_bytes) + entries.matching_memory(index))
    }

    /// The memory that bodies pass through. A new one may wait for the old body that it replaces.
    fn buffers(&self) -> usize {
        let updates = self.parsed.min(self.stored.0);
        let waiting = if updates > 0 { self.body_bytes.min(BATCH_BYTES) } else { 0 };
        BODY_COPIES * self.largest_body
            + waiting
            + (BODY_COPIES * self.body_bytes).min(UNWRITTEN_BYTES)
            + BYTES_PER_UPDATE * updates
            + self.sizes.read_memory(updates)
    }
}
