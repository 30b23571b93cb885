//! Where a download's redirects lead, and whether they say that the feed has moved.

use std::borrow::Cow;

use feedmill_model::{Code, Error, MaskedUrl};
use http::StatusCode;
use http::header::{HeaderMap, LOCATION};
use url::Url;

use crate::source::http::is_http;

const MAX_REDIRECTS: usize = 10;

/// The redirects that a download has followed so far.
pub struct Redirects<'a> {
    /// The URL to ask next.
    pub url: Cow<'a, Url>,
    /// Where an unbroken chain of permanent redirects led.
    pub moved_to: Option<MaskedUrl>,
    count: usize,
    are_all_permanent: bool,
}

impl<'a> Redirects<'a> {
    pub fn starting_at(url: Cow<'a, Url>) -> Self {
        Self { url, moved_to: None, count: 0, are_all_permanent: true }
    }

    pub fn is_redirected(&self) -> bool {
        self.count > 0
    }

    /// Moves on to the URL that a redirect names.
    pub fn follow(&mut self, status: StatusCode, headers: &HeaderMap) -> Result<(), Error> {
        let url = location(&self.url, headers).map_err(|cause| refused(cause, status))?;
        self.are_all_permanent &=
            matches!(status, StatusCode::MOVED_PERMANENTLY | StatusCode::PERMANENT_REDIRECT);
        if self.are_all_permanent {
            self.moved_to = Some(url.as_str().into());
        }
        self.url = Cow::Owned(url);
        self.count += 1;
        if self.count > MAX_REDIRECTS {
            return Err(refused(format!("the server still redirects after {MAX_REDIRECTS} hops"), status));
        }
        Ok(())
    }
}

/// The error for a redirect that is not followed.
pub fn refused(cause: String, status: StatusCode) -> Error {
    Error::new(Code::Redirect, cause)
        .hint("open the URL in a browser: it may want a login or a cookie")
        .with_status(status.as_u16())
}

fn location(from: &Url, headers: &HeaderMap) -> Result<Url, String> {
    let value = headers.get(LOCATION).filter(|value| !value.is_empty());
    let value = value.ok_or("the server redirects without saying where to")?;
    // Servers send raw UTF-8 and older encodings here, and expect the same bytes back.
    let text = percent_encoding::percent_encode(value.as_bytes(), percent_encoding::CONTROLS).to_string();
    let mut url = from.join(&text).map_err(|error| format!("the server redirects to a bad URL: {error}"))?;
    if !is_http(&url) {
        return Err(format!("the server redirects to a {}: URL", url.scheme()));
    }
    url.set_fragment(None);
    Ok(url)
}
