//! The standard `OTEL_*` variables. They may be meant for other programs on the machine, so what is wrong with them
//! only turns traces off.

use crate::config::TraceConfig;

/// Whether an endpoint is set, and no variable turns traces off.
pub fn wants_traces(trace: &TraceConfig) -> bool {
    let is_off = variable("SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"))
        || variable("TRACES_EXPORTER")
            .is_some_and(|names| !names.split(',').any(|name| name.trim() == "otlp"));
    !is_off && (trace.endpoint.is_some() || exporter_variable("ENDPOINT").is_some())
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty())
}

pub fn exporter_variable(name: &str) -> Option<String> {
    variable(&format!("EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
}
