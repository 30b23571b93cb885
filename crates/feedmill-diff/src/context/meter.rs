//! Adds up what the parts of a comparison hold, and charges the sum to its budget.

use std::cell::Cell;

use feedmill_read::{Load, still_to_come};

use super::check_cancelled;
use crate::{Context, Result, Usage};

/// The share of growing lists that the allocator keeps behind.
const WASTE_ONE_IN: u64 = 8;
/// What any comparison holds, however small: its options, its problems and the block that is being filled.
const BASE_BYTES: u64 = 96 << 10;

/// The latest figure of each part of one comparison. Setting any of them charges the budget.
pub struct Meter<'a> {
    cx: &'a Context<'a>,
    reader: Cell<Load>,
    batches: Cell<u64>,
    tables: Cell<u64>,
    holds: Cell<u64>,
    old_index: Cell<u64>,
    runs: Cell<u64>,
    tables_to_come: Cell<u64>,
    /// The text of the feeds that have been read to their end.
    earlier_text: Cell<u64>,
}

impl<'a> Meter<'a> {
    pub fn new(cx: &'a Context<'a>) -> Meter<'a> {
        Meter {
            cx,
            reader: Cell::default(),
            batches: Cell::default(),
            tables: Cell::default(),
            holds: Cell::default(),
            old_index: Cell::default(),
            runs: Cell::default(),
            tables_to_come: Cell::default(),
            earlier_text: Cell::default(),
        }
    }

    pub fn reader(&self, load: Load) -> Result<()> {
        self.reader.set(load);
        self.charge()
    }

    /// Notes that the reader has been dropped.
    pub fn end_reader(&self) {
        self.earlier_text.set(self.earlier_text.get() + self.reader.take().text_bytes);
    }

    /// Charges for the chunks that are being worked on.
    pub fn batches(&self, bytes: usize) -> Result<()> {
        self.batches.set(bytes as u64);
        self.charge()
    }

    /// Charges for the index that a rekey replaces.
    pub fn old_index(&self, bytes: usize) -> Result<()> {
        self.old_index.set(bytes as u64);
        self.charge()
    }

    /// Charges for the stored runs, and for what sifting a feed with them has left.
    pub fn runs(&self, bytes: usize) -> Result<()> {
        self.runs.set(bytes as u64);
        self.charge()
    }

    /// Charges for what is known of the held changes.
    pub fn holds(&self, bytes: usize) -> Result<()> {
        self.holds.set(bytes as u64);
        self.charge()
    }

    /// Charges for the indexes, and for the buffers that records pass through on their way in or out.
    pub fn tables(&self, bytes: usize) -> Result<()> {
        self.growing_tables(bytes, 0, 1.0)
    }

    /// Like `tables`, where `grown` of the bytes were added for the `share` of the feed that has been read.
    pub fn growing_tables(&self, bytes: usize, grown: usize, share: f64) -> Result<()> {
        self.tables.set(bytes as u64);
        self.tables_to_come.set(still_to_come(grown as u64, share));
        self.charge()
    }

    fn charge(&self) -> Result<()> {
        check_cancelled(self.cx)?;
        let with_waste = |bytes: u64| bytes.saturating_add(bytes / WASTE_ONE_IN);
        let reader = self.reader.get();
        let memory = BASE_BYTES
            + with_waste(
                reader.memory
                    + self.batches.get()
                    + self.tables.get()
                    + self.holds.get()
                    + self.runs.get()
                    + self.old_index.get(),
            );
        let to_come = with_waste(reader.memory_to_come.saturating_add(self.tables_to_come.get()));
        self.cx.budget.charge(Usage {
            memory,
            projected_memory: memory.saturating_add(to_come),
            text_bytes: self.earlier_text.get() + reader.text_bytes,
        })
    }
}
