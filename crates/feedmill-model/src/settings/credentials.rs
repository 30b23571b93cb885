//! Credentials, which are the secrets that go to a feed's server, and the rule that they stay with its origin.

use url::Url;

use super::secrets::secret::{MaskedUrl, VisitSecrets};
use crate::{Code, Error, Settings};

/// Stands in for a stored credential while a change is tried out. Nobody types this character.
const STORED: &str = "\u{1}";

impl Settings {
    /// Whether these settings have anything that proves to a server who is asking.
    pub fn has_credentials(&self) -> bool {
        self.username.is_some()
            || self.password.is_some()
            || self.oauth2.is_some()
            || self.ssh_key.is_some()
            || self.headers.clone().is_some_and(|mut headers| has_credential(&mut headers))
            || self.body.clone().is_some_and(|mut body| has_credential(&mut body))
    }

    /// These settings without their credentials. Plain headers stay.
    #[must_use]
    pub(crate) fn without_credentials(&self) -> Settings {
        let mut plain =
            Settings { username: None, password: None, oauth2: None, ssh_key: None, ..self.clone() };
        plain.body.take_if(has_credential);
        if let Some(headers) = &mut plain.headers {
            headers.retain_plain();
        }
        plain.headers.take_if(|headers| headers.0.is_empty());
        plain
    }

    /// Applies `change` to these stored settings, unless that would send one of their credentials to another origin.
    pub fn changed_by(
        &self,
        change: impl Fn(&Settings) -> Result<Settings, Error>,
    ) -> Result<Settings, Error> {
        let changed = change(self)?;
        let has_new_endpoint = changed
            .s3_endpoint()
            .is_some_and(|new| is_elsewhere(self.s3_endpoint().unwrap_or(MaskedUrl::EMPTY), new));
        let has_new_url = has_new_endpoint || is_elsewhere(self.url(), changed.url());
        let has_new_token_url = (self.oauth2.as_ref().zip(changed.oauth2.as_ref()))
            .is_some_and(|(old, new)| is_elsewhere(&old.token_url, &new.token_url));
        if !has_new_url && !has_new_token_url {
            return Ok(changed);
        }

        let mut marked = self.clone();
        marked.visit_secrets(|_, value| {
            if let Some(credential) = value.into_credential() {
                *credential = STORED.into();
            }
        });
        let mut tried = change(&marked)?;
        let setting = if has_new_endpoint {
            "endpoint"
        } else if has_new_url {
            "url"
        } else {
            "token_url"
        };
        if !has_new_url {
            tried = Settings { oauth2: tried.oauth2, ..Settings::default() };
        }
        let mut kept = Vec::new();
        tried.visit_secrets(|name, value| {
            kept.extend((value.expose() == STORED).then(|| format!("`{name}`")))
        });
        if kept.is_empty() {
            return Ok(changed);
        }
        let cause =
            format!("`{setting}` moves to another origin, which would get the stored {}", kept.join(", "));
        Err(Error::new(Code::NotAllowed, cause).hint("give each of them again, or remove it"))
    }
}

fn has_credential(value: &mut impl VisitSecrets) -> bool {
    let mut found = false;
    value.visit_secrets("", &mut |_, value| found |= value.into_credential().is_some());
    found
}

/// Whether `new` is a server that may have another owner than `old`. Adding TLS on the default port keeps the owner.
fn is_elsewhere(old: &MaskedUrl, new: &MaskedUrl) -> bool {
    let parse = |url: &MaskedUrl| Url::parse(url.expose()).ok().filter(|_| url.is_remote());
    let Some(new_url) = parse(new) else { return false };
    let Some(old_url) = parse(old) else { return true };
    let schemes = (old_url.scheme(), new_url.scheme());
    let adds_tls = matches!(schemes, ("http", "https") | ("ftp", "ftpes")) && new_url.port().is_none();
    old.host() != new.host() || old_url.port() != new_url.port() || schemes.0 != schemes.1 && !adds_tls
}
