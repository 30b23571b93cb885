//! A `[[routes]]` table: which messages it takes, and where it sends them.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use crate::{Event, Names, Reason};

/// Only `*` is special, since a feed's id may be a URL with a `?`.
type Pattern = WildMatchPattern<'*', '\0'>;

/// One route. A message matches if it fits each condition that is set.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// Patterns for the message's type.
    pub types: Option<Names>,
    /// The reasons of the `changes` that match. No other type has one.
    pub reasons: Option<Vec<Reason>>,
    /// Patterns for the feed's id.
    pub feeds: Option<Names>,
    /// The names of the feed's profile.
    pub profiles: Option<Names>,
    /// The queue, if it is not the sink's.
    pub queue: Option<String>,
    /// The job, if it is not the sink's.
    pub job: Option<String>,
    /// The retries, if they are not the sink's.
    pub retries: Option<u32>,
    /// The limit of the queue's length, if it is not the sink's.
    pub max_queued: Option<u64>,
    /// Whether the messages are not sent at all.
    pub drop: bool,
}

/// What routes look at in a message.
#[derive(Debug, Default, Deserialize)]
pub struct RouteFacts {
    /// The message's type.
    #[serde(rename = "type")]
    pub kind: String,
    /// The reason of its changes.
    pub reason: Option<Reason>,
    /// The id of its feed.
    pub feed: Option<String>,
    /// The profile that its feed had.
    #[serde(skip)]
    pub profile: Option<String>,
}

impl Route {
    /// Whether the route takes such a message.
    pub fn matches(&self, facts: &RouteFacts) -> bool {
        let has = |names: &Names| facts.profile.as_ref().is_some_and(|profile| names.0.contains(profile));
        fits(&self.types, Some(&facts.kind))
            && fits(&self.feeds, facts.feed.as_deref())
            && self.profiles.as_ref().is_none_or(has)
            && self
                .reasons
                .as_ref()
                .is_none_or(|reasons| facts.reason.is_some_and(|it| reasons.contains(&it)))
    }

    /// Whether the route's `types` let it take `changes`.
    pub fn may_take_changes(&self) -> bool {
        fits(&self.types, Some("changes"))
    }

    /// The first of its `types` that no type of message fits.
    pub fn unknown_type(&self) -> Option<&str> {
        let mut patterns = self.types.iter().flat_map(|types| &types.0).map(String::as_str);
        patterns.find(|pattern| !Event::KINDS.iter().any(|kind| Pattern::new(pattern).matches(kind)))
    }
}

fn fits(patterns: &Option<Names>, text: Option<&str>) -> bool {
    let fits = |pattern: &String| text.is_some_and(|text| Pattern::new(pattern).matches(text));
    patterns.as_ref().is_none_or(|patterns| patterns.0.iter().any(fits))
}
