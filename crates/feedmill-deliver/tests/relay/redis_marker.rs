//! Recovering by the marker.

use feedmill_model::Code;

use crate::*;

#[tokio::test]
async fn a_backlog_goes_out_once_and_in_order_through_a_queue_that_fills() {
    let mut world = World::new().await;
    world.config.max_queued = 40;
    world.redis.query::<()>(&["XGROUP", "CREATE", EVENTS, "app", "0", "MKSTREAM"]);
    world.commit(1, 0..100).await;
    let mut relay = world.relay();
    assert_eq!(drain(&mut relay).await, Step::Full);
    assert_eq!(world.changes_in(EVENTS), Vec::from_iter(0..40));
    world.redis.query::<()>(&["XGROUP", "DESTROY", EVENTS, "app"]);
    assert_eq!(drain(&mut relay).await, Step::Idle);
    assert_eq!((world.changes_in(EVENTS), world.backlog().await), (Vec::from_iter(0..100), 0));
}

#[tokio::test]
async fn what_redis_has_lost_is_replayed_as_far_as_it_is_retained() {
    let world = World::new().await;
    let mut relay = world.ready_relay().await;
    world.store().outbox().prune(Time::now() + Duration::from_secs(1)).await.unwrap();
    world.commit(1, 1..4).await;
    drain(&mut relay).await;
    world.redis.query::<()>(&["FLUSHALL"]);
    world.commit(2, [4]).await;
    drain(&mut relay).await;
    assert_eq!(world.changes_in(EVENTS), [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_marker_that_is_ahead_of_the_database_stops_delivery() {
    let world = World::new().await;
    drop(world.ready_relay().await);
    let marker = world.redis.query::<Vec<String>>(&["KEYS", "feedmill:marker:*"]).remove(0);
    world.redis.query::<()>(&["SET", &marker, "70"]);
    assert_eq!(world.relay().step().await.unwrap_err().code, Code::DatabaseRestored);
}

#[tokio::test]
async fn only_one_node_delivers() {
    let world = World::new().await;
    let mut first = world.ready_relay().await;
    let other = join(&world.folder).await;
    let second = Relay::new(
        other.node().clone(),
        &world.config,
        Format::Messages,
        PendingStats::default(),
        Clock::system(),
    );
    let mut second = second.unwrap().with_handover(other.handover());
    assert_eq!(drain(&mut second).await, Step::NotLeader);
    assert_eq!(commit(&other, 2, [1]).await, Committed::Stored);
    assert_eq!(drain(&mut second).await, Step::NotLeader);
    drain(&mut first).await;
    assert_eq!(world.changes_in(EVENTS), [0, 1]);
}
