//! Text that must not be shown. These types are the only definition of what a secret is.
//!
//! Printing one with `{}` or `{:?}` masks it. Serializing one does not, because settings are stored as JSON. If it
//! was written with `${NAME}`, though, only that reference is serialized, so that the variable's value is not stored.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use url::Url;

use crate::mask::{MASK, is_token_like, mask_url};
use crate::{Error, variables};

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

    /// Whether it is a URL as it is printed, with a mask in place of a secret.
    pub(crate) fn is_masked(&self) -> bool {
        self.is_remote()
            && self.expose().split(['/', ':', '@', '?', '&', '=', '.']).any(|piece| piece == MASK)
    }

    /// The URL without its credentials and fragment, and with `https` as `http`, so that two spellings of one address
    /// are equal. It is a secret just as the URL is.
    pub fn address(&self) -> Option<String> {
        let url = Url::parse(self.expose().trim()).ok().filter(Url::has_host)?;
        let scheme = if url.scheme() == "https" { "http" } else { url.scheme() };
        Some(format!("{scheme}://{}", &url[url::Position::BeforeHost..url::Position::AfterQuery]))
    }

    /// Whether it has a password before its host.
    pub fn has_password(&self) -> bool {
        Url::parse(self.expose()).is_ok_and(|url| url.password().is_some())
    }

    /// The pieces of the URL that printing it would mask.
    fn secret_pieces(&self) -> Vec<String> {
        let Ok(url) = Url::parse(self.expose()) else { return Vec::new() };
        let mut pieces = vec![url.password().unwrap_or(url.username()).to_owned()];
        let values = url.query_pairs().map(|(name, value)| if value.is_empty() { name } else { value });
        pieces.extend(values.map(String::from));
        pieces.extend(url.path().split(['/', '.']).filter(|piece| is_token_like(piece)).map(String::from));
        pieces
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl fmt::Display for MaskedUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&mask_url(self.template().filter(|_| self.expose().is_empty()).unwrap_or(self.expose())))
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

/// Request headers by name. Every value counts as a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Headers(pub BTreeMap<String, Secret>);

impl<Name: Into<String>, Value: Into<Secret>, const N: usize> From<[(Name, Value); N]> for Headers {
    fn from(headers: [(Name, Value); N]) -> Self {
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
}

impl Sensitive<'_> {
    /// The real text.
    pub fn expose(&self) -> &str {
        match self {
            Sensitive::Secret(secret) => secret.expose(),
            Sensitive::Url(url) => url.expose(),
        }
    }

    /// The text as it was written, if that refers to variables.
    pub fn template(&self) -> Option<&str> {
        match self {
            Sensitive::Secret(secret) => secret.template(),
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
            Sensitive::Secret(Secret(text)) | Sensitive::Url(MaskedUrl(text)) => text,
        }
    }

    /// The pieces that a server might repeat in its reply.
    pub(crate) fn secret_pieces(&self) -> Vec<String> {
        match self {
            Sensitive::Secret(Secret(Text { value: text, .. })) => {
                [text.as_str()].into_iter().chain(text.split_whitespace()).map(String::from).collect()
            }
            Sensitive::Url(url) => url.secret_pieces(),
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
        self.0.iter_mut().for_each(|(name, value)| value.visit_secrets(name, visit));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn printing_masks_and_storing_does_not() {
        let (secret, url) = (Secret::from("hunter2"), MaskedUrl::from("https://a.example/f?key=hunter2"));
        assert_eq!(format!("{secret} {secret:?} {url:?}"), "*** *** https://a.example/f?key=***");
        assert_eq!(json!([secret, url]), json!(["hunter2", "https://a.example/f?key=hunter2"]));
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
