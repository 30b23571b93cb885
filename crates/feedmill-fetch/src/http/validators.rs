//! Reads validators from a reply, and writes them into the next request.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ETAG, HeaderMap, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};

use crate::Validators;

/// Validators are stored with every feed, so an absurd one is not kept.
const MAX_BYTES: usize = 1024;
/// What servers append to the `ETag` of a body that they compress. Apache then does not recognise its own tag, so
/// such a tag is sent both without and with its suffix.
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
            let latin1 = |_| value.as_bytes().iter().copied().map(char::from).collect::<String>().into();
            Some(value.to_str().map_or_else(latin1, Arc::from))
        };
        Self { etag: text(ETAG), last_modified: text(LAST_MODIFIED), issuer: Some(issuer) }
    }

    /// Whether a 304 with these headers leaves the validators as they are.
    fn are_kept_by(&self, headers: &HeaderMap, issuer: u64) -> bool {
        let is_kept = |name, own: &Option<Arc<str>>| {
            let is_own = |value: &HeaderValue| {
                own.as_ref()
                    .is_some_and(|own| value.as_bytes().iter().copied().map(char::from).eq(own.chars()))
            };
            headers.get(name).is_none_or(is_own)
        };
        self.issuer == Some(issuer)
            && is_kept(ETAG, &self.etag)
            && is_kept(LAST_MODIFIED, &self.last_modified)
    }

    /// These validators after a 304, which may update either one.
    pub(crate) fn refreshed(&self, headers: &HeaderMap, issuer: u64) -> Self {
        if self.are_kept_by(headers, issuer) {
            return self.clone();
        }
        let Self { etag, last_modified, issuer } = Self::read(headers, issuer);
        Self {
            issuer,
            etag: etag.or_else(|| self.etag.clone()),
            last_modified: last_modified.or_else(|| self.last_modified.clone()),
        }
    }

    pub(crate) fn write(&self, headers: &mut HeaderMap) {
        let etag = self.etag.as_deref().unwrap_or_default();
        let date = self.last_modified.as_deref().unwrap_or_default();
        // Both values share one buffer, which saves every poll two allocations.
        let mut bytes = Vec::with_capacity(2 * etag.len() + date.len());
        if let Some(start) = CODING_SUFFIXES.iter().find_map(|suffix| etag.strip_suffix(suffix)) {
            push_latin1(&mut bytes, start);
            bytes.extend_from_slice(b"\", ");
        }
        push_latin1(&mut bytes, etag);
        let tags_end = bytes.len();
        push_latin1(&mut bytes, date);
        let mut date = Bytes::from(bytes);
        let tags = date.split_to(tags_end);
        for (name, value) in [(IF_NONE_MATCH, tags), (IF_MODIFIED_SINCE, date)] {
            if !value.is_empty()
                && let Ok(value) = HeaderValue::from_maybe_shared(value)
            {
                headers.insert(name, value);
            }
        }
    }
}

fn push_latin1(bytes: &mut Vec<u8>, text: &str) {
    if text.is_ascii() {
        bytes.extend_from_slice(text.as_bytes());
    } else {
        bytes.extend(text.chars().map(|character| character as u8));
    }
}
