//! Turns what a job found into the feed's next state and the messages that tell of it.

use feedmill_diff::Report;
use feedmill_fetch::{FetchError, Validators};
use feedmill_model::{Code, Event, Hold, Identity, Message, MoveCause, Outcome, Reason, Stats, Time};
use feedmill_store::{Cache, Commit, Failing, Feed, Lease, Move, NewOutboxRow, Request, Scan, Task};
use serde_json::Value;

use super::Starter;
use super::plan::Plan;
use super::process::{Compared, Processed};
use crate::schedule;

/// How often a permanent redirect, or a 410, must repeat before it is believed.
const REPEATS: u64 = 3;

pub struct Conclusion<'a> {
    pub task: Task,
    pub answered: &'a [Request],
    pub by: Starter,
    pub plan: &'a Plan,
    pub started: Time,
    /// So far, the size and the timings.
    pub stats: Stats,
    pub downloaded: Option<Downloaded>,
}

/// What a download said besides its body.
pub struct Downloaded {
    pub validators: Validators,
    pub moved_to: Option<String>,
    pub has_body: bool,
}

/// A commit in the making.
struct Draft {
    commit: Commit,
    stats: Stats,
    version: i64,
    now: Time,
    /// The `request` of each command that this job answers.
    askers: Vec<Option<Value>>,
}

impl Conclusion<'_> {
    pub fn commit(self, lease: Lease, result: Result<Processed, FetchError>, now: Time) -> (Commit, Scan) {
        let version = match &result {
            Ok(Processed::Compared(compared)) => compared.version,
            _ => lease.feed.next_version(now),
        };
        // Unless the body is read, the counts of the last scan still hold.
        let last = lease.feed.state.last.as_ref().map(|scan| scan.stats).unwrap_or_default();
        let held = lease.feed.state.hold.as_ref().map_or(0, |hold| hold.keys);
        let stats = Stats {
            records: last.records,
            skipped: last.skipped,
            duplicates: last.duplicates,
            held,
            ..self.stats
        };
        let mut askers: Vec<_> = self
            .answered
            .iter()
            .filter(|asked| !asked.in_window)
            .map(|asked| asked.request.clone())
            .collect();
        askers.dedup();
        let mut draft = Draft { commit: Commit::new(lease), stats, version, now, askers };
        draft.commit.answered = self.answered.to_vec();

        let error = result.as_ref().err().map(|failed| failed.error.clone());
        let outcome = match (self.task, result) {
            (Task::Scan, Ok(processed)) => self.good_scan(&mut draft, processed),
            (Task::Scan, Err(failed)) => self.failed_scan(&mut draft, failed),
            (_, Ok(processed)) => self.reworked(&mut draft, processed),
            (_, Err(failed)) => {
                draft.answer(&Event::CommandRejected(failed.error));
                Outcome::Failed
            }
        };

        let Draft { mut commit, stats, .. } = draft;
        let version = (!commit.outbox_rows.is_empty()).then_some(version);
        let scan = Scan { at: self.started, outcome, stats, version, error };
        let feed = &mut commit.lease.feed;
        feed.version = version.unwrap_or(feed.version);
        if self.task == Task::Scan {
            feed.state.last = Some(scan.clone());
            commit.scan = Some(scan.clone());
            // Routine 304s would push everything of interest out of the history.
            let is_routine = self.by == Starter::Schedule && self.answered.is_empty();
            commit.keep_in_history = outcome != Outcome::NotModified || !is_routine || version.is_some();
        }
        (commit, scan)
    }

    fn good_scan(&self, draft: &mut Draft, processed: Processed) -> Outcome {
        if let Some(failing) = draft.feed().state.failing.take() {
            draft.tell(Event::FeedRecovered(failing.error));
        }
        let mut body_hash = self.plan.known_body;
        let mut has_news = false;
        if let Some(downloaded) = &self.downloaded {
            self.note_move(draft, downloaded.moved_to.clone());
        }
        if let Processed::Compared(mut compared) = processed {
            body_hash = compared.body_hash;
            let Stats { records, skipped, duplicates, .. } = compared.report.stats;
            draft.stats = Stats { records, skipped, duplicates, ..draft.stats };
            let state = &mut draft.feed().state;
            has_news = state.problems.counts != compared.report.problems.counts;
            state.problems = std::mem::take(&mut compared.report.problems);
            state.identity = compared.report.identity.take();
            has_news |= draft.apply(*compared);
        }

        let has_body = self.downloaded.as_ref().is_some_and(|downloaded| downloaded.has_body);
        let outcome = if has_body { draft.outcome() } else { Outcome::NotModified };
        let (changed, now) = (draft.stats.changes() > 0, draft.now);
        let feed = draft.feed();
        let state = &mut feed.state;
        if let (Some(downloaded), Some(body_hash)) = (&self.downloaded, body_hash) {
            let earlier = state.cache.as_ref().filter(|_| !has_body);
            let downloaded_at = earlier.map_or(self.started, |cache| cache.downloaded_at);
            let Validators { etag, last_modified } = downloaded.validators.clone();
            let fingerprint = self.plan.fingerprint;
            state.cache = Some(Cache { fingerprint, etag, last_modified, body_hash, downloaded_at });
        }
        state.good_at = Some(self.started);
        if changed || state.changed_at.is_none() {
            state.changed_at = Some(self.started);
        }
        feed.due_at = schedule::after_good_scan(feed, self.started, now);

        if has_news || !draft.askers.is_empty() {
            let state = &draft.commit.lease.feed.state;
            let (key, problems) = (key_fields(state.identity.as_ref()), state.problems.samples.clone());
            draft.answer(&Event::ScanFinished { outcome, stats: draft.stats, key, problems });
        }
        outcome
    }

    fn failed_scan(&self, draft: &mut Draft, failed: FetchError) -> Outcome {
        let now = draft.now;
        let feed = draft.feed();
        let code = failed.error.code;
        let before = feed.state.failing.take();
        let repeats =
            1 + before.as_ref().filter(|before| before.error.code == code).map_or(0, |before| before.repeats);
        let (since, scans) = before.map_or((self.started, 1), |before| (before.since, before.scans + 1));
        feed.state.failing = Some(Failing { error: failed.error.clone(), since, scans, repeats });
        feed.state.moving = None;
        feed.due_at = schedule::after_failure(feed, &failed, scans, now);
        let is_gone = code == Code::Gone && repeats >= REPEATS && !feed.paused;
        if repeats == 1 || !draft.askers.is_empty() {
            draft.answer(&Event::ScanFailed(failed.error));
        }
        if is_gone {
            draft.commit.pause = true;
            draft.tell(Event::FeedGone {});
        }
        Outcome::Failed
    }

    /// Concludes an `approve` or a `resync`.
    fn reworked(&self, draft: &mut Draft, processed: Processed) -> Outcome {
        if let Processed::Compared(compared) = processed
            && !draft.apply(*compared)
            && draft.askers.iter().any(Option::is_some)
        {
            // There was nothing to approve, and someone is waiting to hear so.
            let event = match draft.feed().state.hold.clone() {
                Some(hold) => draft.held(hold),
                None => Event::RemovalsCleared { held: 0, removed: 0, returned: 0, keys: Vec::new() },
            };
            draft.tell(event);
        }
        draft.outcome()
    }

    fn note_move(&self, draft: &mut Draft, target: Option<String>) {
        let feed = draft.feed();
        let from = feed.settings.url();
        let state = &mut feed.state;
        if self.plan.moved_to.is_none() {
            // The feed's own URL worked, so it decides again where the feed is.
            state.moved.take_if(|moved| Some(&moved.to) != target.as_ref() || moved.from != from);
        }
        let earlier = state.moving.take();
        let Some(to) = target.filter(|to| state.moved.as_ref().is_none_or(|moved| moved.to != *to)) else {
            return;
        };
        let seen = 1 + earlier
            .filter(|earlier| earlier.from == from && earlier.to == to)
            .map_or(0, |earlier| earlier.seen);
        let found = Some(Move { from: from.to_owned(), to: to.clone(), seen });
        if seen < REPEATS {
            state.moving = found;
        } else {
            state.moved = found;
            draft.tell(Event::FeedMoved { url: to, cause: MoveCause::Redirect });
        }
    }
}

impl Draft {
    fn feed(&mut self) -> &mut Feed {
        &mut self.commit.lease.feed
    }

    fn outcome(&self) -> Outcome {
        match self.stats {
            Stats { held: 1.., .. } => Outcome::Held,
            stats if stats.changes() > 0 => Outcome::Changed,
            _ => Outcome::Unchanged,
        }
    }

    /// Takes on a comparison's snapshot and changes. Says whether there was anything to tell.
    fn apply(&mut self, compared: Compared) -> bool {
        let Compared { report, blobs, runs, .. } = compared;
        let Report { head, dropped, reason, stats, hold, newly_held, released, info, new_feed_url, .. } =
            report;
        let told = self.commit.outbox_rows.len();
        self.commit.head = head;
        self.commit.dropped_blocks = dropped;
        self.commit.blobs = Some(blobs);
        let held = hold.as_ref().map_or(0, |hold| hold.keys);
        self.stats =
            Stats { added: stats.added, updated: stats.updated, removed: stats.removed, held, ..self.stats };

        let is_baseline = reason == Reason::First && runs.is_empty();
        if let Some(info) = info.filter(|_| !is_baseline) {
            self.tell(Event::FeedUpdated { info });
        }
        if let Some(url) = new_feed_url.filter(|url| url != self.commit.lease.feed.settings.url()) {
            self.tell(Event::FeedMoved { url, cause: MoveCause::NewFeedUrl });
        }
        let parts = runs.iter().map(|run| run.messages).sum();
        let mut part = 1;
        for run in runs {
            let message = self.message(Event::Changes { reason, part, parts });
            self.commit.outbox_rows.push(NewOutboxRow {
                message,
                body: Some(run.body),
                messages: run.messages,
                bytes: run.bytes,
            });
            part += run.messages;
        }

        let before = std::mem::replace(&mut self.feed().state.hold, hold.clone());
        match (before, hold) {
            (_, Some(hold)) if newly_held > 0 => self.tell(self.held(hold)),
            (Some(Hold { keys: held, sample: keys, .. }), None) => {
                let returned = held.saturating_sub(released);
                self.tell(Event::RemovalsCleared { held, removed: released, returned, keys });
            }
            _ => {}
        }
        self.commit.outbox_rows.len() > told
    }

    fn held(&self, hold: Hold) -> Event {
        let Hold { keys: held, since, release_at, sample: keys } = hold;
        Event::RemovalsHeld { held, records: self.stats.records, keys, since, release_at }
    }

    fn message(&self, event: Event) -> Message {
        let feed = &self.commit.lease.feed;
        let request = self.askers.iter().flatten().next().cloned();
        let message = Message::new(event, self.now);
        message.about(feed.id(), self.version, feed.settings.meta.as_ref()).answering(request)
    }

    fn tell(&mut self, event: Event) {
        self.commit.outbox_rows.push(self.message(event).into());
    }

    /// Tells each asker, or tells once if nobody asked.
    fn answer(&mut self, event: &Event) {
        if self.askers.is_empty() {
            self.tell(event.clone());
        }
        for request in &self.askers {
            self.commit.outbox_rows.push(self.message(event.clone()).answering(request.clone()).into());
        }
    }
}

/// The key as the `key` setting would spell it.
fn key_fields(identity: Option<&Identity>) -> Value {
    match identity.map(|identity| identity.key.as_slice()) {
        None | Some([]) => Value::Null,
        Some([field]) => field.as_str().into(),
        Some(fields) => fields.into(),
    }
}
