//! The machine's own credentials: those in the environment, or else those of its container's role.

use std::env;
use std::time::Duration;

use feedmill_model::{Clock, Code, Error, Time};
use http::header::AUTHORIZATION;
use rusty_s3::Credentials;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::FetchError;
use crate::http::download::HttpTransport;
use crate::source::http::{HttpSpec, parse_header, parse_url};
use crate::transport::{SmallRequest, read_small};

/// Where ECS serves the path in `AWS_CONTAINER_CREDENTIALS_RELATIVE_URI`.
const ECS_AGENT: &str = "http://169.254.170.2";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: u64 = 64 << 10;
/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct MachineCredentials(Mutex<Option<(Credentials, Time)>>);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Issued {
    access_key_id: String,
    secret_access_key: String,
    token: String,
    expiration: String,
}

impl MachineCredentials {
    /// Returns `None` if the environment names none.
    pub async fn get(&self, http: &HttpTransport, clock: Clock) -> Result<Option<Credentials>, FetchError> {
        if let Some(credentials) = Credentials::from_env().filter(|it| !it.key().is_empty()) {
            return Ok(Some(credentials));
        }
        let of_ecs =
            variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{ECS_AGENT}{path}"));
        let Some(url) = of_ecs.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) else {
            return Ok(None);
        };
        let mut latest = self.0.lock().await;
        if latest.as_ref().is_none_or(|(_, expires_at)| *expires_at <= clock.now() + MARGIN) {
            *latest = Some(ask(http, url).await.map_err(|cause| {
                Error::new(
                    Code::Login,
                    format!("the container's credentials could not be had: {}", cause.message),
                )
                .hint("check the role of the task or the pod, or set `username` and `password`")
            })?);
        }
        Ok(latest.as_ref().map(|(credentials, _)| credentials.clone()))
    }
}

async fn ask(http: &HttpTransport, url: String) -> Result<(Credentials, Time), Error> {
    let failed = |cause: &str| Error::new(Code::Login, cause);
    let token = match variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(path) => {
            Some(tokio::fs::read_to_string(path).await.map_err(|error| failed(&error.to_string()))?)
        }
        None => variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    let header = token.map(|token| parse_header(AUTHORIZATION.as_str(), &token.into())).transpose()?;
    let spec = HttpSpec::plain(parse_url(&url.into())?, Vec::from_iter(header), None);
    // The operator has named this address, which is a private one.
    let request = SmallRequest { spec, timeout: TIMEOUT, max_size: MAX_REPLY_BYTES, typed: true };
    let reply = read_small(http, request).await.map_err(|it| it.error)?;
    let issued: Issued = serde_json::from_slice(&reply).map_err(|_| failed("the reply lacks them"))?;
    let expires_at = issued.expiration.parse().map_err(|_| failed("the reply lacks their expiry"))?;
    Ok((
        Credentials::new_with_token(issued.access_key_id, issued.secret_access_key, issued.token),
        expires_at,
    ))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
