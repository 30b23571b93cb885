//! The part of a feed's state that every scanned feed has. Each poll reads it, so it is stored in binary.
//!
//! The encoding goes by position, so the types here must never change. Add a variant to [`Summary`] instead.

use std::borrow::Cow;
use std::time::Duration;

use feedmill_model::{Outcome, Span, Stats, Time, millis};
use serde::{Deserialize, Serialize};

use super::types::{Cache, Pace, Scan, State};
use crate::db::Row;
use crate::error::{Result, corrupt_state};

/// The outcomes in the order of their stored numbers.
const OUTCOMES: [Outcome; 5] =
    [Outcome::Changed, Outcome::Unchanged, Outcome::NotModified, Outcome::Held, Outcome::Failed];

#[derive(Serialize, Deserialize)]
enum Summary<'a> {
    /// Times are in seconds, and spans in milliseconds.
    First {
        #[serde(borrow)]
        cache: Option<StoredCache<'a>>,
        last: Option<StoredScan>,
        good_at: Option<i64>,
        changed_at: Option<i64>,
        relaxed: Option<u64>,
        pace: StoredPace<'a>,
        recorded: u64,
    },
}

/// Hashes are bytes, since a random number would be longer as a number of variable length.
#[derive(Serialize, Deserialize)]
struct StoredCache<'a> {
    fingerprint: [u8; 8],
    reading: [u8; 4],
    etag: Option<&'a str>,
    last_modified: Option<&'a str>,
    issuer: Option<[u8; 8]>,
    body_hash: [u8; 16],
    downloaded_at: i64,
}

/// A failed scan's error is not stored here, since the state's `failing` has it.
#[derive(Serialize, Deserialize)]
struct StoredScan {
    at: i64,
    outcome: u8,
    stats: [u64; 15],
    version: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct StoredPace<'a> {
    ttl: Option<u64>,
    max_age: Option<u64>,
    is_complete: bool,
    appeared: Cow<'a, [i64]>,
    latest: i64,
}

/// Defines the conversions between the counts of a scan and their stored order.
macro_rules! stats_in_order {
    ($($field:ident)*) => {
        fn stats_to_array(Stats { $($field),* }: Stats) -> [u64; 15] {
            [$($field),*]
        }

        fn stats_from_array([$($field),*]: [u64; 15]) -> Stats {
            Stats { $($field),* }
        }
    };
}

stats_in_order!(records stored added updated removed held skipped duplicates filtered rejected bytes late_ms
    download_ms wait_ms process_ms);

impl State {
    /// Reads the columns `state` and `summary`.
    pub(crate) fn from_row(row: &Row) -> Result<State> {
        let mut state: State = row.json("state")?;
        row.get::<Option<&[u8]>>("summary")?.map_or(Ok(()), |summary| state.read_summary(summary))?;
        Ok(state)
    }

    pub(crate) fn summary(&self) -> Vec<u8> {
        let Pace { ttl, max_age, is_complete, appeared, latest } = &self.pace;
        let summary = Summary::First {
            cache: self.cache.as_ref().map(|cache| StoredCache {
                fingerprint: cache.fingerprint.to_le_bytes(),
                reading: cache.reading.to_le_bytes(),
                etag: cache.etag.as_deref(),
                last_modified: cache.last_modified.as_deref(),
                issuer: cache.issuer.map(u64::to_le_bytes),
                body_hash: cache.body_hash.to_le_bytes(),
                downloaded_at: seconds(cache.downloaded_at),
            }),
            last: self.last.as_ref().map(|scan| StoredScan {
                at: seconds(scan.at),
                outcome: outcome_number(scan.outcome),
                stats: stats_to_array(scan.stats),
                version: scan.version,
            }),
            good_at: self.good_at.map(seconds),
            changed_at: self.changed_at.map(seconds),
            relaxed: self.relaxed.map(span_millis),
            pace: StoredPace {
                ttl: ttl.map(span_millis),
                max_age: max_age.map(span_millis),
                is_complete: *is_complete,
                appeared: Cow::Borrowed(appeared),
                latest: *latest,
            },
            recorded: self.recorded,
        };
        postcard::to_extend(&summary, Vec::with_capacity(160)).expect("a summary has only plain values")
    }

    /// Completes a state that was read from its JSON.
    fn read_summary(&mut self, bytes: &[u8]) -> Result<()> {
        let Summary::First { cache, last, good_at, changed_at, relaxed, pace, recorded } =
            postcard::from_bytes(bytes).map_err(|error| corrupt_state(format!("summary: {error}")))?;
        if let Some(StoredScan { at, outcome, stats, version }) = last {
            let outcome = outcome_of(outcome).ok_or_else(|| corrupt_state("summary: unknown outcome"))?;
            let error = self.error().filter(|_| outcome == Outcome::Failed).cloned();
            self.last = Some(Scan { at: time(at), outcome, stats: stats_from_array(stats), version, error });
        }
        self.cache = cache.map(|cache| Cache {
            fingerprint: u64::from_le_bytes(cache.fingerprint),
            reading: u32::from_le_bytes(cache.reading),
            etag: cache.etag.map(Into::into),
            last_modified: cache.last_modified.map(Into::into),
            issuer: cache.issuer.map(u64::from_le_bytes),
            body_hash: u128::from_le_bytes(cache.body_hash),
            downloaded_at: time(cache.downloaded_at),
        });
        self.good_at = good_at.map(time);
        self.changed_at = changed_at.map(time);
        self.relaxed = relaxed.map(span);
        self.pace = Pace {
            ttl: pace.ttl.map(span),
            max_age: pace.max_age.map(span),
            is_complete: pace.is_complete,
            appeared: pace.appeared.into_owned(),
            latest: pace.latest,
        };
        self.recorded = recorded;
        Ok(())
    }
}

pub(super) fn outcome_number(outcome: Outcome) -> u8 {
    OUTCOMES.iter().position(|it| *it == outcome).expect("every outcome has a number") as u8
}

pub(super) fn outcome_of(number: u8) -> Option<Outcome> {
    OUTCOMES.get(usize::from(number)).copied()
}

pub(super) fn span_millis(span: Span) -> u64 {
    millis(span.0)
}

pub(super) fn span(millis: u64) -> Span {
    Span(Duration::from_millis(millis))
}

fn seconds(time: Time) -> i64 {
    time.0.div_euclid(1000)
}

fn time(seconds: i64) -> Time {
    Time(seconds.saturating_mul(1000))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These bytes are a stored format, so they must read like this in every later version.
    #[test]
    fn the_first_format_is_fixed() {
        let stats = stats_from_array(std::array::from_fn(|index| index as u64 + 1));
        let state = State {
            cache: Some(Cache {
                fingerprint: 1,
                reading: 2,
                etag: Some("e".into()),
                last_modified: None,
                issuer: Some(3),
                body_hash: 4,
                downloaded_at: Time(5000),
            }),
            last: Some(Scan { at: Time(6000), outcome: Outcome::Held, stats, version: Some(7), error: None }),
            good_at: Some(Time(8000)),
            relaxed: Some(span(9)),
            pace: Pace { ttl: Some(span(10)), appeared: vec![11], latest: 12, ..Pace::default() },
            recorded: 13,
            ..State::default()
        };
        let bytes = [
            &[0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 1, 1, b'e', 0, 1, 3, 0, 0, 0, 0, 0, 0, 0][..],
            &[4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 10],
            &[1, 12, 3, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 1, 14],
            &[1, 16, 0, 1, 9, 1, 10, 0, 0, 1, 22, 24, 13],
        ]
        .concat();
        assert_eq!((stats.records, stats.held, stats.bytes, stats.process_ms), (1, 6, 11, 15));
        assert_eq!(state.summary(), bytes);
        let mut read = State::default();
        read.read_summary(&bytes).unwrap();
        assert_eq!(read, state);
        assert!((0..bytes.len()).all(|length| State::default().read_summary(&bytes[..length]).is_err()));
    }
}
