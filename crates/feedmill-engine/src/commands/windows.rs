//! Ends scan windows.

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
