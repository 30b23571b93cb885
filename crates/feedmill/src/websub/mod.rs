//! The server that WebSub hubs call back. It faces the internet, and serves nothing else.

mod signature;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use feedmill_engine::websub::{Callbacks, HubRequests};
use feedmill_model::{Error, MaskedUrl};
use futures_util::StreamExt;
use hyper::body::Body as _;
use tokio::net::TcpListener;
use tokio::time::timeout;

use self::signature::Signature;
use crate::daemon::Daemon;
use crate::listener;

const TOKEN_LENGTH: usize = 32;
/// A notice may hold the whole feed. It is hashed as it arrives, and not kept.
const MAX_NOTICE_BYTES: u64 = 32 << 20;
const NOTICE_TIMEOUT: Duration = Duration::from_secs(30);

/// Answers hubs and sends them requests, until it is dropped. `url` is the public address of `listener`.
pub async fn serve(daemon: Arc<Daemon>, listener: TcpListener, url: MaskedUrl) {
    let requests = HubRequests {
        store: daemon.store(),
        pipeline: daemon.worker.pipeline(),
        url: &url,
        clock: daemon.config.clock,
    };
    let router = Router::new().fallback(callback).with_state(Arc::clone(&daemon));
    tokio::join!(requests.run(), listener::serve(listener, router));
}

/// The token is the path's last step, so a proxy may keep or strip what `url` has before it.
async fn callback(State(daemon): State<Arc<Daemon>>, request: Request) -> Response {
    let token = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
    if token.len() != TOKEN_LENGTH || !token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return StatusCode::NOT_FOUND.into_response();
    }
    // A hub repeats a notice that has failed.
    answer(&daemon, &token, request).await.unwrap_or_else(|_| StatusCode::SERVICE_UNAVAILABLE.into_response())
}

async fn answer(daemon: &Daemon, token: &str, request: Request) -> Result<Response, Error> {
    // The pool for queries, so that no flood can hold up the scans.
    let store = &daemon.queries;
    let callbacks =
        store.subscriptions().find(token).await?.map(|subscription| Callbacks { store, subscription });
    let status = match (request.method(), callbacks) {
        (&Method::GET, Some(callbacks)) => {
            let Ok(Query(query)) = Query::try_from_uri(request.uri()) else {
                return Ok(StatusCode::NOT_FOUND.into_response());
            };
            // The hub chooses the text, so no browser may take it for a page.
            let headers = [(CONTENT_TYPE, "text/plain; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
            match callbacks.verify(query, daemon.now()).await? {
                Some(challenge) => return Ok((headers, challenge).into_response()),
                None => StatusCode::NOT_FOUND,
            }
        }
        (&Method::GET, None) => StatusCode::NOT_FOUND,
        (&Method::POST, Some(callbacks)) if callbacks.subscription.wanted_by.is_some() => {
            notice(daemon, &callbacks, request).await?
        }
        (&Method::POST, _) => StatusCode::GONE,
        _ => StatusCode::METHOD_NOT_ALLOWED,
    };
    Ok(status.into_response())
}

/// A wrong signature is answered as a right one is, which tells a forger nothing.
async fn notice(daemon: &Daemon, callbacks: &Callbacks<'_>, request: Request) -> Result<StatusCode, Error> {
    let header = request.headers().get("x-hub-signature").and_then(|value| value.to_str().ok());
    let signature = header.and_then(|header| Signature::parse(header, &callbacks.subscription.secret));
    let mut signature = signature.filter(|_| !callbacks.is_covered(daemon.now()));
    match timeout(NOTICE_TIMEOUT, read(request.into_body(), signature.as_mut())).await {
        Ok(Ok(())) => {}
        Ok(Err(status)) => return Ok(status),
        Err(_) => return Ok(StatusCode::REQUEST_TIMEOUT),
    }
    if signature.is_some_and(Signature::verify) {
        callbacks.noticed(daemon.now()).await?;
        daemon.wake.scheduler.notify_one();
    }
    Ok(StatusCode::ACCEPTED)
}

/// Reads a body to its end even if it is not needed, since a hub takes a connection that closes early for a failure.
async fn read(body: Body, mut signature: Option<&mut Signature>) -> Result<(), StatusCode> {
    let mut length = 0;
    let declared = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    while declared.max(length) <= MAX_NOTICE_BYTES {
        let Some(chunk) = chunks.next().await else { return Ok(()) };
        let chunk = chunk.map_err(|_| StatusCode::BAD_REQUEST)?;
        length += chunk.len() as u64;
        signature.iter_mut().for_each(|signature| signature.update(&chunk));
    }
    Err(StatusCode::PAYLOAD_TOO_LARGE)
}
