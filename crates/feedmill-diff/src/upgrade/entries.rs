//! Gives the news entries that Feedmill 0.1 stored the fields and the `media` hash that it lacked.

use feedmill_read::{EntryHashes, entry_of_record};
use serde_json::{Map, Value};
use twox_hash::XxHash3_64;

use crate::Result;
use crate::change::split_body;
use crate::snapshot::Snapshot;

/// The `media` that the log's reader gives an entry that was stored without one.
const NOT_STORED: u64 = 0;

pub fn complete(snapshot: &mut Snapshot) -> Result<()> {
    let index = &snapshot.index;
    let slots = index.live_slots();
    let is_incomplete = |hashes: EntryHashes| hashes != EntryHashes::default() && hashes.media == NOT_STORED;
    let mut slots: Vec<_> = slots.filter(|slot| is_incomplete(index.entry_hashes(*slot))).collect();
    snapshot.sort_by_location(&mut slots);
    snapshot.for_each_body(&slots, |snapshot, slot, body| {
        let (record, told) = split_body(body);
        let mut entry = fields(entry_of_record(record).as_deref());
        // What the app was told stays, so that a later change is described from its point of view.
        entry.extend(fields(told));
        let url = entry.get("enclosure").and_then(|enclosure| enclosure["url"].as_str());
        let media = url.map_or(EntryHashes::NO_MEDIA, EntryHashes::media_of);
        let hashes = EntryHashes { media, ..snapshot.index.entry_hashes(slot) };
        snapshot.index.set_entry_hashes(slot, hashes);

        let body = [record, b"\n", Value::Object(entry).to_string().as_bytes()].concat();
        snapshot.index.edit(slot).location = snapshot.write_body(&body)?;
        snapshot.index.set_content(
            slot,
            XxHash3_64::oneshot_with_seed(snapshot.head.seed, &body),
            body.len(),
        );
        Ok(())
    })
}

fn fields(entry: Option<&[u8]>) -> Map<String, Value> {
    entry.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
}
