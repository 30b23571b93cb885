//! What a reply's status and headers mean for a feed.

use std::time::Duration;

use feedmill_model::{Clock, Code, Error};
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_RANGE, HeaderMap, RETRY_AFTER};

use crate::FetchError;
use crate::http::dates;
use crate::http::paging::row_range;

const MAX_RETRY_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

pub enum ReplyKind {
    /// The body is the whole feed.
    Feed,
    NotModified,
    Redirect,
}

pub fn classify(status: StatusCode, headers: &HeaderMap, clock: Clock) -> Result<ReplyKind, FetchError> {
    let (code, hint) = match status.as_u16() {
        200 | 203 | 206 if row_range(headers).is_some() => return Ok(ReplyKind::Feed),
        200 | 203 if !is_partial(headers) => return Ok(ReplyKind::Feed),
        304 => return Ok(ReplyKind::NotModified),
        _ if is_redirect(status) => return Ok(ReplyKind::Redirect),
        200 | 203 | 206 => {
            (Code::Truncated, "no range was asked for, so the server or a cache before it is at fault")
        }
        401 => (Code::HttpStatus, "check `username` and `password`, or the token in `url` or `headers`"),
        403 => (Code::HttpStatus, "check the credentials, or ask the feed's owner to let this client in"),
        404 => (Code::HttpStatus, "check `url`: the feed may have moved"),
        407 => (Code::HttpStatus, "check the user name and password in `proxy`"),
        410 => (Code::Gone, "the feed was taken down for good: remove it, or set its new `url`"),
        429 => (Code::RateLimited, "scan less often with `every`, or lower `per_host` for this host"),
        500.. => (Code::HttpStatus, "the fault is the server's: try again later, or tell the feed's owner"),
        _ => (Code::HttpStatus, "check that `url` leads to the feed itself"),
    };
    let name = status.canonical_reason().map(|name| format!(" {name}")).unwrap_or_default();
    let part = if code == Code::Truncated { " with only a part of the feed" } else { "" };
    let error = Error::new(code, format!("the server answered {}{name}{part}", status.as_u16())).hint(hint);
    Err(FetchError { error: error.with_status(status.as_u16()), retry_after: retry_after(headers, clock) })
}

pub fn is_redirect(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301..=303 | 307 | 308)
}

pub fn unexpected_304() -> Error {
    Error::new(Code::Unexpected304, "the server answered 304 Not Modified to a request for the whole feed")
        .hint("the server or a cache before it is at fault: tell the feed's owner")
        .with_status(StatusCode::NOT_MODIFIED.as_u16())
}

/// Whether `Content-Range` admits that the body is less than the whole.
fn is_partial(headers: &HeaderMap) -> bool {
    let covers_all = |range: &str| {
        let (last, total) =
            range.trim_start_matches(|c: char| !c.is_ascii_digit()).strip_prefix("0-")?.split_once('/')?;
        Some(last.parse::<u64>().ok()?.saturating_add(1) >= total.parse().ok()?)
    };
    headers.get(CONTENT_RANGE).is_some_and(|value| value.to_str().ok().and_then(covers_all) != Some(true))
}

/// How long `Cache-Control` says that a reply stays fresh, if there is such a header. It may have several lines.
pub fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let mut lines = headers.get_all(CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok()).peekable();
    lines.peek()?;
    let mut seconds = None;
    for directive in lines.flat_map(|line| line.split(',')).map(str::trim) {
        match directive.split_once('=') {
            Some((name, value)) if name.eq_ignore_ascii_case("max-age") => {
                seconds = seconds.or_else(|| value.trim_matches('"').parse::<u32>().ok());
            }
            None if ["no-cache", "no-store"].iter().any(|name| name.eq_ignore_ascii_case(directive)) => {
                return Some(Duration::ZERO);
            }
            _ => {}
        }
    }
    Some(Duration::from_secs(seconds.unwrap_or(0).into()))
}

fn retry_after(headers: &HeaderMap, clock: Clock) -> Option<Duration> {
    let wait = match headers.get(RETRY_AFTER)?.to_str().ok()?.parse::<f64>() {
        // Shopify writes `2.0`.
        Ok(seconds @ 0.0..) => Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX),
        _ => dates::in_header(headers, RETRY_AFTER)?.duration_since(dates::sent_at(headers, clock)).ok()?,
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_may_have_a_fraction() {
        let week = MAX_RETRY_AFTER.as_millis();
        for (text, millis) in
            [("2", Some(2000)), ("2.5", Some(2500)), ("1e99", Some(week)), ("-1", None), ("NaN", None)]
        {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            let wait = retry_after(&headers, Clock::new(|| feedmill_model::Time(0)));
            assert_eq!(wait.map(|wait| wait.as_millis()), millis, "{text}");
        }
    }

    #[test]
    fn every_line_of_cache_control_counts() {
        for (lines, seconds) in [
            (&[][..], None),
            (&["public"], Some(0)),
            (&["public", "Max-Age=\"60\""], Some(60)),
            (&["max-age=60, max-age=5", "no-cache=\"Set-Cookie\""], Some(60)),
            (&["max-age=60", "No-Store"], Some(0)),
        ] {
            let headers = lines.iter().map(|line| (CACHE_CONTROL, line.parse().unwrap())).collect();
            assert_eq!(max_age(&headers), seconds.map(Duration::from_secs), "{lines:?}");
        }
    }
}
