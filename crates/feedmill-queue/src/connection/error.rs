//! Errors from Redis, each with a hint that tells an operator what to do.

use std::time::Duration;

use feedmill_model::{Code, Error, Span, printable};
use redis::{ErrorKind, RedisError};

pub struct RequestError {
    /// The first word of the server's error, if the server answered at all.
    code: Option<String>,
    /// For `MOVED` and `ASK`, the host and port to try.
    pub redirect: Option<(String, u16)>,
    /// Whether the connection was found closed or broken, as opposed to silent.
    pub is_disconnect: bool,
    pub error: Box<Error>,
}

impl RequestError {
    pub fn new(cause: String, hint: &str) -> Self {
        Error::new(Code::Redis, cause).hint(hint).into()
    }

    pub fn timeout(after: Duration) -> Self {
        let hint = "check that it is running and reachable, or raise `timeout` under [sink]";
        Self::new(format!("Redis did not answer within {}", Span(after)), hint)
    }

    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// Whether the server's certificate is trusted but names another host. The `redis` crate passes on only the
    /// text of a TLS error.
    pub fn is_name_mismatch(&self) -> bool {
        self.code.is_none() && self.error.message.contains("certificate not valid for name")
    }

    /// Whether the correct server rejected the command, so that reconnecting would not help.
    pub fn is_refusal(&self) -> bool {
        ["ERR", "NOPERM", "OOM", "WRONGTYPE"].iter().any(|code| self.is(code))
    }
}

/// Turns a refusal into `None`, for optional commands that a server may deny or not support.
pub fn unless_refused<T>(reply: Result<T, RequestError>) -> Result<Option<T>, RequestError> {
    match reply {
        Err(error) if error.is_refusal() => Ok(None),
        reply => reply.map(Some),
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self { code: None, redirect: None, is_disconnect: false, error: Box::new(error) }
    }
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        *error.error
    }
}

impl From<RedisError> for RequestError {
    fn from(error: RedisError) -> Self {
        // A pipeline's error lists every command that failed. They nearly always share a cause, so only the
        // first is reported.
        let errors = error.clone().into_server_errors();
        let Some((_, first)) = errors.as_ref().and_then(|errors| errors.first()) else {
            let cause = error.to_string();
            let hint = unanswered_hint(error.kind(), &cause);
            let cause = format!("Redis could not be used: {}", printable(&cause));
            return Self { is_disconnect: error.is_io_error(), ..Self::new(cause, hint) };
        };
        let code = first.code();
        let details = first.details().unwrap_or_default();
        let cause = format!("Redis refused: {} {}", printable(code), printable(details));
        let address = details.split_once(' ').and_then(|(_, address)| address.rsplit_once(':'));
        let redirect = address
            .filter(|_| matches!(code, "MOVED" | "ASK"))
            .and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)));
        Self { code: Some(code.to_owned()), redirect, ..Self::new(cause, refused_hint(code, details)) }
    }
}

const LOGIN_HINT: &str = "check the user and password in `url` under [sink]";
const WRONG_DATA_HINT: &str =
    "check that `url` leads to Redis, and that nothing else uses this `queue` or `namespace`";

fn refused_hint(code: &str, details: &str) -> &'static str {
    match code {
        "NOAUTH" | "WRONGPASS" => LOGIN_HINT,
        "NOPERM" => "let this Redis user use the commands and keys of the ACL rule in docs/redis.md",
        "OOM" => "Redis is at `maxmemory`: raise it, or let the workers catch up",
        "READONLY" => "this server is a replica: point `url` under [sink] at the master, or at its Sentinels",
        "WRONGTYPE" => WRONG_DATA_HINT,
        "CROSSSLOT" => {
            "in a cluster, RQ, BullMQ and Laravel need a `namespace` with a hash tag, such as \"{rq}\""
        }
        "MOVED" => "let this Redis user run CLUSTER SLOTS",
        "ASK" | "TRYAGAIN" | "CLUSTERDOWN" => {
            "the cluster is moving slots or electing a master, which passes"
        }
        _ if details.contains("DB index") || details.contains("SELECT") => DATABASE_HINT,
        _ => "the Redis server's log may say more",
    }
}

const DATABASE_HINT: &str = "check the database number in `url` under [sink]; a cluster has only 0";

fn unanswered_hint(kind: ErrorKind, cause: &str) -> &'static str {
    match kind {
        ErrorKind::AuthenticationFailed => LOGIN_HINT,
        ErrorKind::Parse | ErrorKind::UnexpectedReturnType => WRONG_DATA_HINT,
        _ if cause.contains("switch database") => DATABASE_HINT,
        _ if cause.contains("CertificateRequired") => "set `cert_file` and `key_file` under [sink]",
        _ if cause.contains("certificate") => {
            "check the host in `url`, and for a private CA set `ca_file` under [sink]"
        }
        _ => "check that Redis is running, and `url` under [sink] (rediss:// for TLS)",
    }
}
