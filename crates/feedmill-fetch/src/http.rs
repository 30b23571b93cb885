//! The HTTP transport: a download's redirects, their deadlines, and its body.

use std::time::Duration;

use feedmill_model::{Code, Error, MaskedUrl, Span};
use feedmill_spool::{Part, Reservation};
use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, LOCATION};
use reqwest::{Response, StatusCode};
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use crate::clients::Clients;
use crate::keep_alive::{KeepAliveLimit, KeepAlivePermit};
use crate::source::{HttpSpec, Protocol, is_http, parse_url};
use crate::spool::{Spooler, spills};
use crate::status::{self, ReplyKind};
use crate::{Download, FetchConfig, FetchError, Request, Transport, Validators, errors};

const MAX_REDIRECTS: usize = 10;
/// How often a download that waits for disk space looks again. Other programs free space too, so there is no
/// event to wait for.
const DISK_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct HttpTransport {
    clients: Clients,
    keep_alive: KeepAliveLimit,
    spooler: Spooler,
    first_byte_timeout: Duration,
    idle_timeout: Duration,
}

impl HttpTransport {
    pub fn new(config: &FetchConfig, spooler: Spooler) -> Result<Self, Error> {
        Ok(Self {
            clients: Clients::new(config)?,
            keep_alive: KeepAliveLimit::new(config.concurrency),
            spooler,
            first_byte_timeout: config.first_byte_timeout.0,
            idle_timeout: config.idle_timeout.0,
        })
    }
}

impl Transport for HttpTransport {
    fn fetch<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Download, FetchError>> {
        Box::pin(async move {
            let Protocol::Http(spec) = &request.source.protocol else {
                return Err(errors::internal("the source is not an HTTP one").into());
            };
            let mut url = request.moved_to.map_or_else(|| Ok(spec.url.clone()), parse_url)?;
            let deadline = Instant::now() + request.source.timeout;
            let download = HttpDownload { transport: self, request, spec, deadline };
            download.follow(&mut url).await.map_err(|mut failed| {
                failed.error.place.get_or_insert_with(|| MaskedUrl::from(url.as_str()).to_string());
                failed
            })
        })
    }
}

struct HttpDownload<'a> {
    transport: &'a HttpTransport,
    request: Request<'a>,
    spec: &'a HttpSpec,
    deadline: Instant,
}

enum Received {
    Body(Part),
    /// The spool's disk cannot take this many bytes now.
    DiskFull(u64),
}

impl<'a> HttpDownload<'a> {
    /// Leaves `url` at the last hop, which is where any error happened.
    async fn follow(&self, url: &mut Url) -> Result<Download, FetchError> {
        let sent = self.request.validators;
        let (mut moved_to, mut all_permanent) = (None, true);
        let (mut redirects, mut reservation) = (0, None);
        while redirects <= MAX_REDIRECTS {
            let (response, permit) = self.send(url).await?;
            match status::classify(response.status(), response.headers()) {
                Ok(ReplyKind::Feed) => {
                    let validators = Validators::read(response.headers());
                    // Boxed, so that the many polls without a body do not carry its state.
                    match Box::pin(self.receive(response, reservation.take())).await? {
                        Received::Body(body) => {
                            return Ok(Download { body: Some(body), validators, moved_to });
                        }
                        // A server would give up on a client that stops reading, so disconnect and ask again later.
                        Received::DiskFull(bytes) => {
                            drop(permit);
                            reservation = Some(self.wait_for_space(bytes).await?);
                        }
                    }
                }
                Ok(ReplyKind::NotModified) if sent.is_empty() => return Err(status::unexpected_304().into()),
                Ok(ReplyKind::NotModified) => {
                    return Ok(Download {
                        body: None,
                        validators: sent.refreshed(response.headers()),
                        moved_to,
                    });
                }
                Ok(ReplyKind::Redirect { permanent }) => {
                    *url = location(url, response.headers())?;
                    redirects += 1;
                    all_permanent &= permanent;
                    if all_permanent {
                        moved_to = Some(url.as_str().into());
                    }
                }
                Err(mut error) => {
                    let is_denied =
                        matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
                    if is_denied && self.spec.withholds_from(url) {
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

    async fn send(&self, url: &Url) -> Result<(Response, Option<KeepAlivePermit<'a>>), Error> {
        let origin = (url.scheme(), url.host_str(), url.port(), &self.spec.proxy);
        let (mut permit, mut may_retry) = (self.transport.keep_alive.take(origin), true);
        loop {
            let client =
                self.transport.clients.for_hop(url, self.spec, self.request.typed, permit.is_some()).await?;
            let mut headers = self.spec.headers_for(url);
            self.request.validators.write(&mut headers);
            let sending = client.get(url.clone()).headers(headers).send();
            match self.within("first_byte_timeout", self.transport.first_byte_timeout, sending).await? {
                Ok(response) => return Ok((response, permit)),
                // A server may close a kept connection just as we reuse it. Its other kept ones may be
                // dead too, so the retry opens a new one.
                Err(error) if may_retry && errors::is_dropped(&error) => (permit, may_retry) = (None, false),
                Err(error) => return Err(errors::request(&error)),
            }
        }
    }

    async fn receive(
        &self,
        mut response: Response,
        mut reservation: Option<Reservation>,
    ) -> Result<Received, Error> {
        let content_type = values(response.headers(), CONTENT_TYPE).pop();
        let codings = values(response.headers(), CONTENT_ENCODING);
        let declared = response.content_length();
        let mut writer = self.transport.spooler.start(self.request, declared)?;
        while let Some(chunk) = self
            .within("idle_timeout", self.transport.idle_timeout, response.chunk())
            .await?
            .map_err(|error| errors::cut_short(writer.bytes(), declared, Some(&error)))?
        {
            let length = chunk.len() as u64;
            let size = declared.unwrap_or(writer.bytes() + length);
            if reservation.is_none() && spills(size) {
                let Some(found) = self.transport.spooler.dir.reserve(size) else {
                    return Ok(Received::DiskFull(size));
                };
                reservation = Some(found);
            }
            writer.write(chunk).await?;
            reservation.iter_mut().for_each(|reservation| reservation.wrote(length));
        }
        // An HTTP/2 stream that is reset without an error code looks like one that ended.
        if declared.is_some_and(|declared| writer.bytes() < declared) {
            return Err(errors::cut_short(writer.bytes(), declared, None));
        }
        let content_encoding = (!codings.is_empty()).then(|| codings.join(", "));
        Ok(Received::Body(Part { content_type, content_encoding, ..writer.finish().await? }))
    }

    async fn wait_for_space(&self, bytes: u64) -> Result<Reservation, Error> {
        let dir = &self.transport.spooler.dir;
        while Instant::now() + DISK_POLL_INTERVAL < self.deadline {
            sleep(DISK_POLL_INTERVAL).await;
            if let Some(reservation) = dir.reserve(bytes) {
                return Ok(reservation);
            }
        }
        Err(dir.full_error("the spool's disk stayed too full for the download"))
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
            return Err(errors::out_of_time(self.request.source.timeout));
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
