//! The file's feeds. They are kept as JSON, which is a tenth the size of their `Settings`.

use std::collections::HashSet;

use feedmill_model::Settings;

#[derive(Clone, Default)]
pub struct Feeds {
    pub(super) json: Vec<Box<str>>,
    pub(super) ids: HashSet<String>,
}

impl Feeds {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Settings> {
        self.json.iter().map(|json| serde_json::from_str(json).expect("settings read back what they wrote"))
    }

    pub fn contains(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    pub fn find(&self, id: &str) -> Option<Settings> {
        self.contains(id).then(|| self.iter().find(|feed| feed.id() == id))?
    }
}
