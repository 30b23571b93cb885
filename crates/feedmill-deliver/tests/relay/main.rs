//! The relay, between a real database and a real Redis.

#![expect(clippy::disallowed_methods, reason = "real servers go by the real time")]

mod redis_handover;
mod redis_marker;

use std::time::Duration;

use feedmill_deliver::{Format, PendingStats, Relay, Step};
use feedmill_model::{Clock, Event, Message, Outcome, Reason, Settings, Stats, Time, random};
use feedmill_queue::SinkConfig;
use feedmill_store::{
    Blob, Commit, Committed, FeedNo, Location, NewOutboxRow, Origin, PayloadEncoder, Put, Replaces, Scan,
    Scans, Sink, Staged, Store, Wanted,
};
use feedmill_testkit::Redis;
use tempfile::TempDir;

const EVENTS: &str = "feedmill:events";

/// One process with the feeds 1 and 2.
struct World {
    redis: Redis,
    config: SinkConfig,
    scans: Scans,
    folder: TempDir,
}

impl World {
    async fn new() -> World {
        let redis = Redis::start();
        let folder = tempfile::tempdir().unwrap();
        let scans = join(&folder).await;
        let put = |id: &str| Put {
            settings: Settings { id: Some(id.into()), ..Settings::default() },
            origin: Origin::Command,
            host: String::new(),
            due_at: None,
            replaces: Replaces::Source,
        };
        let mut transaction = scans.node().store().transaction().await.unwrap();
        transaction.put(vec![put("1"), put("2")], Time::now()).await.unwrap();
        transaction.commit().await.unwrap();
        World {
            config: SinkConfig { url: Some(redis.url().into()), ..SinkConfig::default() },
            redis,
            scans,
            folder,
        }
    }

    fn store(&self) -> &Store {
        self.scans.node().store()
    }

    fn relay(&self) -> Relay {
        let node = self.scans.node().clone();
        let relay =
            Relay::new(node, &self.config, Format::Messages, PendingStats::default(), Clock::system());
        relay.unwrap().with_handover(self.scans.handover())
    }

    /// A relay that has sent the change 0, and so takes commits in memory.
    async fn ready_relay(&self) -> Relay {
        let mut relay = self.relay();
        assert_eq!(self.commit(1, [0]).await, Committed::Stored);
        drain(&mut relay).await;
        relay
    }

    async fn commit(&self, feed: FeedNo, changes: impl IntoIterator<Item = u64>) -> Committed {
        commit(&self.scans, feed, changes).await
    }

    /// The change of each message in a stream.
    fn changes_in(&self, stream: &str) -> Vec<u64> {
        self.redis.stream(stream).iter().filter_map(|message| message["changes"][0].as_u64()).collect()
    }

    async fn backlog(&self) -> u64 {
        self.store().outbox().backlog(Sink::Redis).await.unwrap().messages
    }
}

async fn join(folder: &TempDir) -> Scans {
    let store = Store::open(&Location::Sqlite(folder.path().join("state.db"))).await.unwrap();
    Scans::new(store.join(Duration::from_secs(3600)).await.unwrap())
}

/// Commits a scan that has one message for each change.
async fn commit(scans: &Scans, feed: FeedNo, changes: impl IntoIterator<Item = u64>) -> Committed {
    let mut lease = scans.open(&[feed], Wanted::Any).await.unwrap().remove(0).lease().unwrap();
    lease.feed.sink = Some(Sink::Redis);
    let mut encoder = PayloadEncoder::new(1, 0);
    let mut payloads =
        Vec::from_iter(changes.into_iter().flat_map(|it| encoder.push(it.to_string().as_bytes())));
    payloads.extend(encoder.finish(false));
    let mut blobs = Staged::default();
    let mut outbox_rows = Vec::new();
    for payload in payloads.into_iter().map(|payload| payload.compress().unwrap()) {
        let id = lease.fence.new_id();
        let event = Event::Changes { reason: Reason::Scan, part: 1, parts: 1, cause: None };
        let message = Message::new(event, Time::now(), random()).about(&feed.to_string(), 1, None);
        outbox_rows.push(NewOutboxRow {
            message,
            payload: Some(id),
            messages: payload.messages,
            bytes: payload.bytes,
        });
        blobs.payloads.push(Blob { id, data: payload.data });
    }
    let scan = Scan {
        at: Time::now(),
        outcome: Outcome::Changed,
        stats: Stats::default(),
        version: None,
        error: None,
    };
    let commit = Commit { blobs: Some(blobs), outbox_rows, scan: Some(scan), ..Commit::new(lease) };
    scans.commit(vec![commit], Time::now()).await.unwrap().remove(0).unwrap()
}

/// Steps until nothing more can be sent, and returns why.
async fn drain(relay: &mut Relay) -> Step {
    loop {
        match relay.step().await.unwrap() {
            Step::Sent(_) => {}
            step => return step,
        }
    }
}
