//! What every target does: read a body whole, in tiny chunks and in pieces, which must all agree.

use feedmill_model::{Code, Error, Settings};
use feedmill_read::{CHUNK_SIZE, Chunk, OpenOptions, Output, Parser, ProblemSet, ReadSpec};
use feedmill_spool::SpoolDir;
use serde_json::Value;

use super::eager::Eager;

pub type Records = Vec<(Value, ProblemSet)>;

pub fn read(body: &[u8], settings: Value) -> Result<Records, Code> {
    let settings: Settings = serde_json::from_value(settings).unwrap();
    let spec = ReadSpec::resolve(&settings).unwrap();
    let whole = read_in_chunks(body, &spec, CHUNK_SIZE);
    for size in [1 + body.len() % 7, 8 + body.len() % 41] {
        assert_eq!(whole.as_ref().ok(), read_in_chunks(body, &spec, size).as_ref().ok());
    }
    whole.map_err(|error| error.code)
}

fn read_in_chunks(body: &[u8], spec: &ReadSpec, chunk_size: usize) -> Result<Records, Error> {
    let spool = SpoolDir::default();
    let options = OpenOptions { chunk_size, ..OpenOptions::new(spec, &spool) };
    let mut reader = feedmill_read::open(body.to_vec().into(), options, &mut Vec::new())?;
    let mut records = Vec::new();
    Eager::default().read(&mut *reader, true, |chunk| parse(chunk, &mut records))?;
    reader.finish();
    Ok(records)
}

fn parse(chunk: &Chunk, records: &mut Records) -> Result<(), Error> {
    let (mut parser, mut out) = (Parser::default(), Output::default());
    for raw in chunk.raws() {
        let raw = &*raw;
        let mut parsed = Vec::new();
        let result = parser.parse_all(&chunk.options, raw, &mut out, &mut parsed);
        if let Some(key) = chunk.options.extract_key(raw).filter(|_| !chunk.options.expands()) {
            assert!(chunk.options.is_self_contained(raw));
            assert!(result.is_ok(), "a record whose key can be extracted can be parsed");
            assert_eq!((key, parsed[0].problems), (out.key(&parsed[0]), ProblemSet::default()));
        }
        result?;
        for record in parsed.iter().filter(|record| !out.body(record).is_empty()) {
            let json = out.body(record).split(|byte| *byte == b'\n').next().unwrap();
            let value = serde_json::from_slice(json).map_err(|error| {
                assert!(error.to_string().contains("recursion"), "{error}");
                Error::new(Code::TooDeep, "serde_json cannot read it")
            })?;
            records.push((value, record.problems));
        }
    }
    Ok(())
}

/// A value as a record has it.
pub fn tidy(text: &str) -> Option<Value> {
    Some(text.trim().replace("\r\n", "\n").replace('\r', "\n"))
        .filter(|text| !text.is_empty())
        .map(Value::from)
}
