//! Streams a reply's body into the spool.

use std::pin::pin;
use std::time::Duration;

use feedmill_model::{Clock, Error};
use feedmill_spool::Part;
use http::Version;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName};
use tokio::time::timeout_at;

use crate::Request;
use crate::body::budget::is_large;
use crate::body::spool::{DiskFull, Room, Spooler};
use crate::body::turns::Turns;
use crate::http::deadline::Deadline;
use crate::http::paging;
use crate::http::send::Reply;
use crate::net::failures;

pub struct Receiver {
    pub spooler: Spooler,
    pub turns: Turns,
    pub idle_timeout: Duration,
    pub clock: Clock,
}

#[expect(clippy::large_enum_variant, reason = "it is returned once, and nearly always holds a body")]
pub enum Received {
    Body(Part),
    DiskFull(DiskFull),
    /// The server broke the reply off and asked for HTTP/1.1.
    NeedsHttp1,
}

impl Receiver {
    /// `room` is the disk space that was waited for after an earlier try.
    pub async fn receive(
        &self,
        reply: Reply<'_>,
        request: Request<'_>,
        total_header: Option<&str>,
        deadline: &Deadline,
        room: Option<Room>,
    ) -> Result<Received, Error> {
        let Reply { mut response, mut permit } = reply;
        // The headers point into the connection's first buffer, which is freed with them.
        let headers = std::mem::take(response.headers_mut());
        let content_type = values(&headers, CONTENT_TYPE).pop();
        let codings = values(&headers, CONTENT_ENCODING);
        let mut paging = paging::from_headers(&headers, total_header);
        paging.ending = paging::ending(&headers, codings.len(), self.clock);
        drop(headers);

        let is_http2 = response.version() == Version::HTTP_2;
        let declared = response.content_length();
        let mut writer = self.spooler.start(request, declared, room)?;
        // An HTTP/2 body that waited would fill its whole window, so it holds the least when it is read at once.
        let mut turn = if is_http2 { self.turns.exempt() } else { self.turns.for_body(declared) };
        loop {
            if turn.is_needed() {
                timeout_at(deadline.at, turn.take()).await.map_err(|_| deadline.passed())?;
            }
            let read = {
                let reading = pin!(turn.keep_during(response.chunk()));
                deadline.within("idle_timeout", self.idle_timeout, reading).await?
            };
            let chunk = match read {
                Ok(Some(chunk)) => chunk,
                Ok(None) => break,
                Err(error) if failures::requires_http1(&error) => return Ok(Received::NeedsHttp1),
                Err(error) => return Err(failures::cut_short(writer.bytes(), declared, Some(&error))),
            };
            let chunk_bytes = chunk.len();
            if let Err(full) = writer.make_room(chunk_bytes) {
                return Ok(Received::DiskFull(full));
            }
            writer.write(chunk).await?;
            // A body that is complete must not queue again just to find its end.
            if declared != Some(writer.bytes()) {
                turn.note_chunk(chunk_bytes);
            }
        }
        drop(turn);
        if let Some(permit) = permit.as_mut().filter(|_| !is_http2 && is_large(writer.bytes())) {
            permit.mark_heavy();
        }
        // An HTTP/2 stream that is reset without an error code looks like one that ended.
        if declared.is_some_and(|declared| writer.bytes() < declared) {
            return Err(failures::cut_short(writer.bytes(), declared, None));
        }
        let content_encoding = (!codings.is_empty()).then(|| codings.join(", "));
        Ok(Received::Body(Part { content_type, content_encoding, paging, ..writer.finish().await? }))
    }
}

fn values(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let values = headers.get_all(name).into_iter().filter(|value| !value.is_empty());
    values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect()
}
