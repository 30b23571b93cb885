//! The stage as a whole, and whether its result needs a commit.

use feedmill_model::{Outcome, Stats, Time};
use feedmill_store::{Feed, MergeWrites, QuietPoll, Reading, Scan, State};

use super::draft::Draft;
use super::types::{Attempt, Concluded, Conclusion, ScanResult, requests_to_answer};
use crate::scan::control::Trigger;

/// Updates `feed` and `reading` for the result of `attempt`. `random` supplies the messages' ids and the jitter of a
/// retry.
///
/// `reading` is used only if the task has read a body or the snapshot, or answers a command.
pub fn conclude(
    feed: &mut Feed,
    reading: &mut Reading,
    attempt: Attempt,
    now: Time,
    random: &mut dyn FnMut() -> u128,
) -> Concluded {
    let is_routine = attempt.trigger == Trigger::Schedule && attempt.answered.is_empty();
    let is_unread = matches!(&attempt.result, ScanResult::Scanned(scanned) if scanned.changes.is_none());
    let may_be_quiet = is_routine && is_unread && !attempt.must_commit && feed.faults.uncommitted.is_none();
    let before = may_be_quiet.then(|| feed.state.clone());
    let mut conclusion = draw_up(feed, reading, attempt, now, random);
    // Routine scans that find nothing would push everything of interest out of the history.
    conclusion.keep_in_history &= !is_routine
        || !conclusion.outbox_rows.is_empty()
        || conclusion.scan.outcome == Outcome::Failed
        || conclusion.scan.outcome != Outcome::Unchanged && !is_unread;
    match before.filter(|_| conclusion.outbox_rows.is_empty()).and_then(|before| quiet_poll(before, feed)) {
        Some(quiet) => Concluded::Quiet(conclusion.scan, quiet),
        None => Concluded::Commit(conclusion),
    }
}

/// A poll is quiet if what a checkpoint keeps of it is all that has happened to the state.
fn quiet_poll(mut before: State, feed: &Feed) -> Option<QuietPoll> {
    let quiet = QuietPoll::of(&feed.state)?;
    quiet.apply(&mut before, feed.schedule.scanned_at);
    (before == feed.state).then_some(quiet)
}

fn draw_up(
    feed: &mut Feed,
    reading: &mut Reading,
    attempt: Attempt,
    now: Time,
    random: &mut dyn FnMut() -> u128,
) -> Conclusion {
    let Attempt { answered, started, stats, result, expiry, expired, .. } = attempt;
    let version = match &result {
        ScanResult::Scanned(scanned) => scanned.changes.as_ref().map(|changes| changes.version),
        ScanResult::Replayed(Ok(changes)) => Some(changes.version),
        ScanResult::Failed(_) => expired.as_ref().map(|changes| changes.version),
        ScanResult::Replayed(Err(_)) => None,
    };
    let version = version.unwrap_or_else(|| feed.next_version(now));
    // Unless the body is read, the counts of the last scan still apply.
    let last = feed.state.last.as_ref().map(|it| it.stats).unwrap_or_default();
    let held = feed.state.hold.as_ref().map_or(0, |hold| hold.keys);
    let stats = Stats { held, ..stats }.with_records_of(last);
    let is_scan = !matches!(result, ScanResult::Replayed(_));
    let had_moved = feed.state.moved.is_some();
    let conclusion = Conclusion {
        scan: Scan { at: started, outcome: Outcome::Failed, stats, version: None, error: None },
        keep_in_history: is_scan,
        outbox_rows: Vec::new(),
        dropped_blocks: Vec::new(),
        problem_list: None,
        links: None,
        pause: false,
        merging: MergeWrites::default(),
        past: None,
    };
    let was_failing = feed.state.failing.is_some();
    feed.state.past_since = feed.past_since().map(|since| since.0);
    let requests = requests_to_answer(answered);
    let mut draft = Draft { feed, reading, conclusion, version, now, requests, random };
    let outcome = match result {
        ScanResult::Scanned(scanned) => draft.good_scan(scanned),
        ScanResult::Failed(failed) => draft.failed_scan(failed, expiry, expired),
        ScanResult::Replayed(Ok(changes)) => draft.good_replay(*changes, answered.first()),
        ScanResult::Replayed(Err(error)) => draft.failed_replay(error),
    };
    draft.tell_primary_of_health(was_failing);

    let Draft { feed, mut conclusion, .. } = draft;
    conclusion.scan.outcome = outcome;
    conclusion.scan.version = (!conclusion.outbox_rows.is_empty()).then_some(version);
    feed.version = conclusion.scan.version.unwrap_or(feed.version);
    if is_scan {
        feed.state.last = Some(conclusion.scan.clone());
        feed.schedule.scanned_at = started;
    } else if let Some(last) = &mut feed.state.last {
        last.stats.stored = conclusion.scan.stats.stored;
    }
    // A feed that has moved, or moved back, counts against the limits of the host that it is now on.
    match feed.moved_to() {
        // Without all of its settings, the feed's address is not known.
        _ if feed.faults.damage.is_some() || feed.faults.unset_variable.is_some() => {}
        Some(moved_to) => feed.host = moved_to.host(),
        None if had_moved => feed.host = feed.settings.url().host(),
        None => {}
    }
    conclusion
}
