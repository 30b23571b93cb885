//! Whatever an earlier version of a feed was, predicting its records gives what a reading from scratch does.

use feedmill_model::Error;
use feedmill_read::{CHUNK_SIZE, Chunk, OpenOptions, ReadSpec, RecordStream};
use feedmill_spool::SpoolDir;
use serde_json::json;

use super::eager::Eager;
use super::runs::{EagerRuns, Seen};

/// The start and the end of a body in each format, with enough records for a list to be open after them.
pub const FRAMES: [(&str, &str); 5] = [
    ("<shop><items>\n<item><id>a</id></item>\n<item><id>b</id></item>\n", "</items></shop>"),
    ("id,t,u\r\na,1,2\r\nb,1,2\r\n", ""),
    ("id\tt\tu\na\t1\t2\nb\t1\t2\n", ""),
    (r#"{"items":[{"id":"a"},{"id":"b"},"#, r#"{"id":"z"}]}"#),
    ("{\"id\":\"a\"}\n{\"id\":\"b\"}\n", ""),
];
const ENCODINGS: [Option<&str>; 4] = [None, Some("utf-8"), Some("windows-1253"), Some("shift_jis")];

/// The records, and then what the stream says at its end.
type Reading = Result<(Vec<Seen>, String), Error>;

/// `old` and `new` are what each version has inside the frame. Returns how many records of `new` were predicted
/// alone, and how many in runs.
pub fn check((frame, encoding, chunk_size, old, new): (u8, u8, u8, &[u8], &[u8])) -> [usize; 2] {
    let frame = usize::from(frame) % FRAMES.len();
    let settings = json!({
        "key": "id",
        "encoding": ENCODINGS[usize::from(encoding) % ENCODINGS.len()],
        "record": ([Some("item"), None, None, Some("items"), None][frame]),
        "delimiter": ([None, Some(","), Some("\t"), None, None][frame]),
    });
    let spec = ReadSpec::resolve(&serde_json::from_value(settings).unwrap()).unwrap();
    let (start, end) = FRAMES[frame];
    let [old, new] = [old, new].map(|body| [start.as_bytes(), body, end.as_bytes()].concat());
    let chunk_size = 64 + 2 * usize::from(chunk_size);

    let from_scratch = read(&new, &spec, CHUNK_SIZE, |stream| {
        let (mut chunk, mut records) = (Chunk::default(), Vec::new());
        while stream.next_chunk(&mut chunk)? {
            note(&chunk, &mut records);
        }
        Ok(records)
    });
    let (mut eager, mut runs, mut passed) = (Eager::default(), EagerRuns::default(), 0);
    let _ = read(&old, &spec, chunk_size, |stream| predicting(&mut eager, stream, false));
    let _ = read(&old, &spec, chunk_size, |stream| runs.read(stream, false));
    eager.predicted = 0;
    for takes_pieces in [false, true] {
        let predicted = read(&new, &spec, chunk_size, |stream| predicting(&mut eager, stream, takes_pieces));
        let mut in_runs = read(&new, &spec, chunk_size, |stream| runs.read(stream, takes_pieces));
        if let (Ok((records, _)), Ok((expected, _))) = (&mut in_runs, &from_scratch) {
            for ((_, line), expected) in
                records.iter_mut().zip(expected).filter(|((_, line), _)| line.is_none())
            {
                *line = expected.1;
                passed += 1;
            }
        }
        for reading in [predicted, in_runs] {
            assert!(reading == from_scratch, "{}\n{reading:?}\n{from_scratch:?}", new.escape_ascii());
        }
    }
    [eager.predicted, passed]
}

fn note(chunk: &Chunk, records: &mut Vec<Seen>) {
    records.extend((0..chunk.count()).map(|index| (chunk.raw(index).into_owned(), Some(chunk.line(index)))));
}

fn predicting(
    eager: &mut Eager,
    stream: &mut dyn RecordStream,
    takes_pieces: bool,
) -> Result<Vec<Seen>, Error> {
    let mut records = Vec::new();
    eager.read(stream, takes_pieces, |chunk| {
        note(chunk, &mut records);
        Ok(())
    })?;
    Ok(records)
}

fn read(
    body: &[u8],
    spec: &ReadSpec,
    chunk_size: usize,
    records: impl FnOnce(&mut dyn RecordStream) -> Result<Vec<Seen>, Error>,
) -> Reading {
    let spool = SpoolDir::default();
    let options = OpenOptions { chunk_size, ..OpenOptions::new(spec, &spool) };
    let mut stream = feedmill_read::open(body.to_vec().into(), options, &mut Vec::new())?;
    let records = records(&mut *stream)?;
    let encoding = stream.encoding();
    let end = stream.finish();
    let extents = Vec::from_iter(end.extents.iter().map(|it| (it.records, it.end as u8, it.more.is_some())));
    Ok((records, format!("{:?}", (encoding, end.replaced, end.has_stray_output, end.problems, extents))))
}
