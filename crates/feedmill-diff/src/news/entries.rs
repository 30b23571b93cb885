//! Decides which stored entry each item of a news feed is.
//!
//! Feeds repeat and regenerate their guids, so an item cannot be judged alone. New items wait until the
//! whole feed is read, and are then matched from the surest evidence to the weakest.

use std::collections::{HashMap, HashSet};

use feedmill_read::{EntryHashes, MAX_KEY_BYTES, Record, table_memory};
use feedmill_spool::{Spool, SpoolDir};
use twox_hash::XxHash3_64;

use crate::Result;
use crate::matching::matcher::Presence;
use crate::matching::parsed_record::ParsedRecord;
use crate::snapshot::Index;
use crate::snapshot::tables::raw_table::RawHash;
use crate::snapshot::tables::slot_table::Slot;

/// What a stored entry that has an item's id takes in the lists that match by id, and in the three tables.
const BYTES_PER_SAME_ID: usize = 200;
const SAME_ID_TABLE_BYTES: usize = 64 + 72 + 56;
/// What an unlisted entry takes in the lists that match across ids, and what an item takes in the table.
const BYTES_PER_CANDIDATE: usize = 160;
const EVIDENCE_TABLE_BYTES: usize = size_of::<([u64; 3], Vec<Slot>)>();
/// What the allocator adds to an item's two allocations.
const ITEM_OVERHEAD: usize = 40;

/// Picks the values that an item must share with a stored entry to match it. A value of 0 is absent and
/// matches nothing, so unused positions hold 1.
type Evidence = fn(&EntryHashes) -> [u64; 3];

/// The ways to match an item with an entry of the same id, surest first. Each applies only if it fits
/// exactly one item and one entry.
const WITHIN_ID: [Evidence; 8] = [
    |hashes| [hashes.id, hashes.enclosure, hashes.title],
    |hashes| [hashes.id, hashes.published as u64, hashes.title],
    |hashes| [hashes.id, hashes.enclosure, 1],
    |hashes| [hashes.id, hashes.title, 1],
    |hashes| [hashes.id, hashes.link, 1],
    |hashes| [hashes.id, hashes.text, 1],
    |hashes| [hashes.id, hashes.published as u64, 1],
    |hashes| [hashes.id, 1, 1],
];

/// What else must hold before evidence counts.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    /// No other entry has the enclosure.
    OwnFile,
    /// Entries with other values match at the same time, as in a move. By itself, this may be a repeated bulletin.
    Others,
}

/// How many different values must match at once for [`Needs::Others`].
const MIN_MOVED: usize = 3;

/// The ways to match an item with an entry of another id, surest first. No title, date or enclosure is enough by itself.
const ACROSS_IDS: [(Evidence, Needs); 9] = [
    (|it| [it.enclosure, or_absent(it.title), or_absent(it.published as u64)], Needs::Nothing),
    (|it| [media(it), or_absent(it.title), or_absent(it.published as u64)], Needs::Nothing),
    (|it| [it.title, it.published as u64, it.text], Needs::Nothing),
    (|it| [it.title, it.published as u64, 1], Needs::Nothing),
    (|it| [or_absent(it.title), it.published as u64, it.text], Needs::Nothing),
    (|it| [it.enclosure, or_absent(it.title), or_absent(it.text)], Needs::OwnFile),
    (|it| [media(it), or_absent(it.title), or_absent(it.text)], Needs::OwnFile),
    (|it| [media(it), it.published as u64, 1], Needs::OwnFile),
    (|it| [it.title, or_absent(it.published as u64), it.text], Needs::Others),
];

/// An item whose raw bytes are new, waiting to be matched.
pub struct Item {
    key: String,
    raw: RawHash,
    content: u64,
    record: Record,
    hashes: EntryHashes,
    /// The offset and length of the item's body in the spool.
    body: (u64, usize),
    /// The stored entry that the item was matched with.
    pub slot: Option<Slot>,
}

pub struct Entries {
    items: Vec<Item>,
    /// The entry hashes and content hash of every item so far. Only an exact copy counts as a duplicate.
    listed: HashSet<(EntryHashes, u64)>,
    spool: Spool,
    /// The length of all the items' keys.
    key_bytes: usize,
}

impl Entries {
    pub fn new(dir: &SpoolDir) -> Entries {
        Entries { items: Vec::new(), listed: HashSet::new(), spool: Spool::new(dir), key_bytes: 0 }
    }

    /// How many items are waiting, and the length of all their keys.
    pub fn waiting(&self) -> (usize, usize) {
        (self.items.len(), self.key_bytes)
    }

    /// The memory of the items once `listed` more are noted, of which `parsed` have keys of `key_bytes`.
    pub fn memory(&self, listed: usize, parsed: usize, key_bytes: usize) -> usize {
        // An item's hashes are in its record too, and are copied into the index.
        let item = size_of::<Item>() + 2 * size_of::<EntryHashes>() + ITEM_OVERHEAD;
        let table =
            table_memory(self.listed.len(), self.listed.len() + listed, size_of::<(EntryHashes, u64)>());
        (self.items.len() + parsed) * item + self.key_bytes + key_bytes + table
    }

    /// The memory of the tables that `resolve` matches the items by.
    pub fn matching_memory(&self, index: &Index) -> usize {
        if self.items.is_empty() || index.entries.is_empty() {
            return 0;
        }
        let ids: HashSet<u64> = self.items.iter().map(|item| item.hashes.id).collect();
        let same_id = index.live().filter(|(slot, _)| ids.contains(&index.entry_hashes(*slot).id)).count();
        let by_id = same_id * BYTES_PER_SAME_ID + table_memory(1, same_id, SAME_ID_TABLE_BYTES);
        let candidates = index.entries.len().saturating_sub(self.listed.len() - self.items.len());
        let placeholders = table_memory(1, index.entries.len() + self.listed.len(), size_of::<(bool, u64)>());
        let regenerated = table_memory(1, self.items.len(), EVIDENCE_TABLE_BYTES)
            + candidates * BYTES_PER_CANDIDATE
            + placeholders;
        table_memory(1, ids.len(), size_of::<u64>()) + by_id.max(regenerated)
    }

    /// Notes an item that was recognised by its raw bytes. Returns false if an earlier item is a copy of it.
    pub fn add_recognised(&mut self, slot: Slot, index: &Index) -> bool {
        self.listed.insert((index.entry_hashes(slot), index.content(slot)))
    }

    /// Sets a parsed item aside until `resolve`. Returns false if an earlier item is a copy of it.
    pub fn add_parsed(&mut self, key: &str, parsed: ParsedRecord) -> Result<bool> {
        let ParsedRecord { raw, content, record, body } = parsed;
        let hashes = record.entry_hashes.as_deref().copied().unwrap_or_default();
        if !self.listed.insert((hashes, content)) {
            return Ok(false);
        }
        let body = (self.spool.append(body)?, body.len());
        self.key_bytes += key.len();
        self.items.push(Item {
            key: key.to_owned(),
            raw,
            content,
            record: record.clone(),
            hashes,
            body,
            slot: None,
        });
        Ok(true)
    }

    /// Matches the waiting items with stored entries.
    pub fn resolve(&mut self, index: &Index, presence: &mut Presence) {
        if !self.items.is_empty() && index.live().next().is_some() {
            self.match_by_id(index, presence);
            self.match_across_ids(index, presence);
        }
    }

    /// Visits the waiting items in feed order.
    pub fn for_each(self, mut visit: impl FnMut(&Item, ParsedRecord) -> Result<()>) -> Result<()> {
        let mut body = Vec::new();
        for item in &self.items {
            body.resize(item.body.1, 0);
            self.spool.read_exact_at(&mut body, item.body.0)?;
            visit(
                item,
                ParsedRecord { raw: item.raw, content: item.content, record: &item.record, body: &body },
            )?;
        }
        Ok(())
    }

    fn match_by_id(&mut self, index: &Index, presence: &mut Presence) {
        let ids: HashSet<u64> = self.items.iter().map(|item| item.hashes.id).collect();
        let stored = index.live().map(|(slot, entry)| (slot, index.entry_hashes(slot), *entry));
        let stored: Vec<_> = stored.filter(|(_, hashes, _)| ids.contains(&hashes.id)).collect();

        let exact: HashMap<_, _> =
            stored.iter().map(|(slot, hashes, _)| ((*hashes, index.content(*slot)), *slot)).collect();
        for item in &mut self.items {
            item.slot =
                exact.get(&(item.hashes, item.content)).copied().filter(|slot| presence.mark_listed(*slot));
        }
        // Items and entries whose entry hashes are all equal cannot be told apart, so they are paired in
        // order.
        let mut twins: HashMap<EntryHashes, Vec<Slot>> = HashMap::new();
        for (slot, hashes, _) in stored.iter().rev().filter(|(slot, ..)| !presence.is_listed(*slot)) {
            twins.entry(*hashes).or_default().push(*slot);
        }
        for item in self.items.iter_mut().filter(|item| item.slot.is_none()) {
            item.slot =
                twins.get_mut(&item.hashes).and_then(Vec::pop).filter(|slot| presence.mark_listed(*slot));
        }

        for evidence in WITHIN_ID {
            let mut fitting: HashMap<[u64; 3], (Vec<_>, usize)> = HashMap::new();
            stored.iter().for_each(|entry| fitting.entry(evidence(&entry.1)).or_default().0.push(entry));
            for (hashes, _) in &self.listed {
                fitting.entry(evidence(hashes)).and_modify(|(_, items)| *items += 1);
            }
            for item in self.items.iter_mut().filter(|item| item.slot.is_none()) {
                let values = evidence(&item.hashes);
                if let Some((entries, 1)) = fitting.get(&values).filter(|_| !values.contains(&0))
                    && let [(slot, hashes, _)] = entries[..]
                    && !(index.missed(*slot) != 0 && is_another(hashes, &item.hashes))
                    && !shares_only_a_placeholder(hashes, &item.hashes)
                    && presence.mark_listed(*slot)
                {
                    item.slot = Some(*slot);
                }
            }
        }
    }

    /// Matches each item whose id is new with an entry that the feed no longer lists. A publisher may regenerate its
    /// guids, sign its enclosures anew, or move to a host that changes both.
    fn match_across_ids(&mut self, index: &Index, presence: &mut Presence) {
        if self.items.iter().all(|item| item.slot.is_some()) {
            return;
        }
        let unlisted = index.live().filter(|(slot, _)| !presence.is_listed(*slot));
        let mut candidates: Vec<_> = unlisted.map(|(slot, _)| (slot, index.entry_hashes(slot))).collect();
        // Where several fit, those that the feed listed last come first.
        candidates.sort_by_key(|(slot, _)| {
            std::cmp::Reverse(Some(index.missed(*slot)).filter(|it| *it != 0).unwrap_or(i64::MAX))
        });
        let stored = index.live().map(|(slot, _)| index.entry_hashes(slot));
        let placeholders = placeholders(stored, self.listed.iter().map(|(hashes, _)| *hashes));
        for (evidence, needs) in ACROSS_IDS {
            let usable = |hashes: &EntryHashes| {
                let is_shared = needs == Needs::OwnFile && placeholders.contains(&hashes.media);
                Some(evidence(hashes)).filter(|values| !values.contains(&0) && !is_shared)
            };
            let unmatched = self.items.iter().filter(|item| item.slot.is_none());
            let mut fitting: HashMap<_, Vec<Slot>> = unmatched
                .filter_map(|item| usable(&item.hashes))
                .map(|values| (values, Vec::new()))
                .collect();
            for (slot, hashes) in candidates.iter().rev().filter(|(slot, _)| !presence.is_listed(*slot)) {
                usable(hashes)
                    .and_then(|values| fitting.get_mut(&values))
                    .into_iter()
                    .for_each(|slots| slots.push(*slot));
            }
            if needs == Needs::Others
                && fitting.values().filter(|slots| !slots.is_empty()).count() < MIN_MOVED
            {
                continue;
            }
            for item in self.items.iter_mut().filter(|item| item.slot.is_none()) {
                let slot = usable(&item.hashes).and_then(|values| fitting.get_mut(&values)?.pop());
                item.slot = slot.filter(|slot| presence.mark_listed(*slot));
            }
        }
    }
}

/// The enclosures that several of the stored entries have, or several of the listed ones.
fn placeholders(
    stored: impl Iterator<Item = EntryHashes>,
    listed: impl Iterator<Item = EntryHashes>,
) -> HashSet<u64> {
    let mut seen = HashSet::new();
    let all = stored.map(|hashes| (false, media(&hashes))).chain(listed.map(|hashes| (true, media(&hashes))));
    all.filter(|found| found.1 != 0 && !seen.insert(*found)).map(|(_, media)| media).collect()
}

fn media(hashes: &EntryHashes) -> u64 {
    if hashes.media == EntryHashes::NO_MEDIA { 0 } else { hashes.media }
}

/// A value that must be the same even where it is absent.
fn or_absent(value: u64) -> u64 {
    value.max(1)
}

/// Whether two entries without guids have an enclosure in common, and nothing else that tells.
fn shares_only_a_placeholder(a: &EntryHashes, b: &EntryHashes) -> bool {
    let has_other_date = a.published != b.published && a.published != 0 && b.published != 0;
    b.is_keyed_by_enclosure() && has_other_date && (a.title != b.title || a.text != b.text)
}

/// Whether an id that returns after an absence now belongs to a different entry.
fn is_another(a: &EntryHashes, b: &EntryHashes) -> bool {
    let differ = |a: u64, b: u64| a != b && a != 0 && b != 0;
    differ(a.title, b.title)
        && (a.enclosure == 0 || a.enclosure != b.enclosure)
        && (a.published == 0 || a.published != b.published)
        && (differ(a.enclosure, b.enclosure) || differ(a.published as u64, b.published as u64))
}

/// Returns the item's own key, with a suffix derived from the item if another entry already has that key.
pub fn free_key(item: &Item, index: &Index) -> String {
    let EntryHashes { enclosure, title, link, text, published, .. } = item.hashes;
    let hash = XxHash3_64::oneshot(
        [enclosure, title, link, text, published as u64].map(u64::to_le_bytes).as_flattened(),
    );
    let mut key = item.key.clone();
    let mut count = 0;
    while index.keys.find(&key).is_some() {
        // Later attempts start from the content hash, which differs between items with equal entry hashes.
        // Otherwise each such item would retry every suffix that is already taken.
        let suffix = if count == 0 { hash } else { item.content.wrapping_add(count) };
        let start = &item.key[..item.key.floor_char_boundary(MAX_KEY_BYTES - "#12345678".len())];
        key = format!("{start}#{:08x}", suffix as u32);
        count += 1;
    }
    key
}
