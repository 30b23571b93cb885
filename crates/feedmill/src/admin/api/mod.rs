//! `/api/v1`. It reads what the command line reads, and every write is a command.

mod audit;
mod extract;
mod fleet;
mod held;
mod paging;
mod read;
mod records;
mod selection;
mod upload;
mod write;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::Method;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, on};
use axum::{Extension, Router};
use feedmill_model::Permission::{self, Administer, Operate, Read, ReadStatus, SignIn, Upload};
use serde_json::json;

use self::extract::{BodyResult, DaemonState, IdResult, Sender};
use super::access::authorize;
use super::reply::json;
use crate::daemon::Daemon;

/// Room for a window that lists every feed of a large fleet.
const MAX_BODY_BYTES: usize = 16 << 20;

struct Route {
    method: Method,
    path: &'static str,
    permission: Permission,
    handler: MethodRouter<Arc<Daemon>>,
}

/// Every route. The router is made from nothing else, so none can lack a permission.
fn table() -> Vec<Route> {
    let on_feed = |op| {
        move |daemon: DaemonState, sender: Sender, id: IdResult, body: BodyResult| {
            write::act(op, daemon, sender, id, body)
        }
    };
    vec![
        route(Method::GET, "/me", SignIn, me),
        route(Method::GET, "/status", Read, super::overview::status),
        route(Method::GET, "/settings", Read, fleet::settings),
        route(Method::GET, "/failures", Read, fleet::failures),
        route(Method::GET, "/held", Read, held::of_all_feeds),
        route(Method::GET, "/selection", Read, selection::ids),
        route(Method::GET, "/audit", Read, audit::entries),
        route(Method::GET, "/tokens", Administer, audit::tokens),
        route(Method::GET, "/feeds", Read, fleet::feeds),
        route(Method::GET, "/feeds/{id}", ReadStatus, read::feed),
        route(Method::GET, "/feeds/{id}/problems", ReadStatus, read::problems),
        route(Method::GET, "/feeds/{id}/settings", Read, read::settings),
        route(Method::GET, "/feeds/{id}/history", Read, read::history),
        route(Method::GET, "/feeds/{id}/changes", Read, read::changes),
        route(Method::GET, "/feeds/{id}/records", Read, records::records),
        route(Method::GET, "/feeds/{id}/held", Read, held::of_feed),
        route(Method::GET, "/feeds/{id}/origins", Read, records::origins),
        route(Method::GET, "/feeds/{id}/overrides", Read, read::overrides),
        route(Method::GET, "/feeds/{id}/export", Read, records::export),
        route(Method::PUT, "/feeds/{id}/content", Upload, upload::content),
        // The command in the body may need more.
        route(Method::POST, "/commands", Operate, write::command),
        route(Method::POST, "/selection", Operate, selection::act),
        route(Method::POST, "/feeds/{id}/scan", Operate, on_feed("scan")),
        route(Method::POST, "/feeds/{id}/pause", Operate, on_feed("pause")),
        route(Method::POST, "/feeds/{id}/resume", Operate, on_feed("resume")),
        route(Method::POST, "/feeds/{id}/approve", Operate, on_feed("approve")),
        route(Method::POST, "/feeds/{id}/reject", Operate, on_feed("reject")),
        route(Method::POST, "/feeds/{id}/override", Operate, on_feed("override")),
        route(Method::POST, "/feeds/{id}/resync", Administer, on_feed("resync")),
        route(Method::POST, "/feeds/{id}/inspect", Administer, write::inspect_patch),
        route(Method::POST, "/inspect", Administer, write::inspect),
        route(Method::PUT, "/feeds/{id}", Administer, write::put),
        route(Method::PATCH, "/feeds/{id}", Administer, write::patch),
        route(Method::DELETE, "/feeds/{id}", Administer, on_feed("remove")),
    ]
}

fn route<T: 'static>(
    method: Method,
    path: &'static str,
    permission: Permission,
    handler: impl Handler<T, Arc<Daemon>>,
) -> Route {
    let handler = on(method.clone().try_into().expect("the method is a standard one"), handler);
    Route { method, path, permission, handler }
}

pub fn routes() -> Router<Arc<Daemon>> {
    let add = |router: Router<_>, Route { path, permission, handler, .. }| {
        router.route(path, handler.route_layer(from_fn_with_state(permission, authorize)))
    };
    table().into_iter().fold(Router::new(), add).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

/// Who the token's holder is, and which routes it may use.
async fn me(Extension(principal): Sender) -> axum::response::Response {
    let mut routes = table();
    routes.retain(|route| principal.authorize(route.permission, principal.feed.as_deref()).is_ok());
    let routes: Vec<_> = routes.iter().map(|route| format!("{} {}", route.method, route.path)).collect();
    json(
        &json!({ "name": principal.actor, "role": principal.role, "feed": principal.feed, "routes": routes }),
    )
}
