//! The origins that have refused HTTP/2 or sent very many headers, so that their later polls do not fail first.

use std::collections::HashSet;
use std::sync::{PoisonError, RwLock};

use url::{Origin, Url};

/// When this many are known, all are forgotten, which costs each one more refused request.
const MAX_ORIGINS: usize = 16_384;

#[derive(Default)]
pub struct Http1Only(RwLock<HashSet<Origin>>);

impl Http1Only {
    pub fn contains(&self, url: &Url) -> bool {
        let origins = self.0.read().unwrap_or_else(PoisonError::into_inner);
        !origins.is_empty() && origins.contains(&url.origin())
    }

    pub fn insert(&self, url: &Url) {
        let mut origins = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if origins.len() >= MAX_ORIGINS {
            origins.clear();
        }
        origins.insert(url.origin());
    }
}
