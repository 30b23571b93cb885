//! `status`, `history` and `problems`: how feeds and their scans are doing.

use std::io::Write;
use std::time::Duration;

use feedmill_engine::query::{self, FeedView, LATE_AFTER};
use feedmill_model::{Problem, Time, clip};
use feedmill_store::{Filter, Scan, Sink, Store};

use super::args::OutputForm;
use super::exit::{CommandResult, Exit};
use super::open::read_feed;
use crate::config::Config;
use crate::report::ReportFormat;
use crate::terminal::{self, Output, ago, count, counted};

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
        terminal::print_table(&rows)?;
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
    let feed = FeedView::new(read_feed(config, id).await?.1, now);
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
    Ok(terminal::print_table(&rows).map(|()| Exit::Success)?)
}

fn describe(scan: &Scan) -> String {
    match &scan.error {
        Some(error) => error.to_string(),
        None => terminal::summary(scan.outcome, &scan.stats),
    }
}

pub async fn history(config: &Config, id: &str, output: Output) -> CommandResult {
    let (store, feed) = read_feed(config, id).await?;
    let scans = store.feeds().history(feed.no).await?;
    let row = |scan: &Scan| {
        let time = Duration::from_millis(scan.stats.download_ms + scan.stats.wait_ms + scan.stats.process_ms);
        [scan.at.to_string(), scan.outcome.as_str().to_owned(), terminal::duration(time), describe(scan)]
    };
    match output {
        Output::Jsonl => terminal::print_json(scans),
        Output::Text => terminal::print_table(&scans.iter().map(row).collect::<Vec<_>>()),
    }?;
    Ok(Exit::Success)
}

pub async fn problems(config: &Config, id: &str, form: OutputForm) -> CommandResult {
    let (store, feed) = read_feed(config, id).await?;
    let report = query::problems(&store, feed).await?;
    let row = |it: &Problem| [it.code.clone(), it.key.clone().unwrap_or_default(), terminal::problem(it)];
    let print_file = |format: ReportFormat| {
        format.write(&report).and_then(|file| terminal::print(|out| out.write_all(&file)))
    };
    match form {
        OutputForm::Csv => print_file(ReportFormat::Csv),
        OutputForm::Xlsx => print_file(ReportFormat::Xlsx),
        OutputForm::Jsonl => terminal::print_json(&report.problems),
        OutputForm::Text => terminal::print_table(&report.problems.iter().map(row).collect::<Vec<_>>()),
    }?;
    let cut = if report.unlisted().is_empty() { "" } else { ", of which the first of each kind are listed" };
    terminal::say(format!("{id}: {}{cut}", counted(report.counts.values().sum(), "problem")));
    Ok(Exit::Success)
}
