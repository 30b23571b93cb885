use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_diff::{Budget, Usage, memory_estimate};
use feedmill_model::Code;

use super::*;

/// Records every charge, and refuses the one with this number.
struct Ledger(Mutex<Vec<Usage>>, usize);

fn refusal() -> Error {
    Error::new(Code::Busy, "there is no room")
}

impl Budget for Ledger {
    fn charge(&self, usage: Usage) -> Result<(), Error> {
        let mut charges = self.0.lock().unwrap();
        charges.push(usage);
        if charges.len() == self.1 { Err(refusal()) } else { Ok(()) }
    }
}

fn scan_with(
    feed: &mut Feed,
    body: &[u8],
    budget: &dyn Budget,
    progress: &CompareProgress,
) -> Result<Done, Error> {
    let read = feed.read_spec();
    feed.run(|cx, head, store, lines| {
        let previous = head.map(|head| Previous { head, scanned_at: START, guards: Default::default() });
        let cx = Context { budget, progress, ..*cx };
        feedmill_diff::scan(&cx, &read, body.to_vec().into(), previous, true, store, lines)
    })
}

pub fn charges(feed: &mut Feed, body: impl AsRef<[u8]>) -> Vec<Usage> {
    let ledger = Ledger(Mutex::default(), 0);
    scan_with(feed, body.as_ref(), &ledger, &CompareProgress::default()).unwrap();
    ledger.0.into_inner().unwrap()
}

pub fn peak(charges: &[Usage]) -> u64 {
    charges.iter().map(|usage| usage.memory).max().unwrap()
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_small_feed_is_charged_little() {
    let mut feed = Feed::new(json!({}));
    for body in [prices(0..300, 1).into_bytes(), gzip(prices(0..300, 2).as_bytes())] {
        assert!(peak(&charges(&mut feed, body)) < 512 << 10);
    }
}

#[test]
fn the_charge_follows_the_records_and_is_foreseen() {
    let (mut feed, body) = (Feed::new(json!({"baseline": true})), prices(100_000..300_000, 1));
    feed.chunk_size = 16 << 10;
    let first = charges(&mut feed, &body);
    let early = first.iter().find(|usage| usage.projected_memory > usage.memory).unwrap();
    assert!(peak(&first) > 200_000 * 50 && early.memory < peak(&first) / 3);
    assert!((peak(&first) * 2 / 3..peak(&first) * 3 / 2).contains(&early.projected_memory));
    assert_eq!(first.last().unwrap().text_bytes, body.len() as u64);
    assert!(peak(&charges(&mut feed, &body)) <= memory_estimate(200_000, body.len() as u64));
}

#[test]
fn any_refusal_ends_any_job_and_is_returned_unchanged() {
    let (mut feed, read) = (Feed::new(json!({})), ReadSpec::default());
    feed.scan(prices(0..20, 1));
    let part = || gzip(b"id,price\n1,caf\xe9 au lait\n").into();
    for job in ["scan", "diff", "inspect", "approve", "resync"] {
        for refused in 1.. {
            let ledger = Ledger(Mutex::default(), refused);
            let result = feed.clone().run(|cx, head, store, lines| {
                let (cx, head) = (&Context { budget: &ledger, ..*cx }, head.unwrap());
                let previous = Some(Previous { head, scanned_at: START, guards: Default::default() });
                match job {
                    "scan" => feedmill_diff::scan(cx, &read, part(), previous, true, store, lines),
                    "diff" => feedmill_diff::diff(cx, &read, part(), part(), lines),
                    "approve" => feedmill_diff::approve(
                        cx,
                        head,
                        Covered { version: i64::MAX, keys: None },
                        store,
                        lines,
                    ),
                    "resync" => feedmill_diff::resync(cx, head, store, lines),
                    _ => {
                        let error = feedmill_diff::inspect(cx, &read, part(), None).error;
                        Err(error.unwrap_or(Error::new(Code::Internal, "it succeeded")))
                    }
                }
            });
            if ledger.0.lock().unwrap().len() < refused {
                assert!(refused > 2, "{job}");
                break;
            }
            assert_eq!(result.unwrap_err(), refusal(), "{job}");
        }
    }
}

#[test]
fn skipping_and_gathering_rows_is_charged_and_can_be_cancelled() {
    struct CancelMidway<'a>(&'a CompareProgress);

    impl Budget for CancelMidway<'_> {
        fn charge(&self, usage: Usage) -> Result<(), Error> {
            assert!(usage.text_bytes < 1 << 20);
            self.0.cancelled.store(usage.text_bytes > 300 << 10, Relaxed);
            Ok(())
        }
    }

    let blank = prices(0..2, 1) + &"\n".repeat(2 << 20);
    for (body, group_rows) in [(blank, false), (prices(0..200_000, 1), true)] {
        let (mut feed, progress) = (Feed::new(json!({"group_rows": group_rows})), CompareProgress::default());
        let error = scan_with(&mut feed, body.as_bytes(), &CancelMidway(&progress), &progress).unwrap_err();
        assert_eq!(error.code, Code::Cancelled);
    }
}
