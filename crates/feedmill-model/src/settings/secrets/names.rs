//! What the name of a header, a parameter or a field says about its value.

/// The headers that only say what the client is and wants. Any other may be a credential.
const PLAIN_HEADERS: [&str; 11] = [
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "content-language",
    "content-type",
    "dnt",
    "from",
    "pragma",
    "user-agent",
];

const SECRET_WORDS: &[&str] = &[
    "auth",
    "authorization",
    "credential",
    "credentials",
    "hash",
    "key",
    "pass",
    "passwd",
    "password",
    "pw",
    "pwd",
    "secret",
    "sig",
    "signature",
    "token",
];

/// What may be joined to one of those words with no sign of the joint, as in `apikey`.
const OWNERS: &[&str] =
    &["", "access", "api", "app", "auth", "client", "feed", "license", "secret", "shop", "user"];

/// A name such as `sortKey` or `pageToken` ends like a secret's, but only says how to list the records.
const LISTING_WORDS: [&str; 7] = ["filter", "group", "next", "order", "page", "search", "sort"];

pub fn is_plain_header(name: &str) -> bool {
    PLAIN_HEADERS.iter().any(|plain| plain.eq_ignore_ascii_case(name))
}

/// Whether the name is one such as `api_key`, `accessToken` or `PASSWORD`.
pub fn names_a_secret(name: &str) -> bool {
    let bytes = name.as_bytes();
    let starts_word = |at: &usize| {
        !bytes[at - 1].is_ascii_alphanumeric()
            || bytes[at - 1].is_ascii_lowercase() && bytes[*at].is_ascii_uppercase()
    };
    let start = (1..bytes.len()).rfind(starts_word).unwrap_or(0);
    let name = name.to_ascii_lowercase();
    let last_word = name.get(start..).unwrap_or_default();
    SECRET_WORDS.iter().filter_map(|word| last_word.strip_suffix(word)).any(|owner| OWNERS.contains(&owner))
        && !LISTING_WORDS.iter().any(|word| name.starts_with(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_by_the_last_word_of_its_name() {
        for name in ["api_key", "accessToken", "PASSWORD", "apikey", "X-Auth", "APIKey", "key"] {
            assert!(names_a_secret(name), "{name}");
        }
        for name in ["turkey", "keyword", "sortKey", "pageToken", "author", "compass", "ключ", ""] {
            assert!(!names_a_secret(name), "{name}");
        }
    }
}
