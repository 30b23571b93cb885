//! Opens leases on the feeds that the run queue gives slots to, and spawns their tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use feedmill_model::{Error, Time};
use feedmill_store::{DownloadClass, FeedNo, Opened, RequestKind, Wanted};
use tokio::time::Instant;

use super::backend::{Opening, SchedulerBackend};
use super::event_loop::Scheduler;
use super::events::{SlotReporter, TaskEvent};
use super::queue::{Deferral, Priority, Work};
use super::slot_requests::{GrantedSlots, SlotRequests};
use crate::scan::{Control, Trigger};

impl<B: SchedulerBackend> Scheduler<B> {
    /// Starts every feed that the download limits allow.
    pub(super) async fn start(&mut self) {
        loop {
            while let Ok((feed, event)) = self.events.try_recv() {
                self.handle(feed, event);
            }
            if Instant::now() < self.resume_at {
                return;
            }
            let now = self.backend.now();
            self.starting.extend(std::iter::from_fn(|| self.queue.start(now)));
            self.grant_slot_requests();
            if self.starting.is_empty() {
                return;
            }
            let running = self.queue.running();
            let opened = self.open(now).await;
            if opened.is_ok() && self.queue.running() == running && self.starting.is_empty() {
                return;
            }
            // The slots of the feeds that did not start are free for others.
            for feed in std::mem::take(&mut self.starting) {
                let again = self.queue.running_work(feed).filter(|_| opened.is_err()).cloned();
                if again.is_none() {
                    self.deferred.clear(feed);
                }
                self.requeue(feed, again);
            }
            if let Err(error) = opened {
                self.back_off(&error);
            }
        }
    }

    /// Opens leases on the feeds in `starting` and runs them. It leaves there those that have nothing to do here.
    async fn open(&mut self, now: Time) -> Result<(), Error> {
        let backend = Arc::clone(&self.backend);
        if backend.outbox_is_full() {
            for feed in backend.with_unsent_messages(&Vec::from_iter(self.starting.iter().copied())).await? {
                self.starting.remove(&feed);
                self.defer(feed, Deferral::Backlog);
            }
        }
        let mut groups: BTreeMap<Way, Vec<FeedNo>> = BTreeMap::new();
        for feed in &self.starting {
            self.way_of(*feed).into_iter().for_each(|way| groups.entry(way).or_default().push(*feed));
        }
        for (way, feeds) in groups {
            let opened = backend.open(&feeds, way.opening(now)).await?;
            self.backoff.succeeded();
            for opened in opened {
                match opened {
                    Opened::Lease(lease) => self.spawn(lease),
                    Opened::NotDue(due) => self.timetable.add(due),
                    Opened::Taken(feed) => {
                        self.starting.remove(&feed);
                        self.defer(feed, Deferral::Taken);
                    }
                }
            }
        }
        Ok(())
    }

    /// It is `None` for a feed whose shard has gone to another node since it was queued.
    fn way_of(&self, feed: FeedNo) -> Option<Way> {
        match &self.unscanned {
            Some(unscanned) if unscanned.contains(&feed) => Some(Way::Unscanned),
            Some(_) => Some(Way::Requested),
            None if self.timetable.shards().has(feed) => Some(Way::Own),
            None => self.queue.running_work(feed)?.is_foreign.then_some(Way::Foreign),
        }
    }

    fn spawn(&mut self, mut lease: B::Lease) {
        let feed = B::feed_of(&lease);
        let Some(work) = self.queue.running_work(feed) else { return };
        self.starting.remove(&feed);
        // The feed was queued without a host slot, but its next task turns out to be a download.
        if !work.may_download() && !B::avoid_download(&mut lease) {
            return self.requeue(feed, Some(Work { request: Some(RequestKind::Scan), ..work.clone() }));
        }
        let trigger = if self.unscanned.is_some() { Trigger::Burst } else { Trigger::Schedule };
        let control = Control::default();
        let backend = Arc::clone(&self.backend);
        let mut reporter = SlotReporter::new(feed, self.sender.clone());
        self.tasks.started(feed, work.class, control.clone());
        tokio::spawn(async move {
            let result = backend.run_task(lease, trigger, control, &mut reporter).await;
            reporter.send(TaskEvent::Finished(result));
        });
    }

    pub(super) fn queue_slot_requests(&mut self) {
        for request in self.backend.slot_requests().map(SlotRequests::take).unwrap_or_default() {
            self.last_slot_request -= 1;
            let work = Work {
                host: request.host.as_str().into(),
                class: DownloadClass::Small,
                priority: Priority::Command(self.seen_request),
                request: None,
                due_at: None,
                is_foreign: false,
            };
            self.queue.offer(self.last_slot_request, work);
            self.slot_requests.insert(self.last_slot_request, request);
        }
    }

    fn grant_slot_requests(&mut self) {
        while let Some((no, request)) =
            self.starting.first().and_then(|no| self.slot_requests.remove_entry(no))
        {
            self.starting.remove(&no);
            // It could not be started again, so it is marked as slow, which is never preempted.
            self.tasks.started(no, DownloadClass::Slow, request.control);
            let _ = request.grant.send(GrantedSlots(SlotReporter::new(no, self.sender.clone())));
        }
    }
}

/// Why this node works on a feed, which decides how it opens the lease.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    /// It is in one of the node's shards.
    Own,
    /// Its owner has declined it.
    Foreign,
    /// A burst has yet to scan it.
    Unscanned,
    /// A burst serves its requests.
    Requested,
}

impl Way {
    fn opening(self, now: Time) -> Opening {
        match self {
            Way::Own => Opening::Unclaimed(Wanted::Scheduled(now)),
            Way::Foreign => Opening::Claimed(Wanted::WithWork(now)),
            Way::Unscanned => Opening::Unclaimed(Wanted::Any),
            Way::Requested => Opening::Unclaimed(Wanted::WithWork(Time(i64::MIN))),
        }
    }
}
