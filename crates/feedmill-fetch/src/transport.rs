//! The interface that each way of reaching a source implements.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use feedmill_model::{Error, FeedLinks, MaskedUrl};
use feedmill_spool::Part;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::source::http::HttpSpec;
use crate::{PageRequest, Session, SourceSpec};

/// A way of reaching sources, such as HTTP or the local file system.
pub trait Transport: Send + Sync {
    /// Downloads the whole body, or fails. Dropping the future stops the download and frees what it has spooled.
    fn fetch<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Download, FetchError>>;
}

/// A request whose reply is not a feed but is read at once, such as a token or a listing.
pub struct SmallRequest {
    pub spec: HttpSpec,
    pub timeout: Duration,
    pub max_size: u64,
    /// As in [`Request`].
    pub typed: bool,
}

/// Downloads the reply uncompressed, since nothing here unpacks it. It is small, so reading it does not block for long.
pub async fn read_small(transport: &dyn Transport, request: SmallRequest) -> Result<Vec<u8>, FetchError> {
    let SmallRequest { spec, timeout, max_size, typed } = request;
    let source = SourceSpec::of_request(spec.uncompressed(), timeout, max_size);
    let download = transport.fetch(Request { typed, ..Request::new(&source) }).await?;
    let Some(part) = download.body else { return Ok(Vec::new()) };
    let mut bytes = vec![0; part.bytes as usize];
    part.data.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

/// What to download.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The feed's source.
    pub source: &'a SourceSpec,
    /// An adopted permanent redirect, which is fetched in place of the source's own URL. Credentials still go
    /// only to the origin of that URL.
    pub moved_to: Option<&'a MaskedUrl>,
    /// The validators of the last good scan. With none, the request is unconditional.
    pub validators: &'a Validators,
    /// Whether a person typed the URL on the command line, in which case its own host may be private.
    pub typed: bool,
    /// Where to report how far the download has come.
    pub progress: Option<&'a DownloadProgress>,
    /// What this request shares with the others of its scan. A single HTTP request or local file needs none.
    pub session: Option<&'a Session>,
    /// The page to ask for in place of the source's own URL and body.
    pub page: Option<&'a PageRequest>,
}

impl<'a> Request<'a> {
    /// An unconditional request for the source itself.
    pub fn new(source: &'a SourceSpec) -> Request<'a> {
        static NONE: Validators = Validators { etag: None, last_modified: None, issuer: None };
        Request {
            source,
            moved_to: None,
            validators: &NONE,
            typed: false,
            progress: None,
            session: None,
            page: None,
        }
    }

    /// When the scan's downloads must have ended.
    pub(crate) fn deadline(&self) -> Instant {
        self.session.map_or_else(Instant::now, |session| session.started) + self.source.timeout
    }
}

/// The headers that make a request conditional. Each holds the header's bytes as Latin-1 characters, so that
/// whatever a server sends goes back verbatim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Validators {
    /// The `ETag`, which is sent back as `If-None-Match`.
    pub etag: Option<Arc<str>>,
    /// The `Last-Modified` date, which is sent back as `If-Modified-Since`.
    pub last_modified: Option<Arc<str>>,
    /// A hash that identifies the resource that issued them, so that they are sent to no other.
    pub issuer: Option<u64>,
}

impl Validators {
    /// Whether a request with these validators is unconditional.
    pub fn is_empty(&self) -> bool {
        self.etag.is_none() && self.last_modified.is_none()
    }
}

/// How far a download has come.
#[derive(Debug, Default)]
pub struct DownloadProgress {
    /// The bytes received so far.
    pub received: AtomicU64,
    /// The length that the server declared, or 0 if it declared none.
    pub total: AtomicU64,
    /// How many pages or files of a source with several have been downloaded.
    pub parts: AtomicU64,
}

/// The result of a request that succeeded.
#[derive(Debug, Default)]
pub struct Download {
    /// The body, unless the server said that the feed has not changed.
    pub body: Option<Part>,
    /// The validators to send next time, once this scan has succeeded.
    pub validators: Validators,
    /// Where an unbroken chain of permanent redirects led.
    pub moved_to: Option<MaskedUrl>,
    /// How long `Cache-Control` says that the reply stays fresh, if the reply has that header.
    pub max_age: Option<Duration>,
    /// What the `Link` headers of a reply with a body say, if they name a hub.
    pub links: Option<Box<FeedLinks>>,
}

/// Why a download failed, and when it may be tried again.
#[derive(Clone, Debug)]
pub struct FetchError {
    /// What went wrong.
    pub error: Error,
    /// The server's `Retry-After`, capped at a week.
    pub retry_after: Option<Duration>,
}

impl From<Error> for FetchError {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}
