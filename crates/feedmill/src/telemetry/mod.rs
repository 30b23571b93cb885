//! The log, the metrics and the traces.

pub mod log;
mod metrics;
pub mod otlp;
mod spans;

pub use self::metrics::{Metrics, resident_bytes};
pub use self::spans::Spans;
