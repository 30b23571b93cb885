//! Access control: which requests are served, and what a browser may do with the replies.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use feedmill_model::{Code, Error, Permission, Principal};
use feedmill_store::TokenHash;

use super::reply::{ApiError, Reply};
use super::sign_in::SignIn;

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

/// Gives the request the [`Principal`] that holds its token.
pub async fn authenticate(State(sign_in): State<Arc<SignIn>>, mut request: Request, next: Next) -> Reply {
    refuse_other_websites(request.headers())?;
    let principal = sign_in.holder(token(request.headers())?).await?.ok_or_else(unknown_token)?;
    request.extensions_mut().insert(principal);
    Ok(next.run(request).await)
}

/// Lets a request through if its principal has the permission that its route needs.
pub async fn authorize(
    State(permission): State<Permission>,
    Extension(principal): Extension<Principal>,
    feed: Result<Path<String>, PathRejection>,
    request: Request,
    next: Next,
) -> Reply {
    principal.authorize(permission, feed.ok().as_deref().map(String::as_str))?;
    Ok(next.run(request).await)
}

pub async fn guard_metrics(State(sign_in): State<Arc<SignIn>>, request: Request, next: Next) -> Reply {
    let headers = request.headers();
    refuse_other_websites(headers)?;
    // A website that points its own name at 127.0.0.1 passes for the same origin, but keeps its name.
    if !(sign_in.has_open_metrics && header(headers, "host").is_some_and(is_loopback)) {
        let token = token(headers)?;
        // The alert for a database that is down needs the metrics of that very time.
        let holder =
            sign_in.holder(token).await.or_else(|error| sign_in.last_holder(token).map(Some).ok_or(error))?;
        holder.ok_or_else(unknown_token)?.authorize(Permission::Read, None)?;
    }
    Ok(next.run(request).await)
}

fn refuse_other_websites(headers: &HeaderMap) -> Result<(), Error> {
    // A script can forge neither header. The first also holds behind a proxy that rewrites `Host`.
    let is_from_another_site = match (header(headers, "sec-fetch-site"), header(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != header(headers, "host"))
        }
        (None, None) => false,
    };
    if is_from_another_site {
        return Err(Error::new(Code::NotAllowed, "the request comes from another website")
            .hint("open the console itself, or call the API from a server"));
    }
    Ok(())
}

fn token(headers: &HeaderMap) -> Result<TokenHash, ApiError> {
    let given = header(headers, "authorization").and_then(|value| value.split_once(' '));
    let bearer = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    bearer.map(|(_, token)| TokenHash::of(token.trim())).ok_or_else(unknown_token)
}

fn unknown_token() -> ApiError {
    let error = Error::new(Code::NotAllowed, "the token is missing or wrong")
        .hint("send `Authorization: Bearer TOKEN`; `feedmill tokens add NAME --role ROLE` makes one");
    ApiError::new(StatusCode::UNAUTHORIZED, error)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(lines: &[&'static str]) -> HeaderMap {
        let pairs = lines.iter().map(|line| line.split_once(": ").unwrap());
        pairs.map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_static(value))).collect()
    }

    #[test]
    fn only_loopback_names_are_loopback() {
        for host in ["localhost:9464", "127.0.0.1", "[::1]:9464", "LOCALHOST"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["a.example", "localhost.a.example", "127.0.0.1.a.example", ""] {
            assert!(!is_loopback(host), "{host}");
        }
    }

    #[test]
    fn only_the_whole_token_passes() {
        for (header, passes) in [
            ("authorization: Bearer secret", true),
            ("authorization: bearer secret", true),
            ("authorization: Bearer secre", false),
            ("authorization: Bearer secrets", false),
            ("authorization: Bearer ", false),
            ("authorization: Basic secret", false),
            ("host: localhost", false),
        ] {
            assert_eq!(token(&headers(&[header])).ok() == Some(TokenHash::of("secret")), passes, "{header}");
        }
    }

    #[test]
    fn another_origin_is_refused_even_on_the_same_host() {
        for (header, passes) in [
            ("origin: http://localhost:9464", true),
            ("origin: http://localhost:3000", false),
            ("origin: null", false),
            ("sec-fetch-site: none", true),
            ("sec-fetch-site: same-site", false),
            ("sec-fetch-site: cross-site", false),
        ] {
            let result = refuse_other_websites(&headers(&["host: localhost:9464", header]));
            assert_eq!(result.is_ok(), passes, "{header}");
        }
    }
}
