//! Pages through a feed's held changes, or through those that a search finds.

use std::time::{Duration, Instant};

use feedmill_model::HoldScope;

use super::export::visit_held;
use crate::change::search::Search;
use crate::report::HeldTotals;
use crate::{Blocks, Change, ChangeWriter, Result, upgrade};

/// How many changes are passed over between two looks at the clock.
const CHANGES_PER_LOOK: usize = 1024;

/// Which held changes to list.
#[derive(Clone, Default)]
pub struct HeldQuery {
    /// Only the change of this record.
    pub key: Option<String>,
    /// Only those whose key, title, barcode or part number has this text.
    pub search: Option<String>,
    /// Only those that are held in this scope.
    pub scope: Option<HoldScope>,
    /// The version that `covered` counts up to.
    pub version: Option<i64>,
    /// The position in the whole list at which to start.
    pub start: usize,
    /// The most changes to give.
    pub limit: usize,
    /// When to answer with what has been found.
    pub deadline: Option<Instant>,
}

/// Some of a feed's held changes.
#[derive(Default)]
pub struct HeldPage {
    /// Each as JSON, with why it is held.
    pub changes: Vec<Vec<u8>>,
    /// The `start` that goes on from here, unless the list has ended.
    pub next: Option<usize>,
    /// The totals of the whole list.
    pub totals: HeldTotals,
    /// How many changes a decision at that version would cover.
    pub covered: u64,
}

impl HeldQuery {
    /// Reads the page. `hold_for` is the feed's.
    pub fn run(&self, head: &[u8], hold_for: Duration, blocks: &mut dyn Blocks) -> Result<HeldPage> {
        let list = upgrade::held_list(head, hold_for, blocks)?;
        let seen = list.groups.iter().filter(|group| self.version.is_none_or(|it| group.terms.version <= it));
        let covered = seen.map(|group| group.changes).sum();
        let mut page = HeldPage { totals: list.totals.clone(), covered, ..HeldPage::default() };
        let mut search = self.search.as_deref().map(Search::new);
        let mut visit = |position: usize, scope: HoldScope, change: Change<'_>| {
            let is_wanted = self.scope.is_none_or(|wanted| wanted == scope)
                && self.key.as_ref().is_none_or(|key| key == change.key)
                && search.as_mut().is_none_or(|search| search.finds(change.key, change.record));
            let is_overdue = position > self.start
                && position.is_multiple_of(CHANGES_PER_LOOK)
                && self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if is_overdue || is_wanted && page.changes.len() == self.limit {
                page.next = Some(position);
                return Ok(false);
            }
            if is_wanted {
                page.changes.write(change)?;
            }
            Ok(!is_wanted || self.key.is_none())
        };
        visit_held(&list, self.start, blocks, &mut visit)?;
        Ok(page)
    }
}
