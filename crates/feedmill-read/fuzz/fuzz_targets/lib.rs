//! What every target does: read a body whole and in tiny chunks, which must agree.

use feedmill_model::{Code, Settings};
use feedmill_read::{CHUNK_SIZE, Chunk, Output, Parser, ProblemSet, ReadSpec};
use feedmill_spool::SpoolDir;
use serde_json::Value;

pub type Records = Vec<(Value, ProblemSet)>;

pub fn read(body: &[u8], settings: Value) -> Result<Records, Code> {
    let settings: Settings = serde_json::from_value(settings).unwrap();
    let spec = ReadSpec::resolve(&settings).unwrap();
    let whole = read_in_chunks(body, &spec, CHUNK_SIZE);
    assert_eq!(whole.as_ref().ok(), read_in_chunks(body, &spec, 1 + body.len() % 7).as_ref().ok());
    whole
}

fn read_in_chunks(body: &[u8], spec: &ReadSpec, size: usize) -> Result<Records, Code> {
    let opened =
        feedmill_read::open(body.to_vec().into(), feedmill_read::OpenOptions { chunk_size: size, ..feedmill_read::OpenOptions::new(spec, &SpoolDir::default()) }, &mut Vec::new());
    let mut reader = opened.map_err(|error| error.code)?;
    let (mut records, mut chunk, mut parser, mut out) =
        (Vec::new(), Chunk::default(), Parser::default(), Output::default());
    while reader.next_chunk(&mut chunk).map_err(|error| error.code)? {
        for raw in chunk.raws() {
            let record = parser.parse(&chunk.options, raw, &mut out);
            if let Some(key) = chunk.options.extract_key(raw) {
                let record = record.as_ref().expect("a record whose key can be extracted can be parsed");
                assert_eq!((key, record.problems), (out.key(record), ProblemSet::default()));
            }
            let record = record.map_err(|error| error.code)?;
            let json = out.body(&record).split(|byte| *byte == b'\n').next().unwrap();
            records.push((
                serde_json::from_slice(json).map_err(|error| {
                    assert!(error.to_string().contains("recursion"), "{error}");
                    Code::TooDeep
                })?,
                record.problems,
            ));
        }
    }
    reader.finish();
    Ok(records)
}

/// A value as a record has it.
pub fn tidy(text: &str) -> Option<Value> {
    Some(text.trim().replace("\r\n", "\n").replace('\r', "\n"))
        .filter(|text| !text.is_empty())
        .map(Value::from)
}
