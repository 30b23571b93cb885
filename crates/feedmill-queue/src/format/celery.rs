//! Celery's protocol 2: a JSON envelope at the head of a list.

use base64::Engine;
use base64::engine::general_purpose::PAD;
use feedmill_model::{EncodedMessage, Time};
use serde_json::json;

use super::interface::{Format, WriteCommand};
use crate::SinkConfig;
use crate::keys::Keys;

/// The part of a task's body that follows its one argument. It has no keyword arguments and no workflow.
const BODY_END: &[u8] = br#"],{},{"callbacks":null,"errbacks":null,"chain":null,"chord":null}]"#;

pub struct Celery {
    name: String,
    key: String,
    task: String,
}

impl Celery {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        let name = config.queue_name();
        Self { name: name.to_owned(), key: keys.named(name), task: config.job_name().to_owned() }
    }
}

impl Format for Celery {
    fn queue_key(&self) -> &str {
        &self.key
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage, _: Time) -> Vec<WriteCommand<'a>> {
        let id = &message.id;
        let mut headers = json!({
            "lang": "py", "task": self.task, "id": id, "root_id": id, "retries": 0, "origin": "feedmill",
            "argsrepr": "(message,)", "kwargsrepr": "{}",
        });
        if let Some(traceparent) = &message.traceparent {
            headers["traceparent"] = traceparent.as_str().into();
        }
        let properties = json!({
            "body_encoding": "base64", "correlation_id": id, "delivery_mode": 2, "priority": 0,
            // Workers track unacknowledged tasks by this tag, so a replayed message needs a new one.
            "delivery_tag": format!("{:032x}", fastrand::u128(..)),
            "delivery_info": {"exchange": "", "routing_key": self.name},
        });
        let mut envelope = format!(
            r#"{{"content-type":"application/json","content-encoding":"utf-8","headers":{headers},"properties":{properties},"body":""#
        );
        base64().encode_string([b"[[", &*message.json, BODY_END].concat(), &mut envelope);
        envelope += "\"}";
        vec![WriteCommand {
            command: "LPUSH",
            key: self.key.as_str().into(),
            args: vec![envelope.into_bytes().into()],
        }]
    }
}

fn base64() -> impl Engine {
    #[cfg(target_arch = "x86_64")]
    return base64::engine::Simd::standard(PAD);
    #[cfg(not(target_arch = "x86_64"))]
    base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, PAD)
}
