//! The log, the metrics and the traces.

mod activity;
pub mod log;
mod metrics;
#[cfg(not(feature = "otlp"))]
mod no_otlp;
mod otel_variables;
#[cfg(feature = "otlp")]
mod otlp;
#[cfg(feature = "otlp")]
mod spans;

pub use self::metrics::{Metrics, resident_bytes};
#[cfg(not(feature = "otlp"))]
pub use self::no_otlp::Traces;
#[cfg(feature = "otlp")]
pub use self::otlp::Traces;
