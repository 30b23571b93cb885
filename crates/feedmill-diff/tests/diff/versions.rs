//! Writes versions of a feed in many kinds, with random edits between them.

use std::io::Write;

use encoding_rs::Encoding;
use fastrand::Rng;
use flate2::write::GzEncoder;

use super::*;

/// How a kind of feed is written. In a record, `#` stands for its key, `@` for a value and `~` for its gap.
pub struct Kind {
    pub settings: Value,
    pub start: &'static str,
    end: &'static str,
    pub gaps: &'static [&'static str],
    /// The first is the usual one.
    pub records: &'static [&'static str],
}

const JSON: &[&str] = &[
    r#"{"id":#,"t":"Α@"}"#,
    r#"{"id":#,"t":"\"},{\"id\":1,\"t\":\\@"}"#,
    "{\"id\":#,\n\"t\":[{}\n,{\"id\":1,\"t\":@}\n]}",
    r#"{"id":3,"t":"@"}"#,
    r#"{"t":"@"}"#,
];

const GROUPS: &[&str] = &[
    "#,Α@,b~#,\"c\nd\",e",
    "#,@,b~,c,d",
    ",@,b",
    "3,@,b",
    "700,@,b,c,d",
    "#,a,b~700,@,b~#,c,d",
    "#,27\" tall,@~#,c,d",
    "#,a,b\n\n#,c,@",
];

pub fn kinds() -> Vec<Kind> {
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
    let shopify = |settings| Kind {
        settings,
        start: "Handle,Title,Option1 Name,Option1 Value,Variant SKU,Variant Price\n",
        end: "\n",
        gaps: &["\n", "\r\n"],
        records: &[
            "h#,Α@,Size,S,#s,5~h#,,,M,#m,6",
            "h#,Α@,Size,S,#s,5",
            "h3,,,XL,#xl,7",
            "h700,,,XL,#xl,7",
            ",,,L,#l,7",
            "h#,Α@,Size,S,#s,5~h#,,,M,#m,6,7,8",
            "h#,Α@,Size,S,#s,free",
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
        Kind { records: GROUPS, ..csv(with(json!({"group_rows": true}))) },
        shopify(json!({})),
        shopify(json!({"shape": "product", "expand": "rows"})),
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
pub struct Record {
    pub key: usize,
    pub value: u8,
    pub form: usize,
    pub gap: usize,
}

pub fn edit(records: &mut Vec<Record>, kind: &Kind, most: usize, rng: &mut Rng) {
    for _ in 0..rng.usize(..most) {
        let [at, other] = [(); 2].map(|()| rng.usize(..records.len()));
        match rng.u8(..8) {
            0 => _ = records.remove(at),
            1 => records.insert(at, Record { key: rng.usize(10_000..90_000), ..records[at] }),
            2 => records.insert(other, records[at]),
            3 => records.swap(at, other),
            4 => records[at].gap = rng.usize(..kind.gaps.len()),
            5 => records[at].value = rng.u8(..),
            _ => records[at].form = rng.usize(..kind.records.len()),
        }
    }
}

pub fn write(records: &[Record], kind: &Kind, encoding: &'static Encoding, rng: &mut Rng) -> Vec<u8> {
    let mut text = kind.start.to_owned();
    for (position, record) in records.iter().enumerate() {
        text += if position > 0 { kind.gaps[record.gap] } else { "" };
        text += &kind.records[record.form]
            .replace('#', &record.key.to_string())
            .replace('~', kind.gaps[record.gap])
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
pub fn seen(result: Result<Done, Error>) -> Result<String, Error> {
    let Done { changes, mut report } = result?;
    report.problems.samples.iter_mut().filter(|it| it.code == "missing_key").for_each(|it| it.hint = None);
    Ok(format!("{:?}", (changes, report.stats, report.problems, report.identity)))
}
