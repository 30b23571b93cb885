//! OAuth 2 client credentials, with one token for all the feeds that have the same ones.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use feedmill_model::{Code, Error, OAuth2};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use url::form_urlencoded::{self, Serializer};

use crate::source::http::{HttpSpec, parse_header, parse_url};
use crate::source::spec::Protocol;
use crate::transport::{SmallRequest, read_small};
use crate::{FetchError, Request, Transport, errors};

/// A token is renewed this long before it expires, or after nine tenths of its life if that is later.
const MARGIN: Duration = Duration::from_secs(60);
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);
/// Beyond this many, the tokens that no download is using are forgotten.
const MAX_TOKENS: usize = 16_384;
const MAX_REPLY_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Tokens(std::sync::Mutex<HashMap<OAuth2, Account>>);

/// What the feeds with the same credentials share.
#[derive(Default)]
struct Account {
    grant: Arc<Mutex<Grant>>,
    /// A copy of the grant's token, which can be read while the next one is being asked for.
    latest: Option<HeaderValue>,
}

/// What the token endpoint last granted.
#[derive(Default)]
struct Grant {
    /// The token's header, and when to renew it.
    token: Option<(HeaderValue, Instant)>,
    /// Whether the endpoint took the credentials in the form, and not in a Basic header.
    uses_form: bool,
}

impl Tokens {
    /// The token's header for `request`. A new token is asked for if the stored one is the `refused` one.
    pub async fn get(
        &self,
        transport: &dyn Transport,
        request: Request<'_>,
        credentials: &OAuth2,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, FetchError> {
        let grant = self.grant(credentials);
        let timeout = request.source.timeout;
        // The lock makes the other feeds wait for this token, and not ask for their own.
        let mut grant =
            timeout_at(request.deadline(), grant.lock()).await.map_err(|_| errors::out_of_time(timeout))?;
        if let Some((token, _)) =
            grant.token.as_ref().filter(|(token, until)| Instant::now() < *until && refused != Some(token))
        {
            return Ok(token.clone());
        }
        // Servers often accept only one of the two ways to send the credentials.
        let mut result = ask(transport, request, credentials, grant.uses_form).await;
        if result.as_ref().is_err_and(|failed| failed.error.code == Code::Login) {
            result = ask(transport, request, credentials, !grant.uses_form).await;
            grant.uses_form ^= result.is_ok();
        }
        let token = grant.token.insert(result?).0.clone();
        self.accounts().entry(credentials.clone()).or_default().latest = Some(token.clone());
        Ok(token)
    }

    /// The token's header that was last issued for these credentials.
    pub fn latest(&self, credentials: &OAuth2) -> Option<String> {
        Some(self.accounts().get(credentials)?.latest.as_ref()?.to_str().ok()?.to_owned())
    }

    fn accounts(&self) -> MutexGuard<'_, HashMap<OAuth2, Account>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn grant(&self, credentials: &OAuth2) -> Arc<Mutex<Grant>> {
        let mut accounts = self.accounts();
        if accounts.len() >= MAX_TOKENS {
            accounts.retain(|_, account| Arc::strong_count(&account.grant) > 1);
        }
        Arc::clone(&accounts.entry(credentials.clone()).or_default().grant)
    }
}

async fn ask(
    transport: &dyn Transport,
    feed: Request<'_>,
    credentials: &OAuth2,
    uses_form: bool,
) -> Result<(HeaderValue, Instant), FetchError> {
    let request = token_request(feed, credentials, uses_form)?;
    let asked_at = Instant::now();

    let refused = |cause: &str| {
        Error::new(Code::Login, format!("the token endpoint {cause}"))
            .at(credentials.token_url.to_string())
            .hint("check `token_url`, `client_id`, `client_secret`, `scope` and `params` in `oauth2`")
    };
    let reply = match read_small(transport, request).await {
        Err(FetchError { error: Error { http_status: Some(status @ 300..=428), .. }, .. }) => {
            return Err(refused(&format!("answered {status}")).with_status(status).into());
        }
        reply => fields(&reply?),
    };
    let token = reply.get("access_token").and_then(Value::as_str).filter(|token| !token.is_empty());
    let is_bearer = credentials.header.as_ref().is_none_or(|name| name.eq_ignore_ascii_case("authorization"));
    let scheme = if is_bearer { "Bearer " } else { "" };
    let token = token.and_then(|token| HeaderValue::try_from([scheme, token].concat()).ok());
    let mut token = token.ok_or_else(|| refused("gave no token"))?;
    token.set_sensitive(true);
    let seconds = reply
        .get("expires_in")
        .and_then(|seconds| seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok()));
    let lifetime =
        seconds.filter(|seconds| *seconds > 0).map_or(MAX_LIFETIME, Duration::from_secs).min(MAX_LIFETIME);
    Ok((token, asked_at + lifetime - MARGIN.min(lifetime / 10)))
}

/// The request for a token, which takes the proxy and the time limit of the `feed` that needs it.
fn token_request(feed: Request<'_>, credentials: &OAuth2, uses_form: bool) -> Result<SmallRequest, Error> {
    let [id, secret] = [&credentials.client_id, &credentials.client_secret].map(|part| part.expose());
    let in_form = [("client_id", id), ("client_secret", secret)].into_iter().filter(|_| uses_form);
    let scope = credentials.scope.as_ref().map(|scope| ("scope", scope.expose()));
    let usual = [("grant_type", "client_credentials")].into_iter().chain(scope).chain(in_form);
    let params = credentials.params.iter().map(|(name, value)| (name.as_str(), value.expose()));
    let pairs = usual.filter(|(name, _)| !credentials.params.contains_key(*name)).chain(params);
    let form = Serializer::new(String::new()).extend_pairs(pairs).finish();
    let encoded =
        [id, secret].map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
    let basic = (!uses_form).then(|| format!("Basic {}", BASE64_STANDARD.encode(encoded.join(":"))));
    let mut headers = vec![
        (ACCEPT, HeaderValue::from_static("application/json")),
        (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
    ];
    headers.extend(basic.map(|basic| parse_header(AUTHORIZATION.as_str(), &basic.into())).transpose()?);
    let proxy =
        if let Protocol::Http(spec) = &feed.source.protocol { spec.options().proxy.clone() } else { None };
    let spec = HttpSpec::plain(parse_url(&credentials.token_url)?, headers, proxy).with_form(form.into());
    Ok(SmallRequest { spec, timeout: feed.source.timeout, max_size: MAX_REPLY_BYTES, typed: feed.typed })
}

/// The fields of a reply in JSON or in a form.
fn fields(bytes: &[u8]) -> Map<String, Value> {
    let form = || form_urlencoded::parse(bytes).map(|(name, value)| (name.into(), value.into())).collect();
    serde_json::from_slice(bytes).unwrap_or_else(|_| form())
}
