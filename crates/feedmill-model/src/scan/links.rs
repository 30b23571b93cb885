//! The addresses that a feed gives for itself.

/// What a feed's body, or the `Link` headers of its reply, say about where it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeedLinks {
    /// Its `self` link.
    pub own: Option<String>,
    /// Its WebSub hub.
    pub hub: Option<String>,
    /// Its `podcast:guid`, which stays the same when a show moves.
    pub guid: Option<String>,
}

/// Where to subscribe to a feed.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct HubLink {
    /// The hub's URL.
    pub hub: String,
    /// The URL by which the hub knows the feed.
    pub topic: String,
}
