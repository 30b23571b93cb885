//! The conclude stage: turns what a task found into the feed's next state and the messages to send.
//!
//! It does no I/O, and the caller supplies the time and the random numbers, so its tests are tables of values.

mod draft;
pub mod expiry;
mod holds;
mod merges;
#[cfg(test)]
mod podcast_simulation;
mod stage;
#[cfg(test)]
mod tests;
mod types;

pub use self::merges::{problems_of_merge, unknown_key};
pub use self::stage::conclude;
pub use self::types::{
    Attempt, Concluded, Conclusion, ScanResult, Scanned, later_requests, requests_to_answer,
};
