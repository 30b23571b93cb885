//! What lets a server answer "not modified".

use reqwest::header::{ETAG, HeaderMap, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};

/// Validators are stored with every feed, so an absurd one is not kept.
const MAX_BYTES: usize = 1024;

/// The headers that make a request conditional. Each holds the header's bytes as Latin-1 characters, so that
/// whatever a server sends goes back verbatim.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Validators {
    /// The `ETag`, which is sent back as `If-None-Match`.
    pub etag: Option<String>,
    /// The `Last-Modified` date, which is sent back as `If-Modified-Since`.
    pub last_modified: Option<String>,
    /// A hash that identifies the resource that issued them, so that they are sent to no other.
    pub issuer: Option<u64>,
}

impl Validators {
    /// Whether a request with these validators is unconditional.
    pub fn is_empty(&self) -> bool {
        self.etag.is_none() && self.last_modified.is_none()
    }

    pub(crate) fn read(headers: &HeaderMap) -> Self {
        let text = |name| {
            let value = headers.get(name).filter(|value| (1..=MAX_BYTES).contains(&value.len()))?;
            Some(value.as_bytes().iter().copied().map(char::from).collect())
        };
        Self { etag: text(ETAG), last_modified: text(LAST_MODIFIED), issuer: None }
    }

    /// These validators after a 304, which may update either one.
    pub(crate) fn refreshed(&self, headers: &HeaderMap) -> Self {
        let Self { etag, last_modified, issuer } = Self::read(headers);
        Self {
            issuer,
            etag: etag.or_else(|| self.etag.clone()),
            last_modified: last_modified.or_else(|| self.last_modified.clone()),
        }
    }

    pub(crate) fn write(&self, headers: &mut HeaderMap) {
        for (name, text) in [(IF_NONE_MATCH, &self.etag), (IF_MODIFIED_SINCE, &self.last_modified)] {
            let value = |text: &String| match text.is_ascii() {
                true => HeaderValue::from_str(text),
                false => HeaderValue::try_from(text.chars().map(|c| c as u8).collect::<Vec<u8>>()),
            };
            if let Some(Ok(value)) = text.as_ref().map(value) {
                headers.insert(name, value);
            }
        }
    }
}
