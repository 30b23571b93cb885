//! Counts how long a feed has been failing on its publisher's side, which `expire_after` limits.

use std::time::Duration;

use feedmill_model::{Code, Time, millis};
use feedmill_store::{Expiry, Feed, Reading};

/// The failures that a broken network of our own would cause too.
const NETWORK: [Code; 4] = [Code::Dns, Code::Connection, Code::Timeout, Code::Tls];
/// Any other failure is in doubt only if this many other hosts have it, as they would behind a broken proxy.
const ALIKE_HOSTS: usize = 3;

/// The feed's `expire_after`, if it has one and has records to lose.
pub fn limit(feed: &Feed, reading: &Reading) -> Option<Duration> {
    let mode =
        reading.identity.as_ref().filter(|_| reading.head.is_some() && feed.faults.damage.is_none())?.mode;
    feed.settings.expire_after(mode)
}

/// Whether a failure is the publisher's, given the code of each other host, which is empty if that one works.
pub fn is_publishers(code: Code, other_hosts: &[String]) -> bool {
    use Code::*;
    let failing = |codes: &[Code]| {
        other_hosts.iter().filter(|other| codes.iter().any(|code| code.as_str() == *other)).count()
    };
    let (alike, enough) = match code {
        _ if NETWORK.contains(&code) => (failing(&NETWORK), 1),
        HttpStatus | Gone | Redirect | Unexpected304 | Login | HostKey | File | NotAFeed | Truncated
        | Malformed | AmbiguousArchive | RecordMissing | KeyMissing => (failing(&[code]), ALIKE_HOSTS),
        // Our own limits and settings, and asking too often.
        _ => return false,
    };
    alike < enough || 2 * alike < other_hosts.len()
}

/// Adds the time since the feed's last failed scan, if both that and this one are the publisher's fault.
pub fn advance(feed: &Feed, is_publishers: bool, now: Time) -> Expiry {
    let earlier = feed.state.failing.as_ref().and_then(|failing| failing.expiry);
    let counts = is_publishers && !feed.paused;
    let from = earlier.and_then(|earlier| earlier.counts_from).filter(|_| counts);
    let passed = from.map_or(0, |from| millis(now.since(from.max(feed.resumed_at.unwrap_or(from)))));
    Expiry {
        counted_ms: earlier.map_or(0, |earlier| earlier.counted_ms) + passed,
        counts_from: counts.then_some(now),
        is_done: feed.state.is_expired(),
    }
}

#[cfg(test)]
mod tests {
    use feedmill_model::Error;
    use feedmill_store::Failing;

    use super::*;
    use crate::scan::conclude::tests::feed;

    #[test]
    fn a_failure_that_most_other_hosts_share_may_be_ours() {
        let hosts = |codes: &[&str]| codes.iter().map(|code| (*code).to_owned()).collect::<Vec<_>>();
        assert!(is_publishers(Code::Dns, &[]));
        assert!(is_publishers(Code::Dns, &hosts(&["", "", "timeout"])));
        assert!(!is_publishers(Code::Dns, &hosts(&["connection"])));
        assert!(is_publishers(Code::HttpStatus, &hosts(&["http_status", "dns"])));
        assert!(!is_publishers(Code::HttpStatus, &hosts(&["http_status"; 3])));
        assert!(!is_publishers(Code::Spool, &[]) && !is_publishers(Code::TooLarge, &[]));
    }

    #[test]
    fn only_the_time_between_two_faults_of_the_publisher_counts() {
        let mut feed = feed();
        let error = Error::new(Code::Dns, "");
        // An earlier release began this series, and counted nothing.
        feed.state.failing = Some(Failing { error, since: Time(0), scans: 900, repeats: 900, expiry: None });
        let mut fail = |is_publishers, resumed_at: Option<i64>, now| {
            feed.resumed_at = resumed_at.map(Time);
            let expiry = advance(&feed, is_publishers, Time(now));
            feed.state.failing.as_mut().unwrap().expiry = Some(expiry);
            expiry.counted_ms
        };
        assert_eq!([fail(true, None, 1000), fail(true, None, 1010)], [0, 10]);
        assert_eq!([fail(false, None, 1100), fail(true, None, 1200), fail(true, None, 1205)], [10, 10, 15]);
        assert_eq!(fail(true, Some(1999), 2000), 16);
    }
}
