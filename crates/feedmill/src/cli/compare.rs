//! `diff` and `scan --dry-run`: comparisons that store nothing.

use std::io::{self, BufRead, BufReader};
use std::time::Instant;

use feedmill_deliver::is_closed_output;
use feedmill_diff::Report;
use feedmill_engine::FeedSpec;
use feedmill_engine::scan::{Control, Preview};
use feedmill_model::{Author, Code, Error, Outcome, Settings, random};

use super::exit::{CommandResult, Errors, Exit};
use super::source::NamedFeed;
use crate::config::Config;
use crate::terminal::{self, Output, Printer, with_progress};

pub async fn diff(config: &Config, sources: [String; 2], flags: Settings, output: Output) -> CommandResult {
    if sources == ["-", "-"] {
        let cause = "standard input can be only one of the two sources";
        return Err(Error::new(Code::BadSetting, cause).hint("give the other as a file or a URL").into());
    }
    let started = Instant::now();
    let [old, new] = sources.map(|url| {
        let settings =
            config.defaults.apply(Settings { url: Some(url.into()), ..flags.clone() }, Author::Command);
        FeedSpec::resolve(settings.map_err(|error| vec![error])?)
    });
    let old = old.map_err(Errors)?;
    let new = new.map_err(Errors)?;
    let pipeline = config.pipeline(random() as u64)?;
    let control = Control::default();
    let preview = with_progress(&control.progress, pipeline.diff(old, new, &control)).await?;
    let exit = if preview.report.stats.changes() > 0 { Exit::Differences } else { Exit::Success };
    Ok(show(preview, output, started, "").map(|()| exit)?)
}

pub async fn dry_run(config: &Config, feed: NamedFeed, output: Output) -> CommandResult {
    let started = Instant::now();
    let control = Control::default();
    let pipeline = config.pipeline(feed.store.as_ref().map_or(random() as u64, |store| store.seed()))?;
    let id = feed.spec.settings.id().to_owned();
    let running = pipeline.dry_run(feed.spec, feed.store, feed.is_typed, &control);
    let preview = with_progress(&control.progress, running).await?;
    let Report { verdict, hold, record_hold, lost_by_rekey, problems, stats, .. } = &preview.report;
    if let Some(lost @ 1..) = lost_by_rekey {
        terminal::warn(&format!("starting afresh takes {} from the app", terminal::counted(*lost, "key")));
    }
    if terminal::warn_of_holds(verdict.hold(), hold.as_ref(), record_hold.as_ref()) {
        terminal::hint(&format!(
            "`feedmill scan {id} --dry-run --guards '[]' --max-removed 100%` shows every change"
        ));
    }
    if verdict.hold().is_some() {
        terminal::warn_of(problems);
        let summary = terminal::summary(Outcome::Changed, stats);
        terminal::say(format!("{summary}; a dry run, and a scan would send none of it"));
        return Ok(Exit::Held);
    }
    let exit = if hold.is_some() { Exit::Held } else { Exit::Success };
    Ok(show(preview, output, started, "; a dry run, so nothing is stored").map(|()| exit)?)
}

fn show(preview: Preview, output: Output, started: Instant, note: &str) -> Result<(), Error> {
    let elapsed = terminal::duration(started.elapsed());
    let printer = Printer::new(output);
    let mut lines = BufReader::with_capacity(256 << 10, preview.changes.into_reader()?);
    let printed = terminal::print(|out| match output {
        Output::Jsonl => io::copy(&mut lines, out).map(drop),
        Output::Text => lines.split(b'\n').try_for_each(|change| printer.print(&change?, out)),
    });
    // If the reader has closed the pipe, the exit code must still say what was found.
    printed.or_else(|error| if is_closed_output(&error) { Ok(()) } else { Err(error) })?;
    terminal::warn_of(&preview.report.problems);
    terminal::say(format!(
        "{} in {elapsed}{note}",
        terminal::summary(Outcome::Changed, &preview.report.stats)
    ));
    Ok(())
}
