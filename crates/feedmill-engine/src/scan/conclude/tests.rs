//! Tables of a feed's results in turn, each with the outcome and the messages that it must lead to.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use feedmill_diff::Report;
use feedmill_fetch::{FetchError, Validators};
use feedmill_model::{Code, Error, Hold, Outcome, Problems, Reason, Stats, Time};
use feedmill_store::{DownloadClass, Faults, Feed, Origin, Reading, Request, Schedule, State, Task};
use serde_json::{Value, json};

use super::{Attempt, Concluded, Conclusion, ScanResult, Scanned, conclude};
use crate::scan::control::Trigger;
use crate::scan::plan::Plan;
use crate::scan::snapshot::{Changes, StagedPayload};

thread_local! {
    /// Each test has a thread of its own, and one feed at a time.
    static READING: RefCell<Reading> = RefCell::default();
}

const NOW: Time = Time(1_800_000_000_000);
const MOVED: &str = "https://new.example/feed";

/// What a task found. The default is a 304.
#[derive(Clone, Copy, Default)]
struct Found {
    error: Option<Code>,
    is_replay: bool,
    moved_to: Option<&'static str>,
    has_body: bool,
    is_read: bool,
    is_baseline: bool,
    updated: u64,
    held: u64,
    newly_held: u64,
    released: u64,
    duplicates: u64,
    /// The `request` of each command that asked for the task.
    requests: &'static [Option<i64>],
}

fn not_modified() -> Found {
    Found::default()
}

fn read() -> Found {
    Found { has_body: true, is_read: true, ..not_modified() }
}

fn failed(code: Code) -> Found {
    Found { error: Some(code), ..not_modified() }
}

pub fn feed() -> Feed {
    let settings = json!({"id": "shop", "url": "https://old.example/feed", "every": "10m"});
    READING.take();
    Feed {
        no: 1,
        origin: Origin::Command,
        settings: Arc::new(serde_json::from_value(settings).unwrap()),
        host: "old.example".to_owned(),
        paused: false,
        resumed_at: None,
        rekey_used: false,
        version: 0,
        sink: None,
        schedule: Schedule { due_at: Some(NOW), class: DownloadClass::Large, scanned_at: Time(0) },
        subscribed: None,
        state: State::default(),
        faults: Faults::default(),
    }
}

fn changes(feed: &Feed, found: Found) -> Changes {
    let Found { updated, held, newly_held, released, duplicates, is_baseline, .. } = found;
    let counts = (duplicates > 0).then(|| ("duplicate_key".to_owned(), duplicates)).into_iter().collect();
    let stats = Stats { records: 100, updated, removed: released, duplicates, ..Stats::default() };
    let report = Report {
        head: Some(vec![1]),
        is_baseline,
        problems: Problems { counts, samples: Vec::new() },
        hold: (held > 0).then(|| Hold { keys: held, since: NOW, ..Hold::default() }),
        newly_held,
        released,
        info: is_baseline.then(|| json!({})),
        ..Report::new(if is_baseline { Reason::First } else { Reason::Scan }, stats)
    };
    // Each payload holds two messages, and there is one for each update or release.
    let payloads = (0..updated + released).map(|id| StagedPayload { id, messages: 2, bytes: 9 }).collect();
    Changes { payloads, ..Changes::new(report, feed.next_version(NOW)) }
}

/// Concludes as if there had to be a commit.
fn run(feed: &mut Feed, found: Found) -> Conclusion {
    match run_at(feed, found, NOW, true) {
        Concluded::Commit(conclusion) => conclusion,
        Concluded::Quiet(..) => panic!("it had to commit"),
    }
}

fn run_at(feed: &mut Feed, found: Found, now: Time, must_commit: bool) -> Concluded {
    let error = found.error.map(|code| Error::new(code, "cause"));
    let result = match (error, found.is_replay) {
        (error, true) => ScanResult::Replayed(error.map_or_else(|| Ok(Box::new(changes(feed, found))), Err)),
        (Some(error), false) => ScanResult::Failed(FetchError::from(error)),
        (None, false) => ScanResult::Scanned(Scanned {
            plan: Plan::new(&feed.settings, &feed.state, None, now),
            validators: Validators { etag: Some("tag".into()), ..Validators::default() },
            moved_to: found.moved_to.map(Into::into),
            max_age: None,
            body_hash: found.has_body.then_some(7),
            changes: found.is_read.then(|| Box::new(changes(feed, found))),
        }),
    };
    let request = |id: &Option<i64>| Request {
        no: 1,
        task: if found.is_replay { Task::Approve(0) } else { Task::Scan },
        keys: None,
        upload: None,
        request: id.map(Value::from),
        in_window: false,
        has_deadline: false,
        traceparent: None,
    };
    let answered: Vec<_> = found.requests.iter().map(request).collect();
    let attempt = Attempt {
        trigger: Trigger::Schedule,
        answered: &answered,
        must_commit,
        started: now,
        stats: Stats::default(),
        result,
        expiry: None,
        expired: None,
    };
    READING.with_borrow_mut(|reading| conclude(feed, reading, attempt, now, &mut || 0))
}

/// Runs the rows on one feed, and returns it. A message is written as its type, with `#` and any `request`.
#[track_caller]
fn check(rows: &[(Found, Outcome, &[&str])]) -> Feed {
    let mut feed = feed();
    for (index, (found, outcome, expected)) in rows.iter().enumerate() {
        let version = feed.version;
        let conclusion = run(&mut feed, *found);
        let messages = conclusion.outbox_rows.iter().map(|row| &row.message);
        let types: Vec<_> = messages
            .map(|it| {
                it.request.as_ref().map_or(it.kind.to_owned(), |request| format!("{}#{request}", it.kind))
            })
            .collect();
        assert_eq!(
            (conclusion.scan.outcome, types),
            (*outcome, expected.iter().map(|it| it.to_string()).collect()),
            "row {index}"
        );
        assert_eq!(feed.version > version, !expected.is_empty(), "row {index}");
    }
    feed
}

#[test]
fn a_routine_scan_is_reported_only_if_it_has_something_to_say() {
    let feed = check(&[
        (Found { is_baseline: true, ..read() }, Outcome::Unchanged, &[]),
        (not_modified(), Outcome::NotModified, &[]),
        (Found { has_body: true, ..not_modified() }, Outcome::Unchanged, &[]),
        (Found { updated: 1, ..read() }, Outcome::Changed, &["changes", "scan.finished"]),
        (Found { duplicates: 2, ..read() }, Outcome::Unchanged, &["scan.finished"]),
        (Found { duplicates: 2, ..read() }, Outcome::Unchanged, &[]),
        (not_modified(), Outcome::NotModified, &[]),
    ]);
    let stats = feed.state.last.unwrap().stats;
    let cache = feed.state.cache.unwrap();
    assert_eq!(
        (stats.records, stats.duplicates, cache.body_hash, cache.etag.as_deref()),
        (100, 2, 7, Some("tag"))
    );
}

#[test]
fn each_distinct_request_gets_an_answer() {
    let requests = &[Some(1), Some(1), None, Some(2)];
    check(&[
        (
            Found { requests, ..not_modified() },
            Outcome::NotModified,
            &["scan.finished#1", "scan.finished", "scan.finished#2"],
        ),
        (
            Found { requests: &[Some(3)], updated: 1, ..read() },
            Outcome::Changed,
            &["changes#3", "scan.finished#3"],
        ),
    ]);
}

#[test]
fn an_error_is_reported_when_it_starts_changes_is_asked_about_and_ends() {
    let feed = check(&[
        (failed(Code::Timeout), Outcome::Failed, &["scan.failed"]),
        (failed(Code::Timeout), Outcome::Failed, &[]),
        (Found { requests: &[Some(1)], ..failed(Code::Timeout) }, Outcome::Failed, &["scan.failed#1"]),
        (failed(Code::Dns), Outcome::Failed, &["scan.failed"]),
        (read(), Outcome::Unchanged, &["feed.recovered"]),
    ]);
    assert_eq!(feed.state.failing, None);
}

#[test]
fn a_failed_scan_keeps_the_snapshot_and_the_validators_and_backs_off() {
    let mut feed = check(&[(read(), Outcome::Unchanged, &[])]);
    let cache = feed.state.cache.clone();
    for minutes in [1, 2, 4] {
        let reading = READING.with_borrow(Reading::clone);
        run(&mut feed, failed(Code::Timeout));
        assert_eq!(READING.with_borrow(Reading::clone), reading);
        assert_eq!(
            (feed.schedule.due_at, &feed.state.cache),
            (Some(NOW + Duration::from_secs(60 * minutes)), &cache)
        );
    }
}

#[test]
fn the_third_410_in_a_row_pauses_the_feed() {
    let mut feed = check(&[
        (failed(Code::Gone), Outcome::Failed, &["scan.failed"]),
        (failed(Code::Dns), Outcome::Failed, &["scan.failed"]),
        (failed(Code::Gone), Outcome::Failed, &["scan.failed"]),
        (failed(Code::Gone), Outcome::Failed, &[]),
    ]);
    let conclusion = run(&mut feed, failed(Code::Gone));
    assert_eq!((conclusion.pause, conclusion.outbox_rows[0].message.kind), (true, "feed.gone"));
}

#[test]
fn a_move_is_adopted_after_three_good_scans_in_a_row_and_dropped_when_the_own_url_works() {
    let moved = Found { moved_to: Some(MOVED), ..read() };
    let mut feed = check(&[
        (moved, Outcome::Unchanged, &[]),
        (moved, Outcome::Unchanged, &[]),
        (read(), Outcome::Unchanged, &[]),
        (moved, Outcome::Unchanged, &[]),
        (moved, Outcome::Unchanged, &[]),
        (moved, Outcome::Unchanged, &["feed.moved"]),
        (read(), Outcome::Unchanged, &[]),
    ]);
    assert_eq!(feed.host, "new.example");
    for found in [failed(Code::Dns), failed(Code::Dns), failed(Code::Dns), read()] {
        run(&mut feed, found);
    }
    assert_eq!((feed.host.as_str(), feed.state.moved), ("old.example", None));
}

#[test]
fn a_hold_is_reported_when_it_starts_grows_and_ends() {
    let approve = Found { is_replay: true, requests: &[Some(1)], ..read() };
    check(&[
        (Found { held: 10, newly_held: 10, ..read() }, Outcome::Held, &["removals.held", "scan.finished"]),
        (Found { held: 10, ..read() }, Outcome::Held, &[]),
        (Found { held: 11, newly_held: 1, ..read() }, Outcome::Held, &["removals.held", "scan.finished"]),
        (Found { held: 11, ..approve }, Outcome::Held, &["removals.held#1"]),
        (Found { released: 1, ..approve }, Outcome::Changed, &["changes#1", "removals.cleared#1"]),
        (approve, Outcome::Unchanged, &["removals.cleared#1"]),
        (Found { error: Some(Code::BadCommand), ..approve }, Outcome::Failed, &["command.rejected#1"]),
    ]);
}

#[test]
fn the_parts_of_a_scan_are_numbered_across_its_payloads() {
    let conclusion = run(&mut feed(), Found { updated: 3, ..read() });
    let messages = conclusion.outbox_rows[..3].iter().map(|row| json!(row.message));
    let parts: Vec<_> = messages.map(|message| json!([message["part"], message["parts"]])).collect();
    assert_eq!(parts, [json!([1, 6]), json!([3, 6]), json!([5, 6])]);
}

#[test]
fn routine_scans_that_find_nothing_and_replays_stay_out_of_the_history() {
    for (found, is_kept) in [
        (not_modified(), false),
        (Found { requests: &[None], ..not_modified() }, true),
        (Found { has_body: true, ..not_modified() }, false),
        (read(), false),
        (Found { updated: 1, ..read() }, true),
        (failed(Code::Dns), true),
        (Found { is_replay: true, updated: 1, ..read() }, false),
    ] {
        assert_eq!(run(&mut feed(), found).keep_in_history, is_kept);
    }
}

#[test]
fn a_poll_is_quiet_unless_it_changes_something_durable() {
    let is_quiet = |prepare: fn(&mut Feed), found: Found| {
        let mut feed = feed();
        run(&mut feed, read());
        prepare(&mut feed);
        matches!(run_at(&mut feed, found, NOW + Duration::from_secs(600), false), Concluded::Quiet(..))
    };
    let same_body = Found { has_body: true, ..not_modified() };
    assert!(is_quiet(|_| (), not_modified()) && is_quiet(|_| (), same_body));
    assert!(is_quiet(|feed| drop(run(feed, Found { held: 3, newly_held: 3, ..read() })), not_modified()));
    assert!(is_quiet(|feed| Arc::make_mut(&mut feed.settings).max_every = "6h".parse().ok(), not_modified()));

    for found in [
        read(),
        failed(Code::Timeout),
        Found { requests: &[None], ..not_modified() },
        Found { moved_to: Some(MOVED), ..not_modified() },
    ] {
        assert!(!is_quiet(|_| (), found));
    }
    let changes: [fn(&mut Feed); 4] = [
        |feed| drop(run(feed, failed(Code::Timeout))),
        |feed| feed.state.cache.as_mut().unwrap().etag = Some("earlier".into()),
        |feed| Arc::make_mut(&mut feed.settings).stale_after = "5m".parse().ok(),
        |feed| feed.faults.uncommitted = Some(Box::new(Error::new(Code::Database, ""))),
    ];
    assert!(changes.into_iter().all(|prepare| !is_quiet(prepare, not_modified())));
}
