//! Questions about all feeds.

mod handle;
mod hosts;
mod list;
mod totals;

pub use self::handle::Reports;
pub use self::list::Filter;
pub use self::totals::{FailureCause, FailureGroup, Freshness, LateHost, Totals};
