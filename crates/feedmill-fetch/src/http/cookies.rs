//! Reads and sends cookies. Each goes back only to the host that set it, whatever `Domain` it names.

use feedmill_model::Clock;
use http::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use url::Url;

use crate::session::{Cookie, CookieJar};
use crate::time;

/// The least that RFC 6265 asks a client to keep.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

impl CookieJar {
    /// Takes the cookies that a reply from `url` sets or deletes.
    pub fn read(&self, url: &Url, headers: &HeaderMap, clock: Clock) {
        let host = url.host_str().unwrap_or_default();
        let lines = headers.get_all(SET_COOKIE).iter().filter(|line| line.len() <= MAX_COOKIE_BYTES);
        for set in lines.filter_map(|line| cookie::Cookie::parse(line.to_str().ok()?).ok()) {
            let has_expired = match set.max_age() {
                Some(age) => !age.is_positive(),
                None => set.expires_datetime().is_some_and(|date| date < time::now(clock)),
            };
            let mut cookies = self.lock();
            cookies.retain(|cookie| cookie.host != host || cookie.name != set.name());
            if !has_expired && cookies.len() < MAX_COOKIES {
                cookies.push(Cookie {
                    host: host.to_owned(),
                    name: set.name().to_owned(),
                    value: set.value().to_owned(),
                    is_secure: set.secure() == Some(true),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_back_as_it_came_unless_it_has_expired_by_the_programs_clock() {
        let clock = Clock::new(|| "2001-01-01T00:00:00Z".parse().unwrap());
        let lines = [
            "kept=\"a%20b\"; Expires=Tue, 01-Jan-2002 00:00:00 GMT",
            "old=1; expires=Thu, 01-Jan-70 00:00:01 GMT",
            "aged=1; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
            "deleted=1",
            "deleted=; Max-Age=-1",
            "secret=1; Secure",
        ];
        let url = "http://a.example/".parse().unwrap();
        let jar = CookieJar::default();
        jar.read(&url, &lines.iter().map(|line| (SET_COOKIE, line.parse().unwrap())).collect(), clock);
        let mut headers = HeaderMap::new();
        jar.write(&url, &mut headers);
        assert_eq!(headers[COOKIE], "kept=\"a%20b\"; aged=1");
    }
}
