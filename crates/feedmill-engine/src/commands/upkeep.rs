//! What time does to overrides and to the past of records.

use feedmill_model::{Error, Time};
use feedmill_store::Store;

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
                // Its settings are not known, so nothing goes.
                Some(feed) if feed.faults.damage.is_some() => {
                    std::time::Duration::from_millis(now.0.unsigned_abs())
                }
                feed => feed.and_then(|feed| feed.settings.keep_history()).unwrap_or_default(),
            };
            store.prune_past(no, keep, now).await?;
        }
    }
}
