//! Where a feed is and how to ask for it: its request settings, resolved and checked.

use std::time::Duration;

use feedmill_model::{Error, FilePattern, MaskedUrl, Settings};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::source::file_server::{FileServerSpec, Scheme};
use crate::source::http::{
    HttpSpec, URL_HINT, check_url, parse_header, parse_proxy, parse_url, token_header,
};
use crate::source::placeholders;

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
    Http(HttpSpec),
    FileServer(Box<FileServerSpec>),
    /// The pattern is for a folder.
    Local(Option<FilePattern>),
    #[cfg(feature = "s3")]
    S3(Box<super::s3::S3Spec>),
    /// The caller has the body.
    Upload,
}

impl SourceSpec {
    /// Resolves the request settings, or returns every error in them. It does no I/O.
    pub fn resolve(settings: &Settings) -> Result<SourceSpec, Vec<Error>> {
        let mut source = SourceSpec::resolve_one(settings)?;
        if settings.urls().count() > 1 && settings.urls().any(MaskedUrl::is_upload) {
            let hint = "upload a zip of the files and set `files`, or add the others as supplements";
            return Err(vec![Error::bad_setting("more_urls", "an upload is one file", hint)]);
        }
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
        !matches!(self.protocol, Protocol::Http(_) | Protocol::Local(None) | Protocol::Upload)
    }

    /// A request that is made for a feed's sake, to a URL that is not the feed's.
    pub(crate) fn of_request(spec: HttpSpec, timeout: Duration, max_size: u64) -> SourceSpec {
        SourceSpec {
            url: spec.url.as_str().into(),
            timeout,
            max_size,
            more: Vec::new(),
            protocol: Protocol::Http(spec),
        }
    }

    fn resolve_one(settings: &Settings) -> Result<SourceSpec, Vec<Error>> {
        let url = settings.url();
        let mut errors = Vec::new();
        if url.expose().is_empty() {
            errors.push(Error::bad_setting("url", "it is missing", URL_HINT));
        }
        let parsed = (url.is_remote() && !url.is_s3()).then(|| Url::parse(url.expose()));
        let server = parsed
            .iter()
            .flatten()
            .find_map(|url| Some(FileServerSpec::new(url, Scheme::of(url)?, settings)));
        let http_url = parsed.filter(|_| server.is_none()).map(|parsed| check_url(url, parsed));
        errors.extend(check_http_settings(settings, http_url.is_some()).err());
        let server = server.and_then(|spec| spec.map_err(|error| errors.push(error)).ok());
        let http_url = http_url.and_then(|parsed| parsed.map_err(|error| errors.push(error)).ok());
        let headers = settings.headers.iter().flat_map(|headers| &headers.0);
        let headers = headers
            .filter_map(|(name, value)| parse_header(name, value).map_err(|error| errors.push(error)).ok());
        let headers: Vec<_> = headers.collect();
        let proxy = settings
            .proxy
            .as_ref()
            .and_then(|proxy| parse_proxy(proxy).map_err(|error| errors.push(error)).ok());
        if server.is_none()
            && !url.is_s3()
            && settings.username.as_ref().is_some_and(|name| name.expose().contains(':'))
        {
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
        let protocol = match (http_url, server) {
            (Some(url), _) => Protocol::Http(HttpSpec::new(url, settings, headers, proxy)),
            (None, Some(spec)) => Protocol::FileServer(Box::new(spec)),
            (None, None) if url.is_s3() => s3_protocol(settings, proxy).map_err(|error| vec![error])?,
            (None, None) if url.is_upload() => Protocol::Upload,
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

#[cfg(feature = "s3")]
fn s3_protocol(settings: &Settings, proxy: Option<Url>) -> Result<Protocol, Error> {
    super::s3::S3Spec::new(settings, proxy).map(|spec| Protocol::S3(Box::new(spec)))
}

#[cfg(not(feature = "s3"))]
fn s3_protocol(_: &Settings, _: Option<Url>) -> Result<Protocol, Error> {
    let hint = "use a released package, or build with `--features s3`";
    Err(Error::bad_setting("url", "this build of Feedmill has no S3", hint))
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
    token_header(settings)?;
    placeholders::check(settings)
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
    fn a_proxy_that_the_client_would_ignore_is_refused() {
        let errors =
            |proxy: &str| check(&Settings { proxy: Some(proxy.into()), ..feed("http://a.example/f") }).len();
        assert_eq!(
            ["http://u:p^@p.example/`", "socks5://[::1]", "http://{p}.example"].map(errors),
            [0, 0, 1]
        );
    }

    #[test]
    fn a_protocol_that_is_left_out_of_the_build_is_refused_with_the_name_of_its_feature() {
        for (url, feature, is_built) in [
            ("ftpes://a.example/f", "`--features ftp`", cfg!(feature = "ftp")),
            ("s3://bucket/f", "`--features s3`", cfg!(feature = "s3")),
            ("sftp://u:p@a.example/f", "`--features sftp`", cfg!(feature = "sftp")),
        ] {
            let errors = check(&feed(url));
            assert_eq!(errors.len(), usize::from(!is_built), "{errors:?}");
            assert!(errors.iter().all(|error| error.hint.as_ref().unwrap().contains(feature)), "{errors:?}");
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
