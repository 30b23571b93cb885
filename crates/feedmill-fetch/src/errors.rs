//! Maps transport errors to stable codes, each with its cause in plain words.
//!
//! reqwest's own text holds the URL with its secrets, so only the errors beneath it are ever quoted.

use std::error::Error as StdError;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::Duration;

use feedmill_model::{Code, Error, Span, printable};
use rustls::CertificateError;

use crate::address::Refused;

/// The error for a request that got no reply.
pub fn request(error: &reqwest::Error) -> Error {
    if let Some(address) = find::<Refused>(error) {
        return refused(address);
    }
    if let Some(error) = find::<rustls::Error>(error) {
        return tls(error);
    }
    let cause = root_cause(error);
    let (code, message, hint) = if error.is_timeout() && error.is_connect() {
        let hint =
            "check that the host is up and reachable from here, or raise `connect_timeout` under [fetch]";
        (Code::Timeout, "no connection could be made in time".to_owned(), hint)
    } else if error.is_timeout() {
        (Code::Timeout, format!("the connection died: {cause}"), "try again later")
    } else if error.is_dns() {
        (
            Code::Dns,
            format!("the host name did not resolve: {cause}"),
            "check its spelling, and this machine's DNS",
        )
    } else if error.is_connect() {
        (
            Code::Connection,
            format!("could not connect: {cause}"),
            "check the host and port, and that the server is up",
        )
    } else if error.is_builder() {
        (Code::Connection, format!("the URL cannot be requested: {cause}"), "check `url`")
    } else {
        let hint = "check the port, and whether it wants http:// or https://";
        (Code::Connection, format!("the server sent no HTTP reply: {cause}"), hint)
    };
    Error::new(code, message).hint(hint)
}

/// Whether an open connection ended without a usable reply, which may be during the TLS handshake.
pub fn is_dropped(error: &reqwest::Error) -> bool {
    let is_hang_up = |cause: &(dyn StdError + 'static)| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        matches!(kind, Some(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe))
    };
    error.is_request() && !error.is_timeout() && (!error.is_connect() || causes(error).any(is_hang_up))
}

pub fn refused(address: &Refused) -> Error {
    Error::new(Code::AddressRefused, address.to_string()).hint(format!(
        "if it should be fetched from, add \"{}\" to `allow_networks` under [fetch]",
        address.0
    ))
}

pub fn cut_short(received: u64, declared: Option<u64>, error: Option<&reqwest::Error>) -> Error {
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

pub fn out_of_time(timeout: Duration) -> Error {
    Error::new(Code::Timeout, format!("the download did not finish within {}", Span(timeout)))
        .hint("if the feed is just large or slow, raise its `timeout`")
}

pub fn internal(error: impl Display) -> Error {
    Error::new(Code::Internal, format!("fetching failed: {error}"))
        .hint("this is a bug in Feedmill: please report it")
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

/// The chain of errors beneath `error`. `io::Error::source` skips the error that it wraps, so that one is
/// read separately.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(error.source(), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &dyn StdError),
        None => error.source(),
    })
}

fn find<T: StdError + 'static>(error: &reqwest::Error) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn root_cause(error: &reqwest::Error) -> String {
    causes(error)
        .last()
        .map_or("no cause given".to_owned(), |cause| printable(&cause.to_string()).into_owned())
}
