//! Reading a body in pieces gives what reading it in one pass does, whatever misleads the guesses.

#[path = "../fuzz/checks/eager.rs"]
mod eager;

use fastrand::Rng;
use feedmill_read::OpenOptions;

use super::*;

/// Each raw record with its line and offset, and then what the stream says at its end.
type Reading = Result<(Vec<(Vec<u8>, u64, Option<u64>)>, String), Error>;

/// With a `piece_bytes`, it takes every piece that it is offered. It also returns how many that were.
fn read(body: &[u8], settings: &Value, piece_bytes: Option<usize>) -> (Reading, usize) {
    let (spec, spool) =
        (ReadSpec::resolve(&serde_json::from_value(settings.clone()).unwrap()).unwrap(), SpoolDir::default());
    let options =
        OpenOptions { chunk_size: piece_bytes.unwrap_or(CHUNK_SIZE), ..OpenOptions::new(&spec, &spool) };
    let mut records = Vec::new();
    let mut eager = eager::Eager::default();
    let note = |chunk: &Chunk| {
        records
            .extend((0..chunk.count()).map(|at| (chunk.raw(at).to_vec(), chunk.line(at), chunk.offset(at))));
        Ok(())
    };
    let ended = feedmill_read::open(body.to_vec().into(), options, &mut Vec::new()).and_then(|mut stream| {
        eager.read(&mut *stream, piece_bytes.is_some(), note)?;
        let (encoding, end) = (stream.encoding(), stream.finish());
        Ok(format!(
            "{encoding:?} {:?}",
            (end.text_bytes, end.replaced, end.has_stray_output, end.problems, end.info.map(|it| it.fields))
        ))
    });
    (ended.map(|end| (records, end)), eager.pieces)
}

/// A format's settings, its start, what is between records, its end, a plain record, and things that mislead.
type Format = (Value, &'static str, &'static str, &'static str, &'static str, &'static [&'static str]);

fn formats() -> [Format; 4] {
    const JSON: &[&str] = &[
        r#"{"id":#,"v":[{"id":1,"t":"a"},{"id":2,"t":"b"},{"id":3,"t":"c"}]}"#,
        r#"{"id":#,"t":"\"},{\"id\":1,\"t\":\\"}"#,
        "{\"id\":#,\"t\":[{}\n,{\"id\":1,\"t\":2}\n]}",
        r#"{"id":#,"t":"Καφές"}"#,
        r#"{"id":#}],"other":[{"id":1,"t":"a"},{"id":2,"t":"b"}],"items":[{"id":0}"#,
        "7",
    ];
    [
        (
            json!({"key": "id", "record": "item"}),
            "\u{feff}<shop><items>\n",
            "\n",
            "</items><next>2</next></shop>",
            "<item><id>#</id><t>a</t></item>",
            &[
                "<item><id>#</id><t><![CDATA[</item>\n<item><id>1</id></item>\n<item>]]></t></item>",
                "<!-- <item><id>1</id></item>\n<item><id>2</id></item>\n<item/> -->",
                "<item><id>#</id><item>1</item>\n<item>2</item>\n<item>3</item></item>",
                "</items><items xmlns:g='urn:g'>",
                "<note>between</note>",
                "<item id='#'/>",
                "<item><id>#</id><t>Καφές</t></item>",
            ],
        ),
        (
            json!({"key": "id", "delimiter": ","}),
            "id,t,u\r\n",
            "\r\n",
            "\r\n",
            "#,a,b",
            &[
                "#,\"\n1,a,b\n2,a,b\n3,a,b\n\",c",
                "id,t,u",
                ",,",
                "#,27\" tall,b",
                "#,\"a \"b\" c\",d",
                "#,\"a\\\"b\",c",
                "#,Καφές,b",
                "#,a",
            ],
        ),
        (
            json!({"key": "id", "record": "items"}),
            r#"{"items":["#,
            ",",
            r#"],"next":2}"#,
            r#"{"id":#,"t":"a"}"#,
            JSON,
        ),
        (json!({"key": "id", "format": "jsonl"}), "", "\n", "\n", r#"{"id":#,"t":"a"}"#, &JSON[..4]),
    ]
}

#[test]
fn pieces_give_the_same_records_lines_and_errors_as_one_pass() {
    let mut rng = Rng::with_seed(1);
    for (settings, start, between, end, plain, odd) in formats() {
        let (mut accepted, mut failures) = (0, 0);
        for _ in 0..400 {
            let rarity = rng.usize(2..60);
            let record = |key: usize| match rng.usize(..rarity * odd.len()) {
                pick if key > 20 && pick < odd.len() => odd[pick].replace('#', &key.to_string()),
                _ => plain.replace('#', &key.to_string()),
            };
            let mut body = format!("{start}{}{end}", (0..300).map(record).collect::<Vec<_>>().join(between))
                .into_bytes();
            let at = rng.usize(body.len() / 2..body.len());
            match rng.u8(..6) {
                0 => body.truncate(at),
                1 => body.insert(at, b"<\"\\{],\n\xe9"[rng.usize(..8)]),
                _ => {}
            }
            let ((whole, _), (pieced, pieces)) =
                (read(&body, &settings, None), read(&body, &settings, Some(rng.usize(30..400))));
            // Where bytes had to be replaced, the size of a chunk decides which records before them keep their offset.
            let has_offsets = str::from_utf8(&body).is_ok();
            let comparable = |reading: Reading| {
                let record = |(raw, line, offset): (Vec<u8>, _, Option<_>)| {
                    (raw, line, offset.filter(|_| has_offsets))
                };
                reading.map(|(records, end)| (Vec::from_iter(records.into_iter().map(record)), end))
            };
            (accepted, failures) = (accepted + pieces, failures + usize::from(whole.is_err()));
            assert!(comparable(pieced) == comparable(whole), "{}", body.escape_ascii());
        }
        assert!(accepted > 2000 && (10..300).contains(&failures), "{settings}: {accepted}, {failures}");
    }
}

#[test]
fn the_limits_hold_in_pieces() {
    let rows = |long: &str| {
        (0..2000).map(|key| format!("{key},{}\n", if key == 1500 { long } else { "a" })).collect::<String>()
    };
    for (long, limit) in
        [("x".repeat(150), json!({"max_record_size": 100})), (String::new(), json!({"max_records": 1500}))]
    {
        let body = format!("id,t\n{}", rows(&long));
        let (pieced, accepted) = read(body.as_bytes(), &limit, Some(500));
        assert_eq!(pieced, read(body.as_bytes(), &limit, None).0);
        assert!(pieced.is_err_and(|error| error.code == Code::TooLarge) && accepted > 10);
    }
}
