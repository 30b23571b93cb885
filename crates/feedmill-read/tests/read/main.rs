//! Feeds as they are really published, read through the crate's public face.

#![cfg_attr(
    not(feature = "sheets"),
    allow(dead_code, unused_imports, reason = "some helpers serve only sheets")
)]

mod bytes;
mod catalogue;
mod choices;
mod csv;
mod guarded_names;
mod headers;
mod hints;
mod json;
mod keys;
mod layouts;
mod limits;
mod news;
mod pieces;
mod product_fields;
mod products;
mod rules;
mod settings;
#[cfg(feature = "sheets")]
mod sheets;
mod variant_rows;
mod workbooks;
mod xml;

use feedmill_model::{Code, Error, Identity, Problem};
use feedmill_read::{CHUNK_SIZE, Chunk, Info, Output, Parser, ProblemKind, ReadSpec};
use feedmill_spool::{Part, SpoolDir};
use serde_json::{Value, json};

#[derive(Debug, Default, PartialEq)]
struct Feed {
    identity: Option<Identity>,
    keys: Vec<String>,
    records: Vec<Value>,
    entries: Vec<Value>,
    /// The code and line of each problem.
    problems: Vec<(&'static str, u64)>,
    hints: Vec<String>,
    /// The problems of the feed as a whole.
    notes: Vec<Problem>,
    replaced: u64,
    has_stray_output: bool,
    info: Option<Value>,
}

fn read_in_chunks(part: Part, spec: &ReadSpec, chunk_size: usize) -> Result<Feed, Error> {
    let mut feed = read_after(None, part, spec, chunk_size)?;
    // The same records in another encoding or format must give an equal feed.
    feed.identity.iter_mut().for_each(|identity| identity.parts.clear());
    Ok(feed)
}

fn read_after(
    stored: Option<&Identity>,
    part: Part,
    spec: &ReadSpec,
    chunk_size: usize,
) -> Result<Feed, Error> {
    let mut reader = feedmill_read::open(
        part,
        feedmill_read::OpenOptions {
            chunk_size,
            stored,
            ..feedmill_read::OpenOptions::new(spec, &SpoolDir::default())
        },
        &mut Vec::new(),
    )?;
    let (mut feed, mut chunk, mut parser, mut out) =
        (Feed::default(), Chunk::default(), Parser::default(), Output::default());
    while reader.next_chunk(&mut chunk)? {
        for (index, raw) in chunk.raws().enumerate() {
            let raw = &*raw;
            let mut records = Vec::new();
            parser.parse_all(&chunk.options, raw, &mut out, &mut records)?;
            for record in records {
                if let Some(key) = chunk.options.extract_key(raw) {
                    assert_eq!((key, record.problems), (out.key(&record), Default::default()));
                }
                feed.problems
                    .extend(record.problems.describe().map(|(_, code, _)| (code, chunk.line(index))));
                if record.problems != Default::default() {
                    let details = Parser::explain(&chunk.options, raw, out.key(&record));
                    feed.hints.extend(details.into_iter().filter_map(|detail| Some(detail.hint?.text)));
                }
                if record.problems.drops_record() || record.problems.has(ProblemKind::ProductTooLarge) {
                    continue;
                }
                let lines = out.body(&record).split(|byte| *byte == b'\n');
                let mut lines = lines.map(|json| serde_json::from_slice(json).unwrap());
                feed.keys.push(out.key(&record).to_owned());
                feed.records.extend(lines.next());
                feed.entries.extend(lines.next());
            }
        }
    }
    let identity = reader.identity().clone();
    let summary = reader.finish();
    let identity = Some(Identity { mapping: summary.mapping, ..identity });
    let info = summary.info.map(|Info { fields, .. }| fields.into());
    let (replaced, has_stray_output) = (summary.replaced, summary.has_stray_output);
    let notes = [summary.problems, summary.unknown_fields].concat();
    Ok(Feed { identity, info, notes, replaced, has_stray_output, ..feed })
}

/// Reads with several buffer sizes, which must all agree.
fn try_read(body: impl AsRef<[u8]>, settings: Value) -> Result<Feed, Error> {
    let spec = ReadSpec::resolve(&serde_json::from_value(settings).unwrap()).unwrap();
    let read = |size| read_in_chunks(body.as_ref().to_vec().into(), &spec, size);
    let whole = read(CHUNK_SIZE);
    for size in [1, 37] {
        assert_eq!(
            read(size).as_ref().map_err(|error| error.code),
            whole.as_ref().map_err(|error| error.code)
        );
    }
    whole
}

#[track_caller]
fn read_with(body: impl AsRef<[u8]>, settings: Value) -> Feed {
    try_read(body, settings).unwrap()
}

#[track_caller]
fn read(body: impl AsRef<[u8]>) -> Feed {
    read_with(body, json!({}))
}

#[track_caller]
fn records(body: impl AsRef<[u8]>) -> Value {
    read(body).records.into()
}

#[track_caller]
fn fails_with(body: impl AsRef<[u8]>, settings: Value, code: Code) -> Error {
    let error = try_read(body, settings).unwrap_err();
    assert!(error.code == code && error.hint.is_some(), "{error:?}");
    error
}

#[track_caller]
fn fails(body: impl AsRef<[u8]>, code: Code) -> Error {
    fails_with(body, json!({}), code)
}
