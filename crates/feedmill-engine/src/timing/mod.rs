//! When a feed is next due.

mod due;
pub mod pace;

#[cfg(test)]
pub use self::due::next_due;
pub use self::due::{
    after_failure, after_good_scan, at_phase, download_class, first_due, host_pause, is_crawling,
};
