//! The size of a page, for every route that has pages.

use std::time::{Duration, Instant};

use crate::admin::reply::ApiError;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// How long a request with `partial` searches before it answers with what it has.
const PARTIAL_TIME: Duration = Duration::from_millis(60);

pub fn deadline(is_partial: bool) -> Option<Instant> {
    is_partial.then(|| Instant::now() + PARTIAL_TIME)
}

pub fn bad_cursor() -> ApiError {
    ApiError::bad_request("`after` must be the `next` of an earlier page")
}

pub fn limit(asked: Option<usize>) -> Result<usize, ApiError> {
    let limit = Some(asked.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or_else(|| ApiError::bad_request(format!("`limit` must be 1 to {MAX_LIMIT}")))
}

/// Cuts a list to a page. If more follows, it returns the page's last item.
pub fn cut<T>(items: &mut Vec<T>, limit: usize) -> Option<&T> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    items.last().filter(|_| has_more)
}
