//! `scan`: one feed goes through the pipeline, and then its changes go to the sink.

use std::time::{Duration, Instant};

use feedmill_engine::scan::{TaskResult, wrong_sink};
use feedmill_store::{Sink, Store};

use super::exit::{CommandResult, Errors, Exit};
use super::open::close;
use super::source::NamedFeed;
use super::tasks::{deliver, describe_holds, merge_primary, with_feed};
use crate::config::Config;
use crate::terminal::{self, Output, with_progress};

pub async fn scan(config: &Config, named: NamedFeed, output: Output) -> CommandResult {
    let started = Instant::now();
    let store = match named.store {
        Some(store) => store,
        None => Store::open(&config.database).await?,
    };
    let (feed, transaction) =
        config.configured().store_for_scan(&store, &named.own, named.listed, config.clock.now()).await?;
    match (feed.sink, config.sink()) {
        (Some(Sink::Redis), Sink::Stdout) => return Err(wrong_sink(feed.id()).into()),
        (Some(Sink::Stdout), Sink::Redis) if feed.reading.head.is_some() => {
            let id = feed.id();
            terminal::warn(&format!(
                "{id} has printed its changes so far, so Redis gets only what changes from now on"
            ));
            terminal::hint("`feedmill resync` sends the whole feed");
        }
        _ => {}
    }
    transaction.commit().await?;
    let scanned = with_feed(config, &store, &feed, async |node, single| {
        let result = with_progress(&single.control.progress, single.scan(named.is_typed)).await?;
        let elapsed = started.elapsed();
        let delivered = deliver(config, node, single, Some(&result), output).await;
        if let Some(error) = result.scan.error {
            return Err(Errors([error].into_iter().chain(delivered.err()).collect()));
        }
        describe_scan(&result, elapsed);
        delivered?;
        Ok(if result.hold.is_some() || result.scan_hold.is_some() { Exit::Held } else { Exit::Success })
    });
    let scanned = scanned.await;
    // A supplement also tells its primary when it fails.
    let merged = merge_primary(config, &store, &feed, output).await;
    close(&store).await;
    scanned.and_then(|exit| merged.map(|()| exit))
}

fn describe_scan(result: &TaskResult, elapsed: Duration) {
    let id = result.id();
    let stats = &result.scan.stats;
    let time = |millis| terminal::duration(Duration::from_millis(millis));
    terminal::warn_of(&result.problems);
    terminal::say(format!(
        "{id}: {} in {} (download {}, process {})",
        terminal::summary(result.scan.outcome, stats),
        terminal::duration(elapsed),
        time(stats.download_ms),
        time(stats.process_ms),
    ));
    describe_holds(result);
}
