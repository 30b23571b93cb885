//! `/metrics`. No label names a feed, so the number of series stays the same with any number of feeds.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use feedmill_model::Time;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::overview::DatabaseStatus;
use crate::daemon::Daemon;
use crate::telemetry::resident_bytes;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn scrape(State(daemon): State<Arc<Daemon>>) -> impl IntoResponse {
    let now = daemon.now();
    let stored = DatabaseStatus::read(&daemon, now).await;
    let status = daemon.health.status();
    let scan = &daemon.config.scan;
    let mut registry = Registry::default();

    let process = registry.sub_registry_with_prefix("process");
    let started = ConstGauge::new(daemon.metrics.started_at.0 / 1000);
    process.register("start_time_seconds", "When the daemon started, in Unix time", started);
    if let Some(bytes) = resident_bytes() {
        process.register("resident_memory_bytes", "Resident memory", ConstGauge::new(bytes));
    }

    let ours = registry.sub_registry_with_prefix("feedmill");
    ours.register("build", "The version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    daemon.metrics.register(ours);
    let statements = ConstCounter::new(daemon.store().statement_counts().statements);
    ours.register("database_statements", "Statements that this node has sent to the database", statements);
    let mut gauge = |name: &str, help: &str, value: u64| ours.register(name, help, ConstGauge::new(value));
    gauge("scans_running", "Scans in progress", status.scheduler.running as u64);
    gauge("scans_waiting", "Due feeds that wait for a download limit", status.scheduler.waiting as u64);
    gauge("scheduler_up", "1 unless the scheduler has stalled", (!status.scanning_is_stalled()).into());
    gauge(
        "delivery_stalled",
        "1 while messages have waited for stall_timeout without progress",
        status.delivery_is_stalled().into(),
    );
    gauge("delivery_up", "1 unless the last try to deliver failed", status.delivery_error.is_none().into());
    gauge("config_ok", "1 unless the last reload was refused", status.reload_error.is_none().into());
    gauge("outbox_full", "1 while the outbox is above max_outbox", status.outbox_is_full.into());
    gauge("threads", "Threads for parsing and comparing", scan.threads() as u64);
    gauge("memory_budget_bytes", "The budget for downloads and comparisons", scan.memory());
    let database_is_up = stored.is_ok() && status.write_error.is_none();
    gauge("database_up", "1 if the database answered this scrape and can be written", database_is_up.into());
    // Without the database these are left out, since a zero would end their alerts.
    if let Ok(DatabaseStatus { totals, freshness, backlog, queues }) = stored {
        let age = |time: Option<Time>| time.map_or(0, |time| now.since(time).as_secs());
        gauge("feeds", "Feeds in the database", totals.feeds);
        gauge("feeds_scheduled", "Feeds that have a target interval and are not paused", freshness.scheduled);
        gauge("feeds_fresh", "Scheduled feeds that are neither late nor failing", freshness.fresh);
        gauge("feeds_late", "Feeds that are overdue and not started", totals.late);
        gauge("feeds_failing", "Feeds whose last scan failed", totals.failing);
        gauge("feeds_held", "Feeds with held removals or a held scan", totals.held);
        gauge("feeds_stale", "Feeds in which no record has changed for stale_after", totals.stale);
        gauge("feeds_paused", "Paused feeds", totals.paused);
        gauge("quarantined_rows", "Feeds, messages and commands that could not be read", totals.quarantined);
        gauge("overdue_seconds", "How long the latest feed has been due", age(freshness.late_since));
        gauge("outbox_messages", "Messages that wait to be delivered", backlog.messages);
        gauge("outbox_age_seconds", "The age of the oldest of them", age(backlog.oldest));
        let [messages, ages] = [(); 2].map(|()| Family::<[(&str, String); 1], Gauge>::default());
        for (name, backlog) in queues {
            // The encoder writes a label's value as it is.
            let label = [("queue", name.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))];
            messages.get_or_create(&label).set(backlog.messages.cast_signed());
            ages.get_or_create(&label).set(age(backlog.oldest).cast_signed());
        }
        ours.register("queue_outbox_messages", "Messages that wait to be delivered to a queue", messages);
        ours.register("queue_outbox_age_seconds", "The age of the oldest of them", ages);
    }

    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a string cannot fail");
    ([(CONTENT_TYPE, OPEN_METRICS)], text)
}
