//! Recognises an API's error response that was sent with status 200.
//!
//! Such a response often has a `code` or an `id`, so it would otherwise be read as a feed with one record.

use feedmill_model::{Code, Error, Fix, Format, hint};
use feedmill_shape::{ProblemSet, fold};

use super::layout::{Layout, Sample};
use crate::error::excerpt;
use crate::record::{ParseOptions, Parser, Syntax};

/// A longer body is never taken for an error response.
const MAX_BYTES: usize = 16 << 10;
/// The names of elements and arrays that hold errors.
const RECORDS: [&str; 4] = ["error", "errors", "fault", "exception"];
/// An error response has at least one of these fields, and no field outside this list and `DETAILS`.
const TEXTS: [&str; 8] =
    ["message", "msg", "error", "errors", "errormessage", "errormsg", "errordescription", "detail"];
const DETAILS: [&str; 20] = [
    "id",
    "code",
    "errorcode",
    "status",
    "statuscode",
    "success",
    "ok",
    "type",
    "title",
    "reason",
    "details",
    "data",
    "description",
    "requestid",
    "traceid",
    "instance",
    "timestamp",
    "path",
    "url",
    "documentationurl",
];

/// Fails if the sample is an error response. Setting `record` or `format = "jsonl"` overrides the check.
pub fn check(sample: &Sample, located: &Layout) -> Result<(), Error> {
    let Sample { text, is_whole, spec, .. } = *sample;
    if !is_whole
        || text.len() > MAX_BYTES
        || spec.record.is_some()
        || matches!(located.syntax, Syntax::Csv(_))
    {
        return Ok(());
    }
    let is_in = |names: &[&str], name: &str| names.contains(&&*fold(name));
    let is_lone_error = |raw: &[u8]| {
        let mut parser = Parser::default();
        let options = ParseOptions::bare(located.syntax.clone(), spec.limits);
        parser.build(&options, raw, &mut ProblemSet::default()).is_ok_and(|record| {
            let names = || parser.tree.fields(record).map(|(name, _)| name);
            names().any(|name| is_in(&TEXTS, name))
                && names().all(|name| is_in(&TEXTS, name) || is_in(&DETAILS, name))
        })
    };
    let is_error = match (located.record.as_ref().and_then(|paths| paths.0.first()), &located.records[..]) {
        (_, []) => false,
        (Some(path), _) if path.rsplit('/').next().is_some_and(|name| is_in(&RECORDS, name)) => true,
        (Some(path), [only]) => {
            let is_in_list = text[..only.start].trim_ascii_end().ends_with(b"[");
            let is_alone = path.starts_with('/') || matches!(located.syntax, Syntax::Json) && !is_in_list;
            is_alone && is_lone_error(&text[only.clone()])
        }
        (None, [only]) => {
            spec.format != Some(Format::Jsonl)
                && text.trim_ascii().len() == only.len()
                && is_lone_error(text.trim_ascii())
        }
        _ => false,
    };
    if !is_error {
        return Ok(());
    }
    let start = excerpt(String::from_utf8_lossy(&text[located.records[0].clone()]).trim());
    let fix = Fix::new("format", "jsonl");
    Err(Error::new(Code::NotAFeed, format!("the body is an error message: {start:?}"))
        .hint(hint!("check the URL and the credentials; if it is the feed, set `record`, or {fix}", fix)))
}
