//! `export`, `held` and `history --key`: a feed's records and their changes.

use std::io::{self, BufWriter, Stdout, Write};

use feedmill_deliver::output_error;
use feedmill_diff::{Change, ChangeWriter, Only};
use feedmill_engine::commands::unknown_feed;
use feedmill_engine::query::{self, Cursor, RecordFilter};
use feedmill_model::{Error, printable};
use feedmill_store::{Feed, SnapshotReader};
use serde_json::Value;

use super::exit::{CommandResult, Exit};
use super::open::{open_to_read_feed, read_feed};
use crate::config::Config;
use crate::terminal::{self, Output, Printer};

pub async fn export(config: &Config, id: &str, filter: RecordFilter, output: Output) -> CommandResult {
    let snapshot = open_snapshot(config, id).await?;
    print(config, snapshot, filter, output).await
}

pub async fn held(config: &Config, id: &str, output: Output) -> CommandResult {
    let snapshot = open_snapshot(config, id).await?;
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

pub async fn history(config: &Config, id: &str, key: &str, output: Output) -> CommandResult {
    let (store, feed) = read_feed(config, id).await?;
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
    Ok(Exit::Success)
}

async fn open_snapshot(config: &Config, id: &str) -> Result<SnapshotReader, Error> {
    open_to_read_feed(config, id).await?.feeds().snapshot(id).await?.ok_or_else(|| unknown_feed(id))
}

async fn print(
    config: &Config,
    snapshot: SnapshotReader,
    filter: RecordFilter,
    output: Output,
) -> CommandResult {
    let out = BufWriter::with_capacity(64 << 10, io::stdout());
    let printer = RecordPrinter { printer: Printer::new(output), output, json: Vec::new(), out };
    let mut printer = query::export(snapshot, filter, config.clock.now(), printer).await?;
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
