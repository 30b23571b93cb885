//! Maps network errors to stable codes, each with its cause in plain words.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::time::Duration;

use feedmill_model::{Code, Error, Span, printable};
use h2::Reason;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::Connected;
use reqwest::Error as RequestError;
use rustls::CertificateError;
use tokio::time::error::Elapsed;

use crate::net::address::{ProxiedRefusal, Refused};
use crate::net::dns::Unresolved;

type Cause = dyn StdError + 'static;

/// The error for a request that got no reply.
pub fn request(error: RequestError) -> Error {
    // The URL may hold a secret.
    let error = error.without_url();
    if error.is_builder() { unusable_url(&error) } else { without_reply(&error, error.is_connect()) }
}

/// `is_connect` says that the connection could not even be opened.
pub fn without_reply(error: &Cause, is_connect: bool) -> Error {
    if let Some(address) = find::<Refused>(error) {
        return refused(address);
    }
    if let Some(error) = find::<rustls::Error>(error) {
        return tls(error);
    }
    let cause = root_cause(error);
    let (code, message, hint) = if is_timeout(error) && is_connect {
        let hint =
            "check that the host is up and reachable from here, or raise `connect_timeout` under [fetch]";
        (Code::Timeout, "no connection could be made in time".to_owned(), hint)
    } else if is_timeout(error) {
        (Code::Timeout, format!("the connection died: {cause}"), "try again later")
    } else if find::<Unresolved>(error).is_some() {
        (
            Code::Dns,
            format!("the host name did not resolve: {cause}"),
            "check its spelling, and this machine's DNS",
        )
    } else if is_connect {
        (
            Code::Connection,
            format!("could not connect: {cause}"),
            "check the host and port, and that the server is up",
        )
    } else if has_too_many_headers(error) {
        (
            Code::Connection,
            "the reply has too many headers, or too long ones".to_owned(),
            "tell the feed's owner",
        )
    } else {
        let hint = "check the port, and whether it wants http:// or https://";
        (Code::Connection, format!("the server sent no HTTP reply: {cause}"), hint)
    };
    Error::new(code, message).hint(hint)
}

/// Whether an open connection ended without a usable reply, which may be during the TLS handshake.
pub fn is_dropped(error: &RequestError) -> bool {
    let is_hang_up = |cause: &Cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        matches!(kind, Some(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe))
    };
    !is_timeout(error) && !error.is_builder() && (!error.is_connect() || causes(error).any(is_hang_up))
}

/// Whether an HTTP/1 reply has more headers, or longer ones, than its client has room for.
pub fn has_too_many_headers(error: &Cause) -> bool {
    find::<hyper::Error>(error)
        .is_some_and(|error| error.is_parse() && error.to_string().contains("too large"))
}

/// Whether an HTTP/2 server asked for the request to be repeated over HTTP/1.1.
pub fn requires_http1(error: &Cause) -> bool {
    find::<h2::Error>(error).is_some_and(|error| error.reason() == Some(Reason::HTTP_1_1_REQUIRED))
}

/// Whether an HTTP/2 connection was closed under a request, with no error code for it.
pub fn is_http2_hang_up(error: &RequestError) -> bool {
    let is_http2 = find::<legacy::Error>(error)
        .and_then(legacy::Error::connect_info)
        .is_some_and(Connected::is_negotiated_h2);
    is_http2 && is_dropped(error) && find::<h2::Error>(error).and_then(h2::Error::reason).is_none()
}

/// Whether an HTTP/2 server turned the request away unread, because it is busy or is closing the connection.
pub fn is_turned_away(error: &RequestError) -> bool {
    find::<h2::Error>(error).filter(|error| error.is_remote()).is_some_and(|error| match error.reason() {
        Some(Reason::NO_ERROR) => error.is_go_away(),
        reason => reason == Some(Reason::REFUSED_STREAM),
    })
}

pub fn unusable_url(error: &Cause) -> Error {
    Error::new(Code::Connection, format!("the URL cannot be requested: {}", root_cause(error)))
        .hint("check `url`")
}

pub fn no_reply_within(timeout: Duration) -> Error {
    Error::new(Code::Timeout, format!("the server did not answer within {}", Span(timeout)))
        .hint("try again later")
}

pub fn refused(address: &Refused) -> Error {
    Error::new(Code::AddressRefused, address.to_string()).hint(format!(
        "if it should be fetched from, add \"{}\" to `allow_networks` under [fetch]",
        address.0
    ))
}

pub fn not_proxied(name: &str, why: &ProxiedRefusal) -> Error {
    match why {
        ProxiedRefusal::Address(address) => refused(address),
        ProxiedRefusal::PrivateName => Error::new(Code::AddressRefused, format!("{name} is not a public name")).hint(
            "if it should be fetched from, list it in /etc/hosts, and its address in `allow_networks` under [fetch]",
        ),
    }
}

pub fn cut_short(received: u64, declared: Option<u64>, error: Option<&RequestError>) -> Error {
    let of = declared.map(|bytes| format!(" of {bytes}")).unwrap_or_default();
    let cause = match error {
        Some(error) if find::<io::Error>(error).is_none_or(|io| io.kind() != ErrorKind::UnexpectedEof) => {
            format!(": {}", root_cause(error))
        }
        _ => String::new(),
    };
    Error::new(Code::Truncated, format!("the download broke off after {received}{of} bytes{cause}"))
        .hint("try again; if it keeps happening, the server may be giving up while it generates the feed")
}

fn tls(error: &rustls::Error) -> Error {
    use CertificateError::*;
    use rustls::Error::{InvalidCertificate, InvalidMessage};
    const CLOCK: &str = "check this machine's clock, then tell the feed's owner";
    let (cause, hint) = match error {
        InvalidCertificate(UnknownIssuer) => (
            "the certificate's issuer is not trusted".to_owned(),
            "for a private authority, or a server that leaves out its intermediate, add it to `ca_file` under [fetch]",
        ),
        InvalidCertificate(Expired | ExpiredContext { .. }) => {
            ("the certificate has expired".to_owned(), CLOCK)
        }
        InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            ("the certificate is not valid yet".to_owned(), CLOCK)
        }
        InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => (
            "the certificate is for another host name".to_owned(),
            "use the name that the certificate has in `url`",
        ),
        InvalidCertificate(other) => (
            format!("the certificate is not acceptable: {other}"),
            "the server needs a certificate that is signed by an authority, public or in `ca_file`",
        ),
        InvalidMessage(_) => ("the server does not speak TLS".to_owned(), "check the port, or use http://"),
        other => (
            format!("the TLS handshake failed: {other}"),
            "the server must offer TLS 1.2 or 1.3 with modern ciphers",
        ),
    };
    Error::new(Code::Tls, printable(&cause)).hint(hint)
}

/// `error` and the chain of errors beneath it. `io::Error::source` skips the error that it wraps, so that one is
/// read separately.
fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &dyn StdError),
        None => error.source(),
    })
}

fn is_timeout(error: &Cause) -> bool {
    causes(error).any(|cause| {
        cause.is::<Elapsed>()
            || cause.downcast_ref().is_some_and(RequestError::is_timeout)
            || cause.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == ErrorKind::TimedOut)
    })
}

fn find<T: StdError + 'static>(error: &Cause) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn root_cause(error: &Cause) -> String {
    causes(error)
        .last()
        .map_or("no cause given".to_owned(), |cause| printable(&cause.to_string()).into_owned())
}
