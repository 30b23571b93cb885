//! Stored feeds: what is known of each, and finding one by its id or its address.

pub mod addresses;
mod feed;
mod global;
pub(crate) mod links;
mod lookup;
mod names;
mod problems;
pub mod search;
mod stored;

pub(crate) use self::feed::failure_code;
pub use self::feed::{Faults, Feed, Subscribed};
pub(crate) use self::global::GlobalSettings;
pub use self::links::Links;
pub use self::lookup::{Feeds, SnapshotReader};
pub use self::names::{Hidden, Origin, Sink};
pub use self::problems::ProblemList;
pub use self::stored::{Activity, StoredFeed};
pub(crate) use self::stored::{read_reading, stored_feeds};
