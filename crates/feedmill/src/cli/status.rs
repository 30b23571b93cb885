//! `status`, `history`, `problems`, `export` and `held`: reading what is stored.

use std::io::{self, BufWriter, Stdout, Write};
use std::time::Duration;

use feedmill_deliver::output_error;
use feedmill_diff::{Change, ChangeWriter, Only};
use feedmill_engine::commands::unknown_feed;
use feedmill_engine::query::{self, Cursor, FeedView, LATE_AFTER, Selection};
use feedmill_model::{Error, Problem, Time, clip, printable};
use feedmill_store::{Feed, Filter, Scan, Sink, SnapshotReader, Store, StoredFeed};
use serde_json::Value;

use super::exit::{CommandResult, Exit};
use super::source::open_for;
use crate::config::Config;
use crate::report::ReportFormat;
use crate::terminal::{self, Output, Printer, ago, count, counted, table};

pub async fn all(config: &Config, output: Output) -> CommandResult {
    let Some(store) = Store::open_existing(&config.database).await? else {
        terminal::say(format!("no feeds: {} does not exist yet", config.database));
        return Ok(Exit::Success);
    };
    let now = config.clock.now();
    let mut rows = vec![["FEED", "STATUS", "RECORDS", "SCANNED", "CHANGED", "NEXT", ""].map(String::from)];
    let mut after = String::new();
    loop {
        let feeds = store.reports().feeds(Filter::All, "", &after, 1024).await?;
        let Some(last) = feeds.last() else { break };
        after = last.id().to_owned();
        let feeds = feeds.into_iter().map(|feed| FeedView::new(feed, now));
        match output {
            Output::Jsonl => terminal::print_json(feeds)?,
            Output::Text => rows.extend(feeds.map(|feed| row(feed, now))),
        }
    }
    if rows.len() > 1 {
        terminal::print(|out| table(&rows, out))?;
    }
    let totals = store.reports().totals(now - LATE_AFTER).await?;
    let waiting = store.outbox().backlog(Sink::Redis).await?.messages
        + store.outbox().backlog(Sink::Stdout).await?.messages;
    let [failing, held, late, paused] = [totals.failing, totals.held, totals.late, totals.paused].map(count);
    let feeds = counted(totals.feeds, "feed");
    let waiting = counted(waiting, "message");
    terminal::say(format!(
        "{feeds}: {failing} failing, {held} held, {late} late, {paused} paused; {waiting} in the outbox"
    ));
    if !config.sink.routes.is_empty() {
        for (name, backlog) in feedmill_deliver::backlogs(&config.sink, &store).await? {
            let age = backlog.oldest.map(|oldest| format!(", the oldest from {}", ago(Some(oldest), now)));
            terminal::say(format!(
                "  {} for {name}{}",
                counted(backlog.messages, "message"),
                age.unwrap_or_default()
            ));
        }
    }
    if totals.quarantined > 0 {
        terminal::say(format!(
            "{} set aside; see `feedmill quarantine`",
            counted(totals.quarantined, "damaged row")
        ));
    }
    Ok(Exit::Success)
}

fn row(feed: FeedView, now: Time) -> [String; 7] {
    let findings = feed.scan_hold.iter().flat_map(|hold| &hold.findings);
    let notes = (feed.error.iter().map(|error| error.code.to_string()))
        .chain(findings.map(|it| format!("{} {}", it.on.as_str(), it.field.as_deref().unwrap_or("keys"))))
        .chain(feed.hold.iter().map(|hold| counted(hold.keys, "removal")))
        .chain(feed.record_hold.iter().map(|hold| format!("{} held", counted(hold.keys, "record"))))
        .chain(feed.stale.then(|| "stale".to_owned()));
    let note = notes.collect::<Vec<_>>().join(", ");
    let [scanned, changed, next] =
        [feed.last.map(|scan| scan.at), feed.changed_at, feed.due_at].map(|time| ago(time, now));
    [feed.id, feed.status.to_owned(), count(feed.records), scanned, changed, next, note]
}

pub async fn one(config: &Config, id: &str, output: Output) -> CommandResult {
    let now = config.clock.now();
    let feed = FeedView::new(find(config, id).await?.1, now);
    if output == Output::Jsonl {
        return Ok(terminal::print_json([feed]).map(|()| Exit::Success)?);
    }
    let mut rows = Vec::new();
    let mut add =
        |name: &str, value: Option<String>| rows.extend(value.map(|value| [name.to_owned(), value]));
    add("feed", Some(format!("{} ({})", feed.id, feed.origin)));
    add("url", Some(feed.url));
    add("moved to", feed.moved_to);
    add("status", Some(format!("{}{}", feed.status, if feed.stale { ", stale" } else { "" })));
    add("records", Some(count(feed.records)));
    add(
        "record",
        feed.identity.as_ref().and_then(|identity| identity.record.as_ref().map(ToString::to_string)),
    );
    add("key", feed.identity.map(|identity| identity.key.join(" | ")).filter(|key| !key.is_empty()));
    add(
        "every",
        Some(
            feed.relaxed
                .map_or(feed.every.to_string(), |relaxed| format!("{}, relaxed to {relaxed}", feed.every)),
        ),
    );
    add("last scan", feed.last.map(|scan| format!("{}: {}", ago(Some(scan.at), now), describe(&scan))));
    add("last change", feed.changed_at.map(|at| ago(Some(at), now)));
    add("next scan", feed.due_at.map(|at| ago(Some(at), now)));
    add("subscribed until", feed.subscribed_until.map(|at| at.to_string()));
    add("failing since", feed.failing_since.map(|at| at.to_string()));
    add("hint", feed.error.and_then(|error| error.hint));
    // Only a scan releases a hold, so time alone does nothing for a feed that has none scheduled.
    let scan = if feed.due_at.is_some() { "" } else { "a scan after " };
    let release = |at: Option<Time>| at.map(|at| format!("{scan}{at}"));
    for (hold, noun) in [(feed.hold, "removal"), (feed.record_hold, "record")] {
        let Some(hold) = hold else { continue };
        let until = release(hold.release_at).unwrap_or("approved".to_owned());
        add("held", Some(format!("{} since {}, until {until}", counted(hold.keys, noun), hold.since)));
        add("held keys", Some(clip(&hold.sample.join(", "), 200)));
    }
    if let Some(hold) = feed.scan_hold {
        let until = release(hold.release_at).unwrap_or("it recovers or is approved".to_owned());
        let until = if hold.approved { "its next good download" } else { &until };
        add("scan held", Some(format!("since {}, until {until}", hold.since)));
        terminal::finding_lines(&hold.findings).into_iter().for_each(|line| add("", Some(line)));
    }
    for (problem, line) in terminal::distinct_problems(&feed.problems) {
        add(&problem.code, Some(line));
    }
    Ok(terminal::print(|out| table(&rows, out)).map(|()| Exit::Success)?)
}

fn describe(scan: &Scan) -> String {
    match &scan.error {
        Some(error) => error.to_string(),
        None => terminal::summary(scan.outcome, &scan.stats),
    }
}

pub async fn history(config: &Config, id: &str, key: Option<&str>, output: Output) -> CommandResult {
    let (store, feed) = find(config, id).await?;
    if let Some(key) = key {
        let all = (Cursor::START, usize::MAX);
        let changes = match feed.settings.keep_history() {
            Some(_) => query::record_history(&store, id, key, all, config.clock.now()).await,
            None => query::retained_changes(&store, feed.no, Some(key), all, None).await,
        }?
        .changes;
        if changes.is_empty() {
            terminal::say("no change of that key is retained");
        }
        let printer = Printer::new(output);
        match output {
            Output::Jsonl => terminal::print_json(changes),
            Output::Text => terminal::print(|out| {
                changes.iter().try_for_each(|retained| {
                    let at = printable(retained.message["at"].as_str().unwrap_or_default());
                    let cause = retained.message["cause"].as_str().map(|it| format!("[{}]  ", printable(it)));
                    write!(out, "{at}  {}", cause.unwrap_or_default())
                        .and_then(|()| printer.print(&retained.json, out))
                })
            }),
        }?;
        return Ok(Exit::Success);
    }
    let scans = store.feeds().history(feed.no).await?;
    let row = |scan: &Scan| {
        let time = Duration::from_millis(scan.stats.download_ms + scan.stats.wait_ms + scan.stats.process_ms);
        [scan.at.to_string(), scan.outcome.as_str().to_owned(), terminal::duration(time), describe(scan)]
    };
    match output {
        Output::Jsonl => terminal::print_json(scans),
        Output::Text => terminal::print(|out| table(&scans.iter().map(row).collect::<Vec<_>>(), out)),
    }?;
    Ok(Exit::Success)
}

pub async fn problems(config: &Config, id: &str, output: Result<Output, ReportFormat>) -> CommandResult {
    let (store, feed) = find(config, id).await?;
    let report = query::problems(&store, feed).await?;
    let row = |it: &Problem| [it.code.clone(), it.key.clone().unwrap_or_default(), terminal::problem(it)];
    match output {
        Err(format) => format.write(&report).and_then(|file| terminal::print(|out| out.write_all(&file))),
        Ok(Output::Jsonl) => terminal::print_json(&report.problems),
        Ok(Output::Text) => {
            terminal::print(|out| table(&report.problems.iter().map(row).collect::<Vec<_>>(), out))
        }
    }?;
    let cut = if report.unlisted().is_empty() { "" } else { ", of which the first of each kind are listed" };
    terminal::say(format!("{id}: {}{cut}", counted(report.counts.values().sum(), "problem")));
    Ok(Exit::Success)
}

pub async fn export(config: &Config, id: &str, selection: Selection, output: Output) -> CommandResult {
    let snapshot = open_for(config, id).await?.feeds().snapshot(id).await?.ok_or_else(|| unknown_feed(id))?;
    print(config, snapshot, selection, output).await
}

pub async fn held(config: &Config, id: &str, output: Output) -> CommandResult {
    let snapshot = open_for(config, id).await?.feeds().snapshot(id).await?.ok_or_else(|| unknown_feed(id))?;
    let Feed { settings, state, version, .. } = &*snapshot.feed;
    let summary = match &state.scan_hold {
        Some(hold) if hold.changes.is_none() => {
            "its next scan stores the changes of the held scan".to_owned()
        }
        _ if state.holds_changes() => {
            format!("`feedmill approve {id} --version {version}` sends just these changes")
        }
        _ => "nothing is held".to_owned(),
    };
    let only = Only::HeldChanges(settings.hold_for());
    print(config, snapshot, only.into(), output).await.inspect(|_| terminal::say(format!("{id}: {summary}")))
}

async fn print(
    config: &Config,
    snapshot: SnapshotReader,
    selection: Selection,
    output: Output,
) -> CommandResult {
    let out = BufWriter::with_capacity(64 << 10, io::stdout());
    let printer = RecordPrinter { printer: Printer::new(output), output, json: Vec::new(), out };
    let mut printer = query::export(snapshot, selection, config.clock.now(), printer).await?;
    printer.out.flush().map_err(output_error)?;
    Ok(Exit::Success)
}

struct RecordPrinter {
    printer: Printer,
    output: Output,
    json: Vec<u8>,
    out: BufWriter<Stdout>,
}

impl ChangeWriter for RecordPrinter {
    fn write(&mut self, record: Change<'_>) -> Result<(), Error> {
        let written = match self.output {
            Output::Text => {
                let held = record.held.and_then(|held| serde_json::from_slice::<Value>(held).ok());
                let why = held.map(|held| format!("  [{}]", printable(&terminal::reason(&held["finding"]))));
                writeln!(self.out, "{}{}", self.printer.describe(record), why.unwrap_or_default())
            }
            Output::Jsonl => {
                self.json.clear();
                record.write_json(&mut self.json);
                self.printer.print(&self.json, &mut self.out)
            }
        };
        written.map_err(output_error)
    }
}

async fn find(config: &Config, id: &str) -> Result<(Store, StoredFeed), Error> {
    let store = open_for(config, id).await?;
    let feed =
        store.feeds().find(id).await?.ok_or_else(|| unknown_feed(id).at(config.database.to_string()))?;
    Ok((store, feed))
}
