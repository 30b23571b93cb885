//! Pages of the list of feeds, filtered and searched.

use feedmill_model::{Code, MaskedUrl, Time};
use url::Url;

use super::handle::{Lateness, Reports, is_late, late_feeds};
use crate::db::{Connection, sql};
use crate::error::Result;
use crate::feeds::addresses::{select_at, still_at};
use crate::feeds::search::fold;
use crate::feeds::{StoredFeed, stored_feeds};

/// With this many late feeds, walking the ids fills a page sooner than sorting those feeds does.
const MANY_LATE: u64 = 10_000;

/// Which feeds a list shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter<'a> {
    /// Every feed.
    All,
    /// Feeds whose last scan failed.
    Failing,
    /// Those of them that failed with this code, on this host if one is given.
    FailingWith(Code, Option<&'a str>),
    /// Feeds with removals or a scan that is held for approval.
    Held,
    /// Feeds that hold changes of single records.
    HoldingRecords,
    /// Feeds in which no record has changed for `stale_after`.
    Stale,
    /// Paused feeds.
    Paused,
    /// Feeds that were due before this time and are not paused, and have not started or are waiting for a core.
    Late(Time),
    /// Feeds that are failing, held, stale, or late by this time.
    Attention(Time),
}

impl Filter<'_> {
    /// Whether it shows this feed.
    pub fn matches(self, feed: &StoredFeed) -> bool {
        match self {
            Filter::All => true,
            Filter::Failing => feed.failure().is_some(),
            Filter::FailingWith(code, host) => {
                feed.failure().is_some_and(|error| error.code == code)
                    && host.is_none_or(|host| host == feed.host)
            }
            Filter::Held => feed.state.hold.is_some() || feed.state.scan_hold.is_some(),
            Filter::HoldingRecords => feed.state.record_hold.is_some(),
            Filter::Stale => feed.state.stale,
            Filter::Paused => feed.paused,
            Filter::Late(time) => feed.is_late(time),
            Filter::Attention(late) => Filter::attention(late).iter().any(|filter| filter.matches(feed)),
        }
    }

    fn attention(late: Time) -> [Filter<'static>; 4] {
        [Filter::Failing, Filter::Held, Filter::Stale, Filter::Late(late)]
    }
}

impl Reports<'_> {
    /// A page of feeds in the order of their ids, starting after the id `after`.
    ///
    /// `search` matches any part of the id or the host, in any letter case and with any accents. A URL matches the feeds at that address,
    /// or those of its host if there are none.
    pub async fn feeds(
        self,
        filter: Filter<'_>,
        search: &str,
        after: &str,
        limit: u64,
    ) -> Result<Vec<StoredFeed>> {
        let ids = self.ids(filter, search, after, limit).await?;
        let select = sql!(stored_feeds!(), "WHERE id {in texts}").bind(ids);
        let mut feeds = StoredFeed::read(&mut self.0.read().await?, select, &self.0.0.checks).await?;
        feeds.sort_by(|a, b| a.id().cmp(b.id()));
        Ok(feeds)
    }

    /// The ids of those feeds.
    pub async fn ids(self, filter: Filter<'_>, search: &str, after: &str, limit: u64) -> Result<Vec<String>> {
        let mut db = self.0.read().await?;
        // A browser's address bar leaves the scheme out.
        let url = if search.contains("://") { search.to_owned() } else { format!("http://{search}") };
        let there = if search.contains('/') { self.at_address(&mut db, &url).await? } else { Vec::new() };
        let listed = there.iter().filter(|feed| feed.id() > after && filter.matches(feed));
        let mut ids = Vec::from_iter(listed.map(|feed| feed.id().to_owned()));
        if there.is_empty() {
            let url = Url::parse(&url).ok().filter(|url| is_address(search, url));
            let text = fold(url.as_ref().and_then(Url::host_str).unwrap_or(search));
            let filters =
                if let Filter::Attention(late) = filter { &Filter::attention(late)[..] } else { &[filter] };
            for filter in filters {
                ids.extend(page(&mut db, *filter, &text, after, limit).await?);
            }
        }
        ids.sort_unstable();
        ids.dedup();
        ids.truncate(limit as usize);
        Ok(ids)
    }

    async fn at_address(self, db: &mut Connection, url: &str) -> Result<Vec<StoredFeed>> {
        let url = MaskedUrl::from(url);
        if url.address().is_none() {
            return Ok(Vec::new());
        }
        Ok(still_at(StoredFeed::read(db, select_at(&url), &self.0.0.checks).await?, &url))
    }
}

/// Whether a search is for an address, and not for an id with a slash such as `shops/7`.
fn is_address(search: &str, url: &Url) -> bool {
    let has_host_name = url.port().is_some() || url.host_str().is_some_and(|host| host.contains('.'));
    search.contains("://")
        || has_host_name && search.split('/').next().is_some_and(|it| it.contains(':') || it != search)
}

/// The first ids that one condition selects and whose search text has `text`.
async fn page(
    db: &mut Connection,
    filter: Filter<'_>,
    text: &str,
    after: &str,
    limit: u64,
) -> Result<Vec<String>> {
    // It reads only indexes where it can. `id || ''` keeps a planner from walking the ids of all feeds.
    macro_rules! select {
        ($id:literal where $($condition:expr),+) => {
            sql!(
                "SELECT id FROM feeds WHERE ", $($condition),+, " AND ", $id, " > ?
                   AND (? = '' OR EXISTS (SELECT 1 FROM search WHERE search.id = feeds.id AND {position}(text, ?) > 0))
                 ORDER BY ", $id, " LIMIT ?"
            )
        };
    }
    let select = match filter {
        Filter::All if !text.is_empty() => {
            sql!(
                "SELECT id FROM search WHERE id > ? AND ? <> '' AND {position}(text, ?) > 0 ORDER BY id LIMIT ?"
            )
        }
        Filter::All => select!("id" where "TRUE"),
        Filter::Failing => select!("id" where "failing > 0"),
        Filter::FailingWith(code, None) => {
            select!("id || ''" where "failing > 0 AND failure_code = ?").bind(code.as_str())
        }
        Filter::FailingWith(code, Some(host)) => {
            let select = select!("id" where "failing > 0 AND failure_code = ? AND host = ?");
            select.bind(code.as_str()).bind(host.replace('\0', ""))
        }
        Filter::Held => select!("id" where "held > 0"),
        Filter::HoldingRecords => select!("id" where "held_records > 0"),
        Filter::Stale => select!("id" where "stale > 0"),
        Filter::Paused => select!("id" where "paused > 0"),
        Filter::Late(time) | Filter::Attention(time) => {
            let lateness = Lateness::read(db, time).await?;
            let first = lateness.bind_table(sql!("/* whole */ SELECT feed FROM ", late_feeds!(), "LIMIT ?"));
            match db.integers(first.bind(MANY_LATE), "feed").await? {
                all if (all.len() as u64) < MANY_LATE => select!("id || ''" where "no {in ints}").bind(all),
                _ => {
                    lateness.bind(select!("id" where "(SELECT ", is_late!(), " FROM checks WHERE feed = no)"))
                }
            }
        }
    };
    let rows = db.all(select.bind(after.replace('\0', "")).bind(text).bind(text).bind(limit)).await?;
    rows.iter().map(|row| row.get("id")).collect()
}
