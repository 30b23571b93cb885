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
    fn matches(self, feed: &StoredFeed) -> bool {
        match self {
            Filter::All => true,
            Filter::Failing => feed.failure().is_some(),
            Filter::FailingWith(code, host) => {
                feed.failure().is_some_and(|error| error.code == code)
                    && host.is_none_or(|host| host == feed.host)
            }
            Filter::Held => feed.state.hold.is_some() || feed.state.scan_hold.is_some(),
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
    /// `search` matches any part of the id or the host, in any letter case. A URL matches the feeds at that address,
    /// or those of its host if there are none.
    pub async fn feeds(
        self,
        filter: Filter<'_>,
        search: &str,
        after: &str,
        limit: u64,
    ) -> Result<Vec<StoredFeed>> {
        let mut db = self.0.read().await?;
        let mut feeds = self.at_address(&mut db, search).await?;
        if feeds.is_empty() {
            let url = Url::parse(search).ok();
            let text = fold(url.as_ref().and_then(Url::host_str).unwrap_or(search));
            let filters =
                if let Filter::Attention(late) = filter { &Filter::attention(late)[..] } else { &[filter] };
            let mut ids = Vec::new();
            for filter in filters {
                ids.extend(page(&mut db, *filter, &text, after, limit).await?);
            }
            let select = sql!(stored_feeds!(), "WHERE id {in texts}").bind(ids);
            feeds = StoredFeed::read(&mut db, select, &self.0.0.checks).await?;
        } else {
            feeds.retain(|feed| feed.id() > after && filter.matches(feed));
        }
        feeds.sort_by(|a, b| a.id().cmp(b.id()));
        feeds.truncate(limit as usize);
        Ok(feeds)
    }

    /// The feeds at the address that was typed, if it is one. A browser's address bar leaves the scheme out.
    async fn at_address(self, db: &mut Connection, typed: &str) -> Result<Vec<StoredFeed>> {
        let url =
            MaskedUrl::from(if typed.contains("://") { typed.to_owned() } else { format!("http://{typed}") });
        if !typed.contains('/') || url.address().is_none() {
            return Ok(Vec::new());
        }
        Ok(still_at(StoredFeed::read(db, select_at(&url), &self.0.0.checks).await?, &url))
    }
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
