//! Counts the pages of a walk, and tells from the totals that they state whether it has reached its end.

use std::collections::HashSet;

use feedmill_diff::Page;
use feedmill_model::{Code, Error};
use feedmill_spool::WalkCounts;

#[derive(Default)]
pub struct Tally {
    pub counts: WalkCounts,
    pub text_bytes: u64,
    /// The number of records and the hash of the keys of the last page that had any.
    pub last_keys: Option<(u64, u64)>,
    /// How many pages in a row have had no records.
    pub empty_pages: u64,
    /// The hashes of the records so far, if there is a total to compare their number with.
    seen: HashSet<u64>,
    /// The number of pages that the latest one stated for sure, and the one that it may have stated.
    stated_pages: Option<u64>,
    possible_pages: Option<u64>,
    says_last: bool,
}

impl Tally {
    /// Counts a page. One that `is_repeat` of the page before only marks the end.
    pub fn add(&mut self, page: &Page, is_repeat: bool) {
        let is_empty = page.records == 0 && !page.is_workbook;
        self.empty_pages = if is_empty { self.empty_pages + 1 } else { 0 };
        // Past the end, many APIs count nothing at all.
        if is_repeat || is_empty && self.counts.pages > 0 {
            return;
        }
        let counts = &mut self.counts;
        counts.total = page.total.or(counts.total);
        counts.pages += 1;
        counts.records += page.records;
        counts.page_size = counts.page_size.max(page.records);
        counts.ends_short = page.records < counts.page_size;
        if counts.total.is_some() {
            counts.repeats += page.hashes.iter().filter(|hash| !self.seen.insert(**hash)).count() as u64;
        }
        self.text_bytes += page.text_bytes;
        self.last_keys = Some((page.records, page.keys));
        self.stated_pages = page.pages;
        self.possible_pages = page.possible_pages;
        self.says_last = page.seems_more == Some(false);
    }

    /// How many records the total still promises.
    pub fn remaining(&self) -> u64 {
        self.counts.total.unwrap_or(0).saturating_sub(self.counts.records)
    }

    /// Whether the pages have said that there are no more. A total may be capped, stale or that of one page, so
    /// this alone only excuses an error for the next page.
    pub fn is_at_stated_end(&self) -> bool {
        let WalkCounts { pages, records, total, page_size, .. } = self.counts;
        let is_of_all_pages = |total: u64| total > page_size || total == records;
        self.says_last
            || self.possible_pages == Some(pages)
            || total.is_some_and(|total| records >= total && is_of_all_pages(total))
    }

    /// Whether a short page has just met the total exactly, so that there is no need to ask for another.
    pub fn is_surely_at_end(&self) -> bool {
        let WalkCounts { pages, records, repeats, total, ends_short, .. } = self.counts;
        let is_met = total.map_or(self.stated_pages == Some(pages), |total| total == records && repeats == 0);
        ends_short && is_met
    }

    /// Fails if a walk that has ended after this many `requests` is below a count that leaves no doubt.
    pub fn check_end(&self, requests: u64, is_total_named: bool) -> Result<(), Error> {
        let WalkCounts { pages, records, total, .. } = self.counts;
        // An empty page counts only if the walk went on after it.
        let read = requests - self.empty_pages.min(requests - pages);
        let cause = match (total, self.stated_pages) {
            (Some(total), _) if is_total_named && records < total => {
                format!("the pages ended after {records} of {total} records")
            }
            (total, Some(stated)) if read < stated && total.is_none_or(|total| total < records) => {
                format!("the pages ended after {read} of {stated}")
            }
            _ => return Ok(()),
        };
        Err(Error::new(Code::Truncated, cause)
            .hint("the next scan tries again; if it persists, check `pages`"))
    }
}

/// The counts of a feed whose sources have been walked one after the other.
pub fn combined(earlier: Option<WalkCounts>, later: WalkCounts) -> WalkCounts {
    let Some(earlier) = earlier else { return later };
    // One source's extra records must not make up for what another lacks.
    let total = |counts: WalkCounts| counts.total.unwrap_or(0).max(counts.records - counts.repeats);
    let shorter = if total(earlier) > earlier.records { earlier } else { later };
    WalkCounts {
        pages: earlier.pages + later.pages,
        records: earlier.records + later.records,
        repeats: earlier.repeats + later.repeats,
        total: earlier.total.or(later.total).map(|_| total(earlier).saturating_add(total(later))),
        ..shorter
    }
}
