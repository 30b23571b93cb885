//! Delivers messages to Redis, as stream entries or as jobs, and reads the app's commands from it.
//!
//! The caller numbers its messages, and Redis keeps a *marker*: the highest number that it has accepted.
//! [`Queue::push`] adds messages and advances the marker atomically, and only if the marker has the value
//! that the caller expects. It is therefore safe to repeat a push after any error, and each message is
//! delivered once for as long as Redis keeps its data. A marker that has gone down shows that Redis lost data.
//!
//! An [`Inbox`] reads the app's commands, and removes them once they have been applied. Both are set up from
//! a [`SinkConfig`], and work with a single server, Sentinels or a cluster.
//!
//! # Example
//!
//! ```
//! use feedmill_model::{Clock, EncodedMessage};
//! use feedmill_queue::{Pushed, Queue, SinkConfig};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), feedmill_model::Error> {
//! let redis = feedmill_testkit::Redis::start();
//! let config = SinkConfig { url: Some(redis.url().into()), ..SinkConfig::default() };
//! let mut queue = Queue::new(&config, "database-id", Clock::system())?;
//! let messages = [EncodedMessage { id: "first".into(), json: b"{}".to_vec(), ..Default::default() }];
//!
//! assert_eq!(queue.push(0, &messages).await?, Pushed::Done);
//! // Repeating the push adds nothing, because the marker has moved.
//! assert_eq!(queue.push(0, &messages).await?, Pushed::Marker(1));
//! # Ok(())
//! # }
//! ```

mod backlog;
mod config;
mod config_check;
mod connection;
mod eviction;
mod format;
mod inbox;
mod keys;
mod push;
mod queue;
mod routes;
mod stats;

pub use config::{Serializer, SinkConfig, SinkKind};
pub use inbox::{Inbox, Received};
pub use queue::{Pushed, Queue};
pub use routes::route_job;
