//! The `[sink]` table.

use std::path::PathBuf;
use std::time::Duration;

use feedmill_model::{Code, Error, MaskedUrl, Route, Span};
use serde::{Deserialize, Serialize};

/// A job that fails for good costs the app its changes, while the version rule makes it safe to run one again.
const DEFAULT_RETRIES: u32 = 5;

/// The `[sink]` table of the config file, which says where messages go and in what format.
///
/// It does not implement `Debug`, because `url` may contain a password.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SinkConfig {
    /// The kind of sink. The default is `stream` if `url` is set, and otherwise `stdout`.
    pub kind: Option<SinkKind>,
    /// The URL of a Redis server, of some nodes of a cluster, or of the Sentinels.
    pub url: Option<MaskedUrl>,
    /// The certificates to trust for `rediss://`, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A client certificate, for a server that asks for one.
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`.
    pub key_file: Option<PathBuf>,
    /// The queue's name, which defaults to the job system's default queue. For a stream it is the key, which
    /// defaults to `feedmill:events`.
    pub queue: Option<String>,
    /// The class, function or task that a job system runs.
    pub job: Option<String>,
    /// Whether `job` is an ActiveJob class. It applies to Sidekiq and Resque.
    pub active_job: bool,
    /// The class that runs an ActiveJob, if it is not the adapter's usual one.
    pub active_job_wrapper: Option<String>,
    /// How often the job system retries a job that fails. The default is Sidekiq's own, and otherwise 5.
    pub retries: Option<u32>,
    /// How long RQ lets a job run.
    pub job_timeout: Option<Span>,
    /// The serializer that RQ's workers use.
    pub serializer: Option<Serializer>,
    /// The most changes in a message.
    pub batch: usize,
    /// How long sent messages are kept for replay.
    pub retain: Span,
    /// A prefix for every key, followed by a colon. It replaces the `resque` and `rq` prefixes of those
    /// systems.
    pub namespace: Option<String>,
    /// Delivery pauses while more messages than this wait in Redis.
    pub max_queued: u64,
    /// Feeds with unsent messages are not scanned while more than this many wait in the outbox.
    pub max_outbox: u64,
    /// Whether to deliver to a Redis that drops waiting messages when it is full.
    pub allow_eviction: bool,
    /// The time limit for connecting, and for each reply.
    pub timeout: Span,
    /// The `[[routes]]`, which the config file has beside this table.
    #[serde(skip)]
    pub routes: Vec<Route>,
}

/// Where messages go, and in what form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SinkKind {
    /// JSON lines on standard output.
    Stdout,
    /// Entries of a Redis stream.
    Stream,
    /// Resque jobs.
    Resque,
    /// Sidekiq jobs.
    Sidekiq,
    /// RQ jobs.
    Rq,
    /// Celery tasks.
    Celery,
    /// BullMQ jobs.
    Bullmq,
    /// Jobs of Laravel's Redis queue.
    Laravel,
}

/// How an RQ job's data is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Serializer {
    /// Python's pickle, which is RQ's default.
    #[default]
    Pickle,
    /// JSON, for workers that use RQ's `JSONSerializer`.
    Json,
}

impl Default for SinkConfig {
    fn default() -> Self {
        Self {
            kind: None,
            url: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            queue: None,
            job: None,
            active_job: false,
            active_job_wrapper: None,
            retries: None,
            job_timeout: None,
            serializer: None,
            batch: 500,
            retain: Span(Duration::from_secs(24 * 3600)),
            namespace: None,
            max_queued: 10_000,
            max_outbox: 100_000,
            allow_eviction: false,
            timeout: Span(Duration::from_secs(10)),
            routes: Vec::new(),
        }
    }
}

impl SinkConfig {
    /// The kind of sink, with the default applied.
    pub fn kind(&self) -> SinkKind {
        self.kind.unwrap_or(if self.url.is_some() { SinkKind::Stream } else { SinkKind::Stdout })
    }

    /// Whether messages go to Redis rather than to standard output.
    pub fn is_redis(&self) -> bool {
        self.kind() != SinkKind::Stdout
    }

    /// The `queue` setting, with the job system's default applied.
    pub fn queue_name(&self) -> &str {
        self.queue.as_deref().unwrap_or(match self.kind() {
            SinkKind::Stream => "feedmill:events",
            SinkKind::Celery => "celery",
            SinkKind::Stdout => "stdout",
            _ => "default",
        })
    }

    /// The `retries` setting, for a job system that would by itself try a job only once.
    pub(crate) fn retries_or_default(&self) -> u32 {
        self.retries.unwrap_or(DEFAULT_RETRIES)
    }

    /// The `job` setting, which [`check`](Self::check) requires for every job system.
    pub(crate) fn job_name(&self) -> &str {
        self.job.as_deref().unwrap_or_default()
    }
}

pub(crate) fn config_error(key: &str, cause: &str, hint: &str) -> Error {
    Error::new(Code::BadConfig, format!("`sink.{key}`: {cause}")).hint(hint)
}
