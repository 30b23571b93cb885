//! The one path that every scan takes: download, process, conclude, commit.

mod commit;
mod conclude;
mod cpu;
mod plan;
mod process;
mod runs;
mod stage;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use feedmill_fetch::{FetchError, Fetched, Fetcher};
use feedmill_model::{Code, Error, FeedStats, Hold, Problems, Stats, Time};
use feedmill_store::{Lease, Node, Request, Scan, Sink, Task};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::commit::Committer;
use self::conclude::{Conclusion, Downloaded};
pub use self::cpu::Cpu;
use self::plan::Plan;
pub use self::plan::fingerprint;
pub use self::process::source;
use self::process::{Processed, Processing};
use crate::config::Config;
use crate::threads::{cancelled, contain_panic};

pub struct Pipeline {
    node: Node,
    fetcher: Fetcher,
    cpu: Cpu,
    committer: Committer,
    sink: Sink,
    batch: usize,
}

/// One turn of work on a leased feed.
pub struct Job {
    pub lease: Lease,
    pub by: Starter,
    pub progress: Arc<Progress>,
    pub cancel: CancellationToken,
}

/// Who started a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Starter {
    Schedule,
    Burst,
    /// A person, who may have typed the URL.
    CommandLine {
        typed: bool,
    },
}

#[derive(Default)]
pub struct Progress {
    pub download: feedmill_fetch::Progress,
    pub process: feedmill_diff::CompareProgress,
    /// How much there is to process, once it is downloaded.
    pub body_bytes: AtomicU64,
}

/// The moments of a job that free a limit.
pub trait Slots: Send {
    /// The host's connection is free. The host may have asked for a pause.
    fn downloaded(&mut self, pause_host: Option<Duration>);
    /// The CPU stage has room for the body, so another download may start.
    fn handed_off(&mut self);
}

/// For a job that runs alone.
pub struct NoSlots;

impl Slots for NoSlots {
    fn downloaded(&mut self, _: Option<Duration>) {}
    fn handed_off(&mut self) {}
}

/// What a committed job came to.
#[derive(Debug)]
pub struct Done {
    pub id: String,
    pub task: Task,
    pub scan: Scan,
    pub problems: Problems,
    pub hold: Option<Hold>,
    pub answered: Vec<Request>,
    /// Whether requests remain that this turn did not serve.
    pub has_more: bool,
    pub messages: u64,
    pub commit_time: Duration,
}

impl Done {
    pub fn feed_stats(&self) -> FeedStats {
        let Scan { at, outcome, stats, .. } = self.scan;
        FeedStats {
            feed: self.id.clone(),
            outcome,
            at,
            code: self.scan.error.as_ref().map(|error| error.code),
            stats,
        }
    }
}

impl Pipeline {
    pub fn new(node: Node, config: &Config) -> Result<Pipeline, Error> {
        Ok(Pipeline {
            fetcher: Fetcher::new(&config.fetch, node.store().seed())?,
            cpu: Cpu::new(&config.scan)?,
            committer: Committer::start(node.clone()),
            node,
            sink: config.sink(),
            batch: config.sink.batch,
        })
    }

    /// Serves the feed's oldest request, or scans it. A failed scan is committed too, as a failure;
    /// an error means that nothing was.
    pub async fn work(&self, job: Job, slots: &mut dyn Slots) -> Result<Done, Error> {
        let Job { mut lease, by, progress, cancel } = job;
        let (task, answered) = take_requests(&mut lease.requests);
        let has_more = !lease.requests.is_empty();
        let owed_to_redis = lease.feed.sink == Some(Sink::Redis);
        let sink = if owed_to_redis { Sink::Redis } else { self.sink };
        lease.feed.sink = Some(sink);

        let started = Time::now();
        let mut stats = Stats::default();
        if let (Starter::Schedule, Some(due_at)) = (by, lease.feed.due_at) {
            stats.late_ms = millis(started.since(due_at));
        }
        let plan = Plan::new(&lease.feed, started);
        let fetched = match task {
            Task::Scan => {
                let clock = Instant::now();
                // Boxed, since each future that wraps it would hold a copy.
                let download = Box::pin(self.download(&lease, &plan, by, &progress));
                let fetched = cancel.run_until_cancelled(download).await.ok_or_else(cancelled)?;
                stats.download_ms = millis(clock.elapsed());
                Some(fetched)
            }
            Task::Approve(_) | Task::Resync => None,
        };
        let (downloaded, body) = match fetched {
            Some(Ok(Fetched { body, validators, moved_to })) => {
                stats.bytes = body.as_ref().map_or(0, |body| body.bytes);
                progress.body_bytes.store(stats.bytes, Ordering::Relaxed);
                (Some(Downloaded { validators, moved_to, has_body: body.is_some() }), Ok(body))
            }
            Some(Err(failed)) => (None, Err(failed)),
            None => (None, Ok(None)),
        };
        slots.downloaded(body.as_ref().err().and_then(crate::schedule::host_pause));

        let result = match body {
            Err(failed) => Err(failed),
            Ok(body) if task == Task::Scan && body.as_ref().is_none_or(|body| plan.knows(body)) => {
                Ok(Processed::Skipped)
            }
            Ok(body) => {
                let (node, plan) = (self.node.clone(), plan.clone());
                let processing = Processing { node, batch: self.batch, task, body, plan, progress };
                // Boxed, so that the many polls without a body do not carry its state.
                let processed = Box::pin(self.process(lease, processing, slots, &cancel, &mut stats));
                let result;
                (lease, result) = processed.await?;
                result.map_err(FetchError::from)
            }
        };
        slots.handed_off();
        if let Err(FetchError { error, .. }) = &result
            && matches!(error.code, Code::Busy | Code::Cancelled | Code::Database)
        {
            return Err(error.clone());
        }

        let conclusion =
            Conclusion { task, answered: &answered, by, plan: &plan, started, stats, downloaded };
        let (mut commit, scan) = conclusion.commit(lease, result, Time::now());
        plan::follow_move(&mut commit.lease.feed, &plan);
        let feed = &commit.lease.feed;
        let (id, hold) = (feed.id().to_owned(), feed.state.hold.clone());
        let problems =
            if by == Starter::Schedule { Problems::default() } else { feed.state.problems.clone() };
        let messages = commit.outbox_rows.iter().map(|row| row.messages).sum();
        let clock = Instant::now();
        self.committer.commit(commit, !matches!(by, Starter::CommandLine { .. })).await?;
        Ok(Done {
            id,
            task,
            scan,
            problems,
            hold,
            answered,
            has_more,
            messages,
            commit_time: clock.elapsed(),
        })
    }

    /// Waits for a turn on the CPU, and takes it. The lease comes back even if the processing fails.
    async fn process(
        &self,
        lease: Lease,
        processing: Processing,
        slots: &mut dyn Slots,
        cancel: &CancellationToken,
        stats: &mut Stats,
    ) -> Result<(Lease, Result<Processed, Error>), Error> {
        let (clock, progress) = (Instant::now(), Arc::clone(&processing.progress));
        let records = lease.feed.state.last.as_ref().map_or(0, |scan| scan.stats.records + scan.stats.held);
        let admitted = self.cpu.admit(processing.body.as_ref(), records, || slots.handed_off());
        let turn = cancel.run_until_cancelled(admitted).await.ok_or_else(cancelled)?;
        stats.wait_ms = millis(clock.elapsed());

        let clock = Instant::now();
        let running = turn.run(lease, move |lease, pool| processing.run(lease, pool));
        let processed = cancellable(running, cancel, &progress).await;
        stats.process_ms = millis(clock.elapsed());
        processed
    }

    async fn download(
        &self,
        lease: &Lease,
        plan: &Plan,
        by: Starter,
        progress: &Progress,
    ) -> Result<Fetched, FetchError> {
        if lease.feed.sink != Some(self.sink) {
            return Err(wrong_sink(lease.feed.id()).into());
        }
        let request = feedmill_fetch::Request {
            settings: &lease.feed.settings,
            moved_to: plan.moved_to.as_deref(),
            validators: &plan.validators,
            typed: by == Starter::CommandLine { typed: true },
            progress: Some(&progress.download),
        };
        contain_panic(std::pin::pin!(self.fetcher.fetch(request))).await
    }
}

/// Takes the requests that one turn serves: a run of scans, which one download answers, or one other.
fn take_requests(requests: &mut Vec<Request>) -> (Task, Vec<Request>) {
    let task = requests.first().map_or(Task::Scan, |request| request.task);
    let count = match task {
        Task::Scan => requests.iter().take_while(|request| request.task == Task::Scan).count(),
        Task::Approve(_) | Task::Resync => 1,
    };
    (task, requests.drain(..count).collect())
}

/// A thread cannot be stopped from outside, so it is asked to, and awaited.
async fn cancellable<T>(
    running: impl Future<Output = T>,
    cancel: &CancellationToken,
    progress: &Progress,
) -> T {
    let mut running = std::pin::pin!(running);
    if let Some(result) = cancel.run_until_cancelled(&mut running).await {
        return result;
    }
    progress.process.cancelled.store(true, Ordering::Relaxed);
    running.await
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

pub fn wrong_sink(feed: &str) -> Error {
    Error::new(Code::WrongSink, format!("{feed} delivers to Redis, and printing its changes would lose them"))
        .hint("pass the daemon's --config or --redis URL, or look without storing: --dry-run")
}
