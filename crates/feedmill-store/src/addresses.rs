//! The index of feeds by their address. It holds hashes, as the addresses themselves may be secrets.

use feedmill_model::MaskedUrl;
use twox_hash::XxHash3_64;

use crate::error::Result;
use crate::sql::{Connection, Value, sql, tuple};
use crate::{Feed, search};

/// The hash that a feed is indexed by. It covers no variable's value, or a backup would let guesses of it be tested.
pub(crate) fn address_hash(url: &MaskedUrl) -> i64 {
    url.address_before_variables().map_or(0, |address| hash(&address))
}

pub(crate) fn hash(address: &str) -> i64 {
    XxHash3_64::oneshot(address.as_bytes()).cast_signed()
}

/// Stores the hashes and the search texts of these feeds.
pub(crate) async fn index(db: &mut Connection, feeds: &[&Feed]) -> Result<()> {
    let row = |feed: &&Feed| -> [Value; 3] {
        tuple![feed.no, address_hash(feed.settings.url()), feed.moved_to().map(address_hash)]
    };
    let update = sql(
        "UPDATE feeds SET url_hash = v.column2, moved_hash = v.column3 FROM (VALUES {rows}) AS v WHERE no = v.column1",
    );
    db.run_batched(update, feeds.iter().map(row).collect()).await?;
    search::store(db, feeds.iter().map(|feed| search::row(feed.id(), &feed.host)).collect()).await
}
