//! Laravel's Redis queue: a JSON job at the tail of a list, and an item in a second list that wakes a worker.

use feedmill_model::{EncodedMessage, Time};
use serde_json::{Value, json};

use super::interface::{Format, WriteCommand};
use super::json::{number_length, string_token};
use crate::SinkConfig;
use crate::keys::Keys;

/// A worker has Redis's Lua encode a job again for its retries, which rounds numbers to this many digits.
const MAX_DIGITS: usize = 14;
/// The seconds before each retry, of which Laravel repeats the last. Without them, one short outage would use up
/// every try.
const BACKOFF: &str = "1,2,4,8,16,32,64,128,256,512";

pub struct Laravel {
    key: String,
    notify: String,
    /// The fields that are the same for every message.
    fields: Value,
}

impl Laravel {
    pub fn new(config: &SinkConfig, keys: &Keys) -> Self {
        let key = keys.named(&format!("queues:{}", config.queue_name()));
        let job = config.job_name();
        let fields = json!({
            "job": job, "displayName": job.split('@').next(),
            // Without `attempts`, a worker loses the job and reports nothing.
            "attempts": 0,
            "maxTries": u64::from(config.retries_or_default()) + 1,
            "maxExceptions": null, "failOnTimeout": false, "backoff": BACKOFF, "timeout": null,
        });
        Self { notify: format!("{key}:notify"), key, fields }
    }
}

impl Format for Laravel {
    fn queue_key(&self) -> &str {
        &self.key
    }

    fn other_backlogs(&self) -> Vec<(&'static str, String)> {
        ["delayed", "reserved"].map(|set| ("ZCARD", format!("{}:{set}", self.key))).into()
    }

    fn writes<'a>(&'a self, message: &'a EncodedMessage, _: Time) -> Vec<WriteCommand<'a>> {
        let mut fields = self.fields.clone();
        fields["uuid"] = message.id.as_str().into();
        fields["id"] = message.id.replace('-', "").into();
        fields["createdAt"] = message.at.0.div_euclid(1000).into();
        let mut job = fields.to_string().into_bytes();
        job.pop();
        job.extend_from_slice(br#","data":"#);
        quote_long_numbers(&message.json, &mut job);
        job.push(b'}');
        vec![
            WriteCommand { command: "RPUSH", key: self.notify.as_str().into(), args: vec![b"1".into()] },
            WriteCommand { command: "RPUSH", key: self.key.as_str().into(), args: vec![job.into()] },
        ]
    }
}

/// Appends valid JSON, with each number that a retry would round as text.
fn quote_long_numbers(json: &[u8], out: &mut Vec<u8>) {
    out.reserve(json.len() + 1);
    let mut at = 0;
    let mut copied = 0;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at += string_token(&json[at..]).length,
            b'-' | b'0'..=b'9' => {
                let length = number_length(&json[at..]);
                let number = &json[at..at + length];
                let mantissa = number.iter().take_while(|byte| !b"eE".contains(byte));
                if mantissa.filter(|byte| byte.is_ascii_digit()).skip_while(|digit| **digit == b'0').count()
                    > MAX_DIGITS
                {
                    [&json[copied..at], b"\"", number, b"\""]
                        .into_iter()
                        .for_each(|part| out.extend_from_slice(part));
                    copied = at + length;
                }
                at += length;
            }
            _ => at += 1,
        }
    }
    out.extend_from_slice(&json[copied..]);
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_numbers_that_lua_would_round_become_text() {
        let mut out = Vec::new();
        let json = r#"["\\","\"123456789012345",12345678901234,-0.00012345678901234e-10,123456789012345,-1.23456789012345E+3,true]"#;
        super::quote_long_numbers(json.as_bytes(), &mut out);
        let expected = json
            .replace(",123456789012345,-1.23456789012345E+3", r#","123456789012345","-1.23456789012345E+3""#);
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
