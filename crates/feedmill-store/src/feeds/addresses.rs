//! The index of feeds by their address. It holds hashes, as the addresses themselves may be secrets.

use feedmill_model::MaskedUrl;
use twox_hash::XxHash3_64;

use super::feed::Feed;
use super::search;
use super::stored::{StoredFeed, stored_feeds};
use crate::db::{Connection, Statement, Value, sql, tuple};
use crate::error::Result;

/// The hash that a feed is indexed by. It covers no variable's value, or a backup would let guesses of it be tested.
pub(crate) fn address_hash(url: &MaskedUrl) -> i64 {
    url.address_before_variables().map_or(0, |address| hash(&address))
}

fn hash(address: &str) -> i64 {
    XxHash3_64::oneshot(address.as_bytes()).cast_signed()
}

/// Stores the hashes and the search texts of these feeds.
pub(crate) async fn index(db: &mut Connection, feeds: &[&Feed]) -> Result<()> {
    let row = |feed: &&Feed| -> [Value; 3] {
        tuple![feed.no, address_hash(feed.settings.url()), feed.moved_to().map(address_hash)]
    };
    let update = sql!(
        "UPDATE feeds SET url_hash = v.url, moved_hash = v.moved FROM {rows key:int url:int moved:int} WHERE no = v.key"
    );
    db.run_batched(update, feeds.iter().map(row).collect()).await?;
    search::store(db, feeds.iter().map(|feed| search::row(feed.id(), &feed.host)).collect()).await
}

/// Selects the feeds that may have this address. One with variables is indexed by the part before them.
pub(crate) fn select_at(url: &MaskedUrl) -> Statement {
    let hashes = url.address_prefixes().unwrap_or_default().map(|prefix| hash(&prefix));
    let select = sql!(
        stored_feeds!(),
        "WHERE feeds.no IN (SELECT no FROM feeds WHERE url_hash IN (?, ?, ?)
                            UNION ALL SELECT no FROM feeds WHERE moved_hash IN (?, ?, ?))"
    );
    [hashes; 2].into_iter().flatten().fold(select, Statement::bind)
}

/// Those of the selected feeds that really have the address.
pub(crate) fn still_at(mut feeds: Vec<StoredFeed>, url: &MaskedUrl) -> Vec<StoredFeed> {
    let address = url.address();
    let is_there = |feed: &Feed| {
        feed.moved_to().into_iter().chain([feed.settings.url()]).any(|own| own.address() == address)
    };
    // Without its variables, a feed's address is known only by its hash.
    feeds.retain(|feed| feed.faults.unset_variable.is_some() || is_there(feed));
    feeds
}
