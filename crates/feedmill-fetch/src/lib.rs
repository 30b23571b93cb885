//! Downloads a feed, or learns that it has not changed.
//!
//! A [`SourceSpec`] says where a feed is and how to ask for it. One [`Fetcher`] serves the whole process: it
//! passes each [`Request`] to the [`Transport`] for that kind of source, and returns the [`Download`]. The body
//! stays compressed, because unpacking it is CPU work that does not belong on tokio. The caller decides how
//! many downloads run at once, within the limits of the [`FetchConfig`].
//!
//! ```
//! use feedmill_fetch::{FetchConfig, Fetcher, Request, SourceSpec, Validators};
//! use feedmill_model::{Clock, Settings};
//!
//! let source = SourceSpec::resolve(&Settings { url: Some("Cargo.toml".into()), ..Settings::default() }).unwrap();
//! let config = FetchConfig::default();
//! let fetcher = Fetcher::new(&config, &config.spool_dir(), 0, 64 << 20, Clock::system()).unwrap();
//! let validators = &Validators::default();
//! let request = Request { validators, ..Request::new(&source) };
//! let download = tokio::runtime::Runtime::new().unwrap().block_on(fetcher.fetch(request)).unwrap();
//! assert!(download.body.is_some_and(|part| part.bytes > 0));
//! ```

mod body;
mod config;
mod config_check;
mod errors;
mod fetcher;
mod files;
mod http;
mod net;
#[cfg(feature = "s3")]
mod s3;
mod session;
mod source;
mod time;
mod transport;

pub use self::http::own_server::{OwnServerClient, get_text};
pub use config::{FetchConfig, HostConfig};
pub use fetcher::Fetcher;
pub use net::descriptors::fit_concurrency;
pub use session::{HostKeys, Session};
pub use source::page_request::{PageRequest, Position};
pub use source::spec::SourceSpec;
pub use transport::{Download, DownloadProgress, FetchError, Request, Transport, Validators};
