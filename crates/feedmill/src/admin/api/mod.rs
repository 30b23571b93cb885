//! `/api/v1`. It reads what the command line reads, and every write is a command.

mod extract;
mod fleet;
mod paging;
mod read;
mod write;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};

use self::extract::{BodyResult, DaemonState, IdResult};
use crate::daemon::Daemon;

/// Room for a window that lists every feed of a large fleet.
const MAX_BODY_BYTES: usize = 16 << 20;

pub fn routes() -> Router<Arc<Daemon>> {
    let on_feed =
        |op| move |daemon: DaemonState, id: IdResult, body: BodyResult| write::act(op, daemon, id, body);
    let mut router = Router::new()
        .route("/status", get(super::overview::status))
        .route("/commands", post(write::command))
        .route("/inspect", post(write::inspect))
        .route("/settings", get(fleet::settings))
        .route("/failures", get(fleet::failures))
        .route("/feeds", get(fleet::feeds))
        .route("/feeds/{id}/inspect", post(write::inspect_patch))
        .route("/feeds/{id}", get(read::feed).put(write::put).patch(write::patch).delete(on_feed("remove")))
        .route("/feeds/{id}/settings", get(read::settings))
        .route("/feeds/{id}/problems", get(read::problems))
        .route("/feeds/{id}/history", get(read::history))
        .route("/feeds/{id}/changes", get(read::changes))
        .route("/feeds/{id}/records", get(read::records))
        .route("/feeds/{id}/export", get(read::export));
    for op in ["scan", "pause", "resume", "approve", "reject", "resync"] {
        router = router.route(&format!("/feeds/{{id}}/{op}"), post(on_feed(op)));
    }
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}
