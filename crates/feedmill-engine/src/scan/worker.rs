//! Takes a leased feed through every stage, up to the commit.

use std::sync::Arc;
use std::time::Duration;

use feedmill_diff::Context;
use feedmill_fetch::{Download, FetchError};
use feedmill_model::{Code, Error, FeedStats, Hold, Problems, ScanHold, Time, millis, random};
use feedmill_spool::Part;
use feedmill_store::{Commit, Lease, Node, Request, RequestKind, Scan, Sink, Staged, Task};
use tokio::time::Instant;

use super::commit::Committer;
use super::compare::Compared;
use super::conclude::{Attempt, Conclusion, ScanResult, Scanned, conclude};
use super::control::{Control, DownloadSlots, Trigger};
use super::expiry;
use super::pipeline::Pipeline;
use super::plan::Plan;
use super::run::Run;
use super::stager::Stager;
use crate::FeedSpec;

/// Runs tasks on the feeds that a node has leased, and commits their results.
pub struct Worker {
    pipeline: Pipeline,
    pub(super) node: Node,
    committer: Committer,
    pub(super) sink: Sink,
    batch: usize,
    tracer: Option<Arc<dyn Tracer>>,
}

/// Records a span for each task.
pub trait Tracer: Send + Sync {
    /// Starts the span of a task on a feed. `parents` are the W3C contexts of the commands that it answers.
    fn start(&self, feed: &str, task: Task, parents: &[&str]) -> Box<dyn TaskSpan>;
}

/// The span of a running task. If it is dropped, the task was not committed.
pub trait TaskSpan: Send {
    /// The W3C context for the task's messages.
    fn traceparent(&self) -> Option<String>;

    /// Ends the span of a task that was committed.
    fn finish(self: Box<Self>, result: &TaskResult);
}

/// One piece of work on a leased feed: its oldest request, or else a scan.
pub struct FeedTask {
    /// The lease, which the commit ends.
    pub lease: Lease,
    /// What started the task.
    pub trigger: Trigger,
    /// Lets the caller watch and cancel the task.
    pub control: Control,
}

/// The result of a task that was committed.
#[derive(Debug)]
pub struct TaskResult {
    /// The feed's id.
    pub id: String,
    /// What was done.
    pub task: Task,
    /// The outcome, the counts and any error.
    pub scan: Scan,
    /// The feed's problems. They are left out for a scheduled task, since nobody is there to read them.
    pub problems: Problems,
    /// The removals that are held now.
    pub hold: Option<Hold>,
    /// The changes of single records that are held now.
    pub record_hold: Option<Hold>,
    /// The findings for which guards hold the feed's scans now.
    pub scan_hold: Option<ScanHold>,
    /// The requests that the task served.
    pub answered: Vec<Request>,
    /// The kind of the feed's next request, if it has further ones.
    pub next_request: Option<RequestKind>,
    /// How many messages went into the outbox.
    pub messages: u64,
    /// How long the commit took, including its wait for others to share a transaction with.
    pub commit_time: Duration,
}

impl TaskResult {
    /// The scan as the feed's Redis hash describes it.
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

/// A lease after its task has run: the result, and the blobs that are left for the commit to write.
pub(super) type Ran = (Lease, ScanResult, Option<Staged>);

impl Worker {
    /// The worker's messages are for `sink`, and each holds up to `batch` changes.
    pub fn new(
        pipeline: Pipeline,
        node: Node,
        sink: Sink,
        batch: usize,
        tracer: Option<Arc<dyn Tracer>>,
    ) -> Worker {
        Worker {
            committer: Committer::start(node.clone(), pipeline.clock),
            pipeline,
            node,
            sink,
            batch,
            tracer,
        }
    }

    /// The pipeline that the tasks run on.
    pub fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    /// Runs a task and commits its result, also if that is a failed scan. An error means that nothing was committed.
    pub async fn run(&self, task: FeedTask, slots: &mut dyn DownloadSlots) -> Result<TaskResult, Error> {
        let FeedTask { mut lease, trigger, control } = task;
        let (task, mut answered) = take_requests(&mut lease.requests, lease.feed.head.is_some());
        if task == Task::Delete {
            return Box::pin(self.delete(lease, answered)).await;
        }
        if let Some(error) = lease.feed.unset_variable.as_ref().filter(|_| task == Task::Scan) {
            return Err(unset_variable(lease.feed.id(), error));
        }
        // What the feed has not printed yet must reach Redis before its newer changes.
        if self.sink == Sink::Redis && lease.feed.sink == Some(Sink::Stdout) {
            Box::pin(self.node.store().redirect_to_redis(lease.feed.no)).await?;
        }
        // A feed that has delivered to Redis keeps doing so, or the app would miss its changes.
        lease.feed.sink = lease.feed.sink.filter(|sink| *sink == Sink::Redis).or(Some(self.sink));

        let parents: Vec<_> = answered.iter().filter_map(|request| request.traceparent.clone()).collect();
        let parents: Vec<_> = parents.iter().map(String::as_str).collect();
        let span = self.tracer.as_ref().map(|tracer| tracer.start(lease.feed.id(), task, &parents));
        let (mut run, started) = (self.pipeline.start(&control, slots), self.pipeline.clock.now());
        if let (Trigger::Schedule, Some(due_at)) = (trigger, lease.feed.due_at) {
            run.stats.late_ms = millis(started.since(due_at));
        }
        let (mut lease, result, mut blobs) = match (task, lease.feed.damage.clone()) {
            (Task::Scan, Some(damage)) => (lease, ScanResult::Failed(damage.into()), None),
            (_, Some(damage)) => (lease, ScanResult::Replayed(Err(damage)), None),
            (Task::Scan, None) => self.scan(&mut run, lease, trigger, started).await?,
            // Boxed, so that the many scans do not carry the state of this future.
            (_, None) => Box::pin(self.replay(&mut run, lease, task, &answered)).await?,
        };
        run.slots.downloaded(None);
        run.slots.handed_off();
        // A key is trusted from its first use on, even if the file then turns out to be unreadable.
        if let Some(parts) = &run.parts {
            lease.feed.state.host_keys = parts.session.host_keys().clone();
        }
        // These errors say nothing about the feed, so they are not stored as its failure.
        if let ScanResult::Failed(FetchError { error, .. }) | ScanResult::Replayed(Err(error)) = &result
            && matches!(error.code, Code::Busy | Code::Cancelled | Code::Database)
        {
            return Err(error.clone());
        }

        let (stats, mut expiry, mut expired) = (run.stats, None, None);
        match (&result, expiry::limit(&lease.feed)) {
            (ScanResult::Failed(failed), Some(limit)) => {
                let expiring = Box::pin(self.expire(&mut run, lease, failed.error.code, limit)).await?;
                (lease, expiry) = (expiring.0, Some(expiring.1));
                (expired, blobs) = expiring.2.unzip();
            }
            // The app still has the records, so the feed must stay.
            (ScanResult::Replayed(Err(_)), _) if task == Task::Empty => {
                answered.extend(lease.requests.extract_if(.., |request| request.task == Task::Delete));
            }
            _ => {}
        }

        let (earlier_move, next_request) =
            (lease.feed.moved_to().cloned(), lease.requests.first().map(Request::kind));
        let attempt = Attempt { trigger, answered: &answered, started, stats, result, expiry, expired };
        let Conclusion { scan, keep_in_history, mut outbox_rows, head, dropped_blocks, problem_list, pause } =
            conclude(&mut lease.feed, attempt, self.pipeline.clock.now(), &mut random);
        for row in &mut outbox_rows {
            // Without a span of its own, a task passes on the trace of its command.
            let own = span.as_ref().and_then(|span| span.traceparent());
            row.message.traceparent = own.or_else(|| parents.first().map(|parent| (*parent).to_owned()));
        }
        let (id, hold) = (lease.feed.id().to_owned(), lease.feed.state.hold.clone());
        let (scan_hold, record_hold) =
            (lease.feed.state.scan_hold.clone(), lease.feed.state.record_hold.clone());
        let problems = if trigger == Trigger::Schedule {
            Problems::default()
        } else {
            lease.feed.state.problems.clone()
        };
        let messages = outbox_rows.iter().map(|row| row.messages).sum();
        let commit = Commit {
            scan: (task == Task::Scan).then(|| scan.clone()),
            answered: answered.clone(),
            has_moved: lease.feed.moved_to() != earlier_move.as_ref(),
            lease,
            head,
            blobs,
            dropped_blocks,
            outbox_rows,
            keep_in_history,
            problems: problem_list,
            pause,
        };
        let committing = Instant::now();
        self.committer.commit(commit, !matches!(trigger, Trigger::CommandLine { .. })).await?;
        let commit_time = committing.elapsed();
        let result = TaskResult {
            id,
            task,
            scan,
            problems,
            hold,
            record_hold,
            scan_hold,
            answered,
            next_request,
            messages,
            commit_time,
        };
        span.into_iter().for_each(|span| span.finish(&result));
        Ok(result)
    }

    async fn scan(&self, run: &mut Run<'_>, lease: Lease, trigger: Trigger, now: Time) -> Result<Ran, Error> {
        let plan = Plan::new(&lease.feed.settings, &lease.feed.state, now);
        let collecting = async {
            if lease.feed.sink != Some(self.sink) {
                return Err(wrong_sink(lease.feed.id()).into());
            }
            let mut spec = match plan.validators.is_empty() {
                true => FeedSpec::resolve_or_first_error(lease.feed.settings.clone())?,
                false => FeedSpec::resolve_for_poll(lease.feed.settings.clone())?,
            };
            spec.compare.lists_problems = true;
            let download = run.collect(&spec, &plan, trigger == Trigger::CommandLine { typed: true }).await?;
            Ok((spec, download))
        };
        // Boxed, since each future that wraps this one would otherwise hold a copy of its state.
        let (spec, Download { body, validators, moved_to, max_age }) = match Box::pin(collecting).await {
            Ok(collected) => collected,
            Err(failed) => return Ok((lease, ScanResult::Failed(failed), None)),
        };
        let mut scanned =
            Box::new(Scanned { plan, validators, moved_to, max_age, body_hash: None, changes: None });
        let Some(part) = body else { return Ok((lease, ScanResult::Scanned(scanned), None)) };

        let (stage, unconditional) = (self.stager(run, 0), scanned.plan.validators.is_empty());
        let work = move |lease: &mut Lease, cx: &Context, spec: &FeedSpec, part: Part| {
            stage.run(lease, cx, |stored, blocks, changes| {
                stored.scan(cx, spec, part, unconditional, blocks, changes)
            })
        };
        // Boxed, so that the many polls without a body do not carry the state of this future.
        let comparing =
            run.compare_whole(spec, &scanned.plan, (part, lease), work, |(changes, _)| &changes.report);
        Ok(match Box::pin(comparing).await? {
            (lease, Ok(Compared { output, body_hash })) => {
                let (changes, blobs) = output.unzip();
                (scanned.changes, scanned.body_hash) = (changes, body_hash);
                (lease, ScanResult::Scanned(scanned), blobs)
            }
            (lease, Err(failed)) => (lease, ScanResult::Failed(failed), None),
        })
    }

    pub(super) fn stager(&self, run: &Run, empty_messages: usize) -> Stager {
        Stager {
            node: self.node.clone(),
            batch: self.batch,
            progress: Arc::clone(&run.control.progress),
            empty_messages,
        }
    }
}

/// Takes the requests that one task serves: the oldest, and those that the same work answers.
fn take_requests(requests: &mut Vec<Request>, has_snapshot: bool) -> (Task, Vec<Request>) {
    let task = requests.first().map_or(Task::Scan, |request| request.task);
    let count = match task {
        // A later resync can be served now too, since the changes of any scan in between follow from this one.
        Task::Resync if has_snapshot => {
            return (task, requests.extract_if(.., |it| it.task == task).collect());
        }
        Task::Scan | Task::Resync => requests.iter().take_while(|request| request.task == task).count(),
        Task::Approve(_) | Task::Reject(_) | Task::Empty | Task::Delete => 1,
    };
    (task, requests.drain(..count).collect())
}

/// The error for a feed whose secrets need a variable that this process does not have.
pub fn unset_variable(feed: &str, cause: &Error) -> Error {
    let hint = "set it as it is set for the daemon that has the config file";
    Error::new(Code::BadConfig, format!("{feed} cannot be scanned here, because {}", cause.message))
        .hint(hint)
}

/// The error for scanning a feed to standard output although it delivers to Redis.
pub fn wrong_sink(feed: &str) -> Error {
    Error::new(Code::WrongSink, format!("{feed} delivers to Redis, and printing its changes would lose them"))
        .hint("pass the daemon's --config or --redis URL, or look without storing: --dry-run")
}
