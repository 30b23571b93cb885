//! The span of a task, and those of its stages.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use feedmill_engine::scan::{TaskResult, TaskSpan, Tracer};
use feedmill_model::Outcome;
use feedmill_store::Task;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Link, Span, SpanBuilder, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

const HEADER: &str = "traceparent";

pub struct Spans(SdkTracer);

struct Running {
    tracer: SdkTracer,
    context: Context,
    started: SystemTime,
}

impl Spans {
    pub fn new(provider: &SdkTracerProvider) -> Spans {
        Spans(provider.tracer("feedmill"))
    }
}

impl Tracer for Spans {
    #[expect(clippy::disallowed_methods, reason = "a span needs the real time, to less than a millisecond")]
    fn start(&self, feed: &str, task: Task, parents: &[&str]) -> Box<dyn TaskSpan> {
        let read = |text: &&str| {
            TraceContextPropagator::new().extract(&HashMap::from([(HEADER.to_owned(), (*text).to_owned())]))
        };
        let mut parents = parents.iter().map(read);
        let parent = parents.next().unwrap_or_default();
        let started = SystemTime::now();
        // A span has one parent, so the other commands that the task answers are links.
        let links = parents.map(|other| Link::with_context(other.span().span_context().clone()));
        let span = SpanBuilder::from_name(task.as_str())
            .with_start_time(started)
            .with_attributes([KeyValue::new("feedmill.feed", feed.to_owned())])
            .with_links(links.collect())
            .start_with_context(&self.0, &parent);
        Box::new(Running { tracer: self.0.clone(), context: parent.with_span(span), started })
    }
}

impl TaskSpan for Running {
    fn traceparent(&self) -> Option<String> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&self.context, &mut headers);
        headers.remove(HEADER)
    }

    #[expect(clippy::disallowed_methods, reason = "a span needs the real time, to less than a millisecond")]
    fn finish(self: Box<Self>, result: &TaskResult) {
        let span = self.context.span();
        let stats = &result.scan.stats;
        let ended = SystemTime::now();
        if !span.is_recording() {
            return;
        }
        let stage = |name: &'static str, start: SystemTime, time: Duration| {
            let span = SpanBuilder::from_name(name).with_start_time(start);
            span.start_with_context(&self.tracer, &self.context).end_with_timestamp(start + time);
            start + time
        };
        // A feed with pages may go through these stages several times. Each span has its stage's total.
        let mut at = self.started;
        if result.task == Task::Scan {
            at = stage("download", at, Duration::from_millis(stats.download_ms));
        }
        if result.task != Task::Scan || stats.bytes > 0 && result.scan.outcome != Outcome::NotModified {
            at = stage("wait", at, Duration::from_millis(stats.wait_ms));
            stage("process", at, Duration::from_millis(stats.process_ms));
        }
        stage("commit", ended - result.commit_time, result.commit_time);

        let counts = [
            ("feedmill.records", stats.records),
            ("feedmill.added", stats.added),
            ("feedmill.updated", stats.updated),
            ("feedmill.removed", stats.removed),
            ("feedmill.bytes", stats.bytes),
        ];
        span.set_attribute(KeyValue::new("feedmill.outcome", result.scan.outcome.as_str()));
        span.set_attributes(counts.map(|(name, count)| KeyValue::new(name, count.cast_signed())));
        if let Some(error) = &result.scan.error {
            span.set_attribute(KeyValue::new("error.type", error.code.to_string()));
            span.set_status(Status::error(error.message.clone()));
        }
        span.end_with_timestamp(ended);
    }
}
