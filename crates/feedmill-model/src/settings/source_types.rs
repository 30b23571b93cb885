//! The types of the settings for sources that have several parts, or need a token.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::secrets::VisitSecrets;
use crate::{MaskedUrl, Secret, Sensitive};

/// The `pages` setting.
#[derive(Clone, Debug, PartialEq)]
pub enum Pages {
    /// The reply is the whole feed.
    None,
    /// The feed has pages. With no option set, they are found by their conventional links.
    Some(Box<PageRules>),
}

/// How the next page is found, and when the last one has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageRules {
    /// The path of the next page's URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// The path of the next page's cursor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    /// The query parameter that takes the cursor, or the page's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param: Option<String>,
    /// The path of a boolean that says whether another page follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
    /// The first page's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<u32>,
    /// How much the number grows from page to page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// The path of the number of records on all pages, `header:NAME`, or `none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<String>,
}

impl PageRules {
    /// Whether the pages are asked for by their numbers.
    pub fn counts(&self) -> bool {
        self.cursor.is_none() && (self.param.is_some() || self.start.is_some() || self.step.is_some())
    }

    /// Whether the pages are found by their conventional links.
    pub fn is_auto(&self) -> bool {
        self.next.is_none() && self.cursor.is_none() && !self.counts()
    }

    /// Whether the totals that the pages state are not to be believed.
    pub fn ignores_total(&self) -> bool {
        self.total.as_deref() == Some("none")
    }

    /// The name of the header that has the total, if one does.
    pub fn total_header(&self) -> Option<&str> {
        self.total.as_ref()?.strip_prefix("header:").map(str::trim)
    }
}

impl Serialize for Pages {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Pages::None => "none".serialize(serializer),
            Pages::Some(rules) if **rules == PageRules::default() => "auto".serialize(serializer),
            Pages::Some(rules) => rules.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Pages {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            word if word == "none" => Ok(Pages::None),
            word if word == "auto" => Ok(Pages::Some(Box::default())),
            table @ Value::Object(_) => {
                serde_json::from_value(table).map(Pages::Some).map_err(de::Error::custom)
            }
            _ => {
                Err(de::Error::custom("expected \"auto\", \"none\" or a table such as { param = \"page\" }"))
            }
        }
    }
}

/// A list of sources, which may be written as one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Urls(pub Vec<MaskedUrl>);

impl<'de> Deserialize<'de> for Urls {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let urls = match Value::deserialize(deserializer)? {
            Value::Array(urls) => urls,
            url => vec![url],
        };
        urls.into_iter()
            .map(serde_json::from_value)
            .collect::<Result<_, _>>()
            .map(Urls)
            .map_err(de::Error::custom)
    }
}

/// The `s3` setting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct S3 {
    /// The bucket's region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The URL of another provider than Amazon.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<MaskedUrl>,
    /// Whether the feed may use the machine's own credentials. It follows from who wrote the feed, and is never stored.
    #[serde(skip)]
    pub is_trusted: bool,
}

impl VisitSecrets for S3 {
    fn visit_secrets(&mut self, _: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        self.endpoint.iter_mut().for_each(|endpoint| endpoint.visit_secrets("endpoint", visit));
    }
}

/// OAuth 2 client credentials.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, remote = "Self")]
pub struct OAuth2 {
    /// Where tokens are issued.
    pub token_url: MaskedUrl,
    /// The client's id.
    pub client_id: Secret,
    /// The client's secret.
    pub client_secret: Secret,
    /// The scopes to ask for, separated by spaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Secret>,
    /// The header that takes the bare token, in place of `Authorization: Bearer`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Further fields of the form that asks for a token, such as `audience`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, Secret>,
}

impl Serialize for OAuth2 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        OAuth2::serialize(self, serializer)
    }
}

/// Replaces serde's own error for what is not a table, which would quote it.
impl<'de> Deserialize<'de> for OAuth2 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            table @ Value::Object(_) => OAuth2::deserialize(table).map_err(de::Error::custom),
            _ => Err(de::Error::custom("expected a table")),
        }
    }
}

impl VisitSecrets for Pages {}

impl VisitSecrets for Urls {
    fn visit_secrets(&mut self, name: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        self.0.iter_mut().for_each(|url| url.visit_secrets(name, visit));
    }
}

impl VisitSecrets for OAuth2 {
    fn visit_secrets(&mut self, _: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        self.token_url.visit_secrets("token_url", visit);
        self.client_id.visit_secrets("client_id", visit);
        self.client_secret.visit_secrets("client_secret", visit);
        if let Some(scope) = &mut self.scope {
            visit("scope", Sensitive::Text(scope));
        }
        self.params.iter_mut().for_each(|(name, value)| value.visit_secrets(name, visit));
    }
}
