//! Access control: which requests are served, and what a browser may do with the replies.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use feedmill_model::{Code, Error, Secret};
use subtle::ConstantTimeEq;

use super::reply::ApiError;
use crate::daemon::Daemon;

/// Only the page's own files run, no text can become markup, and no other site can frame or embed a reply.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub async fn guard(
    State(daemon): State<Arc<Daemon>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    admit(request.headers(), daemon.config.admin.token.as_ref().map(Secret::expose))?;
    Ok(next.run(request).await)
}

fn admit(headers: &HeaderMap, token: Option<&str>) -> Result<(), ApiError> {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let refuse = |status, cause: &str, hint: &str| {
        Err(ApiError::new(status, Error::new(Code::NotAllowed, cause).hint(hint)))
    };
    // A script can forge neither header. The first also holds behind a proxy that rewrites `Host`.
    let is_from_another_site = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != header("host")),
        (None, None) => false,
    };
    if is_from_another_site {
        let hint = "open the console itself, or call the API from a server";
        return refuse(StatusCode::FORBIDDEN, "the request comes from another website", hint);
    }
    match token {
        Some(token)
            if !header("authorization")
                .and_then(bearer)
                .is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into()) =>
        {
            let hint = "send `Authorization: Bearer TOKEN`, with `token` from [admin]";
            refuse(StatusCode::UNAUTHORIZED, "the token is missing or wrong", hint)
        }
        // A website that points its own name at 127.0.0.1 passes for the same origin, but keeps its name.
        None if !header("host").is_some_and(is_loopback) => {
            let hint = "use localhost or 127.0.0.1, or set `token` under [admin] to allow any name";
            refuse(StatusCode::FORBIDDEN, "the request is addressed to another host name", hint)
        }
        _ => Ok(()),
    }
}

fn bearer(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use axum::response::IntoResponse;

    use super::*;

    fn status(token: Option<&str>, lines: &[&'static str]) -> u16 {
        let mut headers = HeaderMap::new();
        for (name, value) in lines.iter().map(|line| line.split_once(": ").unwrap()) {
            headers.insert(name, HeaderValue::from_static(value));
        }
        admit(&headers, token).into_response().status().as_u16()
    }

    #[test]
    fn without_a_token_only_loopback_names_are_served() {
        for host in ["host: localhost:9464", "host: 127.0.0.1", "host: [::1]:9464", "host: LOCALHOST"] {
            assert_eq!(status(None, &[host]), 200, "{host}");
        }
        for host in ["host: a.example", "host: localhost.a.example", "host: 127.0.0.1.a.example", "x: none"] {
            assert_eq!(status(None, &[host, "sec-fetch-site: same-origin"]), 403, "{host}");
        }
    }

    #[test]
    fn only_the_whole_token_passes() {
        for (header, want) in [
            ("authorization: Bearer secret", 200),
            ("authorization: bearer secret", 200),
            ("authorization: Bearer secre", 401),
            ("authorization: Bearer secrets", 401),
            ("authorization: Bearer ", 401),
            ("authorization: Basic secret", 401),
            ("host: localhost", 401),
        ] {
            assert_eq!(status(Some("secret"), &[header]), want, "{header}");
        }
    }

    #[test]
    fn another_origin_is_refused_even_on_the_same_host() {
        for (header, want) in [
            ("origin: http://localhost:9464", 200),
            ("origin: http://localhost:3000", 403),
            ("origin: null", 403),
            ("sec-fetch-site: none", 200),
            ("sec-fetch-site: same-site", 403),
            ("sec-fetch-site: cross-site", 403),
        ] {
            assert_eq!(status(None, &["host: localhost:9464", header]), want, "{header}");
        }
    }
}
