//! Taking a command out of the Sidekiq or Resque job that carries it.

use serde_json::Value;

/// Extracts the command from a job's first argument, which may be an object or a string of JSON.
pub fn command(job: &[u8]) -> Option<Vec<u8>> {
    let mut job: Value = serde_json::from_slice(job).ok()?;
    let mut argument = job.pointer_mut("/args/0")?.take();
    if argument.get("job_class").is_some() {
        argument = argument.pointer_mut("/arguments/0")?.take();
        decode_active_job(&mut argument);
    }
    Some(match argument {
        Value::String(text) => text.into_bytes(),
        command => command.to_string().into_bytes(),
    })
}

/// Removes what ActiveJob adds to preserve Ruby's types: the `_aj_` keys in every hash, and the hash that
/// wraps a symbol or a duration.
fn decode_active_job(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(decode_active_job),
        Value::Object(fields) => {
            match (fields.get("_aj_serialized").and_then(Value::as_str), fields.get("value")) {
                (Some(kind), Some(Value::Number(seconds))) if kind.ends_with("DurationSerializer") => {
                    *value = format!("{seconds}s").into();
                }
                (Some(_), Some(plain)) => *value = plain.clone(),
                _ => {
                    fields.retain(|name, _| !name.starts_with("_aj_"));
                    fields.values_mut().for_each(decode_active_job);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_comes_out_as_the_app_wrote_it() {
        let scan = Some(r#"{"op":"scan","feed":"a"}"#);
        for (job, expected) in [
            (r#"{"class":"A","args":[{"op":"scan","feed":"a"},2],"jid":"1"}"#, scan),
            (r#"{"class":"A","args":["{\"op\":\"scan\",\"feed\":\"a\"}"]}"#, scan),
            (
                r#"{"args":[{"job_class":"A","arguments":[{
                    "op":{"_aj_serialized":"ActiveJob::Serializers::SymbolSerializer","value":"put"},
                    "feed":{"every":{"_aj_serialized":"ActiveJob::Serializers::DurationSerializer","value":600},
                        "meta":{"a":[{"value":1,"_aj_hash_with_indifferent_access":true}]},"_aj_symbol_keys":[]},
                    "_aj_ruby2_keywords":["op","feed"]}]}]}"#,
                Some(r#"{"op":"put","feed":{"every":"600s","meta":{"a":[{"value":1}]}}}"#),
            ),
            (r#"{"args":[{"job_class":"A","arguments":[]}]}"#, None),
            (r#"{"args":[]}"#, None),
            ("not JSON", None),
        ] {
            assert_eq!(super::command(job.as_bytes()).as_deref(), expected.map(str::as_bytes), "{job}");
        }
    }
}
