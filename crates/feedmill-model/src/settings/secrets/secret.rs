//! Text that must not be shown. These types are the only definition of what a secret is.
//!
//! Printing one with `{}` or `{:?}` masks it. Serializing one does not, because settings are stored as JSON. If it
//! was written with `${NAME}`, though, only that reference is serialized, so that the variable's value is not stored.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};
use url::{Position, Url};

use super::mask::{MASK, mask_url};
use super::names::is_plain_header;
use super::variables;
use crate::Error;

/// The longest host name that DNS can hold.
pub const MAX_HOST_BYTES: usize = 253;

/// A password, a token or a header's value.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(Text);

/// A URL or a file path. When it is printed, its password, query values and token-like segments are masked.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MaskedUrl(Text);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Text {
    /// Empty while the variables of `template` have not been expanded.
    value: String,
    /// The text as it was written, if that refers to variables.
    template: Option<Box<str>>,
}

impl Text {
    fn expand(&mut self) -> Result<(), Error> {
        if let Some(template) = &self.template {
            self.value = variables::expand_variables(template, variables::from_environment)?;
        }
        Ok(())
    }

    fn set_template(&mut self, template: &str) {
        self.template = (!variables::names(template).is_empty()).then(|| template.into());
    }
}

/// How a [`Text`] is stored.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored<T> {
    Value(T),
    Template { with_variables: T },
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.template {
            Some(template) => Stored::Template { with_variables: &**template },
            None => Stored::Value(&*self.value),
        }
        .serialize(serializer)
    }
}

/// Replaces serde's own error, which would quote a value of the wrong type.
impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(
            match Stored::<String>::deserialize(deserializer)
                .map_err(|_| de::Error::custom("it must be text"))?
            {
                Stored::Value(value) => Text { value, template: None },
                Stored::Template { with_variables } => {
                    Text { value: String::new(), template: Some(with_variables.into()) }
                }
            },
        )
    }
}

impl Secret {
    /// The secret that a stored object stands for, if that is a reference.
    pub(super) fn from_stored_reference(object: &Map<String, Value>) -> Option<Secret> {
        let template = object.get("with_variables")?.as_str().filter(|_| object.len() == 1)?;
        Some(Secret(Text { value: String::new(), template: Some(template.into()) }))
    }
}

impl MaskedUrl {
    pub(crate) const EMPTY: &MaskedUrl = &MaskedUrl(Text { value: String::new(), template: None });

    /// Gives the URL the values of this process's variables, after it has been read from storage.
    pub fn expand_variables(&mut self) -> Result<(), Error> {
        self.0.expand()
    }

    /// This URL, with references in place of the values of the variables that `other` was written with. A redirect
    /// often repeats the token of the URL that it came from.
    #[must_use]
    pub fn with_variables_of(mut self, other: &MaskedUrl) -> MaskedUrl {
        if let (Some(template), None) = (other.template(), self.template()) {
            let concealed =
                variables::conceal(self.expose(), &variables::names(template), &variables::from_environment);
            self.0.set_template(&concealed);
        }
        self
    }

    /// Whether it names a scheme, and so is not a local file.
    pub fn is_remote(&self) -> bool {
        self.expose().contains("://")
    }

    /// Whether it stands for the body that was last uploaded.
    pub fn is_upload(&self) -> bool {
        self.expose().eq_ignore_ascii_case("upload:")
    }

    /// Whether it is a path on this machine, or standard input.
    pub fn is_local(&self) -> bool {
        !self.is_remote() && !self.is_upload()
    }

    /// Whether it names an S3 bucket.
    pub fn is_s3(&self) -> bool {
        self.expose().get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("s3://"))
    }

    /// Whether it is a URL as it is printed, with a mask in place of a secret.
    pub(crate) fn is_masked(&self) -> bool {
        self.is_remote() && self.expose().contains(MASK)
    }

    /// The URL without its credentials and fragment, and with `https` as `http`, so that two spellings of one address
    /// are equal. It is a secret just as the URL is.
    pub fn address(&self) -> Option<String> {
        let url = Url::parse(self.expose().trim()).ok().filter(Url::has_host)?;
        let scheme = if url.scheme() == "https" { "http" } else { url.scheme() };
        Some(format!("{scheme}://{}", &url[Position::BeforeHost..Position::AfterQuery]))
    }

    /// The [`address`](Self::address), the same without its query, and its origin alone.
    pub fn address_prefixes(&self) -> Option<[String; 3]> {
        let address = self.address()?;
        let path = address.split('?').next().unwrap_or_default().to_owned();
        let origin = path.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        Some([address, path, origin])
    }

    /// The longest of the [`address_prefixes`](Self::address_prefixes) that has no variable's value after the host.
    pub fn address_before_variables(&self) -> Option<String> {
        let [address, path, origin] = self.address_prefixes()?;
        let tail = self.template().map(after_authority).unwrap_or_default();
        Some(match tail.find("${") {
            None => address,
            Some(reference) if tail[..reference].contains('?') => path,
            Some(_) => origin,
        })
    }

    /// The host in its one spelling. It is empty for a local file.
    pub fn host(&self) -> String {
        let url = self.is_remote().then(|| Url::parse(self.expose()).ok()).flatten();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default().trim_end_matches('.');
        // A stored URL may have a longer one, which would not fit the database's index.
        host.get(..MAX_HOST_BYTES).unwrap_or(host).to_lowercase()
    }

    /// Whether it has a password before its host.
    pub fn has_password(&self) -> bool {
        Url::parse(self.expose()).is_ok_and(|url| url.password().is_some())
    }
}

/// What a URL's template has after the host and port. That is all of it if a variable gives the scheme too.
fn after_authority(template: &str) -> &str {
    match template.split_once("://").filter(|(scheme, _)| !scheme.contains("${")) {
        Some((_, rest)) => rest.find(['/', '?']).map_or("", |end| &rest[end..]),
        None => template,
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl fmt::Display for MaskedUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(template) = self.template() else { return f.write_str(&mask_url(self.expose())) };
        let Ok(url) = Url::parse(self.expose()) else { return f.write_str(&mask_url(template)) };
        // A host is no secret, since DNS learns it. After it, each variable is masked whatever it looks like.
        let tail = variables::masked(after_authority(template));
        let login = if url.username().is_empty() && url.password().is_none() { "" } else { "***@" };
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        f.write_str(&mask_url(&format!(
            "{}://{login}{authority}/{}",
            url.scheme(),
            tail.trim_start_matches('/')
        )))
    }
}

macro_rules! secret_text {
    ($($type:ident),*) => {$(
        impl $type {
            /// The real text. It may be sent to the server that needs it, but never logged or shown.
            pub fn expose(&self) -> &str {
                &self.0.value
            }

            /// The text as it was written, if that refers to variables.
            pub fn template(&self) -> Option<&str> {
                self.0.template.as_deref()
            }
        }

        impl<T: Into<String>> From<T> for $type {
            fn from(text: T) -> Self {
                $type(Text { value: text.into(), template: None })
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

secret_text!(Secret, MaskedUrl);

/// Request headers by name. Every value counts as a secret, but for those of plain headers such as `Accept`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Headers(pub BTreeMap<String, Secret>);

impl Headers {
    pub(crate) fn retain_plain(&mut self) {
        self.0.retain(|name, value| is_plain_header(name) && value.template().is_none());
    }
}

impl<Name: Into<String>, T: Into<Secret>, const N: usize> From<[(Name, T); N]> for Headers {
    fn from(headers: [(Name, T); N]) -> Self {
        Headers(headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Headers).map_err(|_| de::Error::custom("values must be text"))
    }
}

/// A value in a feed's settings that is a secret or may contain one.
pub enum Sensitive<'a> {
    /// A value that is secret as a whole.
    Secret(&'a mut Secret),
    /// A URL, of which only some pieces are secret.
    Url(&'a mut MaskedUrl),
    /// A value of which only what comes from a variable is secret.
    Text(&'a mut Secret),
}

impl<'a> Sensitive<'a> {
    /// The value, if it is sent to the feed's server and is secret, wholly or in part.
    pub fn into_credential(self) -> Option<&'a mut Secret> {
        match self {
            Sensitive::Secret(secret) => Some(secret),
            Sensitive::Text(text) if text.template().is_some() => Some(text),
            Sensitive::Text(_) | Sensitive::Url(_) => None,
        }
    }

    /// Replaces the value by the form in which it may be shown.
    pub fn mask(self) {
        match self {
            Sensitive::Secret(secret) => *secret = MASK.into(),
            Sensitive::Url(url) => *url = url.to_string().into(),
            Sensitive::Text(text) => {
                if let Some(template) = text.template() {
                    *text = variables::masked(template).into();
                }
            }
        }
    }

    /// The real text.
    pub fn expose(&self) -> &str {
        match self {
            Sensitive::Secret(secret) | Sensitive::Text(secret) => secret.expose(),
            Sensitive::Url(url) => url.expose(),
        }
    }

    /// The text as it was written, if that refers to variables.
    pub fn template(&self) -> Option<&str> {
        match self {
            Sensitive::Secret(secret) | Sensitive::Text(secret) => secret.template(),
            Sensitive::Url(url) => url.template(),
        }
    }

    /// Records how the value was written. If that refers to variables, it is stored in place of the value.
    pub fn set_template(&mut self, template: &str) {
        self.text().set_template(template);
    }

    pub(crate) fn expand_variables(&mut self) -> Result<(), Error> {
        self.text().expand()
    }

    fn text(&mut self) -> &mut Text {
        match self {
            Sensitive::Secret(Secret(text))
            | Sensitive::Text(Secret(text))
            | Sensitive::Url(MaskedUrl(text)) => text,
        }
    }
}

/// The type of every feed setting implements this, so a new setting has to say whether it holds secrets.
pub(crate) trait VisitSecrets {
    /// Calls `visit` with each sensitive value and its name, which for a header is the header's own.
    fn visit_secrets(&mut self, _name: &str, _visit: &mut dyn FnMut(&str, Sensitive<'_>)) {}
}

impl VisitSecrets for Secret {
    fn visit_secrets(&mut self, name: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        visit(name, Sensitive::Secret(self));
    }
}

impl VisitSecrets for MaskedUrl {
    fn visit_secrets(&mut self, name: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        visit(name, Sensitive::Url(self));
    }
}

impl VisitSecrets for Headers {
    fn visit_secrets(&mut self, _: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        for (name, value) in &mut self.0 {
            visit(
                name,
                if is_plain_header(name) { Sensitive::Text(value) } else { Sensitive::Secret(value) },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn printing_masks_and_storing_does_not() {
        let secret = Secret::from("hunter2");
        let url = MaskedUrl::from("https://a.example/f?key=hunter2");
        assert_eq!(format!("{secret} {secret:?} {url:?}"), "*** *** https://a.example/f?key=***");
        assert_eq!(json!([secret, url]), json!(["hunter2", "https://a.example/f?key=hunter2"]));
    }

    #[test]
    fn what_a_variable_gives_is_neither_shown_nor_indexed() {
        for (template, value, shown, indexed) in [
            (
                "https://a.example/${T}/f.csv",
                "https://a.example/word/f.csv",
                "https://a.example/***/f.csv",
                "",
            ),
            ("https://a.example/f?t=${T}", "https://a.example/f?t=word", "https://a.example/f?t=***", "/f"),
            ("https://${T}@a.example/f", "https://word:x@a.example/f", "https://***@a.example/f", "/f"),
            ("${T}", "https://a.example/word.csv", "https://a.example/***", ""),
            ("${T}/f.csv", "https://a.example/word/f.csv", "https://a.example/***/f.csv", ""),
        ] {
            let url = MaskedUrl(Text { value: value.to_owned(), template: Some(template.into()) });
            assert_eq!(url.to_string(), shown);
            assert_eq!(url.address_before_variables().unwrap(), format!("http://a.example{indexed}"));
        }
    }

    #[test]
    fn a_value_of_the_wrong_type_is_not_quoted() {
        let errors = [
            from_value::<Secret>(json!(123456)).unwrap_err(),
            from_value::<MaskedUrl>(json!(123456)).unwrap_err(),
            from_value::<Headers>(json!("Authorization: 123456")).unwrap_err(),
        ];
        assert!(errors.iter().all(|error| !error.to_string().contains("123456")), "{errors:?}");
    }
}
