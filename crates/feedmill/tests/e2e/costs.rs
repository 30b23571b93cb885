//! What a change costs the database, counted exactly.

use std::time::Duration;

use feedmill_deliver::{Format, PendingStats, Relay, Step};
use feedmill_engine::ScanConfig;
use feedmill_engine::scan::{Control, FeedTask, NoSlots, Pipeline, Trigger, Worker};
use feedmill_fetch::FetchConfig;
use feedmill_model::{Clock, Time};
use feedmill_queue::SinkConfig;
use feedmill_store::{Location, Sink, Store, Wanted};
use feedmill_testkit::{Catalogue, Layout, Postgres, Redis, Server};

use crate::app::STREAM;
use crate::harness::{Site, feed_table, fetch_table, sink_table};

const MAX_STATEMENTS: u64 = 12;

#[test]
fn one_changed_record_takes_a_dozen_statements_from_its_poll_to_redis() {
    let postgres = Postgres::start();
    for database in ["state.db".to_owned(), postgres.create_database()] {
        let (site, server, redis) = (Site::new(), Server::http(), Redis::start());
        let mut catalogue = Catalogue::new(140, 1);
        server.put("/shop", catalogue.bytes(Layout::Xml));
        let feed = feed_table("shop", &server.url("/shop"), "");
        site.config(format!("database = '{database}'\n{}{}{feed}", fetch_table(&server), sink_table(&redis)));
        site.ok(&["run", "--burst"]);
        let location = Location::parse(&database, &site.path("")).unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let store = Store::open(&location).await.unwrap();
            let (worker, mut relay) = start(&store, &redis).await;
            let statements = || store.statement_counts().statements;
            assert_eq!(relay.step().await.unwrap(), Step::Idle);
            worker.scans().open(&[1], Wanted::Any).await.unwrap();
            let before = statements();
            relay.step().await.unwrap();
            let of_idle_step = statements() - before;

            // Enough scans that some also merge blocks.
            for _ in 0..20 {
                catalogue.change(0, 1, 0);
                server.put("/shop", catalogue.bytes(Layout::Xml));
                let (before, sent) = (statements(), redis.stream(STREAM).len());
                let opened = worker.scans().open(&[1], Wanted::Scheduled(Time(i64::MAX))).await.unwrap();
                let lease = opened.into_iter().next().unwrap().lease().unwrap();
                let task = FeedTask { lease, trigger: Trigger::Schedule, control: Control::default() };
                assert_eq!(worker.run(task, &mut NoSlots).await.unwrap().scan.stats.updated, 1);
                relay.step_handed().await.unwrap();
                assert!(redis.stream(STREAM)[sent..].iter().any(|message| message["type"] == "changes"));
                // This stores that the messages are sent.
                assert_eq!(relay.step().await.unwrap(), Step::Idle);
                let count = statements() - before - of_idle_step;
                assert!(count <= MAX_STATEMENTS, "{count} statements on {database}");
            }
        });
    }
}

async fn start(store: &Store, redis: &Redis) -> (Worker, Relay) {
    let node = store.join(Duration::from_secs(3600)).await.unwrap();
    let fetch = FetchConfig { allow_networks: vec!["127.0.0.1".into()], ..FetchConfig::default() };
    let pipeline = Pipeline::new(&fetch, &ScanConfig::default(), store.seed(), Clock::system()).unwrap();
    let worker = Worker::new(pipeline, node.clone(), Sink::Redis, 500, None);
    let sink = SinkConfig { url: Some(redis.url().into()), ..SinkConfig::default() };
    let relay = Relay::new(node, &sink, Format::Messages, PendingStats::default(), Clock::system()).unwrap();
    let relay = relay.with_handover(worker.scans().handover());
    (worker, relay)
}
