//! Loads a snapshot in any supported format, and gives it to the rest of the crate in the current one.
//!
//! Format 1 was written by Feedmill 0.1 and 0.2. The result of converting it is stored with the next save.

mod entries;
mod held_removals;

use std::time::Duration;

use feedmill_model::{Reason, Stats};
use serde::Deserialize;

use self::held_removals::RemovalClock;
use crate::snapshot::block_header::{self, FORMAT_VERSION};
use crate::snapshot::{Head, HeldList, Snapshot};
use crate::{Blocks, Report, Result};

/// The fields of `info` that Feedmill 0.1 reported, in the order in which it hashed them.
const INFO_FIELDS_OF_0_1: [&str; 11] = [
    "title",
    "description",
    "image",
    "author",
    "language",
    "explicit",
    "type",
    "complete",
    "guid",
    "link",
    "categories",
];

/// What a head of format 1 has besides the fields of [`Head`].
#[derive(Deserialize)]
struct Format1 {
    /// One clock for each scan whose removals are held, oldest first.
    #[serde(default)]
    clocks: Vec<RemovalClock>,
    /// Whether 0.1 reported the `info`. That version wrote no such flag.
    old_info: Option<bool>,
}

impl Format1 {
    /// It is `None` for a head in the current format.
    fn of(head: &[u8]) -> Result<Option<Format1>> {
        if block_header::version(head) == Some(FORMAT_VERSION) {
            return Ok(None);
        }
        block_header::decode_json(head).map(Some)
    }
}

/// `hold_for` is the feed's. Before each step, `charge` is told how much memory the index will then hold.
pub fn load<'a>(
    head: &[u8],
    hold_for: Duration,
    blocks: &'a mut dyn Blocks,
    charge: &dyn Fn(usize) -> Result<()>,
) -> Result<Snapshot<'a>> {
    let Some(old) = Format1::of(head)? else { return Snapshot::load(head, blocks, charge) };
    let mut snapshot = Snapshot::load(head, blocks, charge)?;
    charge(snapshot.index.list_memory() + snapshot.finish_memory(snapshot.index.entries.len()))?;
    held_removals::move_to_list(&mut snapshot, &old.clocks, hold_for)?;
    entries::complete(&mut snapshot)?;
    if old.old_info != Some(false) && snapshot.head.info != 0 {
        snapshot.head.info_fields = INFO_FIELDS_OF_0_1.map(str::to_owned).into();
    }
    // A held scan stores its head without its index, so the converted index must be in blocks already.
    let mut saved = Report::new(Reason::Scan, Stats::default());
    snapshot.save(&mut saved)?;
    let mut snapshot = Snapshot::load(saved.head.as_deref().unwrap_or(head), blocks, charge)?;
    snapshot.dropped = saved.dropped;
    snapshot.is_converted = true;
    Ok(snapshot)
}

/// The held changes of a snapshot. Its index is loaded only if they are still in there.
pub fn held_list(head: &[u8], hold_for: Duration, blocks: &mut dyn Blocks) -> Result<HeldList> {
    let Some(old) = Format1::of(head)?.filter(|old| !old.clocks.is_empty()) else {
        return Ok(Head::decode(head)?.held);
    };
    let mut snapshot = Snapshot::load(head, blocks, &|_| Ok(()))?;
    held_removals::move_to_list(&mut snapshot, &old.clocks, hold_for)?;
    Ok(snapshot.head.held)
}
