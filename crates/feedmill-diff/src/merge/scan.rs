//! Merges what a scan, an approval or an expiry changes in a primary's own records.

use std::sync::Mutex;

use feedmill_model::Reason;
use feedmill_read::ReadSpec;
use feedmill_spool::Part;

use super::entries::Entries;
use super::entry::{Matches, Sent};
use super::merger::Merger;
use crate::context::meter::Meter;
use crate::holds::Doubts;
use crate::scan::{self, Pass, Previous};
use crate::snapshot::blocks::SharedBlocks;
use crate::snapshot::{Head, Keys, Snapshot};
use crate::{Blocks, ChangeBuffer, ChangeWriter, Context, JsonLines, Report, Result};

/// What every merge of one primary needs.
#[derive(Clone, Copy)]
pub struct Merging<'a> {
    /// The task's settings and resources.
    pub cx: &'a Context<'a>,
    /// The primary's reading settings, with its tests.
    pub read: &'a ReadSpec,
    /// The head of its merge snapshot, from the latest [`Report`] that had one.
    pub head: Option<&'a [u8]>,
}

/// What a task has done to the primary's own snapshot.
struct Own<'a> {
    /// Its head from before.
    head: Option<&'a [u8]>,
    changes: &'a JsonLines,
    work: Work<'a>,
}

#[derive(Clone, Copy)]
enum Work<'a> {
    Scan,
    /// A scan that is repeated for the guards.
    Rescan(&'a Doubts),
    Replay,
}

impl Merging<'_> {
    /// Does what [`scan`](crate::scan()) does, for a feed that has supplements or overrides.
    pub fn scan(
        self,
        part: Part,
        previous: Option<Previous>,
        unconditional: bool,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeBuffer,
    ) -> Result<Report> {
        let read = &self.read.deferring_tests();
        let pass = Pass::of_scan(self.cx, read, previous, unconditional);
        let mut doubts: Option<Doubts> = None;
        loop {
            let mut lines = JsonLines::new(self.cx.spool);
            // Even the records of a baseline have to be merged.
            let sending = Pass { is_baseline: false, ..pass };
            let mut report = scan::run(
                sending,
                part.try_clone()?,
                doubts.clone().unwrap_or_default(),
                blocks,
                &mut lines,
            )?;
            report.is_baseline = pass.is_baseline;
            let work = doubts.as_ref().map_or(Work::Scan, Work::Rescan);
            let own = Own { head: previous.map(|it| it.head), changes: &lines, work };
            doubts = Merging { read, ..self }.merge(own, &mut report, blocks, changes)?;
            if doubts.is_none() {
                return Ok(report);
            }
            // Guards see only the primary's own changes. The scan is repeated with the doubtful records dropped, so that
            // their removals can be held.
            changes.discard()?;
            blocks.discard()?;
        }
    }

    /// Returns what the guards have to know, if the scan must be repeated. Nothing that it has written counts then.
    fn merge(
        self,
        own: Own,
        report: &mut Report,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeWriter,
    ) -> Result<Option<Doubts>> {
        let Merging { cx, read, head } = self;
        let meter = &Meter::new(cx);
        let blocks = &Mutex::new(blocks);
        let (mut own_blocks, mut merge_blocks) = (SharedBlocks(blocks), SharedBlocks(blocks));
        let own_head = report.head.as_deref().or(own.head);
        let identity = own_head.map(Head::decode).transpose()?.and_then(|head| head.identity);
        let entries =
            Entries::new(Snapshot::by_key(head, cx.seed, Keys::Many, &mut merge_blocks, &|bytes| {
                meter.tables(bytes)
            })?);
        let absent = entries.state().absent;
        let changes = (!report.is_baseline).then_some(changes as _);
        let mut merger = Merger::new(meter, cx, read, identity.as_ref(), entries, changes);
        let is_held = report.verdict.hold().is_some();
        let is_rekey = report.lost_by_rekey.is_some() && (!is_held || !own.changes.is_empty());
        let affected = merge_changes(&mut merger, own.changes, is_rekey)?;

        let shape = Some(read.shape().fingerprint);
        let is_read = !is_held && !matches!(own.work, Work::Replay);
        let has_new_tests = is_read && merger.entries.state().shape != shape && report.reason == Reason::Scan;
        let may_doubt = is_read && matches!(own.work, Work::Scan);
        let mut unreadable = Vec::new();
        if has_new_tests || !affected.is_empty() || may_doubt && !merger.filtered_out.is_empty() {
            let mut snapshot = merger.load_own(own_head, Keys::Many, &mut own_blocks)?;
            let index = &snapshot.index;
            let mut slots = Vec::from_iter(affected.iter().filter_map(|key| index.keys.find(key)));
            slots.extend(index.live().filter(|_| has_new_tests).map(|(slot, _)| slot));
            if let Work::Rescan(doubts) = own.work {
                slots.retain(|slot| !doubts.dropped.contains(index.keys.get(*slot)));
            }
            merger.merge_stored(&mut snapshot, slots)?;
            let problems = |key: &str| Some(snapshot.index.entry(snapshot.index.keys.find(key)?).problems);
            let is_unreadable =
                |key: &&String| problems(key).is_some_and(|it| it.dropped_after_all().is_doubtful());
            unreadable.extend(merger.filtered_out.iter().filter(is_unreadable).cloned());
        }
        if may_doubt {
            let had =
                (report.stats.stored + report.stats.removed).saturating_sub(report.stats.added + absent);
            let removed = merger.stats.removed;
            let is_too_many = cx.spec.max_removed.percent < 100.0
                && removed > 0
                && (removed >= had || cx.spec.is_too_many(removed as usize, had as usize));
            if is_too_many || !unreadable.is_empty() {
                let dropped = if is_too_many { merger.filtered_out } else { unreadable };
                return Ok(Some(Doubts { dropped: dropped.into_iter().collect(), absent: absent as usize }));
            }
        }
        let has_dropped = matches!(own.work, Work::Rescan(doubts) if !doubts.dropped.is_empty());
        if is_read && !has_dropped {
            merger.entries.state_mut().shape = shape;
        }
        // A record that has left the snapshot for failing a test is stored again by the next reading, for a merge to find.
        let may_have_left = has_dropped || matches!(own.work, Work::Replay);
        report.merge.distrusts_cache = may_have_left && report.stats.removed > 0 && read.shape().has_tests();
        merger.save(report).map(|()| None)
    }
}

/// Runs `work` on a primary's own snapshot, whose head is `own_head`, and merges the changes that it writes.
pub fn merge_own(
    merging: Merging,
    own_head: &[u8],
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
    work: impl FnOnce(&mut dyn Blocks, &mut dyn ChangeWriter) -> Result<Report>,
) -> Result<Report> {
    let mut lines = JsonLines::new(merging.cx.spool);
    let mut report = work(blocks, &mut lines)?;
    let own = Own { head: Some(own_head), changes: &lines, work: Work::Replay };
    Merging { read: &merging.read.deferring_tests(), ..merging }.merge(own, &mut report, blocks, changes)?;
    Ok(report)
}

/// Returns the keys of the other records that gain or lose a supplement's row by these changes.
fn merge_changes(merger: &mut Merger, changes: &JsonLines, is_rekey: bool) -> Result<Vec<String>> {
    if is_rekey {
        merger.entries.edit_all(|_, entry| {
            entry.matches = Matches::default();
            entry.changed.clear();
            entry.sent = Sent::Own;
        })?;
    }
    let joins = merger.joins();
    let mut affected = Vec::new();
    if !joins.is_empty() {
        changes
            .for_each_batch(|batch| merger.index_joins(&joins, batch, |key| affected.push(key.to_owned())))?;
    }
    changes.for_each_batch(|batch| merger.merge(batch)).map(|()| affected)
}
