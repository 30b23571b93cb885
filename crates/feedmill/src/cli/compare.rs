//! `diff` and `scan --dry-run`: comparisons that store nothing.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use feedmill_diff::{Changes, Context, Previous, Report, Source};
use feedmill_fetch::{Fetcher, Request, Validators};
use feedmill_model::{Code, Failure, Outcome, Settings, Stats, Time};
use tempfile::SpooledTempFile;

use super::source::{Target, checked};
use super::{Ended, Exit};
use crate::config::Config;
use crate::pipeline::{Cpu, Progress};
use crate::relay::is_closed;
use crate::snapshot::{Scratch, spool, spool_failure};
use crate::terminal::{self, Output, Printer};

pub async fn diff(config: &Config, sources: [String; 2], flags: Settings, output: Output) -> Ended {
    if sources == ["-", "-"] {
        let cause = "standard input can be only one of the two sources";
        return Err(Failure::new(Code::BadSetting, cause).hint("give the other as a file or a URL").into());
    }
    let started = Instant::now();
    let settings = flags.or(&config.defaults);
    let [old, new] = sources.map(|url| checked(Settings { url: Some(url), ..settings.clone() }));
    let (old, new) = (old?, new?);
    let reading = Reading::new(config, crate::random::unique() as u64)?;
    let (old, new) = (reading.fetch(&old, true).await?, reading.fetch(&new, true).await?);
    let compare =
        |context: &Context| Pending::collect(|changes| feedmill_diff::diff(context, old, new, changes));
    let (report, pending) = reading.process(settings, 0, compare).await?;
    let exit = if report.stats.changes() > 0 { Exit::Differences } else { Exit::Success };
    reading.finish(&report, pending, output, started, "").map(|()| exit)
}

pub async fn dry_run(config: &Config, target: Target, output: Output) -> Ended {
    let started = Instant::now();
    let Target { settings, is_typed, store, .. } = target;
    let reading =
        Reading::new(config, store.as_ref().map_or(crate::random::unique() as u64, |store| store.seed()))?;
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
    let mut blocks = Scratch::over(snapshot);
    let compare = move |context: &Context| {
        let previous = head.as_deref().map(|head| Previous { head, scanned_at });
        Pending::collect(|changes| feedmill_diff::scan(context, source, previous, true, &mut blocks, changes))
    };
    let (report, pending) = reading.process(settings, version, compare).await?;
    reading.finish(&report, pending, output, started, "; a dry run, so nothing is stored")?;
    Ok(if report.hold.is_some() { Exit::Held } else { Exit::Success })
}

/// The download and CPU stages without the database.
pub struct Reading {
    fetcher: Fetcher,
    cpu: Cpu,
    seed: u64,
    progress: Arc<Progress>,
}

impl Reading {
    pub fn new(config: &Config, seed: u64) -> Result<Reading, Failure> {
        let (fetcher, cpu) = (Fetcher::new(&config.fetch, seed)?, Cpu::new(&config.scan)?);
        Ok(Reading { fetcher, cpu, seed, progress: Arc::default() })
    }

    pub fn bytes(&self) -> u64 {
        self.progress.body_bytes.load(Ordering::Relaxed)
    }

    pub async fn fetch(&self, settings: &Settings, typed: bool) -> Result<Source, Failure> {
        let (validators, progress) = (&Validators::default(), Some(&self.progress.download));
        let fetching = self.fetcher.fetch(Request { settings, moved_to: None, validators, typed, progress });
        let fetched =
            terminal::with_progress(&self.progress, fetching).await.map_err(|failed| failed.failure)?;
        let body =
            fetched.body.ok_or_else(|| Failure::new(Code::Unexpected304, "the server sent no feed"))?;
        self.progress.body_bytes.fetch_add(body.bytes, Ordering::Relaxed);
        Ok(crate::pipeline::source(body))
    }

    pub async fn process<T: Send + 'static>(
        &self,
        settings: Settings,
        version: i64,
        work: impl FnOnce(&Context) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (progress, seed, now) = (Arc::clone(&self.progress), self.seed, Time::now());
        let running = self.cpu.admit(None, 0, || ()).await.run((), move |(), pool| {
            work(&Context {
                settings: &settings,
                pool,
                progress: &progress.process,
                seed,
                now,
                version,
                chunk_size: feedmill_diff::CHUNK_SIZE,
            })
        });
        terminal::with_progress(&self.progress, running).await?.1
    }

    fn finish(
        &self,
        report: &Report,
        pending: Pending,
        output: Output,
        started: Instant,
        note: &str,
    ) -> Result<(), super::Failures> {
        let elapsed = terminal::duration(started.elapsed());
        // The exit code still says what was found when the reader has left.
        pending
            .print(Printer::new(output))
            .or_else(|failure| if is_closed(&failure) { Ok(()) } else { Err(failure) })?;
        terminal::warn_of(&report.problems);
        let summary = terminal::summary(Outcome::Changed, &Stats { bytes: self.bytes(), ..report.stats });
        terminal::say(format!("{summary} in {elapsed}{note}"));
        Ok(())
    }
}

/// Changes that wait for the end of the comparison, since one that fails late must have printed none.
struct Pending(BufWriter<SpooledTempFile>);

impl Pending {
    fn collect(
        compare: impl FnOnce(&mut Pending) -> Result<Report, Failure>,
    ) -> Result<(Report, Pending), Failure> {
        let mut pending = Pending(BufWriter::with_capacity(256 << 10, spool()));
        compare(&mut pending).map(|report| (report, pending))
    }

    fn print(self, printer: Printer) -> Result<(), Failure> {
        let mut file = self.0.into_inner().map_err(|error| spool_failure(error.into_error()))?;
        file.rewind().map_err(spool_failure)?;
        let mut lines = BufReader::with_capacity(256 << 10, file);
        terminal::print(|out| match printer.output {
            Output::Jsonl => io::copy(&mut lines, out).map(drop),
            Output::Text => lines.split(b'\n').try_for_each(|change| printer.change(&change?, out)),
        })
    }
}

impl Changes for Pending {
    fn push(&mut self, change: &[u8]) -> Result<(), Failure> {
        self.0.write_all(change).and_then(|()| self.0.write_all(b"\n")).map_err(spool_failure)
    }
}
