//! Turns a feed's source into a spooled body, or the news that it has not changed.
//!
//! One [`Fetcher`] serves the whole process. It takes a [`Request`] for a URL, a file or standard input and
//! gives what was [`Fetched`]. A [`Body`] is whole and still encoded: inflating is CPU work, which does not
//! belong on tokio. How many fetches run at once is the caller's business, guided by [`FetchConfig`].

mod address;
mod clients;
mod config;
mod descriptors;
mod dns;
mod download;
mod errors;
mod idle;
mod local;
mod room;
mod spool;
mod status;
mod target;
mod validators;

use std::fs::File;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use feedmill_model::{Error, Settings};

use clients::Clients;
pub use config::{FetchConfig, HostConfig};
pub use descriptors::fit_concurrency;
use idle::Places;
use room::Disk;
use spool::Spool;
pub use target::{check, host};
pub use validators::Validators;

/// Fetches feeds over shared connections and one trust store.
pub struct Fetcher {
    clients: Clients,
    places: Places,
    spool: Spool,
    disk: Disk,
    first_byte_timeout: Duration,
    idle_timeout: Duration,
}

impl Fetcher {
    /// `seed` seeds the hash of each body. This is cheap: clients and the trust store wait for their first use.
    pub fn new(config: &FetchConfig, seed: u64) -> Result<Self, Error> {
        Ok(Self {
            clients: Clients::new(config)?,
            places: Places::new(config.concurrency),
            spool: Spool::new(config.spool_folder(), seed),
            disk: Disk::new(config.spool_folder(), config.spool_reserve),
            first_byte_timeout: config.first_byte_timeout.0,
            idle_timeout: config.idle_timeout.0,
        })
    }

    /// Dropping the future stops the fetch and frees what it has spooled.
    pub async fn fetch(&self, request: Request<'_>) -> Result<Fetched, FetchError> {
        if request.settings.is_remote() {
            return download::fetch(self, request).await;
        }
        let body = Box::pin(local::fetch(&self.spool, request)).await?;
        Ok(Fetched { body: Some(body), validators: Validators::default(), moved_to: None })
    }
}

/// What to fetch.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Its `url` is `http(s)://`, a file path, or `-` for standard input.
    pub settings: &'a Settings,
    /// An adopted permanent move, fetched in place of `url`. Credentials still belong to the origin of `url`.
    pub moved_to: Option<&'a str>,
    pub validators: &'a Validators,
    /// The URL was typed on the command line, so its own host may be private.
    pub typed: bool,
    pub progress: Option<&'a Progress>,
}

/// How far a download has come, in bytes.
#[derive(Debug, Default)]
pub struct Progress {
    pub received: AtomicU64,
    /// 0 when unknown.
    pub total: AtomicU64,
}

#[derive(Debug)]
pub struct Fetched {
    /// None when the server said that the feed has not changed.
    pub body: Option<Body>,
    /// What to send next time, once this scan has succeeded.
    pub validators: Validators,
    /// Where an unbroken chain of permanent redirects led.
    pub moved_to: Option<String>,
}

/// A whole body, as it was sent.
#[derive(Debug)]
pub struct Body {
    pub data: Spooled,
    pub bytes: u64,
    /// The seeded xxh3-128 of the data. None for a regular local file, which is opened but not read.
    pub hash: Option<u128>,
    pub content_type: Option<String>,
    /// The codings in the order they were applied, joined by commas.
    pub content_encoding: Option<String>,
}

#[derive(Debug)]
pub enum Spooled {
    Memory(Vec<u8>),
    /// Positioned anywhere. A spool file has no name, so closing it frees its space.
    File(File),
}

#[derive(Clone, Debug)]
pub struct FetchError {
    pub error: Error,
    /// How long the server asked us to stay away, up to a week.
    pub retry_after: Option<Duration>,
}

impl From<Error> for FetchError {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}
