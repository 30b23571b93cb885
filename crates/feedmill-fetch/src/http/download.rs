//! The HTTP transport: a download's redirects, their deadlines, and its body.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, MaskedUrl, Span};
use feedmill_spool::Part;
use futures_util::future::BoxFuture;
use http::StatusCode;
use http::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue,
    LOCATION,
};
use hyper::body::{Bytes, Incoming};
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::body::spool::{DiskFull, Room, Spooler};
use crate::http::body_reader::BodyReader;
use crate::http::clients::Clients;
use crate::http::http1_only::Http1Only;
use crate::http::issuer::issuer;
use crate::http::oauth2::Tokens;
use crate::http::status::{self, ReplyKind};
use crate::net::failures;
use crate::net::keep_alive::{KeepAliveLimit, KeepAlivePermit};
use crate::session::CookieJar;
use crate::source::page_request::{Position, fill};
use crate::source::spec::{HttpSpec, Protocol, is_http, parse_url};
use crate::{Download, FetchConfig, FetchError, Request, Transport, Validators, errors};

const MAX_REDIRECTS: usize = 10;
/// How often a request is repeated after an HTTP/2 server has turned it away unread.
const MAX_REPEATS: usize = 2;

type Response = http::Response<Incoming>;

pub struct HttpTransport {
    clients: Arc<Clients>,
    pub tokens: Tokens,
    keep_alive: KeepAliveLimit,
    http1_only: Http1Only,
    spooler: Spooler,
    first_byte_timeout: Duration,
    idle_timeout: Duration,
}

impl HttpTransport {
    pub fn new(config: &FetchConfig, clients: Arc<Clients>, spooler: Spooler) -> Self {
        Self {
            clients,
            tokens: Tokens::default(),
            http1_only: Http1Only::default(),
            keep_alive: KeepAliveLimit::new(config.concurrency),
            spooler,
            first_byte_timeout: config.first_byte_timeout.0,
            idle_timeout: config.idle_timeout.0,
        }
    }
}

impl Transport for HttpTransport {
    fn fetch<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Download, FetchError>> {
        Box::pin(async move {
            let Protocol::Http(spec) = &request.source.protocol else {
                return Err(errors::internal("the source is not an HTTP one").into());
            };
            let page_url = request.page.map_or(&spec.url, |page| &page.url);
            let start = request.moved_to.map_or_else(|| Ok(page_url.clone()), parse_url)?;
            let own_body =
                || spec.form.clone().or_else(|| Some(fill(spec.body.as_ref()?, Position::default())));
            let body = request.page.map_or_else(own_body, |page| page.post_data.clone());
            let own_cookies = CookieJar::default();
            let cookies = request.session.map_or(&own_cookies, |session| &session.cookies);
            let deadline = request.deadline();
            let mut download =
                HttpDownload { transport: self, request, spec, body, cookies, token: None, deadline };
            let Some(credentials) = &spec.oauth2 else { return download.run(start).await };
            // Boxed, so that other polls do not carry this state.
            Box::pin(async move {
                download.token = Some(self.tokens.get(self, request, credentials, None).await?);
                match download.run(start.clone()).await {
                    Err(failed) if failed.error.http_status == Some(StatusCode::UNAUTHORIZED.as_u16()) => {
                        download.token =
                            Some(self.tokens.get(self, request, credentials, download.token.as_ref()).await?);
                        download.run(start).await
                    }
                    result => result,
                }
            })
            .await
        })
    }
}

struct HttpDownload<'a> {
    transport: &'a HttpTransport,
    request: Request<'a>,
    spec: &'a HttpSpec,
    /// What to POST. Like the credentials, it goes only to the feed's own origin.
    body: Option<Bytes>,
    cookies: &'a CookieJar,
    /// The `Authorization` header that `oauth2` has given.
    token: Option<HeaderValue>,
    deadline: Instant,
}

enum Received {
    Body(Box<Part>),
    DiskFull(DiskFull),
    /// The server broke the reply off and asked for HTTP/1.1.
    NeedsHttp1,
}

impl<'a> HttpDownload<'a> {
    async fn run(&self, mut url: Url) -> Result<Download, FetchError> {
        self.follow(&mut url).await.map_err(|mut failed| {
            failed.error.place.get_or_insert_with(|| MaskedUrl::from(url.as_str()).to_string());
            failed
        })
    }

    /// Leaves `url` at the last hop, which is where any error happened.
    async fn follow(&self, url: &mut Url) -> Result<Download, FetchError> {
        let spooler = &self.transport.spooler;
        let mut moved_to = None;
        let mut all_permanent = true;
        let mut redirects = 0;
        let mut room = None;
        let mut last_status = 0;
        let mut body = self.body.as_ref();
        while redirects <= MAX_REDIRECTS {
            let issuer = issuer(url, spooler.seed);
            let sent = Some(self.request.validators).filter(|stored| stored.apply_to(issuer, redirects > 0));
            let posted = body.filter(|_| self.spec.is_own_origin(url));
            // A server answers a conditional POST with 412.
            let sent = sent.filter(|_| posted.is_none());
            let (response, permit) = self.send(url, sent, posted).await?;
            let max_age = status::max_age(response.headers());
            let kind = status::classify(response.status(), response.headers());
            if self.request.session.is_some() || matches!(kind, Ok(ReplyKind::Redirect { .. })) {
                self.cookies.read(url, response.headers());
            }
            match kind {
                Ok(ReplyKind::Feed) => {
                    let validators = Validators::read(response.headers(), issuer);
                    // Boxed, so that the many polls without a body do not carry its state.
                    match Box::pin(self.receive(response, room.take())).await? {
                        Received::Body(body) => {
                            let mut body = *body;
                            body.paging.base = (*url != self.spec.url).then(|| url.as_str().into());
                            return Ok(Download { body: Some(body), validators, moved_to, max_age });
                        }
                        // A server would give up on a client that stops reading, so disconnect and ask again later.
                        Received::DiskFull(full) => {
                            drop(permit);
                            room = Some(spooler.wait_for_room(full, self.deadline).await?);
                        }
                        Received::NeedsHttp1 => self.transport.http1_only.insert(url),
                    }
                }
                Ok(ReplyKind::NotModified) => {
                    let sent = sent.ok_or_else(status::unexpected_304)?;
                    return Ok(Download {
                        body: None,
                        validators: sent.refreshed(response.headers(), issuer),
                        moved_to,
                        max_age,
                    });
                }
                Ok(ReplyKind::Redirect { permanent }) => {
                    last_status = response.status().as_u16();
                    if self.spec.form.is_some() {
                        return Err(bad_redirect("the server redirects".into())
                            .with_status(last_status)
                            .into());
                    }
                    body = body.filter(|_| response.status() != StatusCode::SEE_OTHER);
                    *url =
                        location(url, response.headers()).map_err(|error| error.with_status(last_status))?;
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
        Err(bad_redirect(format!("the server still redirects after {MAX_REDIRECTS} hops"))
            .with_status(last_status)
            .into())
    }

    async fn send(
        &self,
        url: &Url,
        validators: Option<&Validators>,
        body: Option<&Bytes>,
    ) -> Result<(Response, Option<KeepAlivePermit<'a>>), Error> {
        let HttpTransport { clients, keep_alive, http1_only, first_byte_timeout, .. } = self.transport;
        let origin = (url.scheme(), url.host_str(), url.port(), &self.spec.proxy);
        let mut permit = keep_alive.take(origin);
        let mut may_retry = true;
        let mut repeats = 0;
        let mut is_http1_only = http1_only.contains(url);
        // The error that HTTP/2 gave, once HTTP/1.1 is being tried without the server having asked for it.
        let mut http2_error = None;
        loop {
            let client =
                clients.for_hop(url, self.spec, self.request.typed, permit.is_some(), is_http1_only).await?;
            let mut headers = self.spec.headers_for(url);
            headers.extend(
                self.token
                    .clone()
                    .filter(|_| self.spec.is_own_origin(url))
                    .map(|token| (AUTHORIZATION, token)),
            );
            self.cookies.write(url, &mut headers);
            if let Some(validators) = validators {
                validators.write(&mut headers);
            }
            let sending = client.request(clients.request(url, self.spec, headers, body)?);
            match self.within("first_byte_timeout", *first_byte_timeout, sending).await? {
                Ok(response) => {
                    if http2_error.is_some() {
                        http1_only.insert(url);
                    }
                    return Ok((response, permit));
                }
                Err(error)
                    if !is_http1_only
                        && (failures::requires_http1(&error) || failures::has_too_many_headers(&error)) =>
                {
                    http1_only.insert(url);
                    is_http1_only = true;
                }
                Err(error) if repeats < MAX_REPEATS && failures::is_turned_away(&error) => repeats += 1,
                // A server may close a kept connection just as we reuse it. Its other kept ones may be
                // dead too, so the retry opens a new one.
                Err(error) if may_retry && failures::is_dropped(&error) => {
                    (permit, may_retry) = (None, false)
                }
                // A server may also ask for HTTP/1.1 as it closes the connection, and then h2 may report only the close.
                Err(error) if !is_http1_only && failures::is_http2_hang_up(&error) => {
                    (http2_error, is_http1_only) = (Some(failures::request(&error)), true);
                }
                Err(error) => return Err(http2_error.unwrap_or_else(|| failures::request(&error))),
            }
        }
    }

    async fn receive(&self, response: Response, room: Option<Room>) -> Result<Received, Error> {
        let content_type = values(response.headers(), CONTENT_TYPE).pop();
        let codings = values(response.headers(), CONTENT_ENCODING);
        let mut paging =
            crate::http::paging::from_headers(response.headers(), self.spec.total_header.as_deref());
        let has_length = response.headers().contains_key(CONTENT_LENGTH);
        paging.ending = crate::http::paging::ending(response.headers(), has_length, codings.len());
        let mut body = BodyReader::new(response);
        let declared = body.declared();
        let mut writer = self.transport.spooler.start(self.request, declared, room)?;
        loop {
            let chunk = match self.within("idle_timeout", self.transport.idle_timeout, body.chunk()).await? {
                Ok(Some(chunk)) => chunk,
                Ok(None) => break,
                Err(error) if failures::requires_http1(&error) => return Ok(Received::NeedsHttp1),
                Err(error) => return Err(failures::cut_short(writer.bytes(), declared, Some(&error))),
            };
            if let Err(full) = writer.make_room(chunk.len()) {
                return Ok(Received::DiskFull(full));
            }
            writer.write(chunk).await?;
        }
        // An HTTP/2 stream that is reset without an error code looks like one that ended.
        if declared.is_some_and(|declared| writer.bytes() < declared) {
            return Err(failures::cut_short(writer.bytes(), declared, None));
        }
        let content_encoding = (!codings.is_empty()).then(|| codings.join(", "));
        Ok(Received::Body(Box::new(Part {
            content_type,
            content_encoding,
            paging,
            ..writer.finish().await?
        })))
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
