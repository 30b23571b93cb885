//! Setting, ending and listing overrides.

use feedmill_model::{MergeInput, Override, Time};
use serde::Serialize;
use serde_json::Value;

use super::transaction::Transaction;
use crate::db::{Connection, Row, json, sql};
use crate::error::Result;
use crate::merge_inputs;
use crate::requests::{self, Task};
use crate::state::FeedNo;
use crate::store::Store;

/// An override that is in force.
#[derive(Debug, Serialize)]
pub struct StoredOverride {
    /// What it does.
    #[serde(flatten)]
    pub correction: Override,
    /// When it was set.
    pub at: Time,
    /// Who set it.
    pub actor: Option<String>,
}

impl Transaction {
    /// Stores or clears an override, and returns the one that it replaces. The feed must get a [`Task::Override`] too.
    pub async fn set_override(
        &mut self,
        feed: FeedNo,
        correction: &Override,
        (actor, request): (Option<&str>, Option<&Value>),
        now: Time,
    ) -> Result<Option<Override>> {
        let delete = sql!("DELETE FROM overrides WHERE feed = ? AND record_key = ? RETURNING correction");
        let earlier = self.db.optional(delete.bind(feed).bind(correction.key.as_str())).await?;
        if !correction.is_clearing() {
            let insert = sql!("INSERT INTO overrides VALUES (?, ?, ?, ?, ?, ?)")
                .bind(feed)
                .bind(correction.key.as_str());
            self.db.run(insert.bind(json(correction)).bind(correction.until).bind(now).bind(actor)).await?;
        }
        merge_inputs::add(
            &mut self.db,
            feed,
            None,
            &MergeInput::Override(correction.clone(), request.cloned()),
        )
        .await?;
        Ok(earlier.and_then(|row| row.json("correction").ok()))
    }

    /// Ends the overrides whose time is up.
    pub async fn end_overrides(&mut self, now: Time) -> Result<()> {
        let mut feeds = Vec::new();
        for row in ended(&mut self.db, now, u32::MAX).await? {
            let clearing = Override { key: row.get("record_key")?, ..Override::default() };
            self.set_override(row.get("feed")?, &clearing, (None, None), now).await?;
            feeds.push(row.get("feed")?);
        }
        feeds.sort_unstable();
        feeds.dedup();
        for feed in feeds {
            requests::add(&mut self.db, feed, Task::Override).await?;
        }
        Ok(())
    }
}

impl Store {
    /// Whether the time of any override is up.
    pub async fn has_ended_overrides(&self, now: Time) -> Result<bool> {
        Ok(!ended(&mut self.read().await?, now, 1).await?.is_empty())
    }

    /// A record's override, if it has one.
    pub async fn override_of(&self, feed: FeedNo, key: &str) -> Result<Option<StoredOverride>> {
        // No override's key contains a NUL, and PostgreSQL rejects a parameter that does.
        if key.contains('\0') {
            return Ok(None);
        }
        let select = sql!("SELECT correction, at, actor FROM overrides WHERE feed = ? AND record_key = ?");
        let row = self.read().await?.optional(select.bind(feed).bind(key)).await?;
        row.as_ref().map(stored).transpose()
    }

    /// A page of a feed's overrides, in the order of their keys.
    pub async fn overrides(&self, feed: FeedNo, after: &str, limit: u64) -> Result<Vec<StoredOverride>> {
        let select = sql!(
            "SELECT correction, at, actor FROM overrides WHERE feed = ? AND record_key > ? ORDER BY feed, record_key LIMIT ?"
        );
        let rows =
            self.read().await?.all(select.bind(feed).bind(after.replace('\0', "")).bind(limit)).await?;
        rows.iter().map(stored).collect()
    }
}

async fn ended(db: &mut Connection, now: Time, limit: u32) -> Result<Vec<Row>> {
    db.all(
        sql!("SELECT feed, record_key FROM overrides WHERE ends_at <= ? LIMIT ?")
            .bind(now)
            .bind(u64::from(limit)),
    )
    .await
}

fn stored(row: &Row) -> Result<StoredOverride> {
    Ok(StoredOverride {
        correction: row.json("correction")?,
        at: Time(row.get("at")?),
        actor: row.get("actor")?,
    })
}
