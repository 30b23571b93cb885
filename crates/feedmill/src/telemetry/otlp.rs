//! Exports spans over OTLP. The OpenTelemetry crates batch them on a thread of their own, and read most `OTEL_*` variables.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use feedmill_engine::Backoff;
use feedmill_engine::scan::Tracer;
use feedmill_fetch::{FetchConfig, OwnServerClient};
use feedmill_model::{Code, Error};
use opentelemetry::KeyValue;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::runtime::{Builder, Runtime};

use super::otel_variables::{exporter_variable, variable, wants_traces};
use super::spans::Spans;
use crate::config::TraceConfig;

/// How long the last spans may delay the program's exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
const PATH: &str = "/v1/traces";

/// An export that is running.
pub struct Traces(SdkTracerProvider);

impl Traces {
    /// Starts exporting if an endpoint is set.
    pub fn start(trace: &TraceConfig, fetch: &FetchConfig) -> Option<Traces> {
        if !wants_traces(trace) {
            return None;
        }
        provider(trace, fetch).inspect_err(|cause| tracing::warn!("traces are off: {cause}")).ok().map(Traces)
    }

    pub fn tracer(&self) -> Arc<dyn Tracer> {
        Arc::new(Spans::new(&self.0))
    }

    /// Sends the last spans, and ends the export.
    pub fn flush(self) {
        // The exporter has logged whatever failed.
        let _ = self.0.shutdown_with_timeout(FLUSH_TIMEOUT);
    }
}

fn provider(trace: &TraceConfig, fetch: &FetchConfig) -> Result<SdkTracerProvider, HttpError> {
    if exporter_variable("PROTOCOL").is_some_and(|protocol| protocol == "grpc") {
        return Err("OTEL_EXPORTER_OTLP_PROTOCOL is grpc, and Feedmill speaks only http/protobuf".into());
    }
    let ca_file = exporter_variable("CERTIFICATE").map(Into::into).or(fetch.ca_file.clone());
    let millis = exporter_variable("TIMEOUT").and_then(|millis| millis.parse().ok());
    let mut exporter = SpanExporter::builder().with_http().with_http_client(Collector {
        client: OwnServerClient::new(&FetchConfig { ca_file, ..fetch.clone() })
            .map_err(|error| error.message)?,
        runtime: Builder::new_current_thread().enable_all().build()?,
        timeout: Duration::from_millis(millis.unwrap_or(10_000)),
        log: Mutex::new(Backoff::new("the export of traces")),
    });
    if let Some(endpoint) = trace.endpoint.as_ref().filter(|_| exporter_variable("ENDPOINT").is_none()) {
        exporter = exporter
            .with_endpoint([endpoint.expose().trim_end_matches('/').trim_end_matches(PATH), PATH].concat());
    }
    let mut resource =
        Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    if variable("SERVICE_NAME").is_none()
        && !variable("RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="))
    {
        resource = resource.with_service_name("feedmill");
    }
    Ok(SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_batch_exporter(exporter.build()?)
        .build())
}

struct Collector {
    client: OwnServerClient,
    /// The exporter's thread has no runtime, and must not depend on the one that scans.
    runtime: Runtime,
    timeout: Duration,
    log: Mutex<Backoff>,
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Collector")
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let sent = self.runtime.block_on(self.client.send(request, self.timeout));
        let mut log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        let failure = match &sent {
            Ok(reply) if reply.status().is_success() => None,
            Ok(reply) => {
                Some(Error::new(Code::HttpStatus, format!("the collector answered {}", reply.status())))
            }
            Err(error) => Some(error.clone()),
        };
        match failure {
            Some(error) => {
                _ = log.failed(&error.hint("check `trace.endpoint` and the OTEL_* variables; scans go on"))
            }
            None => log.succeeded(),
        }
        sent.map_err(|error| error.message.into())
    }
}
