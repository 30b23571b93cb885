//! The feeds of the config file.

use std::collections::HashSet;

use feedmill_model::Settings;

/// A list of feeds' own settings. They are kept as JSON, which takes a tenth of the memory of [`Settings`].
#[derive(Clone, Default)]
pub struct FeedList {
    json: Vec<Box<str>>,
    ids: HashSet<String>,
    /// The ids of the feeds that have a supplement in the list.
    primaries: HashSet<String>,
}

impl FeedList {
    /// Adds a feed at the end.
    pub fn push(&mut self, feed: &Settings) {
        self.ids.extend(feed.id.clone());
        self.primaries.extend(feed.primary.clone());
        self.json.push(serde_json::to_string(feed).expect("settings have only text keys").into());
    }

    /// The feeds in the order they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Settings> {
        self.json.iter().map(|json| {
            let mut feed: Settings = serde_json::from_str(json).expect("settings read back what they wrote");
            // A variable that is not set was reported when the file was read.
            let _ = feed.expand_variables();
            feed
        })
    }

    /// Whether a feed has this id.
    pub fn contains(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    /// A feed's primary, or its supplements.
    pub fn related_to(&self, feed: &Settings) -> Vec<Settings> {
        match &feed.primary {
            Some(primary) => self.find(primary).into_iter().collect(),
            None if !self.primaries.contains(feed.id()) => Vec::new(),
            None => self.iter().filter(|other| other.primary == feed.id).collect(),
        }
    }

    /// The first feed with this id.
    pub fn find(&self, id: &str) -> Option<Settings> {
        self.contains(id).then(|| self.iter().find(|feed| feed.id() == id))?
    }
}
