//! ActiveJob's envelope, which Sidekiq or Resque carries as the one argument of a wrapper class.

use feedmill_model::EncodedMessage;

use super::json::json_string;
use crate::SinkConfig;

/// A Ruby job: the class that the job system runs, and how a message becomes its argument.
pub struct RubyJob {
    /// The class's name, encoded as a JSON string.
    class: String,
    /// For an ActiveJob, the envelope's fields that are the same for every message.
    envelope: Option<String>,
}

impl RubyJob {
    /// `adapter` is ActiveJob's name for the job system.
    pub fn new(config: &SinkConfig, adapter: &str, queue: &str) -> Self {
        let class = json_string(config.job_name());
        if !config.active_job {
            return Self { class, envelope: None };
        }
        let usual = format!("ActiveJob::QueueAdapters::{adapter}Adapter::JobWrapper");
        // Without a locale or a time zone, the job runs in the app's defaults.
        let envelope = format!(
            r#""job_class":{class},"queue_name":{},"provider_job_id":null,"priority":null,"executions":0,"exception_executions":{{}}"#,
            json_string(queue)
        );
        Self {
            class: json_string(config.active_job_wrapper.as_ref().unwrap_or(&usual)),
            envelope: Some(envelope),
        }
    }

    /// Encodes the job as JSON. `fields` holds further members of the job's object, each followed by a comma.
    pub fn json(&self, fields: &str, message: &EncodedMessage) -> Vec<u8> {
        let traceparent = message.traceparent.as_deref().map(json_string);
        let trace = traceparent.as_ref().map(|it| format!(r#""traceparent":{it},"#)).unwrap_or_default();
        let mut start = format!(r#"{{"class":{},{fields}{trace}"args":["#, self.class);
        let mut end = "]}";
        if let Some(envelope) = &self.envelope {
            let id = json_string(&message.id);
            let at = message.at;
            let trace = traceparent
                .map(|it| format!(r#""__otel_headers":[["traceparent",{it}]],"#))
                .unwrap_or_default();
            start += &format!(r#"{{{envelope},{trace}"job_id":{id},"enqueued_at":"{at}","arguments":["#);
            end = "]}]}";
        }
        [start.as_bytes(), &message.json, end.as_bytes()].concat()
    }
}
