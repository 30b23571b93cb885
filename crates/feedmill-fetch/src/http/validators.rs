//! Reads validators from a reply, and writes them into the next request.

use http::header::{ETAG, HeaderMap, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};

use crate::Validators;

/// Validators are stored with every feed, so an absurd one is not kept.
const MAX_BYTES: usize = 1024;
/// What servers append to the `ETag` of a body that they compress. Apache then does not recognise its own tag.
const CODING_SUFFIXES: [&str; 4] = ["-gzip\"", "-br\"", "-deflate\"", "-zstd\""];

impl Validators {
    /// Whether these validators may be sent to the resource `issuer`. Those that were stored without an issuer may
    /// have come from anywhere that a redirect led, so they go only to a hop that no redirect has led to.
    pub(crate) fn apply_to(&self, issuer: u64, is_redirected: bool) -> bool {
        !self.is_empty() && self.issuer.map_or(!is_redirected, |own| own == issuer)
    }

    pub(crate) fn read(headers: &HeaderMap, issuer: u64) -> Self {
        let text = |name| {
            let value = headers.get(name).filter(|value| (1..=MAX_BYTES).contains(&value.len()))?;
            Some(value.as_bytes().iter().copied().map(char::from).collect())
        };
        Self { etag: text(ETAG), last_modified: text(LAST_MODIFIED), issuer: Some(issuer) }
    }

    /// These validators after a 304, which may update either one.
    pub(crate) fn refreshed(&self, headers: &HeaderMap, issuer: u64) -> Self {
        let Self { etag, last_modified, issuer } = Self::read(headers, issuer);
        Self {
            issuer,
            etag: etag.or_else(|| self.etag.clone()),
            last_modified: last_modified.or_else(|| self.last_modified.clone()),
        }
    }

    pub(crate) fn write(&self, headers: &mut HeaderMap) {
        let both_tags = self.etag.as_deref().and_then(in_both_forms);
        let tags = both_tags.as_ref().or(self.etag.as_ref());
        for (name, text) in [(IF_NONE_MATCH, tags), (IF_MODIFIED_SINCE, self.last_modified.as_ref())] {
            let value = |text: &String| match text.is_ascii() {
                true => HeaderValue::from_str(text),
                false => HeaderValue::try_from(text.chars().map(|c| c as u8).collect::<Vec<u8>>()),
            };
            if let Some(Ok(value)) = text.map(value) {
                headers.insert(name, value);
            }
        }
    }
}

/// A tag that ends in a content coding, as a list of it without and with that suffix.
fn in_both_forms(etag: &str) -> Option<String> {
    let start = CODING_SUFFIXES.iter().find_map(|suffix| etag.strip_suffix(suffix))?;
    Some(format!("{start}\", {etag}"))
}
