//! Downloads a feed, or learns that it has not changed.
//!
//! A [`SourceSpec`] says where a feed is and how to ask for it. One [`Fetcher`] serves the whole process: it
//! passes each [`Request`] to the [`Transport`] for that kind of source, and returns the [`Download`]. The body
//! stays compressed, because unpacking it is CPU work that does not belong on tokio. The caller decides how
//! many downloads run at once, within the limits of the [`FetchConfig`].
//!
//! ```
//! use feedmill_fetch::{FetchConfig, Fetcher, Request, SourceSpec, Validators};
//! use feedmill_model::Settings;
//!
//! let source = SourceSpec::resolve(&Settings { url: Some("Cargo.toml".into()), ..Settings::default() }).unwrap();
//! let config = FetchConfig::default();
//! let fetcher = Fetcher::new(&config, &config.spool_dir(), 0, 64 << 20).unwrap();
//! let validators = &Validators::default();
//! let request = Request { validators, ..Request::new(&source) };
//! let download = tokio::runtime::Runtime::new().unwrap().block_on(fetcher.fetch(request)).unwrap();
//! assert!(download.body.is_some_and(|part| part.bytes > 0));
//! ```

mod address;
mod body;
mod budget;
mod check;
mod clients;
mod config;
mod connector;
mod cookies;
mod descriptors;
mod direct_writes;
mod dns;
mod errors;
mod fetcher;
mod file_server;
mod ftp;
mod http;
mod http1_only;
mod issuer;
mod keep_alive;
mod local;
mod oauth2;
mod own_server;
mod pacing;
mod page_request;
mod page_settings;
mod paging;
mod remote_spec;
mod resolver;
mod session;
mod sftp;
mod source;
mod spool;
mod status;
mod tls;
mod transport;
mod validators;

pub use clients::get_text;
pub use config::{FetchConfig, HostConfig};
pub use descriptors::fit_concurrency;
pub use fetcher::Fetcher;
pub use own_server::OwnServerClient;
pub use page_request::{PageRequest, Position};
pub use session::{HostKeys, Session};
pub use source::SourceSpec;
pub use transport::{Download, DownloadProgress, FetchError, Request, Transport};
pub use validators::Validators;
