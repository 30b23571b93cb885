//! `diff` and `scan --dry-run`: comparisons that store nothing.

use std::io::{self, BufRead, BufReader};
use std::time::Instant;

use feedmill_diff::{Context, Previous, Report};
use feedmill_model::{Code, Error, Outcome, Settings, Stats, Time, unique};

use super::reading::Reading;
use super::source::{Target, checked};
use super::{Ended, Exit};
use crate::config::Config;
use crate::lines::SpooledLines;
use crate::snapshot::Overlay;
use crate::terminal::{self, Output, Printer, is_closed};

pub async fn diff(config: &Config, sources: [String; 2], flags: Settings, output: Output) -> Ended {
    if sources == ["-", "-"] {
        let cause = "standard input can be only one of the two sources";
        return Err(Error::new(Code::BadSetting, cause).hint("give the other as a file or a URL").into());
    }
    let started = Instant::now();
    let settings = flags.or(&config.defaults);
    let [old, new] = sources.map(|url| checked(Settings { url: Some(url), ..settings.clone() }));
    let (old, new) = (old?, new?);
    let reading = Reading::new(config, unique() as u64)?;
    let (old, new) = (reading.fetch(&old, true).await?, reading.fetch(&new, true).await?);
    let read = feedmill_diff::ReadSpec::resolve(&settings).map_err(|mut errors| errors.remove(0))?;
    let compare = move |context: &Context| {
        Compared::collect(|changes| feedmill_diff::diff(context, &read, old, new, changes))
    };
    let compared = reading.process(settings, 0, compare).await?;
    let exit = if compared.report.stats.changes() > 0 { Exit::Differences } else { Exit::Success };
    Ok(compared.show(&reading, output, started, "").map(|()| exit)?)
}

pub async fn dry_run(config: &Config, target: Target, output: Output) -> Ended {
    let started = Instant::now();
    let Target { settings, is_typed, store, .. } = target;
    let reading = Reading::new(config, store.as_ref().map_or(unique() as u64, |store| store.seed()))?;
    let source = reading.fetch(&settings, is_typed).await?;
    let mut snapshot = match &store {
        Some(store) => store.snapshot(settings.id()).await?,
        None => None,
    };
    let now = Time::now();
    let (head, scanned_at, version) = match snapshot.as_mut().map(|snapshot| &mut snapshot.feed) {
        Some(feed) => (feed.head.take(), feed.state.good_at.unwrap_or(now), feed.next_version(now)),
        None => (None, now, now.0),
    };
    let mut blocks = Overlay::on(snapshot);
    let read = feedmill_diff::ReadSpec::resolve(&settings).map_err(|mut errors| errors.remove(0))?;
    let compare = move |context: &Context| {
        let previous = head.as_deref().map(|head| Previous { head, scanned_at });
        Compared::collect(|changes| {
            feedmill_diff::scan(context, &read, source, previous, true, &mut blocks, changes)
        })
    };
    let compared = reading.process(settings, version, compare).await?;
    let exit = if compared.report.hold.is_some() { Exit::Held } else { Exit::Success };
    Ok(compared.show(&reading, output, started, "; a dry run, so nothing is stored").map(|()| exit)?)
}

struct Compared {
    report: Report,
    changes: SpooledLines,
}

impl Compared {
    fn collect(compare: impl FnOnce(&mut SpooledLines) -> Result<Report, Error>) -> Result<Self, Error> {
        let mut changes = SpooledLines::default();
        compare(&mut changes).map(|report| Compared { report, changes })
    }

    fn show(self, reading: &Reading, output: Output, started: Instant, note: &str) -> Result<(), Error> {
        let (elapsed, printer) = (terminal::duration(started.elapsed()), Printer::new(output));
        let mut lines = BufReader::with_capacity(256 << 10, self.changes.into_file()?);
        let printed = terminal::print(|out| match output {
            Output::Jsonl => io::copy(&mut lines, out).map(drop),
            Output::Text => lines.split(b'\n').try_for_each(|change| printer.change(&change?, out)),
        });
        // The exit code still says what was found when the reader has left.
        printed.or_else(|error| if is_closed(&error) { Ok(()) } else { Err(error) })?;
        terminal::warn_of(&self.report.problems);
        let summary =
            terminal::summary(Outcome::Changed, &Stats { bytes: reading.bytes(), ..self.report.stats });
        terminal::say(format!("{summary} in {elapsed}{note}"));
        Ok(())
    }
}
