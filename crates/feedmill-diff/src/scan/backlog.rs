//! Keeps a scan's changes back until its end shows which additions have a `previous_key`.
//!
//! That copies each change once more, which is far cheaper than a second pass. But most feeds never give a product a new
//! key, so only those that lately have get a backlog.

use std::collections::HashMap;

use feedmill_read::write_string;
use feedmill_spool::Spool;

use crate::change::lines::{BATCH_BYTES, JsonLines};
use crate::snapshot::Index;
use crate::snapshot::tables::slot_table::Slot;
use crate::{Change, ChangeWriter, Op, Result};

/// How many scans with additions have a backlog, after one that had a `previous_key`.
pub const SCANS_WITH_BACKLOG: u8 = 24;

/// The memory of a backlog while a batch of it is parsed.
pub fn memory() -> usize {
    Spool::memory(usize::MAX) + 8 * BATCH_BYTES
}

/// Passes the changes on in their order. `previous_keys` has the old slot for each new one.
pub fn send(
    backlog: &JsonLines,
    previous_keys: &HashMap<Slot, Slot>,
    index: &Index,
    changes: &mut dyn ChangeWriter,
) -> Result<()> {
    let mut json = Vec::new();
    let mut send_one = |change: &Change| {
        let slot = (change.op == Some(Op::Added)).then(|| index.keys.find(change.key)).flatten();
        let Some(old) = slot.and_then(|slot| previous_keys.get(&slot)) else { return changes.write(*change) };
        json.clear();
        write_string(index.keys.get(*old), &mut json);
        changes.write(Change { previous_key: Some(&json), ..*change })
    };
    backlog.for_each_batch(|batch| batch.iter().try_for_each(&mut send_one))
}
