//! Carries the encoding and the sheet of each of a feed's files from one scan to the next.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use feedmill_model::{Identity, PartChoices};

/// A file that is missing may come back, so its choices are kept until there are more than this many.
const MAX_KEPT: usize = 100;
/// A name with this many digits is taken to hold a date.
const DATE_DIGITS: usize = 8;

type ByName = BTreeMap<String, PartChoices>;

/// The choices of a feed, as seen from one of its parts.
#[derive(Clone, Default)]
pub struct Choices {
    part: String,
    /// `None` if the feed is new.
    stored: Option<Arc<ByName>>,
    current: Arc<Mutex<ByName>>,
}

impl Choices {
    pub fn new(identity: Option<&Identity>) -> Choices {
        let stored = identity.map(|identity| &identity.parts);
        let kept = stored.filter(|parts| parts.len() <= MAX_KEPT).cloned().unwrap_or_default();
        Choices { part: String::new(), stored: stored.cloned().map(Arc::new), current: Arc::new(kept.into()) }
    }

    pub fn for_part(&self, name: &str) -> Choices {
        Choices { part: name.to_owned(), ..self.clone() }
    }

    pub fn is_new_feed(&self) -> bool {
        self.stored.is_none()
    }

    /// Whether the part is the feed's only one.
    pub fn is_only_part(&self) -> bool {
        self.part.is_empty()
    }

    /// What an earlier scan chose for this part, or for the same file with another date in its name.
    pub fn stored(&self) -> Option<&PartChoices> {
        let stored = self.stored.as_ref()?;
        stored.get(&self.part).or_else(|| {
            let own = without_date(&self.part)?;
            let same = stored.iter().rfind(|(name, _)| without_date(name).as_ref() == Some(&own));
            same.map(|(_, choices)| choices)
        })
    }

    /// Changes what will be stored for this part.
    pub fn update(&self, change: impl FnOnce(&mut PartChoices)) {
        let mut current = self.lock();
        let mut choices = current.remove(&self.part).or_else(|| self.stored().cloned()).unwrap_or_default();
        change(&mut choices);
        if choices != PartChoices::default() {
            current.insert(self.part.clone(), choices);
        }
    }

    /// Keeps this part's stored choices, even if its content calls for none this time.
    pub fn keep(&self) {
        self.update(|_| {});
    }

    /// What to store for all of the parts.
    pub fn all(&self) -> ByName {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, ByName> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn without_date(name: &str) -> Option<String> {
    let rest = name.replace(|letter: char| letter.is_ascii_digit(), "");
    (name.len() - rest.len() >= DATE_DIGITS).then_some(rest)
}
