//! Sums up the held changes in the feed's state, and tells the app when holds begin and end.

use feedmill_diff::Report;
use feedmill_model::{ChangeCause, ClearCause, Event, Hold, ScanHold, Time, Verdict};

use super::draft::Draft;
use crate::scan::snapshot::Changes;

impl Draft<'_> {
    /// Begins, renews or ends the hold of a whole scan. Returns whether it has ended.
    pub(super) fn note_verdict(&mut self, report: &mut Report, follows_settings: bool) -> bool {
        let hold = match std::mem::take(&mut report.verdict) {
            Verdict::Held(hold) => ScanHold { follows_settings, ..hold },
            Verdict::Passed => return self.settle_scan_hold(report, ClearCause::Recovered),
            Verdict::Released(cause) => return self.settle_scan_hold(report, cause),
        };
        if self.feed.state.scan_hold.as_ref().is_none_or(|earlier| !earlier.is_like(&hold)) {
            self.send(scan_held(&hold));
        }
        self.feed.state.scan_hold = Some(hold);
        report.lost_by_rekey = None;
        false
    }

    /// Ends the hold of a scan, unless some of its changes are still held. Returns whether it has ended.
    fn settle_scan_hold(&mut self, report: &Report, cause: ClearCause) -> bool {
        let Some(hold) = &mut self.feed.state.scan_hold else { return false };
        hold.changes = Some(report.held_in_scan);
        let ended = self.feed.state.scan_hold.take_if(|_| report.held_in_scan == 0);
        // A rekey that was given up must not allow a later one.
        self.feed.rekey_used |= ended.as_ref().is_some_and(|hold| hold.is_rekey);
        ended.map(|ScanHold { since, .. }| self.send(Event::ScanCleared { cause, since })).is_some()
    }

    /// Notes which removals and single records are held now.
    pub(super) fn note_held_keys(&mut self, report: Report) {
        let Report { hold, newly_held, released, record_hold, records_newly_held, records_released, .. } =
            report;
        // An approval without a version must cover what is listed, even if no message has announced it.
        if report.holds_new_values {
            self.feed.version = self.version;
        }
        match (std::mem::replace(&mut self.feed.state.hold, hold.clone()), hold) {
            (_, Some(hold)) if newly_held > 0 => self.send(self.removals_held(hold)),
            (Some(Hold { keys: held, sample: keys, .. }), None) => {
                let returned = held.saturating_sub(released);
                self.send(Event::RemovalsCleared { held, removed: released, returned, keys });
            }
            _ => {}
        }
        match (std::mem::replace(&mut self.feed.state.record_hold, record_hold.clone()), record_hold) {
            (_, Some(hold)) if records_newly_held > 0 => self.send(records_held(hold)),
            (Some(Hold { keys: held, sample: keys, .. }), None) => {
                self.send(Event::RecordsCleared { held, released: records_released, keys });
            }
            _ => {}
        }
    }

    pub(super) fn approve(&mut self, mut changes: Changes, version: i64, has_keys: bool) {
        let state = &mut self.feed.state;
        let has_sent = changes.report.stats.changes() > 0;
        if has_sent {
            (state.changed_at, state.stale) = (Some(self.now), false);
            self.reading.identity = changes.report.identity.take().or(self.reading.identity.take());
        }
        let (earlier, follows_settings) = match &mut state.scan_hold {
            Some(ScanHold { changes: Some(earlier), follows_settings, .. }) => (*earlier, *follows_settings),
            // A hold from an older release has no stored changes. The next scan sends them, and answers.
            Some(hold) => {
                if !has_keys {
                    hold.decide(version, true);
                }
                self.apply(changes, None);
                return;
            }
            None => {
                let rows_before = self.conclusion.outbox_rows.len();
                self.apply(changes, None);
                let is_answered = self.conclusion.outbox_rows.len() > rows_before;
                return self.answer_with_holds(is_answered);
            }
        };
        let is_partly_sent = (1..earlier).contains(&changes.report.held_in_scan);
        self.settle_scan_hold(&changes.report, ClearCause::Approved);
        self.apply(changes, follows_settings.then_some(ChangeCause::Settings));
        // An approval stores only the changes, so the next scan must read the body even if that is the same.
        if has_sent {
            self.distrust_cache();
        }
        if is_partly_sent {
            self.judge_rest_afresh();
        }
        self.report_finished(self.outcome());
    }

    /// Announces what is left of a held scan, and has the next scan come soon and read the feed.
    pub(super) fn judge_rest_afresh(&mut self) {
        self.feed.state.scan_hold.as_ref().map(scan_held).into_iter().for_each(|event| self.send(event));
        self.distrust_cache();
        self.bring_scan_forward();
    }

    pub(super) fn reject(&mut self, changes: Changes, version: i64, has_keys: bool) {
        let release_at = |hold: &Option<Hold>| -> Option<Time> { hold.as_ref()?.release_at };
        let state = &mut self.feed.state;
        let rows_before = self.conclusion.outbox_rows.len();
        let of_removals = release_at(&state.hold);
        let of_records = release_at(&state.record_hold);
        let is_rejected =
            !has_keys && state.scan_hold.as_mut().is_some_and(|hold| hold.decide(version, false));
        if state.scan_hold.as_ref().is_some_and(|hold| hold.changes.is_some()) {
            self.settle_scan_hold(&changes.report, ClearCause::Rejected);
        }
        self.apply(changes, None);
        let state = &self.feed.state;
        let events = [
            state.scan_hold.as_ref().filter(|_| is_rejected).map(scan_held),
            state.hold.clone().filter(|it| it.release_at != of_removals).map(|it| self.removals_held(it)),
            state.record_hold.clone().filter(|it| it.release_at != of_records).map(records_held),
        ];
        events.into_iter().flatten().for_each(|event| self.send(event));
        self.answer_with_holds(self.conclusion.outbox_rows.len() > rows_before);
    }

    /// Adopts the removal of every record, which also ends every hold.
    pub(super) fn empty(&mut self, mut changes: Changes) {
        changes.report.released = self.feed.state.hold.as_ref().map_or(0, |hold| hold.keys);
        self.settle_scan_hold(&changes.report, ClearCause::Expired);
        self.apply(changes, None);
        self.distrust_cache();
    }

    /// Even if there was nothing to decide, a command with a `request` expects an answer.
    fn answer_with_holds(&mut self, is_answered: bool) {
        if is_answered || self.requests.iter().all(Option::is_none) {
            return;
        }
        let state = &self.feed.state;
        let held = (state.hold.clone().map(|hold| self.removals_held(hold)))
            .or_else(|| state.scan_hold.as_ref().map(scan_held))
            .or_else(|| state.record_hold.clone().map(records_held));
        self.send(held.unwrap_or(Event::RemovalsCleared {
            held: 0,
            removed: 0,
            returned: 0,
            keys: Vec::new(),
        }));
    }

    fn removals_held(&self, hold: Hold) -> Event {
        let Hold { keys: held, since, release_at, sample: keys, .. } = hold;
        Event::RemovalsHeld { held, records: self.conclusion.scan.stats.records, keys, since, release_at }
    }
}

fn records_held(hold: Hold) -> Event {
    let Hold { keys: held, since, release_at, sample: keys, findings } = hold;
    Event::RecordsHeld { held, keys, findings, since, release_at }
}

fn scan_held(hold: &ScanHold) -> Event {
    Event::ScanHeld { findings: hold.plain_findings(), since: hold.since, release_at: hold.release_at() }
}
