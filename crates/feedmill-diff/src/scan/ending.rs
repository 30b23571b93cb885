//! The end of a pass, once the feed has been read: the guards' verdict, the removals, the holds and the next snapshot.

use feedmill_model::{ClearCause, Mode, ScanHold, Verdict};
use feedmill_read::Info;

use super::absent::Removals;
use super::backlog::{self, SCANS_WITH_BACKLOG};
use super::emit::Emitter;
use super::held::{describe_hold, is_unmentioned};
use crate::context::meter::Meter;
use crate::decisions::Waited;
use crate::guards::{KeyGuards, Pairs, Tripped};
use crate::holds::Expected;
use crate::matching::matcher::Presence;
use crate::news::info::{cadence, note_info};
use crate::snapshot::{BATCH_BODIES, Head, Index, Snapshot, Terms};
use crate::{Context, Report, Result};

/// What a removal takes in the lists of slots and their fates.
const BYTES_PER_REMOVAL: usize = 12;

pub enum Ended {
    Done(Box<Report>),
    /// The scan is held, and some of its changes have waited for long enough.
    PartlyDue(Box<Report>, Waited),
    /// What the pass expected was wrong, and all that it wrote must be discarded.
    Again(Expected),
    /// The pass has relied on runs, which cannot give the result. All that it wrote must be discarded.
    Unsifted,
}

/// The snapshot as a pass found it, to which a held scan goes back.
pub struct Untouched {
    pub head: Head,
    pub dropped: Vec<u64>,
}

/// What a pass has learned from reading the feed.
pub struct Ending<'a> {
    pub cx: &'a Context<'a>,
    pub expected: &'a Expected,
    /// The findings for which earlier scans are held.
    pub earlier: Option<&'a ScanHold>,
    pub mode: Mode,
    /// Whether every key that the scan did not see is known to be gone.
    pub is_whole: bool,
    pub presence: &'a Presence,
    pub keys: KeyGuards<'a>,
    /// The index that a rekey replaces.
    pub rekeyed: Option<Index>,
    /// It is present if the scan is expected to be held.
    pub untouched: Option<Untouched>,
    pub info: Option<Info>,
    pub report: Report,
}

impl Ending<'_> {
    pub fn run(mut self, meter: &Meter, mut snapshot: Snapshot, mut emitter: Emitter) -> Result<Ended> {
        let Ending { cx, expected, presence, mode, .. } = self;
        let mut removals = Removals::find(cx, &mut snapshot, presence, mode, &self.keys, &mut emitter);
        charge_for_finishing(meter, &snapshot, presence, &removals, &emitter)?;
        self.judge(&snapshot.head, &emitter, &mut removals);

        let findings = self.report.verdict.hold().map(ScanHold::plain_findings).unwrap_or_default();
        let is_as_expected = expected.has_findings(&findings);
        if is_as_expected {
            self.report.stats.removed = removals.emit(cx, &mut snapshot, presence, &mut emitter)?;
        } else {
            removals.only_pair(&mut snapshot, &mut emitter)?;
        }
        let previous_keys = emitter.pairs.take().map(Pairs::finish).unwrap_or_default();
        let backlog = emitter.gate.backlog.take();
        if !is_as_expected || backlog.is_none() && previous_keys != expected.previous_keys {
            return Ok(Ended::Again(Expected { findings, previous_keys, ..expected.clone() }));
        }
        if let Some(backlog) = backlog {
            backlog::send(&backlog, &previous_keys, &snapshot.index, emitter.gate.changes)?;
        }
        snapshot.head.backlog_scans = match previous_keys.is_empty() {
            true => snapshot.head.backlog_scans.saturating_sub(u8::from(emitter.added > 0)),
            false => SCANS_WITH_BACKLOG,
        };

        self.carry_over_holds(&removals, &mut snapshot, &mut emitter)?;
        let is_upgrade = emitter.is_upgrade();
        let dropped_before = snapshot.dropped.len();
        emitter.gate.close(mode, &mut snapshot, &mut self.report)?;
        self.report.lost_by_rekey = self.rekeyed.as_ref().map(|old| lost_keys(old, &snapshot.index));
        match self.untouched.take().filter(|_| matches!(self.report.verdict, Verdict::Held(_))) {
            Some(mut untouched) => {
                // Only the blocks of the earlier list of held changes go, since the index stays as it was.
                untouched.dropped.extend(snapshot.dropped.drain(dropped_before..));
                Ok(self.hold(snapshot, untouched))
            }
            None => self.save(snapshot, is_upgrade),
        }
    }

    /// Asks the guards for the scan's verdict.
    fn judge(&mut self, head: &Head, emitter: &Emitter, removals: &mut Removals) {
        let Ending { cx, keys, .. } = &*self;
        // The drafts that an upgrade removes are no loss.
        let drafts = if emitter.is_upgrade() { removals.left_out(self.presence) } else { 0 };
        let tripped: Vec<Tripped> = match &self.rekeyed {
            Some(_) => keys.shrunk(cx, head, keys.stored),
            None => (emitter.guards.iter().flat_map(|fields| fields.tripped(keys.stored, keys.read)))
                .chain(emitter.products.iter().flat_map(|products| products.tripped(keys.read)))
                .chain(keys.replaced())
                .chain(keys.shrunk(cx, head, removals.unguarded() - drafts))
                .collect(),
        };
        let counts_keys = tripped.iter().any(|(finding, _)| finding.on.counts_keys());
        let verdict = Verdict::new(tripped, self.earlier, cx.now, cx.version, self.expected.has_waited);
        match verdict {
            Verdict::Released(ClearCause::Approved) if counts_keys => removals.exempt(),
            Verdict::Released(_) if counts_keys && !keys.loses_over_half() => removals.exempt(),
            _ => {}
        }
        self.report.verdict = verdict;
    }

    /// Keeps the earlier held changes that this scan says nothing about, and sends those whose time is up.
    fn carry_over_holds(
        &mut self,
        removals: &Removals,
        snapshot: &mut Snapshot,
        emitter: &mut Emitter,
    ) -> Result<()> {
        let is_whole = self.is_whole && self.mode == Mode::Full;
        let is_unmentioned = |snapshot: &Snapshot, key: &str, terms: &Terms| {
            self.rekeyed.is_none()
                && is_unmentioned(&snapshot.index, key, terms, self.presence, removals, is_whole)
        };
        let waited = self.earlier.and_then(|hold| Waited::new(hold, self.cx.now, false));
        let has_waited = |terms: &Terms| waited.as_ref().is_some_and(|waited| waited.covers(terms));
        let report = &mut self.report;
        let sent_before = report.stats.changes();
        emitter.gate.carry_over(self.mode, is_unmentioned, has_waited, snapshot, report)?;
        if waited.is_some() && report.stats.changes() > sent_before && report.verdict == Verdict::Passed {
            report.verdict = Verdict::Released(ClearCause::Expired);
        }
        Ok(())
    }

    /// Ends a held scan, which stores its list of held changes and leaves the index alone.
    fn hold(self, mut snapshot: Snapshot, Untouched { mut head, dropped }: Untouched) -> Ended {
        let Ending { expected, mut report, .. } = self;
        let Verdict::Held(hold) = &mut report.verdict else { unreachable!("only a held scan ends here") };
        let waited = Waited::new(hold, self.cx.now, self.keys.loses_over_half());
        if waited.as_ref().is_some_and(|waited| waited.covers_all(&snapshot.head.held)) {
            return Ended::Again(Expected { findings: Vec::new(), has_waited: true, ..expected.clone() });
        }
        describe_hold(hold, self.earlier, &snapshot, &expected.previous_keys);
        hold.changes = Some(report.held_in_scan);
        hold.is_rekey = self.rekeyed.is_some();
        head.held = std::mem::take(&mut snapshot.head.held);
        head.held.identity = snapshot.head.identity.take();
        head.held.is_rekey = hold.is_rekey;
        head.outline = std::mem::take(&mut snapshot.head.outline);
        report.stats.stored = self.keys.stored;
        report.head = Some(head.encode());
        report.identity = head.identity;
        report.dropped = dropped;
        match waited {
            Some(waited) => Ended::PartlyDue(report.into(), waited),
            None => Ended::Done(report.into()),
        }
    }

    fn save(self, mut snapshot: Snapshot, is_upgrade: bool) -> Result<Ended> {
        let Ending { cx, info, mut report, .. } = self;
        match report.verdict {
            Verdict::Passed if report.released == 0 && self.rekeyed.is_none() && !is_upgrade => {
                self.keys.note_peak(cx, &mut snapshot.head, &report.stats)
            }
            // A fall that has been waited out is the feed's new size.
            _ => snapshot.head.peaks.clear(),
        }
        report.cadence = info.as_ref().map(|info| cadence(info, &snapshot.index));
        note_info(cx, info, &mut snapshot.head, &mut report);
        // The index may differ from the feed in a record that is held.
        snapshot.runs.take_if(|_| !snapshot.head.held.groups.is_empty());
        snapshot.save(&mut report)?;
        Ok(Ended::Done(report.into()))
    }
}

fn lost_keys(old: &Index, new: &Index) -> u64 {
    old.live().filter(|(slot, _)| new.keys.find(old.keys.get(*slot)).is_none()).count() as u64
}

/// Charges for the end of a pass. It reads the bodies of removals, and in a changed snapshot those of merged blocks.
fn charge_for_finishing(
    meter: &Meter,
    snapshot: &Snapshot,
    presence: &Presence,
    removals: &Removals,
    emitter: &Emitter,
) -> Result<()> {
    let is_changed = snapshot.index.entries.iter().any(|entry| entry.is_dirty);
    let bodies = if is_changed { presence.slots().take(BATCH_BODIES).count() } else { removals.len() };
    let lists = BYTES_PER_REMOVAL * removals.len()
        + emitter.pairs.as_ref().map_or(0, |pairs| pairs.memory(removals.len()));
    meter.tables(snapshot.index.memory(0, 0) + snapshot.finish_memory(bodies.min(BATCH_BODIES)) + lists)
}
