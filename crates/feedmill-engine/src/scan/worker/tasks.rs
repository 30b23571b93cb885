//! One task from its start to its end.

use feedmill_fetch::FetchError;
use feedmill_model::{Code, Error, Stats, Time, millis, random};
use feedmill_store::{Commit, Lease, Reading, Request, RequestKind, Sink, Staged, Task};
use tokio::time::Instant;

use super::result::{FeedTask, TaskResult, TaskSpan};
use super::shared::{Ran, Worker, unset_variable};
use crate::scan::conclude::{Attempt, Concluded, Conclusion, ScanResult, conclude, problems_of_merge};
use crate::scan::control::{DownloadSlots, Trigger};
use crate::scan::run::Run;

/// A task that has been chosen, with the requests that it serves.
struct Chosen {
    task: Task,
    answered: Vec<Request>,
    trigger: Trigger,
}

impl Worker {
    /// Runs a task and stores its result, also if that is a failed scan. An error means that nothing was stored.
    ///
    /// The steps that few polls take are boxed, so that the many others do not carry their state.
    pub async fn run(&self, task: FeedTask, slots: &mut dyn DownloadSlots) -> Result<TaskResult, Error> {
        let FeedTask { mut lease, trigger, control } = task;
        let chosen = self.choose(&mut lease, trigger).await?;
        if chosen.task == Task::Delete {
            return Box::pin(self.delete(lease, chosen.answered)).await;
        }
        self.settle_sink(&mut lease).await?;
        let span = self.start_span(&lease, &chosen);
        let mut run = self.pipeline.start(&control, slots);
        let started = self.pipeline.clock.now();
        let ran = self.perform(&mut run, &mut lease, &chosen, started).await?;
        let stats = run.stats;
        let result = self.finish(&mut run, lease, chosen, (ran, started, stats), span.as_deref()).await?;
        span.into_iter().for_each(|span| span.finish(&result));
        Ok(result)
    }

    /// Takes the requests that one task serves: the oldest, and those that the same work answers.
    async fn choose(&self, lease: &mut Lease, trigger: Trigger) -> Result<Chosen, Error> {
        let is_awaited = lease.requests.iter().any(|request| !request.in_window);
        if is_awaited || matches!(trigger, Trigger::CommandLine { .. }) {
            Box::pin(self.scans.load(lease)).await?;
        }
        let has_snapshot = lease.reading.as_ref().is_some_and(|reading| reading.head.is_some());
        let requests = &mut lease.requests;
        let task = requests.first().map_or(Task::Scan, |request| request.task);
        let answered = match task {
            // A later resync can be served now too, since the changes of any scan in between follow from this one.
            Task::Resync if has_snapshot => requests.extract_if(.., |it| it.task == task).collect(),
            // One merge takes every input that waits.
            Task::Merge | Task::Override => requests.extract_if(.., |it| it.task == task).collect(),
            Task::Scan | Task::Resync => {
                // Each upload has a scan of its own.
                let mut uploads = 0;
                let is_served = |request: &&Request| {
                    uploads += usize::from(request.upload.is_some());
                    request.task == task && uploads <= 1
                };
                let count = requests.iter().take_while(is_served).count();
                requests.drain(..count).collect()
            }
            Task::Approve(_) | Task::Reject(_) | Task::Empty | Task::Delete => vec![requests.remove(0)],
        };
        match lease.feed.faults.unset_variable.as_ref().filter(|_| task == Task::Scan) {
            Some(error) => Err(unset_variable(lease.feed.id(), error)),
            None => Ok(Chosen { task, answered, trigger }),
        }
    }

    async fn settle_sink(&self, lease: &mut Lease) -> Result<(), Error> {
        // What the feed has not printed yet must reach Redis before its newer changes.
        if self.sink == Sink::Redis && lease.feed.sink == Some(Sink::Stdout) {
            Box::pin(self.scans.node().store().outbox().redirect_to_redis(lease.feed.no)).await?;
        }
        // A feed that has delivered to Redis keeps doing so, or the app would miss its changes.
        lease.feed.sink = lease.feed.sink.filter(|sink| *sink == Sink::Redis).or(Some(self.sink));
        Ok(())
    }

    fn start_span(&self, lease: &Lease, chosen: &Chosen) -> Option<Box<dyn TaskSpan>> {
        let parents =
            Vec::from_iter(chosen.answered.iter().filter_map(|request| request.traceparent.as_deref()));
        Some(self.tracer.as_ref()?.start(lease.feed.id(), chosen.task, &parents))
    }

    /// Runs the stages before `conclude`.
    async fn perform(
        &self,
        run: &mut Run<'_>,
        lease: &mut Lease,
        chosen: &Chosen,
        now: Time,
    ) -> Result<Ran, Error> {
        if let (Trigger::Schedule, Some(due_at)) = (chosen.trigger, lease.feed.schedule.due_at) {
            run.stats.late_ms = millis(now.since(due_at));
        }
        let ran = match (chosen.task, lease.feed.faults.damage.as_deref().cloned()) {
            (Task::Scan, Some(damage)) => ScanResult::Failed(damage.into()).into(),
            (_, Some(damage)) => ScanResult::Replayed(Err(damage)).into(),
            (Task::Scan, None) => {
                let upload = chosen.answered.iter().find_map(|request| request.upload);
                let scanned = self.scan(run, lease, chosen.trigger, upload, now).await;
                scanned.unwrap_or_else(|failed| ScanResult::Failed(failed).into())
            }
            (task, None) => Box::pin(self.replay(run, lease, task, &chosen.answered)).await,
        };
        run.place = None;
        run.slots.downloaded(None);
        run.slots.handed_off();
        // A key is trusted from its first use on, even if the file then turns out to be unreadable.
        if let Some(keys) = run.parts.as_ref().map(|parts| parts.session.host_keys())
            && *keys != lease.feed.state.host_keys
        {
            lease.feed.state.host_keys.clone_from(&keys);
            lease.insist_on_commit();
        }
        match &ran.result {
            // These errors say nothing about the feed, so they are not stored as its failure.
            ScanResult::Failed(FetchError { error, .. }) | ScanResult::Replayed(Err(error))
                if matches!(error.code, Code::Busy | Code::Cancelled | Code::Database) =>
            {
                Err(error.clone())
            }
            _ => Ok(ran),
        }
    }

    /// Concludes the task, and stores its result in one way or the other.
    async fn finish(
        &self,
        run: &mut Run<'_>,
        mut lease: Lease,
        mut chosen: Chosen,
        (Ran { result, mut blobs }, started, stats): (Ran, Time, Stats),
        span: Option<&dyn TaskSpan>,
    ) -> Result<TaskResult, Error> {
        let mut expiring = None;
        match &result {
            ScanResult::Failed(failed) => {
                expiring = Box::pin(self.expire(run, &mut lease, failed.error.code)).await?
            }
            // The app still has the records, so the feed must stay.
            ScanResult::Replayed(Err(_)) if chosen.task == Task::Empty => {
                chosen.answered.extend(lease.requests.extract_if(.., |request| request.task == Task::Delete));
            }
            _ => {}
        }
        let (expiry, removed) = expiring.unzip();
        let expired = removed.flatten().map(|found| {
            blobs = Some(found.blobs);
            Box::new(found.changes)
        });

        let earlier_move = lease.feed.moved_to().cloned();
        let Chosen { task, answered, trigger } = &chosen;
        let must_commit = lease.must_commit();
        let attempt =
            Attempt { trigger: *trigger, answered, must_commit, started, stats, result, expiry, expired };
        let mut unloaded = Reading::default();
        let reading = lease.reading.as_deref_mut().unwrap_or(&mut unloaded);
        match conclude(&mut lease.feed, reading, attempt, self.pipeline.clock.now(), &mut random) {
            Concluded::Quiet(scan, quiet) => {
                self.scans.note_quiet(&lease, quiet);
                let result = TaskResult::new(&lease.feed, *task, scan);
                Ok(TaskResult { host: lease.feed.host, ..result })
            }
            Concluded::Commit(conclusion) => {
                let has_moved = lease.feed.moved_to() != earlier_move.as_ref();
                let traceparent = span.and_then(TaskSpan::traceparent);
                Box::pin(self.commit(lease, chosen, (conclusion, blobs), has_moved, traceparent)).await
            }
        }
    }

    async fn commit(
        &self,
        lease: Lease,
        Chosen { task, answered, trigger }: Chosen,
        (conclusion, blobs): (Conclusion, Option<Staged>),
        has_moved: bool,
        traceparent: Option<String>,
    ) -> Result<TaskResult, Error> {
        let Conclusion {
            scan,
            keep_in_history,
            mut outbox_rows,
            dropped_blocks,
            problem_list,
            links,
            pause,
            merging,
            past,
        } = conclusion;
        self.name_duplicates(&lease.feed, &mut outbox_rows).await?;
        // Without a span of its own, a task passes on the trace of its command.
        let traceparent =
            traceparent.or_else(|| answered.iter().find_map(|request| request.traceparent.clone()));
        outbox_rows.iter_mut().for_each(|row| row.message.traceparent.clone_from(&traceparent));
        let is_awaited = matches!(trigger, Trigger::CommandLine { .. });
        let problems = lease.reading.as_deref().filter(|_| is_awaited).map(|reading| match task {
            Task::Merge => problems_of_merge(reading),
            _ => reading.problems.clone(),
        });
        let result = TaskResult {
            problems: problems.unwrap_or_default(),
            answered: answered.clone(),
            next_request: lease
                .requests
                .first()
                .map(Request::kind)
                .or(merging.wants_scan.then_some(RequestKind::Scan)),
            has_told_primary: !merging.events.is_empty(),
            messages: outbox_rows.iter().map(|row| row.messages).sum(),
            host: lease.feed.host.clone(),
            ..TaskResult::new(&lease.feed, task, scan.clone())
        };
        let commit = Commit {
            lease,
            blobs,
            dropped_blocks,
            outbox_rows,
            scan: (task == Task::Scan).then_some(scan),
            keep_in_history,
            problems: problem_list,
            answered,
            has_moved,
            links,
            pause,
            merging,
            past,
        };
        let started = Instant::now();
        let committed = Some(self.committer.commit(commit, is_awaited).await?);
        Ok(TaskResult { committed, commit_time: started.elapsed(), ..result })
    }
}
