//! What a scan tells the next one about how to see the whole feed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

/// How long a body that may be unfinished must stay as it is before its end is believed.
pub const SETTLING_TIME: Duration = Duration::from_secs(60);

/// When and how a feed must be read again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revisit {
    /// When a scan can confirm the removals that wait for a second look.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_look_at: Option<Time>,
    /// Whether the feed had several pages, so that its first one does not stand for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_pages: bool,
    /// When the pages of a rolling feed were last read to their end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walked_at: Option<Time>,
    /// When the next sale starts or ends, which changes a product even if the body stays the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sale_changes_at: Option<Time>,
}

impl Revisit {
    /// Takes what a later scan has found.
    pub fn update(&mut self, later: Revisit) {
        *self = Revisit { walked_at: later.walked_at.or(self.walked_at), ..later };
    }
}
