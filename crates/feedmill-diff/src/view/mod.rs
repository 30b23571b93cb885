//! Shows a feed's records as the app has them, or had them at an earlier time.

mod export;
mod held;
mod past;

use std::collections::HashSet;
use std::ops::Range;

use feedmill_model::Error;

pub use self::export::{Only, export, export_page};
use self::export::{export_found, export_in_order};
pub use self::held::{HeldPage, HeldQuery};
pub use self::past::{Undo, write_for_history};
use crate::change::search::Search;
use crate::merge::with_sent_records;
use crate::snapshot::Head;
use crate::{Blocks, Change, ChangeWriter, Result};

/// Which records to show.
pub struct View {
    /// All of them, one, or those that are held.
    pub only: Only,
    /// Only those whose key, title, barcode or part number has this text.
    pub search: Option<String>,
    /// The changes to take back.
    pub undo: Option<Undo>,
    /// The positions among all records that a search looks at.
    pub within: Option<Range<usize>>,
    /// Only those at these positions among the rest.
    pub page: Option<Range<usize>>,
}

impl View {
    /// Writes the records as changes without an operation. `merge_head` is that of the feed's merge snapshot.
    pub fn write(
        self,
        head: &[u8],
        merge_head: Option<&[u8]>,
        blocks: &mut dyn Blocks,
        records: &mut dyn ChangeWriter,
    ) -> Result<()> {
        let View { only, search, undo, within, page } = self;
        let is_plain = merge_head.is_none() && search.is_none() && undo.is_none();
        if is_plain || matches!(only, Only::Held | Only::HeldChanges(_)) {
            return match page {
                Some(page) => export_page(head, only, page, blocks, records),
                None => export(head, only, blocks, records),
            };
        }
        let is_one_key = matches!(only, Only::Key(_));
        let merge = merge_head.map(Head::decode).transpose()?.map(|it| it.merge).unwrap_or_default();
        // Unless a record is left out, each has its position in the feed's own snapshot, so those before a page are not read.
        let has_own_positions = search.is_none() && undo.is_none() && within.is_none() && merge.absent == 0;
        let (within, page) = if has_own_positions { (page, None) } else { (within, page) };
        // A search may read every record, which is far quicker in the order of their blocks.
        let is_in_order = page.is_some() && !is_one_key && search.is_none();
        // A merged record can match only if the feed's own does, or if the merge has renamed it. While the head lists
        // all the renamed keys, the others can be ruled out before they are merged.
        let renamed = merge.renamed;
        let can_sift = !is_one_key && undo.is_none() && renamed.count == renamed.samples.len() as u64;
        let renamed = &HashSet::<_>::from_iter(renamed.samples);
        let page = page.unwrap_or(0..usize::MAX);
        let mut filter =
            Filter { undo, search: search.as_deref().map(Search::new), page, position: 0, records };
        let written = with_sent_records(merge_head, is_one_key, blocks, &mut filter, |blocks, own| {
            match (&search, within) {
                (Some(text), within) if can_sift => export_found(head, within, text, renamed, blocks, own),
                (_, Some(positions)) => export_page(head, only, positions, blocks, own),
                _ if is_in_order => export_in_order(head, blocks, own),
                _ => export(head, only, blocks, own),
            }
        });
        let written = written.and_then(|_| {
            let mut removed = filter.undo.take().map(Undo::into_removed).unwrap_or_default().into_iter();
            removed.try_for_each(|(key, record)| filter.write(Change::exported(&key, &record)))
        });
        written.or_else(|error| if filter.is_full() { Ok(()) } else { Err(error) })
    }
}

/// A number of records that the snapshot with this head does not exceed.
pub fn most_records(head: &[u8]) -> Result<u64> {
    let log = Head::decode(head)?.log;
    Ok(if log.slots > 0 { log.slots } else { log.items })
}

struct Filter<'a> {
    undo: Option<Undo>,
    search: Option<Search>,
    page: Range<usize>,
    position: usize,
    records: &'a mut dyn ChangeWriter,
}

impl Filter<'_> {
    fn is_full(&self) -> bool {
        self.position >= self.page.end
    }
}

impl ChangeWriter for Filter<'_> {
    /// It stops the export with an error once the page is full.
    fn write(&mut self, current: Change<'_>) -> Result<()> {
        let record = match &self.undo {
            Some(undo) => undo.earlier(current.key, current.record),
            None => Some(current.record.into()),
        };
        let Some(record) =
            record.filter(|record| self.search.as_mut().is_none_or(|it| it.finds(current.key, record)))
        else {
            return Ok(());
        };
        if self.page.contains(&self.position) {
            self.records.write(Change { record: &record, ..current })?;
        }
        self.position += 1;
        if self.is_full() { Err(Error::cancelled()) } else { Ok(()) }
    }
}
