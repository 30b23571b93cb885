//! Reads the headers by which a reply says that it is one page of several, and where it ends.

use feedmill_model::Clock;
use feedmill_spool::{Ending, Paging};
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, HeaderMap, LAST_MODIFIED};

use crate::http::{dates, links};

const TOTAL_HEADERS: [&str; 7] = [
    "x-wp-total",
    "x-total-count",
    "x-total",
    "total-count",
    "x-pagination-total-count",
    "x-total-results",
    "x-total-records",
];
const PAGE_COUNT_HEADERS: [&str; 4] =
    ["x-wp-totalpages", "x-total-pages", "total-pages", "x-pagination-page-count"];

/// `total_header` takes the place of the usual headers for the total.
pub fn from_headers(headers: &HeaderMap, total_header: Option<&str>) -> Paging {
    // A range of rows, such as `0-24/310`, ends in their total.
    let last_number = |text: &str| text.rsplit('/').next()?.trim().parse().ok();
    let number = |name: &str| last_number(headers.get(name)?.to_str().ok()?);
    let usual = || TOTAL_HEADERS.into_iter().find_map(number).or_else(|| last_number(row_range(headers)?));
    Paging {
        next: links::find(headers, "next").map(str::to_owned),
        total: total_header.map_or_else(usual, number),
        pages: PAGE_COUNT_HEADERS.into_iter().find_map(number),
        ..Paging::default()
    }
}

/// A `Content-Range` that counts rows, as PostgREST's does, and so says nothing about the body's bytes.
pub fn row_range(headers: &HeaderMap) -> Option<&str> {
    let range = headers.get(CONTENT_RANGE)?.to_str().ok()?;
    Some(range).filter(|range| !range.to_ascii_lowercase().starts_with("bytes"))
}

/// Whether the body is surely whole. A chunked one may not be, since a server ends it properly even if its script dies.
/// Nor may one that was modified just now, since a server also declares the length of a half-written file.
pub fn ending(headers: &HeaderMap, codings: usize, clock: Clock) -> Ending {
    let now = dates::sent_at(headers, clock);
    let is_fresh = dates::in_header(headers, LAST_MODIFIED)
        .is_some_and(|at| Ending::of_file(Some(at), now) != Ending::Sure);
    if headers.contains_key(CONTENT_LENGTH) && !is_fresh { Ending::Sure } else { Ending::Unsure { codings } }
}
