//! Feeds that take more than one download: pages, further URLs, and the files of a folder.

mod collecting;
mod tally;
mod walk;

pub use self::collecting::{Collecting, Parts};
