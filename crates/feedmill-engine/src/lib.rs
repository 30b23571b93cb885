//! Scans feeds, decides when to scan them, and applies commands. Everything that decides a scan's result is here.
//!
//! A [`FeedSpec`] is a feed's settings, resolved. The [`scan`] pipeline takes one through its stages, and the
//! [`scheduler`] runs the pipeline on the feeds that are due. [`commands`] change the set of feeds or ask for
//! work on one, and [`query`] reads what is stored. The engine writes messages to the database's outbox and
//! knows nothing of how they are delivered.
//!
//! This compares two files with the pipeline, which needs no database:
//!
//! ```
//! use feedmill_engine::scan::{Control, Pipeline};
//! use feedmill_engine::{FeedSpec, ScanConfig};
//! use feedmill_model::{Clock, Settings};
//!
//! let folder = tempfile::tempdir().unwrap();
//! let feed = |name: &str, csv: &str| {
//!     let path = folder.path().join(name);
//!     std::fs::write(&path, csv).unwrap();
//!     FeedSpec::resolve(Settings { url: path.to_str().map(Into::into), ..Settings::default() }).unwrap()
//! };
//! let (old, new) = (feed("old.csv", "id,price\nA1,10\n"), feed("new.csv", "id,price\nA1,12\n"));
//!
//! let pipeline = Pipeline::new(&Default::default(), &ScanConfig::default(), 0, Clock::system()).unwrap();
//! let runtime = tokio::runtime::Runtime::new().unwrap();
//! let preview = runtime.block_on(pipeline.diff(old, new, &Control::default())).unwrap();
//! assert_eq!(preview.report.stats.updated, 1);
//! ```

mod backoff;
pub mod commands;
mod config;
mod heartbeat;
pub mod query;
pub mod scan;
pub mod scheduler;
mod spec;
pub mod task;
mod timing;
pub mod websub;

pub use backoff::Backoff;
pub use config::ScanConfig;
pub use heartbeat::{Heartbeat, HeartbeatStatus};
pub use spec::FeedSpec;
