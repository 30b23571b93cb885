//! What a build without the feature `otlp` does when it is asked for traces.

use std::sync::Arc;

use feedmill_engine::scan::Tracer;
use feedmill_fetch::FetchConfig;

use super::otel_variables::wants_traces;
use crate::config::TraceConfig;

/// No export can start, so this has no values.
pub enum Traces {}

impl Traces {
    /// The config's check refuses `trace.endpoint`, so only a variable can ask for traces here.
    pub fn start(trace: &TraceConfig, _: &FetchConfig) -> Option<Traces> {
        if wants_traces(trace) {
            tracing::warn!("traces are off: this build lacks the Cargo feature `otlp`");
        }
        None
    }

    pub fn tracer(&self) -> Arc<dyn Tracer> {
        match *self {}
    }

    pub fn flush(self) {
        match self {}
    }
}
