//! Turns the app's `inspect` command into a feed to read, and the result into its answer.

use feedmill_diff::Inspection;
use feedmill_model::{Author, Code, Defaults, Error, Event, Patch, Settings};
use feedmill_store::{Origin, StoredFeed};
use serde_json::Value;

use super::put::patched;
use super::refusals::refuse_local_resources;
use crate::FeedSpec;

/// Half of what a message may have.
const MAX_ANSWER_BYTES: usize = 512 << 10;

/// An `inspect` command that has been checked and waits to run.
pub struct InspectRequest {
    /// The feed to read.
    pub spec: FeedSpec,
    /// The value to echo in the answer.
    pub request: Option<Value>,
    /// The trace that the command belongs to.
    pub traceparent: Option<String>,
}

/// Resolves the settings of an `inspect` under the rules of a `put`. `stored` is the feed with their `id`.
///
/// Without a `url` they are a patch of that feed's settings, since the app cannot read its secrets back.
pub fn inspection_spec(
    given: &Patch,
    stored: Option<&StoredFeed>,
    defaults: &Defaults,
) -> Result<FeedSpec, Error> {
    match stored.filter(|_| !given.0.contains_key("url")) {
        Some(feed) => patched_spec(given, feed, defaults),
        None => resolve(Settings::parse(given.0.clone())?, stored, defaults),
    }
}

/// Resolves a patch of a feed's settings under the rules of a `patch`.
pub fn patched_spec(patch: &Patch, feed: &StoredFeed, defaults: &Defaults) -> Result<FeedSpec, Error> {
    let own = patched(feed, patch)?;
    if feed.origin == Origin::Config && own != feed.own_settings {
        let cause = format!("{} is in the config file", feed.id());
        return Err(Error::new(Code::NotAllowed, cause).hint("try other settings with `feedmill inspect`"));
    }
    resolve(own, Some(feed), defaults)
}

fn resolve(own: Settings, stored: Option<&StoredFeed>, defaults: &Defaults) -> Result<FeedSpec, Error> {
    let unchanged = stored.filter(|feed| feed.origin != Origin::Unlisted && feed.own_settings == own);
    if unchanged.is_none() {
        refuse_local_resources(&own)?;
    }
    let author = unchanged.map_or(Author::Command, |feed| feed.origin.author());
    let mut settings = defaults.apply(own, author)?;
    settings.expand_variables()?;
    FeedSpec::resolve_or_first_error(settings)
}

/// The `feed.inspected` event. Its longest lists are emptied if it would be too large for a message.
pub fn inspected(inspection: &Inspection) -> Event {
    let mut answer = serde_json::to_value(inspection).expect("an inspection has only text keys");
    for list in ["sampled_fields", "samples", "fields", "source_fields"] {
        if answer.to_string().len() > MAX_ANSWER_BYTES {
            answer[list] = Value::Array(Vec::new());
        }
    }
    Event::FeedInspected(answer.as_object_mut().map(std::mem::take).unwrap_or_default())
}
