//! Errors, each with a stable code and an explanation for a person.

use std::any::Any;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::hint::{Fix, Hint};

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// The stable name of an error. Apps and alerts match on it, so none is ever renamed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Code {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Code] = &[$(Code::$variant),*];

            /// The code as messages and metrics spell it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Code::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    /// The body ends before its structure or its declared length does.
    Truncated = "truncated",
    /// The reply is one page of several, and the next cannot be found.
    MorePages = "more_pages",
    /// An empty body, a web page, a PDF or an image.
    NotAFeed = "not_a_feed",
    /// The structure or the compression is broken.
    Malformed = "malformed",
    /// A zip archive holds several files that could be the feed.
    AmbiguousArchive = "ambiguous_archive",
    /// The records are not under the expected element.
    RecordMissing = "record_missing",
    /// No key is known, or most records lack it.
    KeyMissing = "key_missing",
    /// The product shape finds no product, or cannot tell which field is the price.
    NoProducts = "no_products",
    /// A size or count limit was passed.
    TooLarge = "too_large",
    /// The nesting limit was passed.
    TooDeep = "too_deep",

    /// The host name did not resolve.
    Dns = "dns",
    /// The connection was refused or dropped, or the reply was not HTTP.
    Connection = "connection",
    /// The handshake or the certificate failed.
    Tls = "tls",
    /// A connect, idle or total deadline passed.
    Timeout = "timeout",
    /// The server answered with a status that carries no feed.
    HttpStatus = "http_status",
    /// The server answered 429.
    RateLimited = "rate_limited",
    /// The server answered 410.
    Gone = "gone",
    /// The server answered 304 to a request without validators.
    Unexpected304 = "unexpected_304",
    /// A redirect loops, or leads nowhere usable.
    Redirect = "redirect",
    /// The address is not public and not in `allow_networks`.
    AddressRefused = "address_refused",
    /// A local file, or one on an FTP or SFTP server, could not be read.
    File = "file",
    /// An FTP or SFTP server, or an OAuth 2 token endpoint, refused the credentials.
    Login = "login",
    /// An SFTP server has another host key than the one that is set or stored.
    HostKey = "host_key",

    /// The spool could not be written or read.
    Spool = "spool",
    /// The database could not be reached, read or written.
    Database = "database",
    /// The database was written by a newer Feedmill.
    DatabaseNewer = "database_newer",
    /// The database has yet to be migrated, which this command does not do or an older node prevents.
    DatabaseOlder = "database_older",
    /// Redis has seen messages that the database does not know.
    DatabaseRestored = "database_restored",
    /// Stored data fails its checksum or is missing.
    CorruptState = "corrupt_state",
    /// Redis could not be reached, or refused a write.
    Redis = "redis",
    /// Standard output could not be written.
    Output = "output",
    /// Another process holds the feed, or changed it during the scan.
    Busy = "busy",
    /// The work was stopped by a signal.
    Cancelled = "cancelled",
    /// A bug in Feedmill.
    Internal = "internal",

    /// The config file or a variable is wrong.
    BadConfig = "bad_config",
    /// A feed setting is wrong.
    BadSetting = "bad_setting",
    /// A command cannot be understood.
    BadCommand = "bad_command",
    /// No feed has that id.
    UnknownFeed = "unknown_feed",
    /// The feed has no record with that key.
    UnknownKey = "unknown_key",
    /// The feed's history does not reach back to that time.
    NotKept = "not_kept",
    /// `key`, `record`, `expand` or `expand_key` changed without `rekey`.
    RekeyRequired = "rekey_required",
    /// The sender of a command may not do that.
    NotAllowed = "not_allowed",
    /// The feed delivers to Redis, so its changes may not go to standard output.
    WrongSink = "wrong_sink",
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Something that stopped a piece of work: its code, its cause, its place in the input and a next step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    /// The kind of error.
    pub code: Code,
    /// The cause, for a person.
    pub message: String,
    /// Where in the input, such as `line 12`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// What the person can do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The settings that the hint proposes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// The status of the reply that caused it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,
}

impl Error {
    /// An error without a place or a hint.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), place: None, hint: None, fixes: Vec::new(), http_status: None }
    }

    /// An error in the feed setting `name`.
    pub fn bad_setting(name: &str, cause: &str, hint: impl Into<Hint>) -> Self {
        Self::new(Code::BadSetting, format!("`{name}`: {cause}")).hint(hint)
    }

    /// The error of work that was stopped because the process is stopping.
    pub fn cancelled() -> Self {
        Self::new(Code::Cancelled, "Feedmill is stopping")
    }

    /// The error of work that ended in this panic.
    pub fn panicked(panic: &(dyn Any + Send)) -> Self {
        let cause =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::new(Code::Internal, format!("Feedmill panicked: {}", cause.unwrap_or("no cause given")))
            .hint("this is a bug; please report it with the feed")
    }

    /// Sets the place.
    #[must_use]
    pub fn at(self, place: impl Into<String>) -> Self {
        Self { place: Some(place.into()), ..self }
    }

    /// Sets the status of the reply that caused it.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self { http_status: Some(status), ..self }
    }

    /// Sets the hint.
    #[must_use]
    pub fn hint(self, hint: impl Into<Hint>) -> Self {
        let Hint { text, fixes } = hint.into();
        Self { hint: Some(text), fixes, ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        match &self.place {
            Some(place) => write!(f, " ({place})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
