//! The dates in a reply's headers.

use std::time::SystemTime;

use feedmill_model::Clock;
use http::header::{DATE, HeaderMap, HeaderName};

use crate::time;

pub fn in_header(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

/// When the reply was sent. The server's other dates go by its own clock, so ours counts only if it does not say.
pub fn sent_at(headers: &HeaderMap, clock: Clock) -> SystemTime {
    in_header(headers, DATE).unwrap_or_else(|| time::now(clock))
}
