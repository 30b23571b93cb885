//! Scripted replies, including slow, truncated and malformed ones.

use std::time::Duration;

use bytes::Bytes;

use super::gate::Gate;

/// A scripted reply. Clones share the body.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: Bytes,
    pub(super) framing: Framing,
    pub(super) ending: Ending,
    pub(super) delay: Duration,
    pub(super) gate: Option<Gate>,
    pub(super) http2_error: Option<u32>,
    pub(super) goes_away: bool,
    /// The bytes in each piece of the body, and the pause before each.
    pace: Option<(usize, Duration)>,
    /// How much of the body is sent, if not all.
    sent: Option<usize>,
}

/// How an HTTP/1 client learns where the body ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Framing {
    #[default]
    Length,
    Chunked,
    Close,
    /// The body is sent without a head.
    Raw,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Ending {
    #[default]
    Whole,
    Cut,
    Stalled,
}

impl Reply {
    /// A 200 reply with this body.
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::status(200).body(body)
    }

    /// A reply with this status and an empty body.
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    /// A reply with this status and a `Location` header.
    pub fn redirect(status: u16, location: &str) -> Self {
        Self::status(status).header("Location", location)
    }

    /// Sends these bytes instead of an HTTP/1 reply, and closes the connection.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { framing: Framing::Raw, ..Self::ok(bytes) }
    }

    /// Replaces the body.
    #[must_use]
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into().into(), ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Waits before the first byte.
    #[must_use]
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends nothing until `gate` is open.
    #[must_use]
    pub fn after(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// Sends the body `bytes` at a time, each after a `pause`.
    #[must_use]
    pub fn trickle(self, bytes: usize, pause: Duration) -> Self {
        Self { pace: Some((bytes, pause)), ..self }
    }

    /// Declares no length, and sends chunks.
    #[must_use]
    pub fn chunked(self) -> Self {
        Self { framing: Framing::Chunked, ..self }
    }

    /// Declares no length, and ends the body by closing the connection.
    #[must_use]
    pub fn until_close(self) -> Self {
        Self { framing: Framing::Close, ..self }
    }

    /// Drops the connection after this much of the body, without a TLS `close_notify`.
    #[must_use]
    pub fn cut_after(self, bytes: usize) -> Self {
        Self { sent: Some(bytes), ending: Ending::Cut, ..self }
    }

    /// Stops sending after this much of the body, and keeps the connection open.
    #[must_use]
    pub fn stall_after(self, bytes: usize) -> Self {
        Self { sent: Some(bytes), ending: Ending::Stalled, ..self }
    }

    /// Sets the error code with which HTTP/2 resets a [raw](Self::raw) or [cut](Self::cut_after) reply.
    #[must_use]
    pub fn http2_error(self, code: u32) -> Self {
        Self { http2_error: Some(code), ..self }
    }

    /// Closes the whole HTTP/2 connection with that error code, instead of replying.
    #[must_use]
    pub fn go_away(self) -> Self {
        Self { goes_away: true, ..self }
    }

    /// The pieces of the body to send, each with the pause before it.
    pub(super) fn pieces(&self) -> impl Iterator<Item = (Duration, Bytes)> {
        let (size, pause) = self.pace.unwrap_or((1 << 16, Duration::ZERO));
        let sent = self.sent.unwrap_or(usize::MAX).min(self.body.len());
        self.body[..sent].chunks(size).map(move |piece| (pause, self.body.slice_ref(piece)))
    }

    /// The `Content-Length` to send, if any.
    pub(super) fn length(&self) -> Option<usize> {
        (self.framing == Framing::Length && !matches!(self.status, 204 | 304)).then_some(self.body.len())
    }
}

/// Sleeps unless `time` is zero, because even a zero sleep lasts until the timer's next tick.
pub(super) async fn wait(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
