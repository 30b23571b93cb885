//! One HTTP fetch: the hops, their deadlines, and the body.

use std::time::Duration;

use feedmill_model::{Code, Error, Span, mask_url};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, LOCATION};
use reqwest::{Response, StatusCode};
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::idle::Place;
use crate::room::Room;
use crate::spool::spills;
use crate::status::{self, Answer};
use crate::target::{Target, is_http, parse_url};
use crate::{Body, FetchError, Fetched, Fetcher, Request, Validators, errors};

const MAX_REDIRECTS: usize = 10;

pub async fn fetch(fetcher: &Fetcher, request: Request<'_>) -> Result<Fetched, FetchError> {
    let target = Target::new(request.settings)?;
    let mut url = request.moved_to.map_or_else(|| Ok(target.url.clone()), parse_url)?;
    let download =
        Download { fetcher, request, target, deadline: Instant::now() + request.settings.timeout() };
    download.follow(&mut url).await.map_err(|mut error| {
        error.error.place.get_or_insert_with(|| mask_url(url.as_str()));
        error
    })
}

struct Download<'a> {
    fetcher: &'a Fetcher,
    request: Request<'a>,
    target: Target,
    deadline: Instant,
}

enum Received {
    Body(Body),
    /// The spool's disk cannot take this many bytes now.
    NoRoom(u64),
}

impl<'a> Download<'a> {
    /// Leaves `url` at the last hop, which is where any failure happened.
    async fn follow(&self, url: &mut Url) -> Result<Fetched, FetchError> {
        let sent = self.request.validators;
        let (mut moved_to, mut all_permanent) = (None, true);
        let (mut redirects, mut room) = (0, None);
        while redirects <= MAX_REDIRECTS {
            let (response, place) = self.send(url).await?;
            match status::judge(response.status(), response.headers()) {
                Ok(Answer::Feed) => {
                    let validators = Validators::read(response.headers());
                    // Boxed, so that the many polls without a body do not carry its state.
                    match Box::pin(self.receive(response, room.take())).await? {
                        Received::Body(body) => {
                            return Ok(Fetched { body: Some(body), validators, moved_to });
                        }
                        // A server would give up on a reader that stalls, so hang up and ask again later.
                        Received::NoRoom(bytes) => {
                            drop(place);
                            room = Some(self.fetcher.disk.wait_for_room(bytes, self.deadline).await?);
                        }
                    }
                }
                Ok(Answer::NotModified) if sent.is_empty() => return Err(status::unexpected_304().into()),
                Ok(Answer::NotModified) => {
                    return Ok(Fetched {
                        body: None,
                        validators: sent.refreshed(response.headers()),
                        moved_to,
                    });
                }
                Ok(Answer::Redirect { permanent }) => {
                    *url = location(url, response.headers())?;
                    redirects += 1;
                    all_permanent &= permanent;
                    if all_permanent {
                        moved_to = Some(url.to_string());
                    }
                }
                Err(mut error) => {
                    let is_denied =
                        matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
                    if is_denied && self.target.withholds_from(url) {
                        let hint = "credentials and headers do not follow a redirect to another origin; \
                            if you trust this one, set `url` to it";
                        error.error = error.error.hint(hint);
                    }
                    return Err(error);
                }
            }
        }
        Err(bad_redirect(format!("the server still redirects after {MAX_REDIRECTS} hops")).into())
    }

    async fn send(&self, url: &Url) -> Result<(Response, Option<Place<'a>>), Error> {
        let origin = (url.scheme(), url.host_str(), url.port(), &self.target.proxy);
        let (mut place, mut may_retry) = (self.fetcher.places.take(origin), true);
        loop {
            let client =
                self.fetcher.clients.for_hop(url, &self.target, self.request.typed, place.is_some()).await?;
            let mut headers = self.target.headers_for(url);
            self.request.validators.write(&mut headers);
            let sending = client.get(url.clone()).headers(headers).send();
            match self.within("first_byte_timeout", self.fetcher.first_byte_timeout, sending).await? {
                Ok(response) => return Ok((response, place)),
                // A server may close a kept connection just as we reuse it. Its other kept ones may be
                // dead too, so the retry opens a new one.
                Err(error) if may_retry && errors::is_dropped(&error) => (place, may_retry) = (None, false),
                Err(error) => return Err(errors::request(&error)),
            }
        }
    }

    async fn receive(&self, mut response: Response, mut room: Option<Room<'a>>) -> Result<Received, Error> {
        let content_type = values(response.headers(), CONTENT_TYPE).pop();
        let codings = values(response.headers(), CONTENT_ENCODING);
        let declared = response.content_length();
        let mut writer = self.fetcher.spool.writer(self.request, declared)?;
        while let Some(chunk) = self
            .within("idle_timeout", self.fetcher.idle_timeout, response.chunk())
            .await?
            .map_err(|error| errors::cut_short(writer.bytes(), declared, Some(&error)))?
        {
            let length = chunk.len() as u64;
            let size = declared.unwrap_or(writer.bytes() + length);
            if room.is_none() && spills(size) {
                let Some(found) = self.fetcher.disk.room(size) else { return Ok(Received::NoRoom(size)) };
                room = Some(found);
            }
            writer.write(chunk).await?;
            room.iter_mut().for_each(|room| room.wrote(length));
        }
        // An HTTP/2 stream that is reset without an error code looks like one that ended.
        if declared.is_some_and(|declared| writer.bytes() < declared) {
            return Err(errors::cut_short(writer.bytes(), declared, None));
        }
        let content_encoding = (!codings.is_empty()).then(|| codings.join(", "));
        Ok(Received::Body(Body { content_type, content_encoding, ..writer.finish().await? }))
    }

    /// Waits for the server, up to `limit` or the end of the download's time, whichever comes first.
    async fn within<T>(
        &self,
        setting: &str,
        limit: Duration,
        wait: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let now = Instant::now();
        // A body that is always ready would never let the timer fire.
        if now < self.deadline
            && let Ok(value) = timeout_at(self.deadline.min(now + limit), wait).await
        {
            return Ok(value);
        }
        if self.deadline <= now + limit {
            return Err(errors::out_of_time(self.request.settings));
        }
        Err(Error::new(Code::Timeout, format!("the server sent nothing for {}", Span(limit)))
            .hint(format!("if it is just slow, raise `{setting}` under [fetch]")))
    }
}

fn values(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let values = headers.get_all(name).into_iter().filter(|value| !value.is_empty());
    values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect()
}

fn location(from: &Url, headers: &HeaderMap) -> Result<Url, Error> {
    let value = headers.get(LOCATION).filter(|value| !value.is_empty());
    let value = value.ok_or_else(|| bad_redirect("the server redirects without saying where to".into()))?;
    // Servers send raw UTF-8 and older encodings here, and expect the same bytes back.
    let text = percent_encoding::percent_encode(value.as_bytes(), percent_encoding::CONTROLS).to_string();
    let mut url = from
        .join(&text)
        .map_err(|error| bad_redirect(format!("the server redirects to a bad URL: {error}")))?;
    if !is_http(&url) {
        return Err(bad_redirect(format!("the server redirects to a {}: URL", url.scheme())));
    }
    url.set_fragment(None);
    Ok(url)
}

fn bad_redirect(cause: String) -> Error {
    Error::new(Code::Redirect, cause).hint("open the URL in a browser: it may want a login or a cookie")
}
