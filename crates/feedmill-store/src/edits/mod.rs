//! Changing the set of feeds, and asking for work on them, in one durable [`Transaction`].

mod hidden;
mod overrides;
mod put;
mod recover;
mod remove;
mod repair;
mod requests;
mod supplements;
mod transaction;
mod windows;

pub use self::overrides::StoredOverride;
pub use self::put::{Put, Replaces};
pub use self::remove::Removed;
pub use self::transaction::Transaction;
pub use self::windows::Window;
