//! Reads a reply's body, and pauses its connection while the download is busy with what it already has.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use http::Response;
use hyper::body::{Body, Bytes, Incoming};

use crate::http::pacing::{Pacer, Pause};

pub struct BodyReader {
    body: Incoming,
    pacer: Pacer,
    pause: Option<Pause>,
}

impl BodyReader {
    pub fn new(mut response: Response<Incoming>) -> Self {
        let pacer = response.extensions_mut().remove().unwrap_or_default();
        Self { body: response.into_body(), pacer, pause: None }
    }

    /// The length that the server declared. Ask before reading, since it counts down.
    pub fn declared(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    /// The next piece of the body. The connection stays paused until a later call finds nothing left to take.
    pub async fn chunk(&mut self) -> hyper::Result<Option<Bytes>> {
        loop {
            let frame = poll_fn(|context| {
                self.pause.get_or_insert_with(|| self.pacer.pause());
                let frame = Pin::new(&mut self.body).poll_frame(context);
                if matches!(frame, Poll::Pending | Poll::Ready(None)) {
                    self.pause = None;
                }
                frame
            });
            let Some(frame) = frame.await.transpose()? else { return Ok(None) };
            if let Ok(chunk) = frame.into_data() {
                return Ok(Some(chunk));
            }
        }
    }
}
