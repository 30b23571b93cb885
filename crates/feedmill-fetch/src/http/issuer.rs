//! Identifies the resource behind a URL, so that validators go back only to the one that issued them.

use feedmill_model::unsigned_pairs;
use twox_hash::XxHash3_64;
use url::{Position, Url};

/// A hash of the URL without its signature. It is stored, so changing it costs each feed one full download.
///
/// An unknown parameter always counts: that may cost a download, whereas ignoring it may hide a change.
pub fn issuer(url: &Url, seed: u64) -> u64 {
    let pairs = || url.query().into_iter().flat_map(unsigned_pairs);
    // Most URLs are their own resource, and need no copy.
    let is_bare = url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    if is_bare && pairs().next() == url.query() {
        return XxHash3_64::oneshot_with_seed(seed, url.as_str().as_bytes());
    }
    let mut resource = String::with_capacity(url.as_str().len());
    resource.extend([url.scheme(), "://", &url[Position::BeforeHost..Position::AfterPath]]);
    for pair in pairs() {
        resource.extend(["?", pair]);
    }
    XxHash3_64::oneshot_with_seed(seed, resource.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_hash_is_of_the_same_text_however_the_url_is_written() {
        for (url, resource) in [
            ("https://a.example", "https://a.example/"),
            ("https://a.example:8443/f?", "https://a.example:8443/f?"),
            ("https://a.example/f?a=1", "https://a.example/f?a=1"),
            ("https://u:p@a.example/f?a=1#top", "https://a.example/f?a=1"),
            ("https://a.example/f?a=1&b=2", "https://a.example/f?a=1?b=2"),
            ("https://a.example/f?sig=1", "https://a.example/f"),
        ] {
            assert_eq!(
                issuer(&url.parse().unwrap(), 7),
                XxHash3_64::oneshot_with_seed(7, resource.as_bytes()),
                "{url}"
            );
        }
    }
}
