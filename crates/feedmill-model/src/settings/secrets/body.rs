//! The `body` setting: JSON in which any text may be a secret.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::mask::is_token_like;
use super::names::names_a_secret;
use super::secret::{Secret, Sensitive, VisitSecrets};

/// The JSON to POST. A text in it is a secret if it refers to a variable, or if its name or its look says so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body(Vec<(String, Node)>);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Node {
    Text(Secret),
    List(Vec<Node>),
    Table(Body),
    Other(Value),
}

impl Body {
    /// The real JSON. It may be sent to the feed's server, but never logged or shown.
    pub fn expose(&self) -> Map<String, Value> {
        self.0.iter().map(|(name, node)| (name.clone(), node.expose())).collect()
    }
}

impl Node {
    fn expose(&self) -> Value {
        match self {
            Node::Text(text) => text.expose().into(),
            Node::List(items) => items.iter().map(Node::expose).collect(),
            Node::Table(table) => table.expose().into(),
            Node::Other(value) => value.clone(),
        }
    }
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, node)| (name, node)))
    }
}

impl<'de> Deserialize<'de> for Body {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Serde's own error would quote the value.
        let wrong = || serde::de::Error::custom("expected a table");
        let fields = Map::deserialize(deserializer).map_err(|_| wrong())?;
        Ok(Body::from(fields))
    }
}

impl From<Map<String, Value>> for Body {
    fn from(fields: Map<String, Value>) -> Body {
        Body(fields.into_iter().map(|(name, value)| (name, Node::from(value))).collect())
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Node {
        match value {
            Value::String(text) => Node::Text(text.into()),
            Value::Array(items) => Node::List(items.into_iter().map(Node::from).collect()),
            Value::Object(fields) => match Secret::from_stored_reference(&fields) {
                Some(reference) => Node::Text(reference),
                None => Node::Table(fields.into()),
            },
            other => Node::Other(other),
        }
    }
}

impl VisitSecrets for Body {
    fn visit_secrets(&mut self, _: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        self.0.iter_mut().for_each(|(name, node)| node.visit_secrets(name, visit));
    }
}

impl VisitSecrets for Node {
    fn visit_secrets(&mut self, name: &str, visit: &mut dyn FnMut(&str, Sensitive<'_>)) {
        match self {
            Node::Text(text) if is_secret(name, text.expose()) => visit(name, Sensitive::Secret(text)),
            Node::Text(text) => visit(name, Sensitive::Text(text)),
            Node::List(items) => items.iter_mut().for_each(|item| item.visit_secrets(name, visit)),
            Node::Table(table) => table.visit_secrets(name, visit),
            Node::Other(_) => {}
        }
    }
}

fn is_secret(name: &str, text: &str) -> bool {
    let is_placeholder = text.starts_with('{') && text.ends_with('}');
    let is_token = text.len() >= 20 && !text.contains([' ', '\n', '{', '/']) && is_token_like(text);
    !is_placeholder && (names_a_secret(name) || is_token && text.bytes().any(|byte| byte.is_ascii_digit()))
}
