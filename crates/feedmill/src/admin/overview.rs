//! The state of everything at once, for `/api/v1/status` and the metrics.

use std::sync::Arc;

use axum::extract::State;
use feedmill_model::{Error, Time};
use feedmill_store::{Backlog, Freshness, Totals};
use serde_json::json;

use super::probes::promptly;
use super::reply::{Reply, json};
use crate::daemon::Daemon;
use crate::view::LATE_AFTER;

/// What the database says, which is the same on every node.
pub struct Stored {
    pub totals: Totals,
    pub freshness: Freshness,
    pub backlog: Backlog,
}

impl Stored {
    pub async fn read(daemon: &Daemon, now: Time) -> Result<Stored, Error> {
        let store = daemon.store();
        promptly(async {
            Ok(Stored {
                totals: store.totals(now - LATE_AFTER).await?,
                freshness: store.freshness(now - LATE_AFTER).await?,
                backlog: store.backlog(daemon.config.sink()).await?,
            })
        })
        .await
    }
}

pub async fn status(State(daemon): State<Arc<Daemon>>) -> Reply {
    let (now, config) = (Time::now(), &daemon.config);
    let Stored { totals, freshness, backlog } = Stored::read(&daemon, now).await?;
    let vitals = daemon.health.vitals();
    Ok(json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now": now,
        "started_at": daemon.meters.started_at,
        "database": config.database.to_string(),
        "sink": config.sink().as_str(),
        "reload_failure": vitals.reload_failure,
        "totals": totals,
        "freshness": freshness,
        "scans": { "running": vitals.running, "waiting": vitals.waiting, "stalled": vitals.is_stalled() },
        "outbox": {
            "messages": backlog.messages,
            "oldest": backlog.oldest,
            "full": vitals.outbox_is_full,
            "failure": vitals.delivery_failure,
        },
        "memory": { "resident_bytes": super::metrics::resident_bytes(), "budget_bytes": config.scan.memory() },
        "activity": daemon.meters.activity(now),
    })))
}
