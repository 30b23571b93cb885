//! Ends scan windows and overrides, and prunes the past of records, when their time has come.

use std::time::Duration;

use feedmill_model::{Error, Event, Message, Time, random};
use feedmill_store::{Sink, Store};

/// Sends `window.finished` for each window that has nothing left to scan. Returns whether it changed anything.
pub async fn close_windows(store: &Store, sink: Sink, now: Time) -> Result<bool, Error> {
    if !store.has_window_to_close(now).await? {
        return Ok(false);
    }
    let mut transaction = store.transaction().await?;
    for (totals, request) in transaction.close_windows(now).await? {
        let changes = totals.stats.changes();
        let failed = totals.failed.len();
        let deferred = totals.deferred.len();
        tracing::info!(window = totals.window, changes, failed, deferred, "window finished");
        let message = Message::new(Event::WindowFinished(totals), now, random());
        transaction.add_message(sink, None, message.answering(request)).await?;
    }
    transaction.commit().await.map(|()| true)
}

/// Ends the overrides whose `until` has come, and returns whether there were any.
pub async fn end_overrides(store: &Store, now: Time) -> Result<bool, Error> {
    if !store.has_ended_overrides(now).await? {
        return Ok(false);
    }
    let mut transaction = store.transaction().await?;
    transaction.end_overrides(now).await?;
    transaction.commit().await.map(|()| true)
}

/// Deletes the versions that are older than their feeds' `keep_history`, in small transactions.
pub async fn prune_pasts(store: &Store, now: Time) -> Result<(), Error> {
    loop {
        let due = store.pasts_to_prune(now).await?;
        if due.is_empty() {
            return Ok(());
        }
        let ids = store.feeds().ids(&due).await?;
        for no in due {
            let keep = match store.feeds().find(ids.get(&no).map_or("", String::as_str)).await? {
                // Its settings are not known, so all of its past is kept.
                Some(feed) if feed.faults.damage.is_some() => Duration::from_millis(now.0.unsigned_abs()),
                feed => feed.and_then(|feed| feed.settings.keep_history()).unwrap_or_default(),
            };
            store.prune_past(no, keep, now).await?;
        }
    }
}
