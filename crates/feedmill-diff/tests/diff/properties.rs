//! Seeded property tests: the fast paths against a plain model of what a feed says.

use std::io::Write;

use fastrand::Rng;
use feedmill_testkit::{Catalogue, Layout};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Map;

use super::*;

const NAMES: [&str; 3] = ["id", "name", "price"];
/// Few, so that records often repeat from one version to the next.
const VALUES: [&str; 9] = [
    "",
    "1",
    "007",
    "a,b;c|d",
    "27\" <b>",
    "two\nlines",
    "R&D ]]> </product>",
    "Καφές φίλτρου με γάλα",
    "'x'\t\\",
];

type Row = [String; 3];

/// Keys collide and are sometimes missing.
fn rows() -> impl Strategy<Value = Vec<Row>> {
    let row = (0..25usize, 0..VALUES.len(), 0..3usize).prop_map(|(id, name, price)| {
        [
            if id == 0 { String::new() } else { format!("K{id}") },
            VALUES[name].to_owned(),
            VALUES[price + 1].to_owned(),
        ]
    });
    vec(row, 0..30).prop_filter("most have a key", |rows| {
        rows.iter().filter(|row| row[0].is_empty()).count() * 2 <= rows.len()
    })
}

/// Each version keeps most rows of the one before.
fn versions() -> impl Strategy<Value = Vec<Vec<Row>>> {
    (vec(rows(), 2..5), any::<u64>()).prop_map(|(mut versions, seed)| {
        let mut rng = Rng::with_seed(seed);
        for index in 1..versions.len() {
            let kept: Vec<_> = versions[index - 1]
                .iter()
                .filter(|row| !row[0].is_empty() && rng.u8(..4) > 0)
                .cloned()
                .collect();
            versions[index].retain(|row| !row[0].is_empty() && rng.u8(..4) == 0);
            versions[index].extend(kept);
            rng.shuffle(&mut versions[index]);
        }
        versions
    })
}

/// The first row of a key counts, unless another is the record that was there `before`.
fn model(rows: &[Row], before: &BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    let record = |row: &Row| {
        let fields = NAMES.iter().zip(row).filter(|(_, value)| !value.is_empty());
        (
            row[0].clone(),
            Value::Object(fields.map(|(name, value)| (name.to_string(), json!(value))).collect()),
        )
    };
    let records = || rows.iter().rev().filter(|row| !row[0].is_empty()).map(record);
    records().chain(records().filter(|(key, record)| before.get(key) == Some(record))).collect()
}

/// One way to save a catalogue, chosen by `style`. Equal rows get equal bytes, so that the cache is used.
fn save(rows: &[Row], format: u8, style: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(style);
    let mut order = [0, 1, 2];
    rng.shuffle(&mut order);
    let (end, pad) = (["\n", "\r\n", "\r"][rng.usize(..3)], ["", " ", "  "][rng.usize(..3)]);
    let (delimiter, is_wrapped) = ([",", ";", "\t", "|", "~"][rng.usize(..5)], rng.bool());
    let text = match format {
        0 => {
            let cell = |value: &str| match is_wrapped || value.contains([',', ';', '\t', '|', '\n']) {
                true => format!("\"{}\"", value.replace('"', "\"\"").replace('\n', end)),
                false => format!("{pad}{value}"),
            };
            let line = |row: [&str; 3]| order.map(|index| cell(row[index])).join(delimiter) + end;
            line(NAMES) + &rows.iter().map(|row| line([&row[0], &row[1], &row[2]])).collect::<String>()
        }
        1 => {
            let text = |value: &str| match is_wrapped {
                true => format!("<![CDATA[{}]]>", value.replace("]]>", "]]]]><![CDATA[>")),
                false => value.replace('&', "&#38;").replace('<', "&lt;").replace('>', "&gt;"),
            };
            let field = |row: &Row, index: usize| {
                format!("{pad}<{0}>{pad}{1}</{0}>", NAMES[index], text(&row[index]).replace('\n', end))
            };
            let record = |row: &Row| {
                format!("<product>{}</product>{end}", order.map(|index| field(row, index)).join(end))
            };
            format!("<products>{pad}{}</products>", rows.iter().map(record).collect::<String>())
        }
        _ => {
            let record = |row: &Row| {
                order
                    .iter()
                    .map(|index| (NAMES[*index].to_owned(), json!(row[*index])))
                    .collect::<Map<_, _>>()
            };
            let records = json!(rows.iter().map(record).collect::<Vec<_>>());
            if is_wrapped { format!("{records:#}") } else { records.to_string() }
        }
    };
    let bytes = match rng.u8(..5) {
        0 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => encoding_rs::WINDOWS_1253.encode(&text).0.into_owned(),
        2 => format!("\u{feff}{text}").into_bytes(),
        _ => text.into_bytes(),
    };
    if rng.u8(..4) > 0 {
        return bytes;
    }
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each change must fit exactly what came before.
fn apply(records: &mut BTreeMap<String, Value>, changes: &[Value]) {
    for change in changes {
        let (key, record) = (change["key"].as_str().unwrap().to_owned(), change["record"].clone());
        match change["op"].as_str().unwrap() {
            "added" => assert_eq!(records.insert(key, record), None),
            "removed" => assert_eq!(records.remove(&key), Some(record)),
            _ => {
                let old = records.insert(key, record.clone()).unwrap();
                let changed = NAMES.iter().filter(|name| old[**name] != record[**name]);
                let previous: Map<_, _> =
                    changed.map(|name| (name.to_string(), old[*name].clone())).collect();
                assert!(!previous.is_empty() && change["previous"] == Value::Object(previous), "{change}");
            }
        }
    }
}

fn unguarded() -> Feed {
    Feed::new(json!({"key": "id", "max_removed": "100%"}))
}

/// All that a caller can tell from a job.
fn seen(result: &Result<Done, Error>) -> Value {
    match result {
        Ok(done) => json!([done.changes, done.report.stats, done.report.problems]),
        Err(error) => json!(error.code),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn applying_the_changes_gives_the_new_feed(versions in versions(), format in 0..3u8, style: u64) {
        let (mut feed, mut records, mut before) = (unguarded(), BTreeMap::new(), None);
        for rows in &versions {
            let body = save(rows, format, style);
            if let Some((old, mut by_diff)) = before.replace((body.clone(), model(rows, &BTreeMap::new()))) {
                let expected = model(rows, &by_diff);
                apply(&mut by_diff, &feed.diff(old, &body).unwrap().changes);
                prop_assert_eq!(by_diff, expected);
            }
            let expected = model(rows, &records);
            apply(&mut records, &feed.scan(body).changes);
            prop_assert_eq!(&records, &expected);
            prop_assert_eq!(&records, &feed.export(Only::All));
        }
    }

    /// A setting that changes no record still voids every raw hash, which forces a full parse.
    #[test]
    fn the_cached_path_equals_parsing_everything(versions in versions(), format in 0..3u8, style: u64, damage: u64) {
        let (mut cached, mut parsing, mut rng) = (unguarded(), unguarded(), Rng::with_seed(damage));
        let mut before = save(&[], format, style);
        for (number, rows) in versions.iter().enumerate() {
            let mut body = save(rows, format, style);
            let fault = rng.u8(..4);
            match fault {
                0 => body.truncate(rng.usize(..body.len())),
                1 => body.insert(rng.usize(..body.len()), b"&<\",;\n\x01"[rng.usize(..7)]),
                _ => {}
            }
            parsing.set(json!({"key": "id", "max_removed": "100%", "max_fields": 1000 + number}));
            prop_assert_eq!(seen(&cached.try_scan(&body)), seen(&parsing.try_scan(&body)));
            let (mut slow, diffed) = (parsing.clone(), cached.diff(&before, &body));
            prop_assert_eq!(seen(&diffed), seen(&parsing.diff(&before, &body)));
            slow.head = None;
            if let Ok(diffed) = diffed {
                slow.scan(&before);
                slow.set(json!({"key": "id", "max_removed": "100%"}));
                let scanned = seen(&slow.try_scan(&body));
                // Only a scan knows how its feed usually ends, and so can refuse a table that lost rows to a cut.
                let is_refused = fault == 0 && format == 0 && diffed.report.stats.removed > 0 && scanned == "truncated";
                prop_assert!(is_refused || seen(&Ok(diffed)) == scanned, "{scanned}");
            }
            before = body;
        }
    }

    #[test]
    fn buffer_size_and_thread_count_never_change_the_answer(
        versions in versions(), format in 0..3u8, style: u64, chunk_size in 1..300usize, pool in 0..2usize,
    ) {
        let (mut usual, mut other) = (unguarded(), Feed { chunk_size, pool: &POOLS[pool], ..unguarded() });
        let bodies: Vec<_> = versions.iter().map(|rows| save(rows, format, style)).collect();
        // Where lines end in a lone CR, their numbers are only approximate.
        let answer = |done: Done| (done.changes, done.report.stats, done.report.problems.counts);
        for body in &bodies {
            prop_assert_eq!(answer(usual.scan(body)), answer(other.scan(body)));
            prop_assert_eq!(answer(usual.diff(&bodies[0], body).unwrap()), answer(other.diff(&bodies[0], body).unwrap()));
        }
    }

    #[test]
    fn saving_a_catalogue_another_way_is_no_change(rows in rows(), format in 0..3u8, styles: [u64; 2]) {
        let text = |record: &Value, name: &str| record[name].as_str().unwrap_or_default().to_owned();
        let mut rows: Vec<Row> = model(&rows, &BTreeMap::new()).values().map(|record| NAMES.map(|name| text(record, name))).collect();
        let old = save(&rows, format, styles[0]);
        Rng::with_seed(styles[1]).shuffle(&mut rows);
        let (new, mut feed) = (save(&rows, format, styles[1]), Feed::new(json!({})));
        prop_assert_eq!(feed.scan(&old).changes.len(), rows.len());
        let done = feed.scan(&new);
        prop_assert_eq!((done.changes, done.report.hold), (vec![], None));
        prop_assert_eq!(feed.diff(old, new).unwrap().changes, Vec::<Value>::new());
    }
}

#[test]
fn a_feed_that_is_read_in_pieces_gives_the_same_changes_problems_and_errors() {
    for layout in Layout::ALL {
        let mut catalogue = Catalogue::new(600, 1);
        let old = catalogue.bytes(layout);
        catalogue.evolve(0.1);
        let new = catalogue.bytes(layout);
        let key = |at: usize| catalogue.records(layout).into_keys().nth(at).unwrap();
        let repeated = String::from_utf8(new.clone()).unwrap().replace(&key(400), &key(300)).into_bytes();
        let mut broken = new.clone();
        broken.splice(new.len() * 2 / 3..new.len() * 2 / 3 + 300, *b"\n</a></b>\"{\n");
        for body in [new, repeated, broken] {
            let answers = [(CHUNK_SIZE * 8, 0), (4000, 1), (9000, 1)].map(|(chunk_size, pool)| {
                let mut feed = Feed { chunk_size, pool: &POOLS[pool], ..unguarded() };
                let results = [feed.try_scan(&old), feed.diff(&old, &body), feed.try_scan(&body)];
                results.map(|result| (seen(&result), result.err()))
            });
            assert!(answers[1] == answers[0] && answers[2] == answers[0], "{layout:?}");
        }
    }
}
