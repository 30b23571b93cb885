//! Identifies the resource behind a URL, so that validators go back only to the one that issued them.

use twox_hash::XxHash3_64;
use url::{Position, Url};

/// Query parameters that hold a signature. `token` is not one, because a token often chooses the file.
const SIGNATURES: [&str; 8] = [
    "signature",
    "sig",
    "hmac",
    "x-amz-signature",
    "x-goog-signature",
    "x-oss-signature",
    "hdnts",
    "__token__",
];
/// Parameters that say who made a signature and how long it lasts.
const SIGNATURE_DETAILS: [&str; 9] = [
    "expires",
    "expiry",
    "exp",
    "policy",
    "key-pair-id",
    "keyname",
    "awsaccesskeyid",
    "googleaccessid",
    "ossaccesskeyid",
];
/// The same for S3 and its imitators, whose names follow one of [`VENDOR_PREFIXES`].
const VENDOR_DETAILS: [&str; 6] =
    ["algorithm", "credential", "date", "expires", "signedheaders", "security-token"];
const VENDOR_PREFIXES: [&str; 3] = ["x-amz-", "x-goog-", "x-oss-"];
/// The same for Azure, with the `jwt` that GitHub adds. These names could mean anything elsewhere, so they count
/// only beside Azure's `sig` and `sv`.
const AZURE_DETAILS: [&str; 7] = ["st", "se", "skt", "ske", "skoid", "sktid", "jwt"];

/// A hash of the URL without its signature. It is stored, so changing it costs each feed one full download.
///
/// An unknown parameter always counts: that may cost a download, whereas ignoring it may hide a change.
pub fn issuer(url: &Url, seed: u64) -> u64 {
    let pairs = || url.query().into_iter().flat_map(|query| query.split('&'));
    let has = |names: &[&str]| pairs().any(|pair| is_one_of(name(pair), names));
    let is_signed = has(&SIGNATURES);
    // Most URLs are their own resource, and need no copy.
    let is_bare = url.username().is_empty() && url.password().is_none() && url.fragment().is_none();
    if is_bare && !is_signed && pairs().nth(1).is_none() {
        return XxHash3_64::oneshot_with_seed(seed, url.as_str().as_bytes());
    }
    let is_azure = has(&["sig"]) && has(&["sv"]);
    let mut resource = String::with_capacity(url.as_str().len());
    resource.extend([url.scheme(), "://", &url[Position::BeforeHost..Position::AfterPath]]);
    for pair in pairs().filter(|pair| !(is_signed && belongs_to_signature(name(pair), is_azure))) {
        resource.extend(["?", pair]);
    }
    XxHash3_64::oneshot_with_seed(seed, resource.as_bytes())
}

fn belongs_to_signature(name: &str, is_azure: bool) -> bool {
    let is_vendor_detail = |prefix: &&str| {
        name.split_at_checked(prefix.len()).is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(prefix) && is_one_of(rest, &VENDOR_DETAILS)
        })
    };
    is_one_of(name, &SIGNATURES)
        || is_one_of(name, &SIGNATURE_DETAILS)
        || VENDOR_PREFIXES.iter().any(is_vendor_detail)
        || (is_azure && is_one_of(name, &AZURE_DETAILS))
}

fn name(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}

fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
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
