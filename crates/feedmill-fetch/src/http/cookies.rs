//! Reads and sends cookies. Each goes back only to the host that set it, whatever `Domain` it names.

use std::time::SystemTime;

use http::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use url::Url;

use crate::session::{Cookie, CookieJar};

/// The least that RFC 6265 asks a client to keep.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

impl CookieJar {
    /// Takes the cookies that a reply from `url` sets or deletes.
    pub fn read(&self, url: &Url, headers: &HeaderMap) {
        let host = url.host_str().unwrap_or_default();
        let lines = headers.get_all(SET_COOKIE).iter().filter(|line| line.len() <= MAX_COOKIE_BYTES);
        for line in lines.filter_map(|line| line.to_str().ok()) {
            let mut pairs = line.split(';').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
            let Some((name, value)) = pairs.next().map(|(name, value)| (name.trim(), value.trim())) else {
                continue;
            };
            let attribute = |wanted: &str| {
                pairs
                    .clone()
                    .find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))
                    .map(|(_, value)| value.trim())
            };
            let has_expired = match attribute("max-age").and_then(|seconds| seconds.parse::<i64>().ok()) {
                Some(seconds) => seconds <= 0,
                None => attribute("expires")
                    .and_then(|date| httpdate::parse_http_date(&date.replace('-', " ")).ok())
                    .is_some_and(|date| date < SystemTime::now()),
            };
            let mut cookies = self.lock();
            cookies.retain(|cookie| (cookie.host.as_str(), cookie.name.as_str()) != (host, name));
            if !has_expired && !name.is_empty() && cookies.len() < MAX_COOKIES {
                let is_secure = attribute("secure").is_some();
                cookies.push(Cookie {
                    host: host.to_owned(),
                    name: name.to_owned(),
                    value: value.to_owned(),
                    is_secure,
                });
            }
        }
    }

    /// Adds the cookies for `url` to a request. They replace those of the same name in the feed's own `Cookie` header.
    pub fn write(&self, url: &Url, headers: &mut HeaderMap) {
        let cookies = self.lock();
        let applies = |cookie: &&Cookie| {
            url.host_str() == Some(&cookie.host) && (!cookie.is_secure || url.scheme() == "https")
        };
        let set: Vec<_> = cookies.iter().filter(applies).collect();
        if set.is_empty() {
            return;
        }
        let fixed = headers
            .get(COOKIE)
            .and_then(|fixed| fixed.to_str().ok())
            .into_iter()
            .flat_map(|all| all.split(';'));
        let fixed =
            fixed.map(str::trim).filter(|pair| set.iter().all(|it| pair.split('=').next() != Some(&it.name)));
        let pairs: Vec<_> = fixed
            .map(str::to_owned)
            .chain(set.iter().map(|it| format!("{}={}", it.name, it.value)))
            .collect();
        if let Ok(mut value) = HeaderValue::try_from(pairs.join("; ")) {
            value.set_sensitive(true);
            headers.insert(COOKIE, value);
        }
    }
}
