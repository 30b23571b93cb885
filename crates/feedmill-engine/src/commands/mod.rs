//! Applies commands, whether they come from Redis, the HTTP API, the command line or the config file.

mod apply;
mod audit;
mod defaults;
mod feed_list;
mod inspect;
mod patterns;
mod put;
mod sync;
mod windows;

pub(crate) use self::apply::remove;
pub use self::apply::{Applied, FollowUp, answer, apply, apply_from_app, unknown_feed};
pub use self::feed_list::FeedList;
pub use self::inspect::{InspectRequest, inspected, inspection_spec, patched_spec};
pub use self::patterns::compile_patterns;
pub use self::put::FeedUpserter;
pub use self::sync::Configured;
pub use self::windows::close_windows;
