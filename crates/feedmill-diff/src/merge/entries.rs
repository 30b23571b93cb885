//! The entries of a merge snapshot, which are opened, changed and stored a batch at a time.

use std::collections::HashMap;

use feedmill_model::{Reason, Stats};

use super::entry::{Entry, Sent, Subject};
use crate::change::search::has_searched_field;
use crate::snapshot::Snapshot;
use crate::snapshot::block_header::corrupt;
use crate::snapshot::merge_state::{MergeState, Supplement, Tally};
use crate::snapshot::tables::slot_table::Slot;
use crate::{Report, Result};

/// How many entries a pass over all of them opens at once.
const BATCH: usize = 4096;
/// How many keys are kept as examples of a problem.
const SAMPLE_KEYS: usize = 5;
/// With more renamed records than this, a search merges every record before it looks at it.
const RENAMED_KEYS: usize = 256;

static NO_ENTRY: std::sync::LazyLock<Entry> = std::sync::LazyLock::new(Entry::default);

pub struct Entries<'a> {
    snapshot: Snapshot<'a>,
    open: Vec<Open>,
    /// The position in `open` of each name.
    positions: HashMap<String, usize>,
}

struct Open {
    name: String,
    slot: Option<Slot>,
    stored: Entry,
    edited: Option<Entry>,
}

impl<'a> Entries<'a> {
    pub fn new(snapshot: Snapshot<'a>) -> Entries<'a> {
        Entries { snapshot, open: Vec::new(), positions: HashMap::new() }
    }

    pub fn state(&self) -> &MergeState {
        &self.snapshot.head.merge
    }

    pub fn state_mut(&mut self) -> &mut MergeState {
        &mut self.snapshot.head.merge
    }

    pub fn memory(&self) -> usize {
        self.snapshot.index.memory(BATCH, 0) + self.snapshot.finish_memory(BATCH)
    }

    /// Reads the stored entries with these names. Only open ones can be seen and changed.
    pub fn open(&mut self, names: impl IntoIterator<Item = String>) -> Result<()> {
        let names = Vec::from_iter(names);
        self.snapshot.fetch(names.iter().map(String::as_str))?;
        let mut wanted = Vec::new();
        for name in names {
            let index = &self.snapshot.index;
            if let Some(slot) = index.keys.find(&name).filter(|_| !self.positions.contains_key(&name)) {
                wanted.extend(index.entry(slot).is_live().then_some((self.open.len(), slot)));
                self.add(name, Some(slot));
            }
        }
        wanted.sort_unstable_by_key(|(_, slot)| self.snapshot.index.entry(*slot).location);
        let (positions, slots): (Vec<_>, Vec<_>) = wanted.into_iter().unzip();
        let mut positions = positions.into_iter();
        self.snapshot.for_each_body(&slots, |_, _, body| {
            let entry = postcard::from_bytes(body).map_err(|_| corrupt("a merged record cannot be read"))?;
            positions.next().into_iter().zip([entry]).for_each(|(at, entry)| self.open[at].stored = entry);
            Ok(())
        })
    }

    pub fn get(&self, name: &str) -> &Entry {
        let open = self.positions.get(name).map(|position| &self.open[*position]);
        open.map_or(&NO_ENTRY, |open| open.edited.as_ref().unwrap_or(&open.stored))
    }

    pub fn edit(&mut self, name: &str) -> &mut Entry {
        let position = self.positions.get(name).copied().unwrap_or_else(|| self.add(name.to_owned(), None));
        let Open { stored, edited, .. } = &mut self.open[position];
        edited.get_or_insert_with(|| stored.clone())
    }

    fn add(&mut self, name: String, slot: Option<Slot>) -> usize {
        self.positions.insert(name.clone(), self.open.len());
        self.open.push(Open { name, slot, stored: Entry::default(), edited: None });
        self.open.len() - 1
    }

    /// Stores the entries that have changed, and closes all.
    pub fn close(&mut self) -> Result<()> {
        self.positions.clear();
        let snapshot = &mut self.snapshot;
        let mut body = Vec::new();
        for Open { name, slot, stored, edited } in self.open.drain(..) {
            let Some(entry) = edited.filter(|edited| *edited != stored) else { continue };
            let subject = Subject::parse(&name);
            count(&mut snapshot.head.merge, subject, &stored, &entry);
            if !entry.is_needed(subject) {
                slot.into_iter().for_each(|slot| snapshot.index.edit(slot).is_gone = true);
                continue;
            }
            body.clear();
            body = postcard::to_extend(&entry, body).expect("an entry has only plain values");
            let location = snapshot.write_body(&body)?;
            let slot = slot.unwrap_or_else(|| snapshot.index.add(&name));
            let indexed = snapshot.index.edit(slot);
            indexed.location = location;
            indexed.is_gone = false;
        }
        // The next batch may read them again.
        snapshot.store_bodies()
    }

    /// Lets `edit` change every entry.
    pub fn edit_all(&mut self, mut edit: impl FnMut(Subject, &mut Entry)) -> Result<()> {
        for batch in self.snapshot.live_by_location().chunks(BATCH) {
            let names =
                Vec::from_iter(batch.iter().map(|slot| self.snapshot.index.keys.get(*slot).to_owned()));
            self.open(names.iter().cloned())?;
            names.iter().for_each(|name| edit(Subject::parse(name), self.edit(name)));
            self.close()?;
        }
        Ok(())
    }

    /// Returns the new head, if it has changed, and the ids of the blocks to delete.
    pub fn save(self) -> Result<(Option<Vec<u8>>, Vec<u64>)> {
        let mut report = Report::new(Reason::Scan, Stats::default());
        self.snapshot.save(&mut report)?;
        Ok((report.head, report.dropped))
    }
}

/// Brings the totals up to date with the change of one entry.
fn count(state: &mut MergeState, subject: Subject, old: &Entry, new: &Entry) {
    let is_absent = |entry: &Entry| u64::from(entry.sent == Sent::Absent);
    state.absent = (state.absent + is_absent(new)).saturating_sub(is_absent(old));
    if old.sent != new.sent {
        let is_renamed =
            |entry: &Entry| matches!(&entry.sent, Sent::Patched(it) if has_searched_field(it.as_bytes()));
        match [old, new].map(is_renamed) {
            [false, true] => state.renamed.add(subject.value, RENAMED_KEYS),
            [true, false] => state.renamed.remove(subject.value),
            _ => {}
        }
    }
    for supplement in state.supplements.values_mut() {
        let matches = |entry: &Entry| entry.row(supplement.no).map(|_| entry.matches.count.min(2));
        let [before, after] = [old, new].map(matches);
        if before != after {
            tally(supplement, before).into_iter().for_each(|tally| tally.remove(subject.value));
            tally(supplement, after).into_iter().for_each(|tally| tally.add(subject.value, SAMPLE_KEYS));
        }
    }
}

fn tally(supplement: &mut Supplement, matches: Option<u64>) -> Option<&mut Tally> {
    match matches? {
        0 => Some(&mut supplement.unmatched),
        1 => None,
        _ => Some(&mut supplement.ambiguous),
    }
}
