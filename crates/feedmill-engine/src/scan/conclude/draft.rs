//! What each kind of result means for a feed's state, and which messages it sends.

use feedmill_diff::merge_problems;
use feedmill_fetch::{FetchError, Validators};
use feedmill_model::{
    ChangeCause, Code, Error, Event, Identity, MaskedUrl, Message, MoveCause, Outcome, Reason, Stats, Time,
};
use feedmill_store::{Cache, Expiry, Failing, Feed, Move, NewOutboxRow, Reading, Request, Scan, Task};
use serde_json::Value;

use super::types::{Conclusion, Scanned, later_requests};
use crate::scan::plan::Plan;
use crate::scan::snapshot::{Changes, StagedPayload};
use crate::spec::reading_fingerprint;
use crate::timing::{self, pace};

/// How often a permanent redirect, or a 410, must be seen in a row before it is acted on.
const CONFIRMATIONS: u64 = 3;

/// A conclusion while it is being built.
pub struct Draft<'a> {
    pub feed: &'a mut Feed,
    pub reading: &'a mut Reading,
    pub conclusion: Conclusion,
    pub version: i64,
    pub now: Time,
    /// The `request` field of each command that the task answers.
    pub requests: Vec<Option<Value>>,
    pub random: &'a mut dyn FnMut() -> u128,
}

impl Draft<'_> {
    pub fn good_scan(&mut self, scanned: Scanned) -> Outcome {
        let Scanned { plan, validators, moved_to, max_age, body_hash, changes } = scanned;
        if let Some(failing) = self.feed.state.failing.take() {
            self.send(Event::FeedRecovered(failing.error));
        }
        self.track_move(&plan, moved_to);
        self.feed.schedule.class =
            timing::download_class(self.feed.schedule.class, &self.conclusion.scan.stats, None);
        let mut is_reported = !self.requests.is_empty();
        let earlier_reading = self.feed.state.cache.as_ref().map(|cache| cache.reading);
        let reading = earlier_reading.filter(|_| changes.is_none());
        let reading = reading.unwrap_or_else(|| reading_fingerprint(&self.feed.settings));
        let is_partly_sent =
            changes.as_ref().is_some_and(|it| it.report.verdict.hold().is_some() && !it.payloads.is_empty());
        if let Some(mut changes) = changes {
            is_reported |= self.note_reading(&mut changes);
            self.feed.state.revisit.update(changes.report.revisit);
            let follows_settings = earlier_reading.is_some_and(|earlier| earlier != reading)
                || self.feed.state.scan_hold.as_ref().is_some_and(|hold| hold.follows_settings);
            if changes.report.verdict.hold().is_some() {
                is_reported = !self.requests.is_empty();
                // Unless time has released a part of the scan, its counts are of what was not sent.
                if !is_partly_sent {
                    changes.report.stats = Stats { added: 0, updated: 0, removed: 0, ..changes.report.stats };
                }
            }
            is_reported |= self.note_verdict(&mut changes.report, follows_settings);
            if let Some(cadence) =
                changes.report.cadence.take().filter(|_| self.feed.settings.max_every.is_some())
            {
                let state = &mut self.feed.state;
                let added = changes.report.stats.added;
                pace::learn(&mut state.pace, cadence, state.good_at, self.conclusion.scan.at, added);
            }
            self.reading.identity = changes.report.identity.take();
            is_reported |= self.apply(*changes, follows_settings.then_some(ChangeCause::Settings));
        }

        let is_held = self.feed.state.scan_hold.is_some();
        let outcome = if body_hash.is_some() || is_held { self.outcome() } else { Outcome::NotModified };
        let Scan { at: started, stats, .. } = self.conclusion.scan;
        let state = &mut self.feed.state;
        let cache = plan.cache.unwrap_or_default();
        let earlier = state.cache.as_ref().filter(|_| body_hash.is_none());
        let downloaded_at = earlier.map_or(started, |cache| cache.downloaded_at);
        if let Some(body_hash) = body_hash.or(cache.body_hash) {
            let (Validators { etag, last_modified, issuer }, fingerprint) = (validators, cache.fingerprint);
            state.cache =
                Some(Cache { fingerprint, reading, etag, last_modified, issuer, body_hash, downloaded_at });
        }
        // A 304 may leave out a header that still applies.
        if self.feed.settings.max_every.is_some() && (max_age.is_some() || body_hash.is_some()) {
            state.pace.max_age = max_age.filter(|age| !age.is_zero()).map(pace::stated_span);
        }
        if !is_held || stats.changes() > 0 {
            state.good_at = Some(started);
        }
        if stats.changes() > 0 || state.changed_at.is_none() {
            state.changed_at = Some(started);
        }
        self.note_staleness();
        self.feed.schedule.due_at = timing::after_good_scan(self.feed, started, self.now);
        if is_partly_sent {
            self.judge_rest_afresh();
        }
        if is_reported {
            self.report_finished(outcome);
        }
        outcome
    }

    /// Takes the counts and problems of a body that was read. Returns whether the counts of problems have changed.
    fn note_reading(&mut self, changes: &mut Changes) -> bool {
        self.conclusion.scan.stats = self.conclusion.scan.stats.with_records_of(changes.report.stats);
        let earlier =
            std::mem::replace(&mut self.reading.problems, std::mem::take(&mut changes.report.problems));
        let counts = &self.reading.problems.counts;
        if !counts.is_empty() || !earlier.counts.is_empty() {
            self.conclusion.problem_list = Some(std::mem::take(&mut changes.problems));
        }
        earlier.counts != *counts
    }

    fn note_staleness(&mut self) {
        let started = self.conclusion.scan.at;
        let state = &mut self.feed.state;
        let changed_at = state.changed_at.or(state.failing.as_ref().map(|it| it.since)).unwrap_or(started);
        let is_stale =
            self.feed.settings.stale_after.is_some_and(|limit| started.since(changed_at) >= limit.0);
        if !std::mem::replace(&mut state.stale, is_stale) && is_stale {
            self.send(Event::FeedStale { changed_at });
        }
    }

    pub fn report_finished(&mut self, outcome: Outcome) {
        let key = key_setting(self.reading.identity.as_ref());
        let mut problems = self.reading.problems.clone();
        merge_problems(self.reading.merge_head.as_deref(), None, &mut problems);
        let problems = problems.samples;
        self.answer(&Event::ScanFinished { outcome, stats: self.conclusion.scan.stats, key, problems });
    }

    pub fn failed_scan(
        &mut self,
        failed: FetchError,
        expiry: Option<Expiry>,
        expired: Option<Box<Changes>>,
    ) -> Outcome {
        let code = failed.error.code;
        let before = self.feed.state.failing.take();
        self.feed.schedule.class =
            timing::download_class(self.feed.schedule.class, &self.conclusion.scan.stats, Some(code));
        let same_code = before.as_ref().filter(|before| before.error.code == code);
        let repeats = 1 + same_code.map_or(0, |before| before.repeats);
        let (since, scans) =
            before.map_or((self.conclusion.scan.at, 1), |before| (before.since, before.scans + 1));
        self.feed.state.failing =
            Some(Failing { error: failed.error.clone(), since, scans, repeats, expiry });
        self.feed.state.moving = None;
        let jitter = f64::from((self.random)() as u32) / f64::from(u32::MAX);
        self.feed.schedule.due_at = timing::after_failure(self.feed, &failed, scans, self.now, jitter);
        // The state of a damaged feed is not stored, so its earlier error says whether this one is a repeat.
        let is_new = if self.feed.faults.damage.is_some() {
            self.feed.faults.uncommitted != self.feed.faults.damage
        } else {
            repeats == 1
        };
        if is_new || !self.requests.is_empty() {
            self.answer(&Event::ScanFailed(failed.error.clone()));
        }
        // For the same reason, it would become stale anew with each scan.
        if self.feed.faults.damage.is_none() {
            self.note_staleness();
        }
        expired.into_iter().for_each(|changes| self.empty(*changes));
        if code == Code::Gone && repeats >= CONFIRMATIONS && !self.feed.paused {
            self.conclusion.pause = true;
            self.send(Event::FeedGone {});
        }
        self.conclusion.scan.error = Some(failed.error);
        Outcome::Failed
    }

    pub fn good_replay(&mut self, changes: Changes, request: Option<&Request>) -> Outcome {
        match request.map(|request| (request.task, request.keys.is_some())) {
            Some((Task::Approve(version), has_keys)) => self.approve(changes, version, has_keys),
            Some((Task::Reject(version), has_keys)) => self.reject(changes, version, has_keys),
            Some((Task::Empty, _)) => {
                self.empty(changes);
                // If a `put` keeps the feed after all, the app must get its records back soon.
                self.bring_scan_forward();
            }
            Some((task @ (Task::Merge | Task::Override), _)) => self.merged(changes, task),
            _ => {
                self.apply(changes, None);
                // A supplement sends no changes that could answer a command.
                if self.feed.settings.primary.is_some() && self.requests.iter().any(Option::is_some) {
                    self.report_finished(self.outcome());
                }
            }
        }
        self.outcome()
    }

    pub fn bring_scan_forward(&mut self) {
        self.feed.schedule.due_at = self.feed.schedule.due_at.map(|due_at| due_at.min(self.now));
    }

    /// Makes the next scan read the feed, even if it has not changed.
    pub fn distrust_cache(&mut self) {
        self.feed.state.cache.iter_mut().for_each(|cache| cache.fingerprint = 0);
    }

    pub fn failed_replay(&mut self, error: Error) -> Outcome {
        self.answer(&Event::CommandRejected(error.clone()));
        self.conclusion.scan.error = Some(error);
        Outcome::Failed
    }

    /// Counts how often in a row the feed has redirected permanently to `target`, and adopts the move in the end.
    fn track_move(&mut self, plan: &Plan, target: Option<MaskedUrl>) {
        let from = self.feed.settings.url();
        let state = &mut self.feed.state;
        let target = target.map(|target| target.with_variables_of(from));
        if plan.moved_to.is_none() {
            // The feed's own URL worked, so an adopted move stays only if that URL still leads there.
            state.moved.take_if(|moved| Some(&moved.to) != target.as_ref() || !moved.is_from(from));
        }
        let earlier = state.moving.take();
        let Some(to) = target.filter(|to| state.moved.as_ref().is_none_or(|moved| moved.to != *to)) else {
            return;
        };
        let earlier = earlier.filter(|earlier| earlier.is_from(from) && earlier.to == to);
        let seen = 1 + earlier.map_or(0, |earlier| earlier.seen);
        let found = Some(Move::new(from, to.clone(), seen));
        if seen < CONFIRMATIONS {
            state.moving = found;
        } else {
            state.moved = found;
            // The message is stored in the outbox, so it too names a variable and not its value.
            let url = to.template().map_or_else(|| to.clone(), MaskedUrl::from);
            self.send(Event::FeedMoved { url, cause: MoveCause::Redirect, duplicate_of: None });
        }
    }

    /// Adopts a comparison's snapshot and queues its messages. Returns whether there were any.
    pub fn apply(&mut self, changes: Changes, cause: Option<ChangeCause>) -> bool {
        let Changes { mut report, mut payloads, past, links, duplicate_of, .. } = changes;
        self.conclusion.links = links;
        let rows_before = self.conclusion.outbox_rows.len();
        let reason = report.reason;
        self.keep_in_past(past, self.reading.head.is_none() && report.head.is_some(), reason, cause);
        self.note_merge(std::mem::take(&mut report.merge));
        let is_for_primary = self.feed.settings.primary.is_some() && !payloads.is_empty();
        if is_for_primary {
            self.tell_primary(&std::mem::take(&mut payloads), reason);
        }
        self.reading.head = report.head.take().or(self.reading.head.take());
        self.conclusion.dropped_blocks = std::mem::take(&mut report.dropped);
        let (Stats { stored, added, updated, removed, .. }, held) =
            (report.stats, report.hold.as_ref().map_or(0, |hold| hold.keys));
        self.conclusion.scan.stats =
            Stats { stored, added, updated, removed, held, ..self.conclusion.scan.stats };
        self.feed.rekey_used |= report.lost_by_rekey.is_some();

        if let Some(info) = report.info.take().filter(|_| !report.is_baseline || duplicate_of.is_some()) {
            self.send(Event::FeedUpdated { info, duplicate_of });
        }
        let own = self.feed.settings.url();
        if let Some(url) =
            report.new_feed_url.take().filter(|url| url != own.template().unwrap_or(own.expose()))
        {
            self.send(Event::FeedMoved { url: url.into(), cause: MoveCause::NewFeedUrl, duplicate_of: None });
        }
        let (mut part, parts) = (1, payloads.iter().map(|payload| payload.messages).sum());
        // A resync that serves several commands ends with an empty message for each `request` after the first.
        let later_requests =
            if reason == Reason::Resync { later_requests(&self.requests) } else { Vec::new() };
        let first_answer = payloads.len().saturating_sub(later_requests.len());
        for (index, StagedPayload { id, messages, bytes }) in payloads.into_iter().enumerate() {
            let mut message = self.message(Event::Changes { reason, part, parts, cause });
            if let Some(later) = index.checked_sub(first_answer) {
                message = message.answering(Some(later_requests[later].clone()));
            }
            self.conclusion.outbox_rows.push(NewOutboxRow { message, payload: Some(id), messages, bytes });
            part += messages;
        }

        self.note_held_keys(report);
        self.conclusion.outbox_rows.len() > rows_before || is_for_primary
    }

    pub fn outcome(&self) -> Outcome {
        match self.conclusion.scan.stats {
            stats if stats.held > 0 || self.feed.state.scan_hold.is_some() => Outcome::Held,
            stats if stats.changes() > 0 => Outcome::Changed,
            _ => Outcome::Unchanged,
        }
    }

    fn message(&mut self, event: Event) -> Message {
        let request = self.requests.iter().flatten().next().cloned();
        let message = Message::new(event, self.now, (self.random)());
        message.about(self.feed.id(), self.version, Some(&self.feed.settings)).answering(request)
    }

    pub fn send(&mut self, event: Event) {
        let message = self.message(event);
        self.conclusion.outbox_rows.push(message.into());
    }

    /// Queues the event once for each command that requested this task, or once if the task was scheduled.
    fn answer(&mut self, event: &Event) {
        if self.requests.is_empty() {
            self.send(event.clone());
        }
        for request in self.requests.clone() {
            self.send_answering(event.clone(), request);
        }
    }

    pub fn send_answering(&mut self, event: Event, request: Option<Value>) {
        let message = self.message(event).answering(request);
        self.conclusion.outbox_rows.push(message.into());
    }
}

/// The key as the `key` setting would spell it.
fn key_setting(identity: Option<&Identity>) -> Value {
    match identity.map(|identity| identity.key.as_slice()) {
        None | Some([]) => Value::Null,
        Some([field]) => field.as_str().into(),
        Some(fields) => fields.into(),
    }
}
