//! The admin server: probes, metrics, the JSON API and the console.

mod access;
mod api;
mod console;
mod metrics;
mod overview;
mod probes;
mod reply;
mod sign_in;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::get;
use feedmill_model::Error;
use tokio::net::TcpListener;

pub use self::sign_in::CONFIG_TOKEN;
use self::sign_in::SignIn;
use crate::daemon::Daemon;
use crate::listener;

pub async fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = listener::bind(address, "admin").await?;
    tracing::info!("the console is at http://{}/", listener.local_addr().unwrap_or(address));
    Ok(listener)
}

/// Serves until it is dropped, which also ends every connection.
pub async fn serve(daemon: Arc<Daemon>, listener: TcpListener) {
    if daemon.config.admin.token.is_none()
        && daemon.queries.access().tokens().await.is_ok_and(|all| all.is_empty())
    {
        tracing::warn!(
            "nobody can sign in yet; `feedmill tokens add NAME --role admin` prints a link that does"
        );
    }
    listener::serve(listener, router(daemon)).await;
}

fn router(daemon: Arc<Daemon>) -> Router {
    let sign_in = Arc::new(SignIn::new(&daemon.config.admin, daemon.queries.clone()));
    let api = Router::new()
        .nest("/api/v1", api::routes())
        .fallback(reply::no_route)
        .method_not_allowed_fallback(reply::no_method)
        .layer(from_fn_with_state(Arc::clone(&sign_in), access::authenticate));
    let metrics = get(metrics::scrape).fallback(reply::no_method);
    let guarded = api.route("/metrics", metrics.layer(from_fn_with_state(sign_in, access::guard_metrics)));
    // The page's files hold no data, and have to load before they can ask for the token.
    let open = console::routes().route("/healthz", get(probes::live)).route("/readyz", get(probes::ready));
    open.merge(guarded).layer(map_response(access::add_security_headers)).with_state(daemon)
}
