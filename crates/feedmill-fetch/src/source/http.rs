//! The settings of a source at an HTTP URL, and which origin may get its credentials.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use feedmill_model::{Body, Error, MaskedUrl, OAuth2, Secret, Settings, printable};
use http::Uri;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::{ParseError, Url};

use crate::net::dns::check_name_length;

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

pub type Header = (HeaderName, HeaderValue);

pub struct HttpSpec {
    /// The URL without its credentials, so that no redirect can inherit them.
    pub url: Url,
    /// Most feeds have none, and so cost only their URL.
    options: Option<Box<HttpOptions>>,
}

/// Whatever makes a request more than a plain GET.
#[derive(Default, PartialEq)]
pub struct HttpOptions {
    pub proxy: Option<Url>,
    /// The credentials and the feed's `headers`, which go only to the feed's own origin. The last of a name counts.
    private_headers: Vec<Header>,
    /// The `body` setting: the JSON to POST, with its placeholders.
    pub json: Option<Map<String, Value>>,
    /// The form to POST to a token endpoint, whose redirects are not followed.
    pub form: Option<Bytes>,
    pub oauth2: Option<OAuth2>,
    /// The header that `oauth2` names for its token.
    pub token_header: Option<HeaderName>,
    /// The header that `pages` takes the total from.
    pub total_header: Option<String>,
}

static NO_OPTIONS: LazyLock<HttpOptions> = LazyLock::new(HttpOptions::default);

impl HttpSpec {
    pub fn new(
        mut url: Url,
        settings: &Settings,
        mut private_headers: Vec<Header>,
        proxy: Option<Url>,
    ) -> Self {
        if let Some(login) = basic_auth(settings, &url) {
            private_headers.insert(0, (AUTHORIZATION, login));
            remove_login(&mut url);
        }
        let options = HttpOptions {
            proxy,
            private_headers,
            json: settings.body.as_ref().map(Body::expose),
            form: None,
            oauth2: settings.oauth2.clone(),
            token_header: token_header(settings).ok().flatten(),
            total_header: settings.page_rules().and_then(|rules| rules.total_header()).map(str::to_owned),
        };
        Self { url, options: (options != *NO_OPTIONS).then(|| Box::new(options)) }
    }

    /// A request that takes none of a feed's settings.
    pub fn plain(url: Url, headers: Vec<Header>, proxy: Option<Url>) -> Self {
        Self::new(url, &Settings::default(), headers, proxy)
    }

    /// Asks the server not to compress its reply.
    pub fn uncompressed(mut self) -> Self {
        let header = (ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        self.options.get_or_insert_default().private_headers.push(header);
        self
    }

    pub fn with_form(mut self, form: Bytes) -> Self {
        self.options.get_or_insert_default().form = Some(form);
        self
    }

    pub fn options(&self) -> &HttpOptions {
        self.options.as_deref().unwrap_or(&NO_OPTIONS)
    }

    /// The credentials and headers to send to `hop`, which are none unless it is on the feed's own origin.
    pub fn headers_for(&self, hop: &Url) -> &[Header] {
        self.options
            .as_ref()
            .filter(|_| self.is_own_origin(hop))
            .map_or(&[], |options| &options.private_headers)
    }

    /// Whether there are credentials or headers that `hop` does not get.
    pub fn withholds_from(&self, hop: &Url) -> bool {
        let options = self.options();
        (!options.private_headers.is_empty() || options.oauth2.is_some()) && !self.is_own_origin(hop)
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

pub const URL_HINT: &str =
    "give an http(s)://, ftp(s)://, ftpes://, sftp:// or s3:// URL, a file path, or \"upload:\"";

pub fn parse_url(text: &MaskedUrl) -> Result<Url, Error> {
    check_url(text, Url::parse(text.expose()))
}

/// Like [`parse_url`], for a `text` that has been parsed already.
pub fn check_url(text: &MaskedUrl, parsed: Result<Url, ParseError>) -> Result<Url, Error> {
    let wrong = |cause: &str| Error::bad_setting("url", cause, URL_HINT).at(printable(&text.to_string()));
    let mut url = parsed.map_err(|error| wrong(&error.to_string()))?;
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

pub fn parse_proxy(text: &MaskedUrl) -> Result<Url, Error> {
    let is_usable =
        |url: &Url| url.has_host() && (is_http(url) || matches!(url.scheme(), "socks5" | "socks5h"));
    let without_path = |mut url: Url| {
        url.set_path("/");
        url.set_query(None);
        url.set_fragment(None);
        url
    };
    let parsed = Url::parse(text.expose()).ok().filter(is_usable).map(without_path);
    // reqwest would silently do without a proxy whose URL is no `Uri`.
    parsed.filter(|url| Uri::try_from(url.as_str()).is_ok()).ok_or_else(|| {
        let hint =
            "write it like \"http://proxy.example:3128\"; https://, socks5:// and socks5h:// also work";
        Error::bad_setting("proxy", "it is not a proxy URL", hint)
    })
}

pub fn parse_header(name: &str, value: &Secret) -> Result<Header, Error> {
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

pub fn token_header(settings: &Settings) -> Result<Option<HeaderName>, Error> {
    let name = settings.oauth2.as_ref().and_then(|oauth2| oauth2.header.as_ref());
    name.map(|name| parse_header(name, &Secret::default()).map(|(name, _)| name)).transpose().map_err(|_| {
        Error::bad_setting(
            "oauth2",
            "its `header` is no header that can be set",
            "give a name such as X-Api-Token",
        )
    })
}

/// The credentials in a URL, as a header for basic authentication.
pub fn url_login(url: &Url) -> Option<HeaderValue> {
    let has_login = !url.username().is_empty() || url.password().is_some();
    has_login.then(|| basic_auth(&Settings::default(), url)).flatten()
}

pub fn remove_login(url: &mut Url) {
    // These fail only for a URL without a host.
    let _ = url.set_username("");
    let _ = url.set_password(None);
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
