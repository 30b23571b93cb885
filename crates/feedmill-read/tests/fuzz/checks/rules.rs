//! Any rules are refused or, on any values, give records and never a panic.

use feedmill_model::Code;
use feedmill_read::ReadSpec;
use serde_json::{Value, json};

use super::read::read;

const STEPS: [&str; 11] = [
    "when",
    "from",
    "value",
    "template",
    "split",
    "as",
    "multiply",
    "round",
    "strip_query",
    "map",
    "default",
];
const TESTS: [&str; 8] = ["not", "contains", "matches", "gt", "gte", "lt", "lte", "present"];

pub fn check(input: (u16, u8, &str)) {
    let (steps, options, text) = input;
    let mut words = text.split('\n').cycle();
    let mut word =
        || words.next().map(|word| serde_json::from_str(word).unwrap_or_else(|_| json!(word))).unwrap();
    let has = |bit: u8| options >> bit & 1 == 1;
    let condition = json!({"a": {TESTS[usize::from(options >> 5)]: word()}});
    let chosen = STEPS.iter().enumerate().filter(|(bit, _)| steps >> bit & 1 == 1);
    let rule = chosen.map(|(_, step)| (*step, if *step == "when" { condition.clone() } else { word() }));
    let settings = json!({
        "key": "id",
        "record": "items",
        "fields": {if has(0) { "price" } else { "a" }: rule.collect::<Value>()},
        "where": has(1).then_some(&condition),
        "shape": has(2).then_some("product"),
        "expand": has(3).then_some("variants"),
        "numbers": has(4).then_some("a"),
    });
    let mut record = |id: u8| {
        let variants = [json!({"id": word(), "price": word()}), word()];
        json!({"id": id, "title": word(), "a": word(), "price": word(), "description": word(), "variants": variants})
    };
    let body = json!({"items": [record(1), record(2)]}).to_string();
    if serde_json::from_value(settings.clone()).is_ok_and(|settings| ReadSpec::resolve(&settings).is_ok()) {
        // Only finding the products, or the key of their variants, may fail.
        match read(body.as_bytes(), settings) {
            Ok(records) => assert!(has(1) || has(2) || has(3) || records.len() == 2),
            Err(Code::NoProducts) => assert!(has(2)),
            Err(Code::KeyMissing) => assert!(has(3)),
            Err(code) => assert!(matches!(code, Code::TooLarge | Code::TooDeep), "{code}"),
        }
    }
}
