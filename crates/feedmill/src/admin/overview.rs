//! The state of everything at once, for `/api/v1/status` and the metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use feedmill_engine::query::LATE_AFTER;
use feedmill_model::{Error, Time};
use feedmill_store::{Backlog, Freshness, Totals};
use serde_json::json;

use super::probes::within_timeout;
use super::reply::{Reply, json};
use crate::daemon::Daemon;
use crate::telemetry::resident_bytes;

/// What the database says, which is the same on every node.
pub struct DatabaseStatus {
    pub totals: Totals,
    pub freshness: Freshness,
    pub backlog: Backlog,
    pub queues: BTreeMap<String, Backlog>,
}

impl DatabaseStatus {
    pub async fn read(daemon: &Daemon, now: Time) -> Result<DatabaseStatus, Error> {
        let store = daemon.store();
        within_timeout(async {
            let queues = feedmill_deliver::backlogs(&daemon.config.sink, store).await?;
            let (totals, freshness) = tokio::try_join!(
                store.reports().totals(now - LATE_AFTER),
                store.reports().freshness(now - LATE_AFTER)
            )?;
            Ok(DatabaseStatus { totals, freshness, backlog: queues.values().copied().sum(), queues })
        })
        .await
    }
}

pub async fn status(State(daemon): State<Arc<Daemon>>) -> Reply {
    let now = daemon.now();
    let config = &daemon.config;
    let DatabaseStatus { totals, freshness, backlog, queues } = DatabaseStatus::read(&daemon, now).await?;
    let status = daemon.health.status();
    let queues =
        queues.iter().map(|(name, it)| json!({"name": name, "messages": it.messages, "oldest": it.oldest}));
    let long = &status.scheduler.long_downloads;
    let ids =
        daemon.queries.feeds().ids(&long.iter().map(|download| download.feed).collect::<Vec<_>>()).await?;
    let long_downloads = long.iter().filter_map(|it| {
        Some(json!({"feed": ids.get(&it.feed)?, "since": now - it.since.elapsed(), "bytes": it.bytes}))
    });
    Ok(json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now": now,
        "started_at": daemon.metrics.started_at,
        "database": config.database.to_string(),
        "sink": config.sink().as_str(),
        "reload_failure": status.reload_error,
        "totals": totals,
        "freshness": freshness,
        "scans": {
            "running": status.scheduler.running,
            "waiting": status.scheduler.waiting,
            "long_downloads": long_downloads.collect::<Vec<_>>(),
            "stalled": status.scanning_is_stalled(),
            "failure": status.write_error.as_ref().or(status.scheduler.error.as_ref()),
        },
        "outbox": {
            "messages": backlog.messages,
            "oldest": backlog.oldest,
            "queues": queues.collect::<Vec<_>>(),
            "full": status.outbox_is_full,
            "stalled": status.delivery_is_stalled(),
            "failure": status.delivery_error,
        },
        "memory": { "resident_bytes": resident_bytes(), "budget_bytes": config.scan.memory() },
        "activity": daemon.metrics.activity(now),
    })))
}
