//! What people are shown of feeds and changes, in the same shape on the command line and in the API.

use std::fmt;
use std::time::Duration;

use feedmill_model::{Error, Every, Hold, Identity, Problems, Span, Time, mask_url};
use feedmill_store::{Feed, Origin, Scan};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// A feed counts as late once it has been due for this long without starting.
pub const LATE_AFTER: Duration = Duration::from_secs(10);

/// A feed without its secrets.
#[derive(Serialize)]
pub struct FeedView {
    pub id: String,
    pub url: String,
    pub origin: &'static str,
    /// The one word that says most about it.
    pub status: &'static str,
    pub every: Every,
    /// The interval that `max_every` has let it relax to.
    pub relaxed: Option<Span>,
    pub paused: bool,
    pub scanning: bool,
    pub records: u64,
    pub version: i64,
    pub due_at: Option<Time>,
    pub good_at: Option<Time>,
    pub changed_at: Option<Time>,
    pub moved_to: Option<String>,
    pub identity: Option<Identity>,
    pub last: Option<Scan>,
    #[serde(rename = "failure")]
    pub error: Option<Error>,
    pub failing_since: Option<Time>,
    pub hold: Option<Hold>,
    pub problems: Problems,
}

impl FeedView {
    pub fn new(feed: Feed, now: Time) -> FeedView {
        let Feed { settings, state, paused, is_leased, due_at, origin, version, .. } = feed;
        let status = match () {
            () if paused => "paused",
            () if state.failing.is_some() => "failing",
            () if state.hold.is_some() => "held",
            () if !is_leased && due_at.is_some_and(|due_at| now.since(due_at) > LATE_AFTER) => "late",
            () if state.last.is_none() => "new",
            () => "ok",
        };
        FeedView {
            id: settings.id().to_owned(),
            url: mask_url(settings.url()),
            origin: origin.as_str(),
            status,
            every: if origin == Origin::Unlisted { Every::Never } else { settings.every() },
            relaxed: state.relaxed,
            paused,
            scanning: is_leased,
            records: state.last.as_ref().map_or(0, |scan| scan.stats.records),
            version,
            due_at: due_at.filter(|_| !paused),
            good_at: state.good_at,
            changed_at: state.changed_at,
            moved_to: state
                .moved
                .filter(|moved| moved.from == settings.url())
                .map(|moved| mask_url(&moved.to)),
            identity: state.identity,
            last: state.last,
            failing_since: state.failing.as_ref().map(|failing| failing.since),
            error: state.failing.map(|failing| failing.error),
            hold: state.hold,
            problems: state.problems,
        }
    }
}

/// A JSON object whose values are left as they were written, so that a number keeps its digits.
#[derive(Default)]
pub struct Fields(pub Vec<(String, Box<RawValue>)>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&RawValue> {
        self.0.iter().find(|(field, _)| field == name).map(|(_, value)| &**value)
    }

    /// The object under `name`, or an empty one.
    pub fn object(&self, name: &str) -> Fields {
        self.get(name).and_then(|value| serde_json::from_str(value.get()).ok()).unwrap_or_default()
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Fields, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
