//! The parts of a URL's query that only sign it, and so change while its resource stays the same.

/// Query parameters that hold a signature. `token` is not one, because a token often chooses the file.
const SIGNATURES: [&str; 9] = [
    "signature",
    "sig",
    "hmac",
    "x-amz-signature",
    "x-goog-signature",
    "x-oss-signature",
    "hdnts",
    "__token__",
    "token-hash",
];
/// Parameters that say who made a signature and how long it lasts.
const SIGNATURE_DETAILS: [&str; 10] = [
    "expires",
    "expiry",
    "exp",
    "policy",
    "key-pair-id",
    "keyname",
    "awsaccesskeyid",
    "googleaccessid",
    "ossaccesskeyid",
    "token-time",
];
/// The same for S3 and its imitators, whose names follow one of [`VENDOR_PREFIXES`].
const VENDOR_DETAILS: [&str; 6] =
    ["algorithm", "credential", "date", "expires", "signedheaders", "security-token"];
const VENDOR_PREFIXES: [&str; 3] = ["x-amz-", "x-goog-", "x-oss-"];
/// The same for Azure, with the `jwt` that GitHub adds. These names could mean anything elsewhere, so they count
/// only beside Azure's `sig` and `sv`.
const AZURE_DETAILS: [&str; 7] = ["st", "se", "skt", "ske", "skoid", "sktid", "jwt"];

/// The `name=value` pairs of a query without those of its signature. An unknown parameter always stays.
pub fn unsigned_pairs(query: &str) -> impl Iterator<Item = &str> {
    let has = |names: &[&str]| query.split('&').any(|pair| is_one_of(name(pair), names));
    let is_signed = has(&SIGNATURES);
    let is_azure = is_signed && has(&["sig"]) && has(&["sv"]);
    query.split('&').filter(move |pair| !(is_signed && belongs_to_signature(name(pair), is_azure)))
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
