//! The HTTP transport: one download, from its first request through its redirects to its body.
//!
//! Most downloads are polls that get a 304. Whatever only the others need is boxed, to keep a poll's future small.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use feedmill_model::{Clock, Error, MaskedUrl, OAuth2};
use futures_util::future::BoxFuture;
use http::StatusCode;
use http::header::HeaderValue;

use crate::body::spool::Spooler;
use crate::body::turns::Turns;
use crate::http::clients::Clients;
use crate::http::deadline::Deadline;
use crate::http::hop::Hop;
use crate::http::issuer::issuer;
use crate::http::links;
use crate::http::oauth2::Tokens;
use crate::http::receive::{Received, Receiver};
use crate::http::redirects::{self, Redirects};
use crate::http::send::Sender;
use crate::http::status::{self, ReplyKind};
use crate::net::network::Network;
use crate::session::CookieJar;
use crate::source::http::{HttpSpec, parse_url};
use crate::source::page_request::{Position, fill};
use crate::source::spec::Protocol;
use crate::{Download, FetchConfig, FetchError, Request, Transport, Validators, errors};

pub struct HttpTransport {
    pub tokens: Tokens,
    pub(super) sender: Sender,
    receiver: Receiver,
}

impl Transport for HttpTransport {
    fn fetch<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Download, FetchError>> {
        Box::pin(async move {
            match &request.source.protocol {
                Protocol::Http(spec) => self.download(&request, spec).await,
                _ => Err(errors::internal("the source is not an HTTP one").into()),
            }
        })
    }
}

impl HttpTransport {
    pub fn new(
        config: &FetchConfig,
        network: Arc<Network>,
        spooler: Spooler,
        clock: Clock,
    ) -> Result<Self, Error> {
        let clients = Clients::new(config, network, spooler.budget.http2_window)?;
        let turns = Turns::new(spooler.budget.turns);
        Ok(Self {
            tokens: Tokens::default(),
            sender: Sender::new(config, clients, spooler.budget.heavy_connections),
            receiver: Receiver { spooler, turns, idle_timeout: config.idle_timeout.0, clock },
        })
    }

    /// Like [`Transport::fetch`], but without a box.
    pub async fn download(&self, request: &Request<'_>, spec: &HttpSpec) -> Result<Download, FetchError> {
        let own_cookies = CookieJar::default();
        let download = HttpDownload {
            transport: self,
            request,
            spec,
            cookies: request.session.map_or(&own_cookies, |session| &session.cookies),
            deadline: Deadline::of(*request),
        };
        match &spec.options().oauth2 {
            None => download.run(None).await,
            Some(credentials) => Box::pin(download.run_with_token(credentials)).await,
        }
    }
}

struct HttpDownload<'a> {
    transport: &'a HttpTransport,
    request: &'a Request<'a>,
    spec: &'a HttpSpec,
    cookies: &'a CookieJar,
    deadline: Deadline,
}

impl HttpDownload<'_> {
    /// A server may revoke a token early, so one that it refuses is replaced once.
    async fn run_with_token(&self, credentials: &OAuth2) -> Result<Download, FetchError> {
        let tokens = &self.transport.tokens;
        let token = tokens.get(self.transport, *self.request, credentials, None).await?;
        match self.run(Some(&token)).await {
            Err(failed) if failed.error.http_status == Some(StatusCode::UNAUTHORIZED.as_u16()) => {
                let token = tokens.get(self.transport, *self.request, credentials, Some(&token)).await?;
                self.run(Some(&token)).await
            }
            result => result,
        }
    }

    async fn run(&self, token: Option<&HeaderValue>) -> Result<Download, FetchError> {
        let mut redirects = Redirects::starting_at(match self.request.moved_to {
            Some(moved_to) => Cow::Owned(parse_url(moved_to)?),
            None => Cow::Borrowed(self.request.page.map_or(&self.spec.url, |page| &page.url)),
        });
        self.follow(&mut redirects, token).await.map_err(|mut failed| {
            failed.error.place.get_or_insert_with(|| MaskedUrl::from(redirects.url.as_str()).to_string());
            failed
        })
    }

    /// Leaves `redirects` at the last hop, which is where any error happened.
    async fn follow(
        &self,
        redirects: &mut Redirects<'_>,
        token: Option<&HeaderValue>,
    ) -> Result<Download, FetchError> {
        let HttpTransport { sender, receiver, .. } = self.transport;
        let mut post_data = self.post_data();
        let mut room = None;
        loop {
            let url = &*redirects.url;
            let issuer = issuer(url, receiver.spooler.seed);
            // Like the credentials, what is posted goes only to the feed's own origin.
            let posted = post_data.as_ref().filter(|_| self.spec.is_own_origin(url));
            // A server answers a conditional POST with 412.
            let is_conditional =
                posted.is_none() && self.request.validators.apply_to(issuer, redirects.is_redirected());
            let hop = Hop {
                url,
                spec: self.spec,
                typed: self.request.typed,
                token,
                cookies: self.cookies,
                validators: is_conditional.then_some(self.request.validators),
                post_data: posted,
            };
            let reply = sender.send(&hop, &self.deadline).await?;
            let status = reply.response.status();
            let headers = reply.response.headers();
            let max_age = status::max_age(headers);
            if self.request.session.is_some() || status::is_redirect(status) {
                self.cookies.read(url, headers, receiver.clock);
            }
            match status::classify(status, headers, receiver.clock)
                .map_err(|failed| self.explain(failed, &hop))?
            {
                ReplyKind::NotModified => {
                    let sent = hop.validators.ok_or_else(status::unexpected_304)?;
                    let validators = sent.refreshed(headers, issuer);
                    let moved_to = redirects.moved_to.take();
                    return Ok(Download { body: None, validators, moved_to, max_age, links: None });
                }
                ReplyKind::Redirect if self.spec.options().form.is_some() => {
                    return Err(redirects::refused("the server redirects".into(), status).into());
                }
                ReplyKind::Redirect => {
                    redirects.follow(status, headers)?;
                    post_data = post_data.filter(|_| status != StatusCode::SEE_OTHER);
                }
                ReplyKind::Feed => {
                    let validators = Validators::read(headers, issuer);
                    let links = links::of_hub(headers, url).map(Box::new);
                    let total_header = self.spec.options().total_header.as_deref();
                    let receiving = Box::pin(receiver.receive(
                        reply,
                        *self.request,
                        total_header,
                        &self.deadline,
                        room.take(),
                    ));
                    let full = match receiving.await? {
                        Received::Body(mut body) => {
                            body.paging.base = (*url != self.spec.url).then(|| url.as_str().into());
                            let moved_to = redirects.moved_to.take();
                            return Ok(Download { body: Some(body), validators, moved_to, max_age, links });
                        }
                        Received::NeedsHttp1 => {
                            sender.http1_only.insert(url);
                            continue;
                        }
                        Received::DiskFull(full) => full,
                    };
                    // A server would give up on a client that stops reading for long, so it is asked again afterwards.
                    room = Some(Box::pin(receiver.spooler.wait_for_room(full, self.deadline.at)).await?);
                }
            }
        }
    }

    fn post_data(&self) -> Option<Bytes> {
        let options = self.spec.options();
        match self.request.page {
            Some(page) => page.post_data.clone(),
            None => options.form.clone().or_else(|| Some(fill(options.json.as_ref()?, Position::default()))),
        }
    }

    /// Says so if a server may have refused a request because the credentials were kept from it.
    fn explain(&self, mut failed: FetchError, hop: &Hop<'_>) -> FetchError {
        if matches!(failed.error.http_status, Some(401 | 403)) && self.spec.withholds_from(hop.url) {
            failed.error = failed.error.hint(
                "credentials and headers do not follow a redirect to another origin; \
                if you trust this one, set `url` to it",
            );
        } else if failed.error.http_status == Some(401) && hop.token.is_some() {
            let hint = "the API refuses a new token: check its scope, and whether `oauth2` must name a `header` for it";
            failed.error = failed.error.hint(hint);
        }
        failed
    }
}
