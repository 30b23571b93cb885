//! The settings of a source on an FTP or SFTP server.

#[cfg(feature = "sftp")]
use std::sync::Arc;

use feedmill_model::{Error, FilePattern, Secret, Settings};
use percent_encoding::percent_decode_str;
#[cfg(feature = "sftp")]
use russh::keys::{PrivateKey, decode_secret_key};
use url::Url;

use crate::source::byte_names;

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    Ftp,
    /// FTP that switches to TLS with `AUTH TLS`.
    ExplicitTls,
    /// FTP within TLS from its first byte.
    ImplicitTls,
    Sftp,
}

impl Scheme {
    pub fn of(url: &Url) -> Option<Scheme> {
        match url.scheme() {
            "ftp" => Some(Scheme::Ftp),
            "ftpes" => Some(Scheme::ExplicitTls),
            "ftps" => Some(Scheme::ImplicitTls),
            "sftp" => Some(Scheme::Sftp),
            _ => None,
        }
    }

    fn is_built(self) -> bool {
        match self {
            Scheme::Sftp => cfg!(feature = "sftp"),
            Scheme::Ftp | Scheme::ExplicitTls | Scheme::ImplicitTls => cfg!(feature = "ftp"),
        }
    }

    /// The error for a scheme whose Cargo feature is off.
    pub fn not_built(self) -> Error {
        let feature = if self == Scheme::Sftp { "sftp" } else { "ftp" };
        Error::bad_setting(
            "url",
            &format!("this build of Feedmill has no {}", feature.to_uppercase()),
            format!("use a released package, or build with `--features {feature}`"),
        )
    }
}

#[cfg_attr(
    not(all(feature = "ftp", feature = "sftp")),
    allow(dead_code, reason = "a transport that reads it is left out")
)]
pub struct FileServerSpec {
    pub scheme: Scheme,
    /// The host as that of an HTTP URL, since only there are addresses and international names parsed.
    pub host: Url,
    pub port: u16,
    /// The path as the server takes it. It is empty for the folder that a login starts in.
    pub path: String,
    pub username: Secret,
    pub password: Option<Secret>,
    #[cfg(feature = "sftp")]
    pub ssh_key: Option<Arc<PrivateKey>>,
    pub host_key: Option<String>,
    pub files: Option<FilePattern>,
}

impl FileServerSpec {
    pub fn new(url: &Url, scheme: Scheme, settings: &Settings) -> Result<FileServerSpec, Error> {
        let host = Url::parse(&format!("http://{}", url.host_str().unwrap_or_default())).map_err(|_| {
            Error::bad_setting("url", "it has no usable host", "write it like sftp://host/folder/feed.csv")
        })?;
        crate::net::dns::check_name_length(&host)?;
        if !scheme.is_built() {
            return Err(scheme.not_built());
        }
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        // A file's name may have a question mark.
        let path = percent_decode_str(&url[url::Position::BeforePath..url::Position::AfterQuery]);
        let path = byte_names::from_bytes(&Vec::from_iter(path));
        let path = match scheme {
            Scheme::Sftp => path.strip_prefix("/~/").unwrap_or(if path == "/~" { "" } else { &path }),
            _ => path.strip_prefix('/').unwrap_or(&path),
        };
        let in_url = Some(url.username()).filter(|name| !name.is_empty());
        let username = settings.username.clone().or_else(|| in_url.map(|name| decode(name).into()));
        let password =
            settings.password.clone().or_else(|| url.password().map(|password| decode(password).into()));
        let texts = [
            ("url", Some(path)),
            ("username", username.as_ref().map(Secret::expose)),
            ("password", password.as_ref().map(Secret::expose)),
        ];
        if let Some((name, _)) =
            texts.into_iter().find(|(_, text)| text.is_some_and(|text| text.contains(char::is_control)))
        {
            return Err(Error::bad_setting(name, "it has a control character", "write it on one line"));
        }
        if settings.proxy.is_some() {
            return Err(Error::bad_setting(
                "proxy",
                "FTP and SFTP cannot use one",
                "set it only for HTTP feeds",
            ));
        }
        let is_sftp = scheme == Scheme::Sftp;
        if is_sftp && (username.is_none() || password.is_none() && settings.ssh_key.is_none()) {
            return Err(Error::bad_setting(
                "username",
                "SFTP needs a login",
                "set it, and `password` or `ssh_key`",
            ));
        }
        #[cfg(feature = "sftp")]
        let ssh_key = if is_sftp { ssh_key(settings)? } else { None };
        let host_key = settings.host_key.as_ref().map(|key| key.trim().trim_end_matches('=').to_owned());
        if host_key
            .as_ref()
            .is_some_and(|key| key.strip_prefix("SHA256:").is_none_or(|hash| hash.len() != 43))
        {
            let hint = "give it as `ssh-keygen -lf` prints it, starting with SHA256:";
            return Err(Error::bad_setting("host_key", "it is not a fingerprint", hint));
        }
        let usual_port = match scheme {
            Scheme::Ftp | Scheme::ExplicitTls => 21,
            Scheme::ImplicitTls => 990,
            Scheme::Sftp => 22,
        };
        Ok(FileServerSpec {
            scheme,
            host,
            port: url.port().unwrap_or(usual_port),
            path: path.to_owned(),
            username: username.unwrap_or_else(|| "anonymous".into()),
            password,
            #[cfg(feature = "sftp")]
            ssh_key,
            host_key,
            files: FilePattern::new(settings),
        })
    }

    #[cfg(any(feature = "ftp", feature = "sftp"))]
    pub fn host_name(&self) -> &str {
        self.host.host_str().unwrap_or_default()
    }
}

#[cfg(feature = "sftp")]
fn ssh_key(settings: &Settings) -> Result<Option<Arc<PrivateKey>>, Error> {
    // A key that comes from a variable that only the daemon has is checked there.
    let text = settings.ssh_key.as_ref().filter(|key| key.template().is_none() || !key.expose().is_empty());
    text.map(|key| decode_secret_key(key.expose().trim(), None).map(Arc::new)).transpose().map_err(|_| {
        let hint = "give the text of a private key without a passphrase, from its BEGIN line to its END line";
        Error::bad_setting("ssh_key", "it cannot be read", hint)
    })
}
