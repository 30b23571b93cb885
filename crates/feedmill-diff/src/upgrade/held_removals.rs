//! Moves the held removals that format 1 marked in its index to the list of held changes.

use std::collections::HashSet;
use std::time::Duration;

use feedmill_model::{HoldScope, Mode, Span, Time};
use serde::Deserialize;

use crate::holds::{HeldChange, ListWriter, REMOVAL_GUARD, cause_of_key, content_of};
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Snapshot, Terms};
use crate::{Change, Op, Result, Why};

/// Times the removals that one scan began to hold.
#[derive(Clone, Copy, Deserialize)]
pub struct RemovalClock {
    version: i64,
    since: Time,
    /// Whether `reject` has ruled out a release by time.
    #[serde(default)]
    is_rejected: bool,
}

/// `hold_for` is the feed's.
pub fn move_to_list(snapshot: &mut Snapshot, clocks: &[RemovalClock], hold_for: Duration) -> Result<()> {
    if clocks.is_empty() {
        return Ok(());
    }
    let seed = snapshot.head.seed;
    let index = &snapshot.index;
    let clock = |missed: i64| clocks.binary_search_by_key(&missed, |clock| clock.version).ok();
    let slots: Vec<Slot> = index.live_slots().filter(|it| clock(index.missed(*it)).is_some()).collect();
    let is_timed = slots.len() * 2 <= index.live().count();
    let mode = snapshot.head.identity.as_ref().map(|identity| identity.mode);
    // An entry that the feed still lists, and that a rule drops, has not been withdrawn by its publisher.
    let dropped = index.kept().filter(|(_, entry)| mode == Some(Mode::Rolling) && entry.is_dropped());
    let dropped: HashSet<String> = dropped.map(|(slot, _)| index.keys.get(slot).to_owned()).collect();

    let mut writer = ListWriter::new(&snapshot.head.held);
    let mut json = Vec::new();
    snapshot.for_each_body(&slots, |snapshot, slot, body| {
        let Some(clock) = clock(snapshot.index.missed(slot)).map(|at| clocks[at]) else { return Ok(()) };
        let key = snapshot.index.keys.get(slot);
        let why = (mode == Some(Mode::Rolling) && !dropped.contains(key)).then_some(Why::Withdrawn);
        let change = Change { why, ..Change::new(Op::Removed, key, body) };
        json.clear();
        change.write_json(&mut json);
        let cause = cause_of_key(seed, &change);
        let content = content_of(seed, &change);
        let terms = Terms {
            scope: HoldScope::Removals,
            finding: REMOVAL_GUARD.clone(),
            is_counted: true,
            version: clock.version,
            since: clock.since,
            hold_for: is_timed.then_some(Span(hold_for)),
            is_rejected: clock.is_rejected,
            is_pinned: false,
        };
        writer.add(
            key,
            HeldChange { json: &json, cause, content, former: &[], entry_hashes: None },
            &terms,
            snapshot.blocks,
        )
    })?;
    snapshot.head.held = writer.finish(snapshot.blocks, &mut snapshot.dropped)?;
    snapshot.head.held.mode = mode;
    Ok(())
}
