//! `scan`, `approve` and `resync`: one feed through the pipeline, then its changes to the sink.

use std::sync::Arc;
use std::time::{Duration, Instant};

use feedmill_model::{Action, Code, Error, Time, Verb};
use feedmill_store::{Claim, Feed, LeaderRole, Lease, Node, Origin, Sink, Store, Task};
use tokio_util::sync::CancellationToken;

use super::source::Target;
use super::{Ended, Exit};
use crate::commands::{self, Putter, Sender, unknown_feed};
use crate::config::Config;
use crate::member::Member;
use crate::pipeline::{Done, Job, NoSlots, Pipeline, Progress, Starter, wrong_sink};
use crate::relay::{Form, Relay, print_next};
use crate::terminal::{self, Output, Printer};

/// What was printed cannot be replayed, so it is kept only for `history`.
const PRINTED_COMMITS_KEPT: u64 = 20;
/// How long to wait for another process that is working on the feed.
const LEASE_PATIENCE: Duration = Duration::from_secs(120);

pub async fn scan(config: &Config, target: Target, output: Output) -> Ended {
    let started = Instant::now();
    let store = match target.store.clone() {
        Some(store) => store,
        None => Store::open(&config.database).await?,
    };
    let feed = store_feed(config, &store, &target).await?;
    let member = Member::join(&store, config.scan.lease.0).await?;
    let run = OneFeed { config, node: &member.node, feed, printer: Printer::new(output) };
    let ended = run.scan(target.is_typed, started).await;
    member.leave().await;
    ended
}

/// Runs an `approve` or a `resync`, unless a daemon gets to it first.
pub async fn rework(config: &Config, id: &str, verb: Verb, output: Output) -> Ended {
    let store = super::open_for(config, id).await?;
    let mut transaction = store.transaction().await?;
    let feed = transaction.feed(id).await?.ok_or_else(|| unknown_feed(id))?;
    if matches!(verb, Verb::Approve(_)) && feed.state.hold.is_none() {
        terminal::say(format!("{id}: no removals are held"));
        return Ok(Exit::Success);
    }
    commands::apply(
        &mut transaction,
        &Action::On(id.to_owned(), verb).into(),
        Sender::Operator,
        config.sink(),
    )
    .await??;
    transaction.commit().await?;
    let member = Member::join(&store, config.scan.lease.0).await?;
    let ended = OneFeed { config, node: &member.node, feed, printer: Printer::new(output) }.rework().await;
    member.leave().await;
    ended
}

async fn store_feed(config: &Config, store: &Store, target: &Target) -> Result<Feed, Error> {
    let id = target.own.id();
    let mut transaction = commands::transaction_with_defaults(store, config).await?;
    if target.listed != Some(Origin::Command) {
        let sender = if target.listed.is_some() { Sender::ConfigFile } else { Sender::OneScan };
        Putter::new(sender, Time::now())
            .put(&mut transaction, vec![target.own.clone()])
            .await?
            .into_iter()
            .collect::<Result<(), _>>()?;
    }
    let feed = transaction.feed(id).await?.ok_or_else(|| unknown_feed(id))?;
    match (feed.sink, config.sink()) {
        (Some(Sink::Redis), Sink::Stdout) => return Err(wrong_sink(id)),
        (Some(Sink::Stdout), Sink::Redis) if feed.head.is_some() => {
            terminal::warn(&format!(
                "{id} has printed its changes so far, so Redis gets only what changes from now on"
            ));
            terminal::hint("`feedmill resync` sends the whole feed");
        }
        _ => {}
    }
    transaction.commit().await.map(|()| feed)
}

struct OneFeed<'a> {
    config: &'a Config,
    node: &'a Node,
    feed: Feed,
    printer: Printer,
}

impl OneFeed<'_> {
    async fn scan(&self, typed: bool, started: Instant) -> Ended {
        let pipeline = Pipeline::new(self.node.clone(), self.config)?;
        // Requests that were made earlier are served first.
        let done = loop {
            let done = self.work(&pipeline, self.lease().await?, typed).await?;
            if done.task == Task::Scan {
                break done;
            }
        };
        let elapsed = started.elapsed();
        let delivered = self.deliver(Some(&done)).await;
        if let Some(error) = done.scan.error {
            return Err(super::Errors([error].into_iter().chain(delivered.err()).collect()));
        }
        let (id, stats) = (self.feed.id(), &done.scan.stats);
        let time = |millis| terminal::duration(Duration::from_millis(millis));
        terminal::warn_of(&done.problems);
        terminal::say(format!(
            "{id}: {} in {} (download {}, process {})",
            terminal::summary(done.scan.outcome, stats),
            terminal::duration(elapsed),
            time(stats.download_ms),
            time(stats.process_ms),
        ));
        if let Some(hold) = &done.hold {
            let until =
                hold.release_at.map_or("they are approved".to_owned(), |at| format!("a scan after {at}"));
            terminal::warn(&format!("{} held until {until}", terminal::counted(hold.keys, "removal")));
            terminal::hint(&format!(
                "`feedmill export --held {id}` shows them, `feedmill approve {id}` sends them"
            ));
        }
        delivered?;
        Ok(if done.hold.is_some() { Exit::Held } else { Exit::Success })
    }

    async fn rework(&self) -> Ended {
        let pipeline = Pipeline::new(self.node.clone(), self.config)?;
        let mut last = None;
        loop {
            let lease = self.lease().await?;
            // A scan that stands in the way cannot be run for another sink, so all is left to the daemon.
            let can_run =
                self.is_our_sink() || lease.requests.first().is_some_and(|first| first.task != Task::Scan);
            if !can_run || lease.requests.iter().all(|request| request.task == Task::Scan) {
                self.node.release(&[self.feed.no]).await?;
                break;
            }
            last = Some(self.work(&pipeline, lease, false).await?).filter(|done| done.task != Task::Scan);
        }
        let id = self.feed.id();
        if self.is_our_sink() {
            self.deliver(None).await?;
        }
        match last.map(|done| done.scan) {
            Some(feedmill_store::Scan { error: Some(error), .. }) => return Err(error.into()),
            Some(scan) => {
                let (added, removed) =
                    (terminal::counted(scan.stats.added, "record"), terminal::count(scan.stats.removed));
                let what = if scan.stats.added > 0 { added } else { format!("{removed} removed") };
                terminal::say(format!(
                    "{id}: {what}, {}",
                    if self.is_our_sink() { "sent" } else { "for the daemon to send" }
                ));
            }
            None => terminal::say(format!("{id}: the daemon takes it from here")),
        }
        Ok(Exit::Success)
    }

    fn is_our_sink(&self) -> bool {
        self.feed.sink != Some(Sink::Redis) || self.config.sink.is_redis()
    }

    async fn work(&self, pipeline: &Pipeline, lease: Lease, typed: bool) -> Result<Done, Error> {
        if self.config.sink.is_redis() && lease.feed.sink == Some(Sink::Stdout) {
            self.node.store().redirect_to_redis(self.feed.no).await?;
        }
        let progress = Arc::<Progress>::default();
        let by = Starter::CommandLine { typed };
        let job = Job { lease, by, progress: Arc::clone(&progress), cancel: CancellationToken::new() };
        terminal::with_progress(&progress, pipeline.work(job, &mut NoSlots)).await
    }

    async fn lease(&self) -> Result<Lease, Error> {
        let (id, started) = (self.feed.id(), Instant::now());
        let mut has_said = false;
        loop {
            if let Some(lease) = self.node.claim(&[self.feed.no], Claim::Any).await?.pop() {
                return Ok(lease);
            }
            self.node
                .store()
                .feed(id)
                .await?
                .filter(|feed| feed.no == self.feed.no)
                .ok_or_else(|| unknown_feed(id))?;
            if started.elapsed() > LEASE_PATIENCE {
                return Err(Error::new(Code::Busy, format!("another process is scanning {id}"))
                    .hint("try again later"));
            }
            if started.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut has_said, true) {
                terminal::say(format!("waiting for another process to finish with {id}"));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    async fn deliver(&self, scanned: Option<&Done>) -> Result<(), Error> {
        let store = self.node.store();
        if self.config.sink.is_redis() {
            let mut relay = Relay::new(self.node.clone(), &self.config.sink)?;
            let sent = async {
                let stats = relay.queue.write_stats(scanned.map(Done::feed_stats).as_slice()).await;
                relay.flush().await.and(stats)?;
                relay.queue.trim().await
            };
            sent.await.inspect_err(|_| {
                terminal::warn("what was not delivered is stored, and goes out first next time")
            })?;
        } else if self.feed.origin != Origin::Unlisted && self.node.is_taken(LeaderRole::Print).await? {
            terminal::say("the running daemon prints the changes");
        } else {
            // Under the lease, so that two scans of one feed never print the same change.
            self.lease().await?;
            while print_next(store, Some(self.feed.no), Form::Changes(self.printer)).await? > 0 {}
            store.expire_printed(self.feed.no, PRINTED_COMMITS_KEPT).await?;
        }
        // A daemon knows its own `retain`, which may be longer than this process would assume.
        let is_shared = self.feed.origin != Origin::Unlisted && self.config.sources.file.is_none();
        let is_ours = self.config.sink.is_redis() && !is_shared && self.node.take(LeaderRole::Relay).await?;
        store.prune(if is_ours { Time::now() - self.config.sink.retain.0 } else { Time(1) }).await
    }
}
