//! Applies a held change to the snapshot, and sends it.

use twox_hash::XxHash3_64;

use super::HeldChange;
use crate::snapshot::tables::raw_table::RawHash;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{IndexEntry, Snapshot};
use crate::{Change, ChangeWriter, Op, Report, Result, Why};

/// Releases held changes. The snapshot's keys must be linked.
#[derive(Default)]
pub struct Releaser {
    body: Vec<u8>,
    /// The entries that were sent as withdrawn.
    pub withdrawn: Vec<Slot>,
}

impl Releaser {
    pub fn release(
        &mut self,
        change: Change,
        item: HeldChange,
        snapshot: &mut Snapshot,
        changes: &mut dyn ChangeWriter,
        report: &mut Report,
    ) -> Result<()> {
        let stored = snapshot.index.keys.find(change.key);
        match (change.op, stored) {
            (Some(Op::Removed), None) => return Ok(()),
            (Some(Op::Removed), Some(slot)) => {
                snapshot.index.edit(slot).is_gone = true;
                self.withdrawn.extend((change.why == Some(Why::Withdrawn)).then_some(slot));
                report.stats.removed += 1;
            }
            _ => {
                let slot = stored.unwrap_or_else(|| snapshot.index.add(change.key));
                self.store(slot, change, item, snapshot)?;
                *if stored.is_some() { &mut report.stats.updated } else { &mut report.stats.added } += 1;
            }
        }
        changes.write(change)
    }

    fn store(&mut self, slot: Slot, change: Change, item: HeldChange, snapshot: &mut Snapshot) -> Result<()> {
        self.body.clear();
        self.body.extend_from_slice(change.record);
        if let Some(entry) = change.entry {
            self.body.push(b'\n');
            self.body.extend_from_slice(entry);
        }
        let content = XxHash3_64::oneshot_with_seed(snapshot.head.seed, &self.body);
        let location = snapshot.write_body(&self.body)?;
        *snapshot.index.edit(slot) = IndexEntry { location, is_dirty: true, ..IndexEntry::default() };
        // Without a raw hash, the next scan parses the record once, and so learns its problems too.
        snapshot.index.set_raw(slot, RawHash::NONE);
        item.entry_hashes.into_iter().for_each(|hashes| snapshot.index.set_entry_hashes(slot, hashes));
        snapshot.index.set_content(slot, content, self.body.len());
        Ok(())
    }
}
