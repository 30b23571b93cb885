//! Where a feed is and how to ask for it: its request settings, resolved and checked.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use feedmill_model::{Body, Error, FilePattern, MaskedUrl, OAuth2, Secret, Settings, printable};
use http::header::{
    ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue,
};
use hyper::body::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::Url;

use crate::net::dns::check_name_length;
use crate::source::file_server::{FileServerSpec, Scheme};

/// The largest reply of a token endpoint.
const MAX_TOKEN_REPLY_BYTES: u64 = 64 << 10;

/// Headers that would make a reply partial, empty or wrongly framed.
const RESERVED_HEADERS: [&str; 8] = [
    "connection",
    "content-length",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "range",
    "transfer-encoding",
    "upgrade",
];

/// A feed's source and request settings, ready for a transport to use.
pub struct SourceSpec {
    /// The URL as it was set, a file's path, or `-` for standard input.
    pub url: MaskedUrl,
    /// The deadline for the whole download.
    pub timeout: Duration,
    /// The largest body, in bytes.
    pub max_size: u64,
    /// The sources of `more_urls`.
    pub more: Vec<SourceSpec>,
    pub(crate) protocol: Protocol,
}

/// Which transport reaches a source, with the settings that only it uses.
pub enum Protocol {
    Http(Box<HttpSpec>),
    FileServer(Box<FileServerSpec>),
    /// The pattern is for a folder.
    Local(Option<FilePattern>),
}

pub struct HttpSpec {
    /// The URL without its credentials, so that no redirect can inherit them.
    pub url: Url,
    pub proxy: Option<Url>,
    /// The credentials and the feed's `headers`, which go only to the feed's own origin.
    private_headers: HeaderMap,
    /// The JSON to POST, with its placeholders.
    pub body: Option<Map<String, Value>>,
    /// The form to POST to a token endpoint, whose redirects are not followed.
    pub form: Option<Bytes>,
    pub oauth2: Option<OAuth2>,
    /// The header that `pages` takes the total from.
    pub total_header: Option<String>,
}

impl SourceSpec {
    /// Resolves the request settings, or returns every error in them. It does no I/O.
    pub fn resolve(settings: &Settings) -> Result<SourceSpec, Vec<Error>> {
        let mut source = SourceSpec::resolve_one(settings)?;
        for url in settings.more_urls.iter().flat_map(|urls| &urls.0) {
            let in_list =
                |error: Error| Error { message: error.message.replacen("`url`", "`more_urls`", 1), ..error };
            let more = SourceSpec::resolve_one(&for_other_url(settings, url));
            source.more.push(more.map_err(|errors| errors.into_iter().map(in_list).collect::<Vec<_>>())?);
        }
        Ok(source)
    }

    /// Whether a download needs a [`Session`](crate::Session) even if it is the only one of its scan.
    pub fn needs_session(&self) -> bool {
        matches!(self.protocol, Protocol::FileServer(_) | Protocol::Local(Some(_)))
    }

    /// The endpoint that issues the tokens for `feed`, as a source that is asked with this `form`.
    pub(crate) fn token_endpoint(
        feed: &SourceSpec,
        url: &MaskedUrl,
        form: String,
        basic: Option<String>,
    ) -> Result<SourceSpec, Error> {
        let proxy = if let Protocol::Http(spec) = &feed.protocol { spec.proxy.clone() } else { None };
        let fixed = [
            (ACCEPT, "application/json"),
            (ACCEPT_ENCODING, "identity"),
            (CONTENT_TYPE, "application/x-www-form-urlencoded"),
        ];
        let mut headers: Vec<_> =
            fixed.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        headers.extend(basic.map(|basic| header(AUTHORIZATION.as_str(), &basic.into())).transpose()?);
        let spec = HttpSpec {
            form: Some(form.into()),
            ..HttpSpec::new(parse_url(url)?, &Settings::default(), headers, proxy)
        };
        let protocol = Protocol::Http(Box::new(spec));
        let timeout = feed.timeout;
        Ok(SourceSpec {
            url: url.clone(),
            timeout,
            max_size: MAX_TOKEN_REPLY_BYTES,
            more: Vec::new(),
            protocol,
        })
    }

    fn resolve_one(settings: &Settings) -> Result<SourceSpec, Vec<Error>> {
        let url = settings.url();
        let mut errors = Vec::new();
        if url.expose().is_empty() {
            errors.push(Error::bad_setting("url", "it is missing", URL_HINT));
        }
        let parsed = url.is_remote().then(|| Url::parse(url.expose()).ok()).flatten();
        let remote = parsed.and_then(|url| Some(FileServerSpec::new(&url, Scheme::of(&url)?, settings)));
        let http_url = (url.is_remote() && remote.is_none()).then(|| parse_url(url));
        errors.extend(check_http_settings(settings, http_url.is_some()).err());
        let remote = remote.and_then(|spec| spec.map_err(|error| errors.push(error)).ok());
        let http_url = http_url.and_then(|parsed| parsed.map_err(|error| errors.push(error)).ok());
        let headers = settings.headers.iter().flat_map(|headers| &headers.0);
        let headers =
            headers.filter_map(|(name, value)| header(name, value).map_err(|error| errors.push(error)).ok());
        let headers: Vec<_> = headers.collect();
        let proxy = settings
            .proxy
            .as_ref()
            .and_then(|proxy| parse_proxy(proxy).map_err(|error| errors.push(error)).ok());
        if remote.is_none() && settings.username.as_ref().is_some_and(|name| name.expose().contains(':')) {
            let cause = "basic authentication cannot send a colon in it";
            errors.push(Error::bad_setting("username", cause, "set `password` apart"));
        }
        if settings.timeout().is_zero() {
            errors.push(Error::bad_setting(
                "timeout",
                "no download is that fast",
                "set a time such as \"15m\"",
            ));
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        let protocol = match (http_url, remote) {
            (Some(url), _) => Protocol::Http(Box::new(HttpSpec::new(url, settings, headers, proxy))),
            (None, Some(spec)) => Protocol::FileServer(Box::new(spec)),
            (None, None) => Protocol::Local(FilePattern::new(settings)),
        };
        Ok(SourceSpec {
            url: url.clone(),
            timeout: settings.timeout(),
            max_size: settings.max_size(),
            more: Vec::new(),
            protocol,
        })
    }
}

/// The settings for one of `more_urls`. It gets the feed's credentials only if it is on the origin of `url`.
fn for_other_url(settings: &Settings, url: &MaskedUrl) -> Settings {
    let other = Settings { url: Some(url.clone()), more_urls: None, ..settings.clone() };
    let origin = |url: &Url| {
        (url.scheme().to_owned(), url.host_str().map(str::to_lowercase), url.port_or_known_default())
    };
    match [settings.url(), url].map(|url| Url::parse(url.expose())) {
        [Ok(own), Ok(url)] if origin(&own) == origin(&url) => {
            let inherited = |text: &str| {
                let is_wanted = !text.is_empty() && url.username().is_empty();
                is_wanted.then(|| percent_decode_str(text).decode_utf8_lossy().into())
            };
            let username = other.username.clone().or_else(|| inherited(own.username()));
            let password = other.password.clone().or_else(|| inherited(own.password().unwrap_or_default()));
            Settings { username, password, ..other }
        }
        _ => Settings {
            headers: None,
            username: None,
            password: None,
            oauth2: None,
            ssh_key: None,
            host_key: None,
            body: None,
            ..other
        },
    }
}

fn check_http_settings(settings: &Settings, is_http: bool) -> Result<(), Error> {
    let set = [("pages", settings.page_rules().is_some()), ("body", settings.body.is_some())];
    if let Some((name, _)) = set.into_iter().find(|(_, is_set)| *is_set && !is_http) {
        return Err(Error::bad_setting(
            name,
            "only an HTTP source can have it",
            "leave it out, or use `files` or `more_urls`",
        ));
    }
    if settings
        .oauth2
        .as_ref()
        .is_some_and(|oauth2| oauth2.token_url.template().is_none() && parse_url(&oauth2.token_url).is_err())
    {
        return Err(Error::bad_setting(
            "oauth2",
            "`token_url` is not an HTTP URL",
            "give the token endpoint's whole URL",
        ));
    }
    crate::source::placeholders::check(settings)
}

impl HttpSpec {
    fn new(
        mut url: Url,
        settings: &Settings,
        headers: Vec<(HeaderName, HeaderValue)>,
        proxy: Option<Url>,
    ) -> Self {
        let mut private_headers = HeaderMap::new();
        if let Some(login) = basic_auth(settings, &url) {
            private_headers.insert(AUTHORIZATION, login);
            // These fail only for a URL without a host.
            let _ = (url.set_username(""), url.set_password(None));
        }
        for (name, value) in headers {
            private_headers.insert(name, value);
        }
        let total_header = settings.page_rules().and_then(|rules| rules.total_header()).map(str::to_owned);
        let body = settings.body.as_ref().map(Body::expose);
        let oauth2 = settings.oauth2.clone();
        Self { url, proxy, private_headers, body, form: None, oauth2, total_header }
    }

    /// The credentials and headers to send to `hop`, which are none unless it is on the feed's own origin.
    pub fn headers_for(&self, hop: &Url) -> HeaderMap {
        if self.is_own_origin(hop) { self.private_headers.clone() } else { HeaderMap::new() }
    }

    /// Whether there are credentials or headers that `hop` does not get.
    pub fn withholds_from(&self, hop: &Url) -> bool {
        (!self.private_headers.is_empty() || self.oauth2.is_some()) && !self.is_own_origin(hop)
    }

    /// A redirect from http to https on the default ports counts as the same origin, since the owner is the
    /// same.
    pub fn is_own_origin(&self, hop: &Url) -> bool {
        let is_upgrade = hop.scheme() == "https" && hop.port().is_none();
        hop.host() == self.url.host()
            && hop.port() == self.url.port()
            && (hop.scheme() == self.url.scheme() || is_upgrade)
    }
}

const URL_HINT: &str = "give an http(s)://, ftp://, ftpes://, ftps:// or sftp:// URL, or a file path";

pub fn parse_url(text: &MaskedUrl) -> Result<Url, Error> {
    let wrong = |cause: &str| Error::bad_setting("url", cause, URL_HINT).at(printable(&text.to_string()));
    let mut url = Url::parse(text.expose()).map_err(|error| wrong(&error.to_string()))?;
    if !is_http(&url) {
        return Err(wrong(&format!("{}:// is not supported", url.scheme())));
    }
    check_name_length(&url)?;
    url.set_fragment(None);
    Ok(url)
}

pub fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn parse_proxy(text: &MaskedUrl) -> Result<Url, Error> {
    let is_usable =
        |url: &Url| url.has_host() && (is_http(url) || matches!(url.scheme(), "socks5" | "socks5h"));
    Url::parse(text.expose()).ok().filter(is_usable).ok_or_else(|| {
        let hint =
            "write it like \"http://proxy.example:3128\"; https://, socks5:// and socks5h:// also work";
        Error::bad_setting("proxy", "it is not a proxy URL", hint)
    })
}

fn header(name: &str, value: &Secret) -> Result<(HeaderName, HeaderValue), Error> {
    let name = HeaderName::try_from(name).map_err(|_| {
        // Whatever follows a colon or a space is likely to be a value, and so a secret.
        let shown = name.split([':', ' ', '=']).next().unwrap_or_default();
        let cause = format!("the name that starts with {shown:?} is not a header name");
        Error::bad_setting(
            "headers",
            &cause,
            "a name has only letters, digits and hyphens, such as X-Api-Key",
        )
    })?;
    if RESERVED_HEADERS.contains(&name.as_str()) {
        return Err(Error::bad_setting(
            "headers",
            &format!("`{name}` cannot be set"),
            "remove it: Feedmill manages that header",
        ));
    }
    let mut value = HeaderValue::try_from(value.expose().trim()).map_err(|_| {
        Error::bad_setting(
            "headers",
            &format!("the value of `{name}` holds a control character"),
            "write it on one line",
        )
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// The credentials in a URL, as a header for basic authentication.
pub fn url_login(url: &Url) -> Option<HeaderValue> {
    let has_login = !url.username().is_empty() || url.password().is_some();
    has_login.then(|| basic_auth(&Settings::default(), url)).flatten()
}

/// The `Authorization` header. `username` and `password` each take precedence over their part of the URL.
fn basic_auth(settings: &Settings, url: &Url) -> Option<HeaderValue> {
    let part = |setting: &Option<Secret>, in_url: &str| match setting {
        Some(text) => text.expose().as_bytes().to_vec(),
        None => percent_decode_str(in_url).collect(),
    };
    let parts = [
        part(&settings.username, url.username()),
        part(&settings.password, url.password().unwrap_or_default()),
    ];
    if parts.iter().all(Vec::is_empty) && url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let mut value =
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(parts.join(&b':')))).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(settings: &Settings) -> Vec<Error> {
        SourceSpec::resolve(settings).err().unwrap_or_default()
    }

    fn feed(url: &str) -> Settings {
        Settings { url: Some(url.into()), ..Settings::default() }
    }

    #[test]
    fn credentials_stay_with_their_origin() {
        for (url, hop, sent) in [
            ("http://u:p@a.example/f", "http://a.example:80/g", true),
            ("http://u:p@a.example/f", "https://a.example/f", true),
            ("https://u:p@a.example/f", "http://a.example/f", false),
            ("https://u:p@a.example/f", "https://a.example:8443/f", false),
            ("http://u:p@a.example:8080/f", "https://a.example/f", false),
            ("https://u:p@a.example/f", "https://www.a.example/f", false),
        ] {
            let Protocol::Http(target) = SourceSpec::resolve(&feed(url)).unwrap().protocol else { panic!() };
            assert_eq!(!target.headers_for(&hop.parse().unwrap()).is_empty(), sent, "{url} to {hop}");
        }
    }

    #[test]
    fn a_host_has_one_spelling() {
        let urls = ["https://u:p@Shop.Example.:8443/f", "http://[::1]/", "feeds/a.xml", "c:a.xml", "-"];
        assert_eq!(urls.map(|url| MaskedUrl::from(url).host()), ["shop.example", "[::1]", "", "", ""]);
    }

    #[test]
    fn every_error_is_reported_and_no_secret_is() {
        let headers =
            [("Authorization: SECRET", ""), ("Range", "bytes=0-9"), ("X-Key", "SECRET\nb"), ("X-Ok", "1")];
        let settings = Settings {
            headers: Some(headers.into()),
            proxy: Some("ann:SECRET@proxy.example:3128".into()),
            username: Some("ann:SECRET".into()),
            ..feed("gopher://ann:SECRET@a.example/f")
        };
        let errors = check(&settings);
        assert_eq!(errors.len(), 6, "{errors:#?}");
        assert!(!format!("{errors:?}").contains("SECRET"));
        assert_eq!(
            ["", "http://", "a.xml", "-", "HTTPS://a.example"].map(|url| check(&feed(url)).len()),
            [1, 1, 0, 0, 0]
        );
    }
}
