//! Passing over runs never changes a result, and spares a scan most of the index.

use std::ops::Range;

use encoding_rs::{SHIFT_JIS, UTF_8, WINDOWS_1253};
use fastrand::Rng;
use feedmill_model::Code;
use feedmill_spool::{BundleWriter, Ending};

use super::budget::{charges, peak};
use super::versions::{Record, edit, kinds, seen, write};
use super::*;

/// One body by itself, or several as the files of a set.
fn files(bodies: impl IntoIterator<Item = Vec<u8>>, ending: Ending) -> Part {
    let mut parts = Vec::from_iter(bodies.into_iter().map(|body| Part::from(body).with_ending(ending)));
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let mut bundle = BundleWriter::new(&SpoolDir::default(), 7).unwrap();
    (0..).zip(parts).for_each(|(number, part)| bundle.add(&format!("file {number}"), part).unwrap());
    bundle.part()
}

/// With the usual chunks these feeds are too small for runs, so that is the comparison of the whole.
#[test]
fn any_edits_give_the_results_and_the_snapshot_of_a_whole_comparison() {
    hold_equal_through_edits(0..4, 1);
}

#[test]
fn so_do_any_edits_to_a_feed_in_parts() {
    hold_equal_through_edits(1..3, 2);
}

fn hold_equal_through_edits(seeds: Range<u64>, parts: usize) {
    for (number, kind) in kinds().iter().enumerate().filter(|(_, kind)| !kind.start.starts_with("<rss>")) {
        let mut sifted = 0;
        for seed in seeds.clone() {
            let rng = &mut Rng::with_seed(seed);
            let gap = seed as usize % 2;
            let count = parts * (600 + 30_000 / kind.records[0].len());
            let mut records = Vec::from_iter((0..count).map(|key| Record { key, value: 0, form: 0, gap }));
            let encoding = [UTF_8, UTF_8, WINDOWS_1253, SHIFT_JIS][seed as usize];
            let mut whole = Feed::new(kind.settings.clone());
            whole.settings.encoding = serde_json::from_value(json!(encoding.name())).unwrap();
            let mut sifting = Feed { pool: &POOLS[rng.usize(..2)], ..whole.clone() };
            for version in 0..20 {
                let before = (whole.clone(), sifting.clone());
                let mut edited = records.clone();
                edit(&mut edited, kind, if version == 0 { 1 } else { 5 }, rng);
                match rng.u8(..12) {
                    0 => edited.truncate(edited.len() - rng.usize(..20)),
                    1 => edited[rng.usize(..600)..][..40].rotate_left(20),
                    _ => {}
                }
                sifting.chunk_size = rng.usize(2500..4000);
                let pieces = edited.chunks(edited.len().div_ceil(parts));
                let bodies = Vec::from_iter(pieces.map(|records| write(records, kind, encoding, rng)));
                let case = format!("kind {number}, seed {seed}, version {version}");
                let [expected, got] = [&mut whole, &mut sifting]
                    .map(|feed| feed.scan_guarded(files(bodies.clone(), Ending::default())));
                let [expected_end, end] = [&expected, &got].map(|result| {
                    result.as_ref().ok().map(|Done { report, .. }| {
                        format!("{:?}", (&report.verdict, &report.revisit, &report.hold))
                    })
                });
                let is_sifted = got.as_ref().is_ok_and(|done| done.report.passed > 0);
                sifted += usize::from(is_sifted);
                assert_eq!((seen(got), end), (seen(expected), expected_end.clone()), "{case}");
                // Otherwise most scans would fall in a pause of the runs. Long records in parts get theirs a scan later.
                if !is_sifted && version >= parts && before.0.head.is_some() && rng.u8(..8) > 0 {
                    (whole, sifting) = before;
                } else if expected_end.is_some() && rng.bool() {
                    records = edited;
                }
            }
            assert!(sifting.export(Only::All) == whole.export(Only::All), "kind {number}, seed {seed}");
        }
        assert!(sifted >= 15 / (parts * parts), "kind {number}: only {sifted} scans passed over runs");
    }
}

/// Holds sifted scans equal to whole ones, for the `versions` that are made of the rows at each of many places. One of
/// those is the end of a run. The last version may have been cut off. The rows are tried alone, and as the first of
/// two files.
fn at_each_place(
    header: &str,
    row: fn(usize) -> String,
    versions: impl Fn(&[String], usize) -> Vec<Vec<String>>,
) {
    let rows = Vec::from_iter((0..2000).map(row));
    let body = |rows: &[String]| (header.to_owned() + &rows.concat()).into_bytes();
    for second in [None, Some(body(&Vec::from_iter((5000..7000).map(row))))] {
        let part = |rows: &[String], ending| files([body(rows)].into_iter().chain(second.clone()), ending);
        let [mut whole, mut sifting] =
            [CHUNK_SIZE, 2048].map(|chunk_size| Feed { chunk_size, ..Feed::new(json!({})) });
        whole.scan_guarded(part(&rows, Ending::default())).unwrap();
        sifting.scan_guarded(part(&rows, Ending::default())).unwrap();
        assert!(sifting.clone().scan_guarded(part(&rows, Ending::default())).unwrap().report.passed > 1500);
        for place in 1000..1020 {
            let [got, expected] = [&sifting, &whole].map(|feed| {
                let (mut feed, versions) = (feed.clone(), versions(&rows, place));
                Vec::from_iter(versions.iter().enumerate().map(|(number, rows)| {
                    let is_last = number + 1 == versions.len();
                    seen(feed.scan_guarded(part(
                        rows,
                        if is_last { Ending::Unsure { codings: 0 } } else { Ending::default() },
                    )))
                }))
            });
            assert_eq!(got, expected, "place {place}");
        }
    }
}

#[test]
fn a_run_that_comes_twice_repeats_its_keys() {
    for copied in 16..19 {
        at_each_place(
            "id,price\n",
            |key| format!("{key},1\n"),
            |rows, at| {
                let changed = [rows[at - 1].replace(",1", ",2")];
                vec![[&rows[..at - 1], &changed, &rows[at..at + copied], &rows[at..]].concat()]
            },
        );
    }
}

#[test]
fn a_row_without_a_key_continues_a_group_that_is_in_a_run() {
    let header = "sku,name,price,image\n";
    let product = |key| format!("h{key},Cup {key},5,{key}a.jpg\n,,,{key}b.jpg\n");
    at_each_place(header, product, |rows, at| {
        vec![[&rows[..at], &[",,,more.jpg\n".to_owned()], &rows[at..]].concat()]
    });
}

#[test]
fn a_cut_is_noticed_in_a_feed_that_has_ended_with_a_run() {
    at_each_place(
        "id,price\n",
        |key| format!("{key},1\n"),
        |rows, at| vec![rows[..at].to_vec(), rows[..at - 1].to_vec()],
    );
}

#[test]
fn records_in_runs_count_towards_the_limit_of_a_feed_in_parts() {
    let set = |last| files([0..2000, 2000..last].map(|keys| prices(keys, 1).into_bytes()), Ending::default());
    let mut feed = Feed { chunk_size: 2048, ..Feed::new(json!({"max_records": 4001})) };
    feed.scan_guarded(set(4000)).unwrap();
    assert!(feed.scan_guarded(set(4001)).unwrap().report.passed > 3000);
    assert_eq!(feed.scan_guarded(set(4002)).unwrap_err().code, Code::TooLarge);
}

#[test]
fn parts_whose_first_chunks_outweigh_their_runs_get_none() {
    let page = |first: usize, price: usize| {
        let row = |key| format!("{key},{:0200}\n", if key == 7 { price } else { 1 });
        ("id,price\n".to_owned() + &String::from_iter((first..first + 300).map(row))).into_bytes()
    };
    let mut feed = Feed { chunk_size: 8192, ..Feed::new(json!({})) };
    for price in 1..5 {
        let pages = files((0..6000).step_by(300).map(|first| page(first, price)), Ending::default());
        assert_eq!((feed.scan_guarded(pages).unwrap().report.passed, feed.store.discards), (0, 0));
    }
}

const RECORDS: usize = 120_000;

/// Prices of which those at `changed` are `price`.
fn stock(changed: impl Fn(usize) -> bool, price: usize) -> String {
    let row = |key| format!("{key},{}\n", if changed(key) { price } else { 1 });
    String::from_iter(["id,price\n".to_owned()].into_iter().chain((0..RECORDS).map(row)))
}

fn scanned() -> Feed {
    let mut feed = Feed { chunk_size: 16 << 10, ..Feed::new(json!({"baseline": true})) };
    feed.scan(stock(|_| false, 1));
    feed
}

#[test]
fn one_change_reads_and_holds_a_part_of_what_a_whole_comparison_does() {
    let cost = |body: String| {
        let mut feed = scanned();
        let before = feed.store.bytes_read;
        (peak(&charges(&mut feed, body)), feed.store.bytes_read - before)
    };
    let one = stock(|key| key == 70_000, 2);
    // No run has this gap.
    let (sifted, whole) = (cost(one.clone()), cost(one.replace('\n', "\r\n")));
    assert!(sifted.0 * 3 < whole.0 * 2 && sifted.1 * 2 < whole.1, "{sifted:?} {whole:?}");
}

#[test]
fn a_key_that_repeats_one_in_an_unread_segment_is_no_new_record() {
    let mut feed = scanned();
    let is_sifted = |price| {
        let done = feed.scan(stock(|key| key == 7, price).replace("\n100000,1\n", "\n100000,1\n50000,7\n"));
        assert_eq!((done.brief(), done.report.stats.duplicates), (vec!["~7".to_owned()], 1));
        done.report.passed > 0
    };
    // The runs that are made after the pause leave that key out.
    let sifted = Vec::from_iter((2..12).map(is_sifted));
    assert!(!sifted[0] && sifted[8] && sifted[9], "{sifted:?}");
}

#[test]
fn damaged_runs_are_only_a_lost_cache() {
    let mut feed = scanned();
    feed.store.blocks.values_mut().next_back().unwrap()[20] ^= 1;
    let done = feed.scan(stock(|key| key == 7, 2));
    assert_eq!((done.brief(), done.report.passed), (vec!["~7".to_owned()], 0));
}

#[test]
fn approved_removals_are_in_no_run_when_their_records_come_back() {
    let mut feed = scanned();
    feed.set(json!({"max_removed": "0%"}));
    let whole = stock(|_| false, 1);
    let (start, end) = (whole.find("\n5000,").unwrap(), whole.find("\n5100,").unwrap());
    let held = feed.scan([&whole[..start], &whole[end..]].concat());
    assert!(held.changes.is_empty() && held.report.passed > 0);
    assert_eq!(feed.approve(None).report.released, 100);
    assert_eq!(feed.scan(whole).brief(), Vec::from_iter((5000..5100).map(|key| format!("+{key}"))));
}

#[test]
fn runs_pause_after_a_feed_has_changed_much_and_come_back() {
    let mut feed = scanned();
    assert_eq!(feed.scan(stock(|key| key % 5 == 0, 2)).report.passed, 0);
    let passed =
        Vec::from_iter((3..13).map(|price| feed.scan(stock(|key| key == 7, price)).report.passed > 0));
    assert!(!passed[..5].contains(&true) && passed[9], "{passed:?}");
}

#[test]
fn many_sifted_scans_leave_no_more_stored_than_whole_ones() {
    let row = |key: usize, round: usize| format!("{key},Cup number {key},{}\n", (round + key * 7919) / 200);
    let mut sifting = Feed { chunk_size: 2048, ..Feed::new(json!({})) };
    let mut whole = Feed::new(json!({}));
    let mut sifted = 0;
    for round in 0..150 {
        let body = "id,name,price\n".to_owned()
            + &String::from_iter((round..2000 + round).map(|key| row(key, round)));
        let done = sifting.scan(&body);
        sifted += usize::from(done.report.passed > 0);
        assert_eq!(done.changes, whole.scan(&body).changes, "round {round}");
        assert!(sifting.stored_bytes() * 2 < whole.stored_bytes() * 3, "round {round}");
    }
    assert!(sifted > 120, "{sifted}");
}
