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
use std::time::Duration;

use axum::Router;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::get;
use feedmill_model::{Code, Error};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use self::probes::{probe, reachable};
pub use self::sign_in::CONFIG_TOKEN;
use self::sign_in::SignIn;
use crate::daemon::Daemon;

/// Together these keep idle connections from taking the descriptors that downloads need.
const MAX_CONNECTIONS: usize = 256;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn bind(address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Error::new(Code::BadConfig, format!("cannot listen on {address}: {error}"))
            .at("admin.listen")
            .hint("stop what listens there, or set another `listen` under [admin]")
    })?;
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
    let service = TowerToHyperService::new(router(daemon));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    connections.spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
                }
                // The process is most likely out of file descriptors, which is temporary.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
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
