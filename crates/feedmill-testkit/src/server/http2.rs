//! Serves scripted replies over HTTP/2, where a reply is cut off by resetting its stream.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::server::SendResponse;
use tokio::io::{AsyncRead, AsyncWrite};

use super::reply::{Ending, Framing, Reply, wait};
use super::state::{Received, ServerState, when_due};

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    state: Arc<ServerState>,
    connection: u64,
) -> Result<(), h2::Error> {
    let mut session = h2::server::handshake(stream).await?;
    while let Some((request, responder)) = session.accept().await.transpose()? {
        let headers = request.headers().iter();
        let received = Received {
            target: request.uri().path_and_query().map(ToString::to_string).unwrap_or_default(),
            headers: headers
                .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
                .collect(),
            connection,
            http2: true,
            posted: None,
        };
        let reply = state.choose(received);
        if reply.goes_away {
            session.abrupt_shutdown(reason(&reply));
        } else {
            tokio::spawn(async move { write(responder, when_due(reply).await).await });
        }
    }
    Ok(())
}

async fn write(mut responder: SendResponse<Bytes>, reply: Reply) -> Result<(), h2::Error> {
    if reply.framing == Framing::Raw {
        responder.send_reset(reason(&reply));
        return Ok(());
    }
    let mut head = http::Response::builder().status(reply.status);
    for (name, value) in &reply.headers {
        head = head.header(name, value);
    }
    if let Some(length) = reply.length() {
        head = head.header("content-length", length);
    }
    let mut body = responder.send_response(head.body(()).expect("a valid head"), false)?;
    for (pause, piece) in reply.pieces() {
        wait(pause).await;
        body.send_data(piece, false)?;
    }
    match reply.ending {
        Ending::Whole => body.send_data(Bytes::new(), true)?,
        Ending::Cut => {
            // Give the queued data time to be sent, because a reset discards it.
            wait(Duration::from_millis(50)).await;
            body.send_reset(reason(&reply));
        }
        Ending::Stalled => drop(poll_fn(|context| body.poll_reset(context)).await),
    }
    Ok(())
}

fn reason(reply: &Reply) -> h2::Reason {
    reply.http2_error.map_or(h2::Reason::INTERNAL_ERROR, h2::Reason::from)
}
