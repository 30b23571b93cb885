//! The log and the metrics.

pub mod log;
mod metrics;

pub use self::metrics::{Metrics, resident_bytes};
