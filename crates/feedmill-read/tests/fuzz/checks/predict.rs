//! Whatever an earlier version of a feed was, predicting its records gives what a reading from scratch does.

use feedmill_model::Error;
use feedmill_read::{CHUNK_SIZE, Chunk, OpenOptions, ReadSpec};
use feedmill_spool::SpoolDir;
use serde_json::json;

use super::eager::Eager;

/// The start and the end of a body in each format, with enough records for a list to be open after them.
pub const FRAMES: [(&str, &str); 5] = [
    ("<shop><items>\n<item><id>a</id></item>\n<item><id>b</id></item>\n", "</items></shop>"),
    ("id,t,u\r\na,1,2\r\nb,1,2\r\n", ""),
    ("id\tt\tu\na\t1\t2\nb\t1\t2\n", ""),
    (r#"{"items":[{"id":"a"},{"id":"b"},"#, r#"{"id":"z"}]}"#),
    ("{\"id\":\"a\"}\n{\"id\":\"b\"}\n", ""),
];
const ENCODINGS: [Option<&str>; 4] = [None, Some("utf-8"), Some("windows-1253"), Some("shift_jis")];

/// Each raw record with its line, and then what the stream says at its end.
type Reading = Result<(Vec<(Vec<u8>, u64)>, String), Error>;

/// `old` and `new` are what each version has inside the frame. Returns how many records of `new` were predicted.
pub fn check((frame, encoding, chunk_size, old, new): (u8, u8, u8, &[u8], &[u8])) -> usize {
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

    let mut eager = Eager::default();
    let _ = read(&old, &spec, chunk_size, Some((&mut eager, false)));
    eager.predicted = 0;
    let from_scratch = read(&new, &spec, CHUNK_SIZE, None);
    for takes_pieces in [false, true] {
        let predicted = read(&new, &spec, chunk_size, Some((&mut eager, takes_pieces)));
        assert!(predicted == from_scratch, "{}\n{predicted:?}\n{from_scratch:?}", new.escape_ascii());
    }
    eager.predicted
}

fn read(body: &[u8], spec: &ReadSpec, chunk_size: usize, eager: Option<(&mut Eager, bool)>) -> Reading {
    let spool = SpoolDir::default();
    let options = OpenOptions { chunk_size, ..OpenOptions::new(spec, &spool) };
    let mut stream = feedmill_read::open(body.to_vec().into(), options, &mut Vec::new())?;
    let mut records = Vec::new();
    let mut note = |chunk: &Chunk| {
        records.extend((0..chunk.count()).map(|index| (chunk.raw(index).into_owned(), chunk.line(index))));
        Ok(())
    };
    if let Some((eager, takes_pieces)) = eager {
        eager.read(&mut *stream, takes_pieces, note)?;
    } else {
        let mut chunk = Chunk::default();
        while stream.next_chunk(&mut chunk)? {
            note(&chunk)?;
        }
    }
    let encoding = stream.encoding();
    let end = stream.finish();
    let extents = Vec::from_iter(end.extents.iter().map(|it| (it.records, it.end as u8, it.more.is_some())));
    Ok((records, format!("{:?}", (encoding, end.replaced, end.has_stray_output, end.problems, extents))))
}
