//! Applies commands, whether they come from Redis, the HTTP API, the command line or the config file.

mod apply;
mod audit;
mod defaults;
mod feed_list;
mod inspect;
mod overrides;
mod patterns;
mod put;
mod selection;
mod supplements;
mod sync;
mod upkeep;
mod upload;
mod windows;

pub(crate) use self::apply::remove;
pub use self::apply::{Applied, FollowUp, answer, apply, apply_from_app, removed_by, unknown_feed};
pub use self::feed_list::FeedList;
pub use self::inspect::{InspectRequest, inspected, inspection_spec, patched_spec};
pub use self::patterns::compile_patterns;
pub use self::put::FeedUpserter;
pub use self::selection::{Selected, apply_to_selection};
pub use self::sync::Configured;
pub use self::upkeep::{end_overrides, prune_pasts};
pub use self::upload::{UploadHeaders, upload};
pub use self::windows::close_windows;
