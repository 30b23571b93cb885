//! A feed's row.

use feedmill_model::{Settings, Time};

use crate::sql::{Connection, Row, corrupt, sql};
use crate::{Result, State};

/// A feed's number, which is never reused.
pub type FeedNo = i64;

#[derive(Clone, Debug)]
pub struct Feed {
    pub no: FeedNo,
    pub origin: Origin,
    /// As they were given, without the defaults.
    pub own_settings: Settings,
    /// With the defaults.
    pub settings: Settings,
    pub host: String,
    pub paused: bool,
    pub due_at: Option<Time>,
    pub is_leased: bool,
    /// Of its latest message.
    pub version: i64,
    /// Where its messages go, once that is settled.
    pub sink: Option<Sink>,
    pub state: State,
    /// The root of its snapshot.
    pub head: Option<Vec<u8>>,
}

impl Feed {
    pub fn id(&self) -> &str {
        self.settings.id()
    }

    /// The version for messages made at `now`. Following the clock, it survives a restored backup.
    pub fn next_version(&self, now: Time) -> i64 {
        now.0.max(self.version + 1)
    }

    pub(crate) fn from_row(row: &Row, shared: &ForAllFeeds) -> Result<Feed> {
        let origin = Origin::parse(row.get("origin")?)?;
        let sink = match (origin, shared.sink) {
            (Origin::Config | Origin::Command, Some(Sink::Redis)) => shared.sink,
            _ => Sink::from_row(row)?,
        };
        let own_settings: Settings = row.json("settings")?;
        Ok(Feed {
            no: row.get("no")?,
            origin,
            settings: own_settings.clone().or(&shared.defaults),
            own_settings,
            host: row.get("host")?,
            paused: row.count("paused")? > 0,
            due_at: row.time("due_at")?,
            is_leased: row.get::<Option<i64>>("lease")?.is_some(),
            version: row.get("version")?,
            sink,
            state: row.json("state")?,
            head: row.get("head")?,
        })
    }
}

/// What the daemon's config says of every feed.
pub(crate) struct ForAllFeeds {
    pub defaults: Settings,
    pub sink: Option<Sink>,
}

impl ForAllFeeds {
    pub async fn read(db: &mut Connection) -> Result<Self> {
        Self::from_row(&db.one(sql("SELECT defaults, sink FROM meta")).await?)
    }

    pub fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { defaults: row.json("defaults")?, sink: Sink::from_row(row)? })
    }
}

pub(crate) async fn from_rows(db: &mut Connection, rows: &[Row]) -> Result<Vec<Feed>> {
    let shared = ForAllFeeds::read(db).await?;
    rows.iter().map(|row| Feed::from_row(row, &shared)).collect()
}

/// Who added a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The config file.
    Config,
    /// A command, from the app or the command line.
    Command,
    /// `feedmill scan`, or a config file that no longer lists it. It is scanned only when named.
    Unlisted,
}

impl Origin {
    pub fn as_str(self) -> &'static str {
        match self {
            Origin::Config => "config",
            Origin::Command => "command",
            Origin::Unlisted => "unlisted",
        }
    }

    fn parse(text: &str) -> Result<Origin> {
        let all = [Origin::Config, Origin::Command, Origin::Unlisted];
        all.into_iter().find(|origin| origin.as_str() == text).ok_or_else(|| corrupt("unknown origin"))
    }
}

/// Where messages go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    Stdout,
    Redis,
}

impl Sink {
    pub fn as_str(self) -> &'static str {
        match self {
            Sink::Stdout => "stdout",
            Sink::Redis => "redis",
        }
    }

    fn from_row(row: &Row) -> Result<Option<Sink>> {
        let Some(text) = row.get::<Option<&str>>("sink")? else { return Ok(None) };
        let sink = [Sink::Stdout, Sink::Redis].into_iter().find(|sink| sink.as_str() == text);
        sink.map(Some).ok_or_else(|| corrupt("unknown sink"))
    }
}
