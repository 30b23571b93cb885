//! One request of a download, and the headers that it may carry.

use bytes::Bytes;
use http::Method;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue};
use url::Url;

use crate::Validators;
use crate::session::CookieJar;
use crate::source::http::{HttpSpec, remove_login, url_login};

/// Two validators, `Accept-Encoding`, and the `Accept`, `User-Agent` and `Host` that the client adds.
const USUAL_HEADERS: usize = 6;

/// The request for a feed's URL, or for one that it has redirected to.
pub struct Hop<'a> {
    pub url: &'a Url,
    pub spec: &'a HttpSpec,
    pub typed: bool,
    /// The value of the header that `oauth2` has given.
    pub token: Option<&'a HeaderValue>,
    pub cookies: &'a CookieJar,
    pub validators: Option<&'a Validators>,
    pub post_data: Option<&'a Bytes>,
}

impl Hop<'_> {
    /// The feed's own `headers` take precedence over the usual ones.
    pub fn request(&self, closes_connection: bool) -> reqwest::Request {
        let mut headers = HeaderMap::with_capacity(USUAL_HEADERS);
        headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("gzip, deflate, br, zstd") });
        if closes_connection {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if self.post_data.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let mut url = self.url.clone();
        // Only a redirect's URL can still hold credentials.
        if let Some(login) = url_login(&url) {
            headers.insert(AUTHORIZATION, login);
            remove_login(&mut url);
        }
        for (name, value) in self.spec.headers_for(&url) {
            headers.insert(name, value.clone());
        }
        if let Some(token) = self.token.filter(|_| self.spec.is_own_origin(&url)) {
            headers.insert(self.spec.options().token_header.clone().unwrap_or(AUTHORIZATION), token.clone());
        }
        self.cookies.write(&url, &mut headers);
        if let Some(validators) = self.validators {
            validators.write(&mut headers);
        }
        let method = if self.post_data.is_some() { Method::POST } else { Method::GET };
        let mut request = reqwest::Request::new(method, url);
        *request.headers_mut() = headers;
        *request.body_mut() = self.post_data.cloned().map(Into::into);
        request
    }
}
