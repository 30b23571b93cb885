//! Applies commands, whether they come from Redis, the HTTP API, the command line or the config file.

mod apply;
mod audit;
mod defaults;
mod feed_list;
mod from_app;
mod inspect;
mod maintenance;
mod overrides;
mod patterns;
mod put;
mod refusals;
mod remove;
mod selection;
mod supplements;
mod sync;
mod upload;

pub use self::apply::apply;
pub use self::feed_list::FeedList;
pub use self::from_app::{FollowUp, answer, apply_from_app};
pub use self::inspect::{InspectRequest, inspected, inspection_spec, patched_spec};
pub use self::maintenance::{close_windows, end_overrides, prune_pasts};
pub use self::patterns::compile_patterns;
pub use self::put::FeedUpserter;
pub use self::refusals::{Applied, unknown_feed};
pub(crate) use self::remove::remove;
pub use self::remove::removed_by;
pub use self::selection::{Selected, apply_to_selection};
pub use self::sync::Configured;
pub use self::upload::{UploadHeaders, upload};
