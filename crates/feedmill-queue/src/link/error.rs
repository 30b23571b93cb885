//! What went wrong on the way to Redis, in words for an operator.

use std::time::Duration;

use feedmill_model::{Code, Error, Span, printable};
use redis::{ErrorKind, RedisError};

pub struct LinkError {
    /// The first word of the server's error, if the server answered at all.
    code: Option<String>,
    /// For `MOVED` and `ASK`, the host and port to try.
    pub redirect: Option<(String, u16)>,
    pub error: Box<Error>,
}

impl LinkError {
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

    /// The right server declined this command, so a new connection would change nothing.
    pub fn is_refusal(&self) -> bool {
        ["ERR", "NOPERM", "OOM", "WRONGTYPE"].iter().any(|code| self.is(code))
    }
}

/// For questions that a server need not answer.
pub fn unless_refused<T>(reply: Result<T, LinkError>) -> Result<Option<T>, LinkError> {
    match reply {
        Err(error) if error.is_refusal() => Ok(None),
        reply => reply.map(Some),
    }
}

impl From<Error> for LinkError {
    fn from(error: Error) -> Self {
        Self { code: None, redirect: None, error: Box::new(error) }
    }
}

impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        *error.error
    }
}

impl From<RedisError> for LinkError {
    fn from(error: RedisError) -> Self {
        // A pipeline's error lists every command that failed, and they nearly always fail alike.
        let errors = error.clone().into_server_errors();
        let Some((_, first)) = errors.as_ref().and_then(|errors| errors.first()) else {
            let cause = error.to_string();
            let hint = unanswered_hint(error.kind(), &cause);
            return Self::new(format!("Redis could not be used: {}", printable(&cause)), hint);
        };
        let (code, details) = (first.code(), first.details().unwrap_or_default());
        let cause = format!("Redis refused: {} {}", printable(code), printable(details));
        let place = details.split_once(' ').and_then(|(_, place)| place.rsplit_once(':'));
        let redirect = place
            .filter(|_| matches!(code, "MOVED" | "ASK"))
            .and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)));
        Self { code: Some(code.to_owned()), redirect, ..Self::new(cause, refused_hint(code, details)) }
    }
}

const LOGIN: &str = "check the user and password in `url` under [sink]";
const FOREIGN: &str =
    "check that `url` leads to Redis, and that nothing else uses this `queue` or `namespace`";

fn refused_hint(code: &str, details: &str) -> &'static str {
    match code {
        "NOAUTH" | "WRONGPASS" => LOGIN,
        "NOPERM" => "let this Redis user run scripts, and read and write the queue and the feedmill:* keys",
        "OOM" => "Redis is at `maxmemory`: raise it, or let the workers catch up",
        "READONLY" => "this server is a replica: point `url` under [sink] at the master, or at its Sentinels",
        "WRONGTYPE" => FOREIGN,
        "CROSSSLOT" => "in a cluster, RQ's keys need a `namespace` with a hash tag, such as \"{rq}\"",
        "MOVED" => "let this Redis user run CLUSTER SLOTS",
        "ASK" | "TRYAGAIN" | "CLUSTERDOWN" => {
            "the cluster is moving slots or electing a master, which passes"
        }
        _ if details.contains("DB index") || details.contains("SELECT") => DATABASE,
        _ => "the Redis server's log may say more",
    }
}

const DATABASE: &str = "check the database number in `url` under [sink]; a cluster has only 0";

fn unanswered_hint(kind: ErrorKind, cause: &str) -> &'static str {
    match kind {
        ErrorKind::AuthenticationFailed => LOGIN,
        ErrorKind::Parse | ErrorKind::UnexpectedReturnType => FOREIGN,
        _ if cause.contains("switch database") => DATABASE,
        _ if cause.contains("CertificateRequired") => "set `cert_file` and `key_file` under [sink]",
        _ if cause.contains("certificate") => {
            "check the host in `url`, and for a private CA set `ca_file` under [sink]"
        }
        _ => "check that Redis is running, and `url` under [sink] (rediss:// for TLS)",
    }
}
