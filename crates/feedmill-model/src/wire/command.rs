//! The commands that the app sends.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Code, Error, MaskedUrl, Override, Patch, Permission, Principal, Settings, Span, Via, closest};

/// `request` is echoed in messages, which have a size limit.
const MAX_REQUEST_BYTES: usize = 1024;

/// Each `op`, with the fields it takes beside `op`, `request`, `actor` and `traceparent`.
const OPS: [(&str, &[&str]); 12] = [
    ("put", &["feed"]),
    ("patch", &["feed", "set"]),
    ("inspect", &["feed"]),
    ("remove", &["feed", "send_removals"]),
    ("pause", &["feed"]),
    ("resume", &["feed"]),
    ("scan", &["feed", "url"]),
    ("approve", &["feed", "version", "keys"]),
    ("reject", &["feed", "version", "keys"]),
    ("override", &["feed", "key", "set", "hide", "clear", "until", "note"]),
    ("resync", &["feed"]),
    ("window", &["id", "feeds", "deadline"]),
];

/// A command as it arrived. Even an invalid one keeps its `request` and its feed, so that it can be answered.
#[derive(Debug)]
pub struct Command {
    /// What the command asks for, or why it is invalid.
    pub action: Result<Action, Error>,
    /// Who sent it.
    pub principal: Principal,
    /// The value to echo in the answer.
    pub request: Option<Value>,
    /// The feed that it names, if it does.
    pub feed: Option<String>,
    /// The W3C context of the span that sent it.
    pub traceparent: Option<String>,
}

/// What a command asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Adds a feed, or replaces its settings.
    Put(Box<Settings>),
    /// Changes some settings of the feed with this id.
    Patch(String, Patch),
    /// Reads a feed with these settings, and stores nothing. Without a `url`, they patch those of a known feed.
    Inspect(Patch),
    /// Acts on the feed with this id.
    On(String, Verb),
    /// Scans every feed that has this address.
    ScanUrl(MaskedUrl),
    /// Scans many feeds once, and reports their totals.
    Window {
        /// The window's name. A command that repeats it is ignored.
        id: String,
        /// The ids of the feeds. The default is every feed that is not paused.
        feeds: Option<Vec<String>>,
        /// How long from now scans may start.
        deadline: Option<Span>,
    },
}

/// What can be done to a feed that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Deletes the feed and its snapshot.
    Remove,
    /// Sends each record as removed, and then deletes the feed.
    RemoveWithRecords,
    /// Stops routine scans.
    Pause,
    /// Starts routine scans again.
    Resume,
    /// Scans the feed now.
    Scan,
    /// Sends held changes.
    Approve(Decision),
    /// Stops time from releasing held changes.
    Reject(Decision),
    /// Sets or clears the override of one record.
    Override(Box<Override>),
    /// Sends the whole snapshot again.
    Resync,
}

/// Which held changes an `approve` or a `reject` is about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// Only those that were held as they are now by this version. The default is the feed's version.
    pub version: Option<i64>,
    /// Only those of these keys.
    pub keys: Option<Vec<String>>,
}

impl Command {
    /// A command without a `request`.
    pub fn new(action: Action, principal: Principal) -> Command {
        let feed = match &action {
            Action::Put(settings) => settings.id.clone(),
            Action::Inspect(settings) => settings.0.get("id").and_then(|id| name("id", id).ok()),
            Action::On(feed, _) | Action::Patch(feed, _) => Some(feed.clone()),
            Action::ScanUrl(_) | Action::Window { .. } => None,
        };
        Command { action: Ok(action), principal, request: None, feed, traceparent: None }
    }

    /// Reads a command's JSON.
    pub fn parse(json: &[u8], principal: Principal) -> Command {
        match serde_json::from_slice(json) {
            Ok(Value::Object(fields)) => Command::from_fields(fields, principal),
            Ok(_) => Command::unreadable("a command is a JSON object".to_owned(), principal),
            Err(error) => Command::unreadable(format!("the command is not JSON: {error}"), principal),
        }
    }

    /// Reads a command's fields. Its `actor` counts only if it came through Redis, where no token names the sender.
    pub fn from_fields(mut fields: Map<String, Value>, mut principal: Principal) -> Command {
        fields.retain(|_, value| !value.is_null());
        let request = fields.shift_remove("request");
        if request.as_ref().is_some_and(|request| request.to_string().len() > MAX_REQUEST_BYTES) {
            return Command::unreadable(format!("`request` is over {MAX_REQUEST_BYTES} bytes"), principal);
        }
        let feed = fields.get("feed").and_then(|feed| name("feed", feed.get("id").unwrap_or(feed)).ok());
        // A context that cannot be read is ignored, as the standard asks.
        let traceparent = fields.shift_remove("traceparent");
        let traceparent =
            traceparent.as_ref().and_then(Value::as_str).filter(|it| is_traceparent(it)).map(str::to_owned);
        let actor = fields.shift_remove("actor").map(|actor| name("actor", &actor)).transpose();
        let action = actor.and_then(|actor| {
            if principal.via == Via::Redis {
                principal.actor = actor;
            }
            action(fields)
        });
        Command { action, principal, request, feed, traceparent }
    }

    /// What the command asks for, if it is valid and its sender may do that.
    pub fn authorized(&self) -> Result<&Action, Error> {
        let action = self.action.as_ref().map_err(Error::clone)?;
        self.principal.authorize(action.permission(), self.feed.as_deref())?;
        Ok(action)
    }

    fn unreadable(cause: String, principal: Principal) -> Command {
        Command { action: Err(bad(cause)), principal, request: None, feed: None, traceparent: None }
    }
}

impl Verb {
    /// The command's `op`.
    pub fn op(&self) -> &'static str {
        match self {
            Verb::Remove | Verb::RemoveWithRecords => "remove",
            Verb::Pause => "pause",
            Verb::Resume => "resume",
            Verb::Scan => "scan",
            Verb::Approve(_) => "approve",
            Verb::Reject(_) => "reject",
            Verb::Override(_) => "override",
            Verb::Resync => "resync",
        }
    }
}

impl Action {
    /// The command's `op`.
    pub fn op(&self) -> &'static str {
        match self {
            Action::Put(_) => "put",
            Action::Patch(..) => "patch",
            Action::Inspect(_) => "inspect",
            Action::On(_, verb) => verb.op(),
            Action::ScanUrl(_) => "scan",
            Action::Window { .. } => "window",
        }
    }

    fn permission(&self) -> Permission {
        match self {
            Action::ScanUrl(_)
            | Action::On(
                _,
                Verb::Scan
                | Verb::Pause
                | Verb::Resume
                | Verb::Approve(_)
                | Verb::Reject(_)
                | Verb::Override(_),
            ) => Permission::Operate,
            Action::Put(_)
            | Action::Patch(..)
            | Action::Inspect(_)
            | Action::On(_, Verb::Remove | Verb::RemoveWithRecords | Verb::Resync)
            | Action::Window { .. } => Permission::Administer,
        }
    }
}

fn is_traceparent(text: &str) -> bool {
    let is_hex = |part: &str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.split('-').map(str::len).eq([2, 32, 16, 2]) && text.split('-').all(is_hex)
}

fn action(mut fields: Map<String, Value>) -> Result<Action, Error> {
    let op = fields.shift_remove("op").ok_or_else(|| bad("`op` is missing"))?;
    let Some(&(op, known)) = OPS.iter().find(|(name, _)| op == *name) else {
        return Err(unknown("op", op.as_str().unwrap_or_default(), &OPS.map(|(name, _)| name)));
    };
    if let Some(field) = fields.keys().find(|field| !known.contains(&field.as_str())) {
        return Err(unknown("field", field, known));
    }
    let required = |field: &str| fields.get(field).ok_or_else(|| bad(format!("`{op}` needs `{field}`")));
    let object = |field: &str| {
        let object = required(field)?.as_object().cloned();
        object.ok_or_else(|| bad(format!("`{op}` needs an object of settings as `{field}`")))
    };
    let decision = || {
        let number = |value: &Value| value.as_i64().ok_or_else(|| bad("`version` must be an integer"));
        let keys = |value: &Value| {
            let keys = value.as_array().and_then(|keys| keys.iter().map(key).collect::<Option<Vec<_>>>());
            keys.filter(|keys| !keys.is_empty())
                .ok_or_else(|| bad("`keys` must be a list of at least one key"))
        };
        let version = fields.get("version").map(number).transpose()?;
        Ok::<_, Error>(Decision { version, keys: fields.get("keys").map(keys).transpose()? })
    };
    let verb = match op {
        "put" => {
            let settings = object("feed")?;
            name("feed.id", settings.get("id").unwrap_or(&Value::Null))?;
            return Ok(Action::Put(Box::new(Settings::parse(settings)?)));
        }
        "patch" => return Ok(Action::Patch(name("feed", required("feed")?)?, Patch(object("set")?))),
        "inspect" => return Ok(Action::Inspect(Patch(object("feed")?))),
        "window" => {
            let feeds = fields.get("feeds").map(|feeds| {
                let feeds = feeds.as_array().ok_or_else(|| bad("`feeds` must be a list of feed ids"))?;
                feeds.iter().map(|feed| name("feeds", feed)).collect()
            });
            let deadline = fields.get("deadline").cloned().map(serde_json::from_value).transpose();
            let deadline = deadline.map_err(|error| bad(format!("`deadline`: {error}")))?;
            return Ok(Action::Window {
                id: name("id", required("id")?)?,
                feeds: feeds.transpose()?,
                deadline,
            });
        }
        "remove" => match fields.get("send_removals") {
            None | Some(Value::Bool(false)) => Verb::Remove,
            Some(Value::Bool(true)) => Verb::RemoveWithRecords,
            Some(_) => return Err(bad("`send_removals` must be true or false")),
        },
        "pause" => Verb::Pause,
        "resume" => Verb::Resume,
        "scan" => match (fields.get("url"), fields.contains_key("feed")) {
            (None, _) => Verb::Scan,
            (Some(Value::String(url)), false) => return Ok(Action::ScanUrl(url.as_str().into())),
            _ => return Err(bad("`scan` takes either `feed`, or `url` as text")),
        },
        "override" => Verb::Override(Box::new(correction(&fields)?)),
        "resync" => Verb::Resync,
        "reject" => Verb::Reject(decision()?),
        _ => Verb::Approve(decision()?),
    };
    Ok(Action::On(name("feed", required("feed")?)?, verb))
}

fn key(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

fn correction(fields: &Map<String, Value>) -> Result<Override, Error> {
    fn read<T: DeserializeOwned + Default>(fields: &Map<String, Value>, name: &str) -> Result<T, Error> {
        let value = fields.get(name).map(|value| T::deserialize(value.clone())).transpose();
        value.map(Option::unwrap_or_default).map_err(|error| bad(format!("`{name}`: {error}")))
    }

    let correction = Override {
        key: fields.get("key").and_then(key).ok_or_else(|| bad("`override` needs `key`, as text"))?,
        set: read(fields, "set")?,
        hide: read(fields, "hide")?,
        until: read(fields, "until")?,
        note: read(fields, "note")?,
    };
    let is_clear = read(fields, "clear")?;
    if correction.is_clearing() != is_clear || is_clear && correction.until.is_some() {
        let hint = r#"give `set`, or "hide":true, or else only "clear":true"#;
        return Err(bad("an `override` must either change the record or be cleared").hint(hint));
    }
    Ok(correction)
}

fn name(field: &str, value: &Value) -> Result<String, Error> {
    let id = Settings::parse_one("id", value.clone()).ok().and_then(|settings| settings.id);
    id.ok_or_else(|| bad(format!("`{field}` must be a short name without control characters")))
}

fn unknown(what: &str, typed: &str, known: &[&str]) -> Error {
    let typed: String = typed.chars().take(64).collect();
    bad(format!("unknown {what} `{typed}`")).hint(match closest(&typed, known.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use {}", known.join(", ")),
    })
}

fn bad(cause: impl Into<String>) -> Error {
    Error::new(Code::BadCommand, cause).hint(r#"a command looks like {"op":"scan","feed":"shop-42"}"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &[u8]) -> Command {
        Command::parse(json, Principal::admin(Via::Redis, None))
    }

    #[test]
    fn a_numbered_feed_and_a_null_field_are_understood() {
        let command = parse(br#"{"op":"approve","feed":42,"version":null,"request":{"a":1}}"#);
        assert_eq!(command.action, Ok(Action::On("42".into(), Verb::Approve(Decision::default()))));
        assert_eq!(command.request.unwrap()["a"], 1);
    }

    #[test]
    fn a_bad_command_says_why_and_keeps_its_request() {
        for (json, cause) in [
            (r#""op":"scna","feed":"a""#, "unknown op `scna`"),
            (r#""op":"scan""#, "`scan` needs `feed`"),
            (r#""op":"scan","feed":"a\u0000""#, "`feed` must be a short name"),
            (r#""op":"window","id":"w","feed":["a"]"#, "unknown field `feed`"),
            (r#""op":"window","id":"w","deadline":5"#, "`deadline`: \"5\" is not a duration"),
            (r#""op":"put","feed":{"url":"https://a.example"}"#, "`feed.id` must be"),
            (r#""op":"put","feed":{"id":"a","evry":"1h"}"#, "unknown setting `evry`"),
        ] {
            let command = parse(format!(r#"{{"request":7,{json}}}"#).as_bytes());
            let message = command.action.unwrap_err().message;
            assert!(message.starts_with(cause), "{message}");
            assert_eq!(command.request, Some(7.into()));
        }
    }
}
