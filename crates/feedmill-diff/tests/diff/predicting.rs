//! Predicting records never changes a result. In one chunk nothing is predicted, so that is the reading from scratch.

use std::io::Write;

use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, WINDOWS_1253};
use fastrand::Rng;
use flate2::write::GzEncoder;

use super::*;

/// How a kind of feed is written. In a record, `#` stands for its key and `@` for a value.
struct Kind {
    settings: Value,
    start: &'static str,
    end: &'static str,
    gaps: &'static [&'static str],
    /// The first is the usual one.
    records: &'static [&'static str],
}

const JSON: &[&str] = &[
    r#"{"id":#,"t":"Α@"}"#,
    r#"{"id":#,"t":"\"},{\"id\":1,\"t\":\\@"}"#,
    "{\"id\":#,\n\"t\":[{}\n,{\"id\":1,\"t\":@}\n]}",
    r#"{"id":3,"t":"@"}"#,
    r#"{"t":"@"}"#,
];

fn kinds() -> Vec<Kind> {
    const XML: &[&str] = &[
        "<item><id>#</id><t>Α@</t><v><sku>#a</sku></v><v><sku>#b</sku></v></item>",
        "<item><id>#</id><t><![CDATA[</item>\n<item>@]]></t></item>",
        "<item><id>#</id><!-- </item> --><item>@</item></item>",
        "<!-- <item><id>#</id></item> -->",
        "<item><id>3</id><t>@</t></item>",
        "<item><id>#</id><t>a & b @</t></item>",
        "<item><t>@</t></item>",
        "</items><other><item><id>#</id></item></other><items>",
        "</items><items xmlns:g='urn:g'>",
        "text",
    ];
    let xml = |settings| Kind {
        settings,
        start: "<shop><items>\n",
        end: "</items></shop>",
        gaps: &["\n", "", "\r\n  ", "\n<!-- -->"],
        records: XML,
    };
    let csv = |settings| Kind {
        settings,
        start: "id,t,u\n",
        end: "\n",
        gaps: &["\n", "\r\n", "\n\n"],
        records: &[
            "#,Α@,b",
            "#,\"\n1,a,b\n@\",c",
            "#,\"a\\\"@\",c",
            "#,27\" tall,@",
            "id,t,u",
            ",,",
            "3,@,b",
            "#,@",
            "#,@,b,c,d",
            ",@,b",
        ],
    };
    let key = json!({"key": "id", "max_removed": "100%"});
    let with = |more: Value| {
        Value::from_iter(
            key.as_object().unwrap().clone().into_iter().chain(more.as_object().unwrap().clone()),
        )
    };
    vec![
        xml(with(json!({"record": "items/item"}))),
        xml(with(json!({"record": "items/item", "expand": "v", "expand_key": "sku"}))),
        csv(key.clone()),
        csv(with(json!({"group_rows": true}))),
        csv(with(json!({"required": "u", "ignore": "t"}))),
        Kind {
            settings: key.clone(),
            start: "id\tt\tu\n",
            end: "\n",
            gaps: &["\n", "\r\n"],
            records: &["#\tΑ@\tb", "#\ta\t\"@", "#\t\"@\tb", "#\ta\t@\"", "#\t\"a\n@\"\tb"],
        },
        Kind {
            settings: key.clone(),
            start: "{\"items\":[",
            end: "]}",
            gaps: &[",", ",\n ", " ,"],
            records: JSON,
        },
        Kind { settings: key.clone(), start: "", end: "\n", gaps: &["\n", "\r\n"], records: JSON },
        Kind {
            settings: json!({}),
            start: "<rss><channel><title>Show</title>",
            end: "</channel></rss>",
            gaps: &["\n", ""],
            records: &[
                "<item><guid>#</guid><title>Α# @</title></item>",
                "<item><guid>3</guid><title>Same</title></item>",
                "<item><title>No guid #</title></item>",
                "<ttl>@</ttl>",
            ],
        },
    ]
}

#[derive(Clone, Copy)]
struct Record {
    key: usize,
    value: u8,
    form: usize,
    gap: usize,
}

fn edit(records: &mut Vec<Record>, kind: &Kind, rng: &mut Rng) {
    for _ in 0..rng.usize(..10) {
        let [at, other] = [(); 2].map(|()| rng.usize(..records.len()));
        match rng.u8(..8) {
            0 => _ = records.remove(at),
            1 => records.insert(at, Record { key: rng.usize(1000..9000), ..records[at] }),
            2 => records.insert(other, records[at]),
            3 => records.swap(at, other),
            4 => records[at].gap = rng.usize(..kind.gaps.len()),
            5 => records[at].value = rng.u8(..),
            _ => records[at].form = rng.usize(..kind.records.len()),
        }
    }
}

fn write(records: &[Record], kind: &Kind, encoding: &'static Encoding, rng: &mut Rng) -> Vec<u8> {
    let mut text = kind.start.to_owned();
    for (position, record) in records.iter().enumerate() {
        text += if position > 0 { kind.gaps[record.gap] } else { "" };
        text += &kind.records[record.form]
            .replace('#', &record.key.to_string())
            .replace('@', &record.value.to_string());
    }
    let mut body = encoding.encode(&(text + kind.end)).0.into_owned();
    let at = rng.usize(body.len() / 2..body.len());
    match rng.u8(..12) {
        0 => body.truncate(at),
        1 | 2 => body.insert(at, b"<\"\\{],\n\xd2\xe9\xff"[rng.usize(..10)]),
        _ => {}
    }
    if rng.u8(..4) > 0 {
        return body;
    }
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&body).unwrap();
    packed.finish().unwrap()
}

/// All that users see of a result. The hints about a missing key are taken from the records of one chunk.
fn seen(result: Result<Done, Error>) -> Result<String, Error> {
    let Done { changes, mut report } = result?;
    report.problems.samples.iter_mut().filter(|it| it.code == "missing_key").for_each(|it| it.hint = None);
    Ok(format!("{:?}", (changes, report.stats, report.problems, report.identity)))
}

#[test]
fn any_edits_give_the_changes_problems_lines_and_errors_of_a_reading_from_scratch() {
    for (number, kind) in kinds().iter().enumerate() {
        let mut read = 0;
        for seed in 0..30 {
            let rng = &mut Rng::with_seed(seed);
            let gap = rng.usize(..kind.gaps.len());
            let mut records = Vec::from_iter((0..150).map(|key| Record { key, value: 0, form: 0, gap }));
            let encodings = [UTF_8, WINDOWS_1253, SHIFT_JIS];
            let mut encoding = encodings[rng.usize(..3)];
            let mut plain = Feed::new(kind.settings.clone());
            let mut predicting = Feed { pool: &POOLS[rng.usize(..2)], ..plain.clone() };
            let mut earlier = Vec::new();
            for version in 0..5 {
                if rng.u8(..8) == 0 {
                    encoding = encodings[rng.usize(..3)];
                }
                let label = (encoding != UTF_8).then(|| encoding.name());
                for feed in [&mut plain, &mut predicting] {
                    feed.settings.encoding = label.map(|label| serde_json::from_value(json!(label)).unwrap());
                }
                predicting.chunk_size = rng.usize(100..900);
                let body = write(&records, kind, encoding, rng);
                let case = format!("kind {number}, seed {seed}, version {version}");
                if version > 0 {
                    assert_eq!(
                        seen(predicting.diff(&earlier, &body)),
                        seen(plain.diff(&earlier, &body)),
                        "{case}"
                    );
                }
                let expected = seen(plain.try_scan(&body));
                assert_eq!(seen(predicting.try_scan(&body)), expected, "{case}");
                read += usize::from(expected.is_ok());
                edit(&mut records, kind, rng);
                earlier = body;
            }
        }
        assert!((75..150).contains(&read), "kind {number}: {read} of 150 versions were read");
    }
}
