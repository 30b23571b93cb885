//! Commits that reach the relay in memory.

use feedmill_model::{Names, Route};
use feedmill_queue::SinkKind;

use crate::*;

#[tokio::test]
async fn a_commit_is_pushed_with_its_stats_and_without_a_statement() {
    let world = World::new().await;
    let mut relay = world.ready_relay().await;
    assert_eq!(world.commit(1, 1..40).await, Committed::HandedOver);
    assert_eq!(world.commit(2, [40]).await, Committed::HandedOver);
    assert_eq!(world.backlog().await, 40);

    let before = world.store().statement_counts();
    assert_eq!(relay.step_handed().await.unwrap(), (40, false));
    assert_eq!(world.store().statement_counts(), before);
    assert_eq!(world.changes_in(EVENTS), Vec::from_iter(0..41));
    assert_eq!(world.redis.query::<String>(&["HGET", "feedmill:feed:2", "outcome"]), "changed");
    assert_eq!((drain(&mut relay).await, world.backlog().await), (Step::Idle, 0));
}

#[tokio::test]
async fn nothing_overtakes_a_message_that_waits_for_its_number() {
    let world = World::new().await;
    let mut relay = world.ready_relay().await;
    assert_eq!(commit(&join(&world.folder).await, 1, [1]).await, Committed::Stored);
    assert_eq!(world.commit(1, [2]).await, Committed::Stored);
    drain(&mut relay).await;
    assert_eq!(world.commit(1, [3]).await, Committed::HandedOver);
    drain(&mut relay).await;
    assert_eq!(world.changes_in(EVENTS), [0, 1, 2, 3]);
}

#[tokio::test]
async fn a_crash_before_or_after_the_push_loses_and_repeats_nothing() {
    for is_pushed in [false, true] {
        let world = World::new().await;
        let mut relay = world.ready_relay().await;
        assert_eq!(world.commit(1, [1, 2]).await, Committed::HandedOver);
        if is_pushed {
            relay.step_handed().await.unwrap();
        }
        drop((relay, world.scans.handover().take()));
        world.store().outbox().prune(Time::now() + Duration::from_secs(3600)).await.unwrap();
        assert_eq!(world.backlog().await, 2, "they are not known to be sent, so they stay");
        drain(&mut world.relay()).await;
        assert_eq!((world.changes_in(EVENTS), world.backlog().await), (vec![0, 1, 2], 0));
    }
}

#[tokio::test]
async fn while_redis_is_down_commits_wait_in_the_outbox() {
    let world = World::new().await;
    let mut relay = world.ready_relay().await;
    world.redis.query::<()>(&["SAVE"]);
    world.redis.stop();
    assert_eq!(world.commit(1, [1]).await, Committed::HandedOver);
    assert!(relay.step_handed().await.is_err());
    assert_eq!((world.commit(1, [2]).await, world.backlog().await), (Committed::Stored, 2));
    world.redis.restart();
    while !matches!(relay.step().await, Ok(Step::Idle)) {}
    assert_eq!(world.changes_in(EVENTS), [0, 1, 2]);
}

#[tokio::test]
async fn more_than_the_queue_has_room_for_is_left_to_take_turns() {
    let mut world = World::new().await;
    world.config.max_queued = 10;
    let _relay = world.ready_relay().await;
    assert_eq!(world.commit(1, 1..20).await, Committed::Stored);
}

#[tokio::test]
async fn a_node_that_has_lost_the_role_numbers_nothing() {
    let world = World::new().await;
    let _relay = world.ready_relay().await;
    world.scans.node().leave().await.unwrap();
    world.scans.node().beat().await.unwrap();
    assert_eq!(world.commit(1, [1]).await, Committed::Stored);
}

#[tokio::test]
async fn routes_apply_to_what_is_handed_over() {
    let mut world = World::new().await;
    let feeds = Some(Names(vec!["2".into()]));
    world.config.kind = Some(SinkKind::Stream);
    world.config.routes = vec![Route { feeds, queue: Some("second".into()), ..Route::default() }];
    let mut relay = world.ready_relay().await;
    world.commit(2, [1]).await;
    drain(&mut relay).await;
    assert_eq!([world.commit(2, [2]).await, world.commit(1, [3]).await], [Committed::HandedOver; 2]);
    assert_eq!(relay.step_handed().await.unwrap(), (2, false));
    assert_eq!([world.changes_in(EVENTS), world.changes_in("second")], [[0, 3], [1, 2]]);
    assert_eq!((drain(&mut relay).await, world.backlog().await), (Step::Idle, 0));
}
