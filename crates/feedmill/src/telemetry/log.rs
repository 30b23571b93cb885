//! The log, on standard error.

use std::io::{self, IsTerminal};

use feedmill_engine::scan::TaskResult;
use feedmill_model::{Code, Error, Outcome, printable};
use feedmill_store::Task;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{LogConfig, LogFormat};

/// Only Feedmill's own lines are logged, since libraries would show URLs and statements unmasked.
pub fn start(config: &LogConfig) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match config.format {
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        // The journal adds its own times.
        LogFormat::Text if std::env::var_os("JOURNAL_STREAM").is_some() && !io::stderr().is_terminal() => {
            lines.with_ansi(false).without_time().boxed()
        }
        LogFormat::Text => lines.with_ansi(crate::terminal::has_colour(&io::stderr())).boxed(),
    };
    let ours = Targets::new().with_target("feedmill", Level::from(config.level));
    let _ = tracing_subscriber::registry().with(lines).with(ours).try_init();
}

/// Logs a task that changed something or failed. Other tasks are logged at the debug level.
pub fn task(done: &TaskResult) {
    let is_routine = done.scan.error.is_none() && done.messages == 0 && done.scan.stats.changes() == 0;
    if is_routine && !tracing::enabled!(Level::DEBUG) {
        return;
    }
    let _scan = tracing::error_span!("scan", feed = done.id()).entered();
    let stats = &done.scan.stats;
    let task = done.task.as_str();
    let outcome = done.scan.outcome.as_str();
    macro_rules! line {
        ($level:ident) => {
            tracing::$level!(
                outcome,
                records = stats.records,
                added = stats.added,
                updated = stats.updated,
                removed = stats.removed,
                held = stats.held,
                bytes = stats.bytes,
                late_ms = stats.late_ms,
                download_ms = stats.download_ms,
                wait_ms = stats.wait_ms,
                process_ms = stats.process_ms,
                "{task} finished"
            )
        };
    }
    match &done.scan.error {
        Some(error) => {
            let place = error.place.as_deref();
            let hint = error.hint.as_deref();
            tracing::warn!(outcome, code = %error.code, place, hint, "{task} failed: {}", printable(&error.message));
        }
        None if done.task == Task::Scan && done.messages > 0 && done.scan_hold.is_some() => {
            let findings = done.scan_hold.iter().flat_map(|hold| &hold.findings);
            let findings: Vec<_> = findings.map(|held| crate::terminal::finding(&held.finding)).collect();
            tracing::warn!(
                outcome,
                records = stats.records,
                "scan held: {}",
                printable(&findings.join("; "))
            );
        }
        None if is_routine => line!(debug),
        None if done.scan.outcome == Outcome::Held => line!(warn),
        None => line!(info),
    }
}

/// Logs a task whose result was not committed.
pub fn discarded_task(feed: &str, error: &Error) {
    let _scan = tracing::error_span!("scan", feed).entered();
    let code = error.code;
    let cause = printable(&error.message);
    let hint = error.hint.as_deref();
    match code {
        Code::Cancelled => tracing::debug!("scan cancelled"),
        Code::Busy => tracing::info!(%code, "scan discarded: {cause}"),
        _ => tracing::warn!(%code, hint, "scan not stored: {cause}"),
    }
}
