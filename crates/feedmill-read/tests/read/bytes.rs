//! Containers and encodings.

use std::io::{Cursor, Write};

use encoding_rs::*;

use super::*;

const CSV: &[u8] = b"id,name\n1,cup\n2,pot\n";

pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, data) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(data).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn containers() -> Vec<Vec<u8>> {
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(CSV).unwrap();
    vec![
        gzip(CSV),
        gzip(&gzip(CSV)),
        zstd::encode_all(CSV, 1).unwrap(),
        bzip2.finish().unwrap(),
        zip(&[("__MACOSX/._feed.csv", b"junk"), ("feed.csv", CSV)]),
        gzip(&zip(&[("feed.csv.gz", &gzip(CSV))])),
    ]
}

#[test]
fn containers_are_told_by_their_content() {
    for body in containers().into_iter().chain([[gzip(&CSV[..11]), gzip(&CSV[11..])].concat()]) {
        assert_eq!(records(body), records(CSV));
    }
}

#[test]
fn a_container_cut_at_any_byte_fails_or_reads_whole() {
    for body in containers() {
        for length in 0..body.len() {
            if let Ok(feed) = try_read(&body[..length], json!({})) {
                assert_eq!(feed.keys, ["1", "2"], "{:?}", &body[..length]);
            }
        }
    }
    fails(&gzip(CSV)[..25], Code::Truncated);
}

#[test]
fn a_zip_with_two_feeds_is_refused() {
    let error = fails(zip(&[("a.csv", CSV), ("b.xml", b"<a/>")]), Code::AmbiguousArchive);
    assert!(format!("{error:?}").contains("b.xml"));
}

#[test]
fn what_is_no_feed_is_refused_by_name() {
    let document = zip(&[("[Content_Types].xml", b"<Types/>"), ("word/document.xml", b"<document/>")]);
    let cases: [(&[u8], &str); 6] = [
        (b"", "empty"),
        (b" \n<!DOCTYPE html><html><body>Sign in</body></html>", "HTML"),
        (b"%PDF-1.7\n", "PDF"),
        (b"\x89PNG\r\n\x1a\n\0\0", "image"),
        (&document, "Office document"),
        (b"Service unavailable", "Service unavailable"),
    ];
    for (body, name) in cases {
        assert!(fails(body, Code::NotAFeed).message.contains(name), "{name}");
    }
}

#[test]
fn a_table_full_of_control_characters_is_read_once_the_hint_is_followed() {
    let name = format!("cup{}", "\u{1}".repeat(30));
    let body = format!("id,name\n1,{name}\n");
    let error = fails(body.clone(), Code::NotAFeed);
    assert!(error.message.contains("binary") && error.hint.unwrap().contains("`delimiter`"));
    for settings in [json!({"delimiter": ","}), json!({"format": "csv"})] {
        assert_eq!(try_read(body.clone(), settings).unwrap().records, [json!({"id": "1", "name": name})]);
    }
}

#[test]
fn a_coding_header_that_lies_is_passed_over() {
    for (body, coding) in [(CSV.to_vec(), "gzip"), (gzip(CSV), "identity"), (gzip(CSV), "gzip")] {
        let part = Part { content_encoding: Some(coding.to_owned()), ..body.into() };
        assert_eq!(read_in_chunks(part, &ReadSpec::default(), CHUNK_SIZE).unwrap().keys, ["1", "2"]);
    }
}

const TEXTS: [(&Encoding, &str); 6] = [
    (WINDOWS_1253, "Καφετιέρα εσπρέσο με δοχείο νερού και φίλτρο, άμεσα διαθέσιμη στο κατάστημα"),
    (WINDOWS_1251, "Кофеварка гейзерная на три чашки, есть в наличии на складе магазина"),
    (WINDOWS_1250, "Příliš žluťoučký kávovar pro tři šálky, skladem v našem obchodě"),
    (WINDOWS_1252, "Cafetière à pression très légère, livrée avec un thé de Noël"),
    (SHIFT_JIS, "三杯用のコーヒーメーカーです。在庫があります。送料は無料です"),
    (GBK, "三杯咖啡壶，商店有现货，全国免费送货上门，欢迎购买"),
];

fn xml(label: &str, name: &str) -> String {
    format!(
        "<?xml version='1.0' encoding='{label}'?><products><product><id>1</id><name>{name}</name></product></products>"
    )
}

#[test]
fn legacy_code_pages_are_read_whether_declared_or_not() {
    for (encoding, name) in TEXTS {
        let bodies = [xml(encoding.name(), name), xml("UTF-8", name), format!("id;name\n1;{name}\n")];
        for body in bodies {
            assert_eq!(records(encoding.encode(&body).0), json!([{"id": "1", "name": name}]), "{body}");
        }
    }
}

#[test]
fn valid_utf8_beats_a_legacy_label() {
    assert_eq!(read(xml("ISO-8859-1", "Æbleskiver på")).records[0]["name"], "Æbleskiver på");
}

#[test]
fn a_declaration_counts_only_before_the_document() {
    let (encoding, name) = TEXTS[1];
    let inner = "<?xml version='1.0' encoding='iso-8859-2'?><a/>";
    for body in [
        format!("id;name;data\n1;{name};{inner}\n"),
        format!("id,name,data\n1,\"{name}\",\"\n{inner}\"\n"),
        json!([{"id": 1, "name": name, "data": inner}]).to_string(),
        format!("<all><item><id>1</id><name>{name}</name><data><![CDATA[{inner}]]></data></item></all>"),
    ] {
        assert_eq!(read(encoding.encode(&body).0).records[0]["name"], name, "{body}");
    }
    for before in
        ["\n ", "<!-- export -->", "<br /><b>Warning</b>: Undefined index: a in feed.php on line 3<br />\n"]
    {
        let body = format!("{before}{}", xml("windows-1253", "α"));
        assert_eq!(read(WINDOWS_1253.encode(&body).0).records[0]["name"], "α", "{body}");
    }
}

#[test]
fn utf16_is_read_with_or_without_a_mark() {
    for text in [xml("UTF-16", "Ωμέγα"), "id\tname\n1\tΩμέγα\n".to_owned()] {
        for mark in ["", "\u{feff}"] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let body: Vec<u8> = format!("{mark}{text}").encode_utf16().flat_map(order).collect();
                assert_eq!(records(body), json!([{"id": "1", "name": "Ωμέγα"}]));
            }
        }
    }
}

#[test]
fn a_mark_after_white_space_is_dropped() {
    assert_eq!(records("\n \u{feff}id,name\n1,é\n"), json!([{"id": "1", "name": "é"}]));
}

#[test]
fn one_bad_byte_is_replaced_and_flips_nothing() {
    let feed = read(["id,name\n1,Καφές φίλτρου\n2,a".as_bytes(), b"\xff", "b\n3,Τσάι\n".as_bytes()].concat());
    let names: Vec<_> = feed.records.iter().map(|record| record["name"].as_str().unwrap()).collect();
    assert_eq!((names, feed.replaced), (vec!["Καφές φίλτρου", "a\u{fffd}b", "Τσάι"], 1));
}

#[test]
fn legacy_text_is_found_after_a_long_ascii_start() {
    let (encoding, name) = TEXTS[1];
    let body =
        (0..40_000).fold("id;name\n".to_owned(), |csv, id| csv + &format!("{id};plain\n")) + "last;" + name;
    let feed = read_in_chunks(encoding.encode(&body).0.into_owned().into(), &ReadSpec::default(), CHUNK_SIZE);
    assert_eq!(feed.unwrap().records[40_000]["name"], name);
}

#[test]
fn a_set_encoding_wins() {
    assert_eq!(read_with(b"id,name\n1,\xe1\n", json!({"encoding": "cp1253"})).records[0]["name"], "α");
}

#[test]
fn signs_in_unlabelled_text_are_read_as_windows_has_them() {
    let name = |encoding: &'static encoding_rs::Encoding, name: &str| {
        records(encoding.encode(&format!("id,name\n1,{name}\n2,{name}\n")).0)[0]["name"].clone()
    };
    for text in ["£5", "Men’s mug – £5", "¥500", "¼ inch", "10 µF", "5 m² at 20°C", "Crème brûlée £6", "2×4"]
    {
        assert_eq!(name(encoding_rs::WINDOWS_1252, text), text);
    }
    for text in ["Łukasz był", "Żółta łódź 5 €"] {
        assert_eq!(name(encoding_rs::WINDOWS_1250, text), text);
    }
    assert_eq!(name(encoding_rs::WINDOWS_1251, "Чайник – 5 литров"), "Чайник – 5 литров");
}

#[test]
fn a_small_file_is_decoded_like_a_feed() {
    let text = format!("id,url\n{},x\n", TEXTS[1].1);
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for body in [WINDOWS_1251.encode(&text).0.into_owned(), format!("\u{feff}{text}").into_bytes(), utf16] {
        assert_eq!(feedmill_read::decode_text(body).unwrap(), text);
    }
    assert_eq!(feedmill_read::decode_text(Vec::new()).unwrap(), "");
}

fn served(body: &[u8], content_type: &str) -> Value {
    let part = Part { content_type: Some(content_type.to_owned()), ..body.to_vec().into() };
    read_in_chunks(part, &ReadSpec::default(), CHUNK_SIZE).unwrap().records[0]["name"].clone()
}

#[test]
fn the_content_type_comes_before_the_declaration_unless_it_is_a_default() {
    for content_type in [
        "text/csv;charset=windows-1253",
        "Text/CSV; Charset=\"Windows-1253\"",
        "text/csv; header=present; charset='windows-1253'",
        "text/csv; charset=windows-1253;",
    ] {
        assert_eq!(served(b"id,name\n1,\xe1\n", content_type), "α", "{content_type}");
    }
    let body = xml("windows-1251", "б");
    for default in ["text/xml; charset=iso-8859-1", "text/xml; charset=utf-8"] {
        assert_eq!(served(&WINDOWS_1251.encode(&body).0, default), "б");
    }
    for (declared, actual, name) in [
        ("ISO-8859-1", encoding_rs::ISO_8859_2, "Żółta"),
        ("UTF-8", encoding_rs::ISO_8859_15, "5 €"),
        ("windows-1251", encoding_rs::WINDOWS_1252, "café"),
    ] {
        let header = format!("text/xml; charset={}", actual.name());
        assert_eq!(served(&actual.encode(&xml(declared, name)).0, &header), name);
    }
}

#[test]
fn a_default_or_broken_content_type_leaves_it_to_the_detector() {
    let (encoding, name) = TEXTS[1];
    for content_type in ["text/csv; charset=ISO-8859-1", "text/csv; charset=utf-8", "csv charset"] {
        assert_eq!(served(&encoding.encode(&format!("id;name\n1;{name}\n")).0, content_type), name);
    }
}

#[test]
fn a_packed_body_counts_at_its_likely_unpacked_size() {
    let ratio = |body: &[u8], coding: Option<&str>| {
        let part = Part { content_encoding: coding.map(str::to_owned), ..body.to_vec().into() };
        feedmill_read::likely_text_bytes(&part) / part.bytes
    };
    for start in [&b"\x1f\x8b\x08"[..], b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"BZh91AY"] {
        assert_eq!(ratio(start, None), 8);
    }
    assert_eq!(ratio(b"\x1b\x03\x00", Some("BR")), 8);
    assert_eq!([ratio(b"id\n1\n", None), ratio(b"id\n1\n", Some("gzip"))], [1, 1]);
}
