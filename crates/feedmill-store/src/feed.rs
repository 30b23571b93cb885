//! A feed as it is stored in the `feeds` table.

use feedmill_model::{Author, Defaults, Error, MaskedUrl, Settings, Time};

use crate::State;
use crate::error::{Result, corrupt_state};
use crate::sql::{Connection, Row, sql};

/// A feed's number, which is never reused.
pub type FeedNo = i64;

/// A feed's settings, schedule and state at the time it was read.
#[derive(Clone, Debug)]
pub struct Feed {
    /// The feed's number, by which other tables refer to it.
    pub no: FeedNo,
    /// How the feed was added.
    pub origin: Origin,
    /// The settings given for this feed, without the defaults.
    pub own_settings: Settings,
    /// The feed's own settings, with its profile's and the defaults filled in.
    pub settings: Settings,
    /// The host that the scheduler counts this feed's downloads against.
    pub host: String,
    /// Whether scheduled scans are suspended.
    pub paused: bool,
    /// When they last stopped being so.
    pub resumed_at: Option<Time>,
    /// Whether `rekey` has allowed its one change of identity. The settings above then lack it.
    pub rekey_used: bool,
    /// When the next scan is due, or `None` if none is scheduled.
    pub due_at: Option<Time>,
    /// Whether a node is working on the feed.
    pub is_leased: bool,
    /// The version of the feed's latest message.
    pub version: i64,
    /// Where the feed's messages go, or `None` if that has not been decided yet.
    pub sink: Option<Sink>,
    /// What earlier scans recorded about the feed.
    pub state: State,
    /// The encoded head of the feed's snapshot, which leads to its blocks. `None` if it has no snapshot.
    pub head: Option<Vec<u8>>,
    /// Which share of the download slots the feed may use.
    pub download_class: DownloadClass,
    /// Whether the feed is leased but has been waiting long for a core or for memory.
    pub is_waiting: bool,
    /// Why the feed's last task could not be committed, or why its row could not be read then.
    pub error: Option<Error>,
    /// Why the row cannot be read now. What is unreadable has its default here, and is never written back.
    pub damage: Option<Error>,
    /// Says which variable of the feed's secrets is not set in this process, which therefore cannot download it.
    pub unset_variable: Option<Error>,
}

/// What a feed's downloads have been like. Each class may use a smaller share of the slots than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DownloadClass {
    /// The feed is small, and its server answers promptly.
    #[default]
    Small,
    /// The feed is large, or has not been downloaded yet.
    Large,
    /// The last download crawled or timed out.
    Slow,
}

impl DownloadClass {
    /// Every class, in the order of their stored numbers.
    pub const ALL: [DownloadClass; 3] = [Self::Small, Self::Large, Self::Slow];

    pub(crate) fn from_row(row: &Row) -> Result<DownloadClass> {
        Ok(Self::ALL.get(row.count("download_class")? as usize).copied().unwrap_or(Self::Large))
    }
}

impl Feed {
    /// The id by which users and messages name the feed.
    pub fn id(&self) -> &str {
        self.settings.id()
    }

    /// The adopted permanent redirect, unless the feed's `url` has changed since.
    pub fn moved_to(&self) -> Option<&MaskedUrl> {
        self.state.moved.as_ref().filter(|moved| moved.is_from(self.settings.url())).map(|moved| &moved.to)
    }

    /// Why the row cannot be read, or why the last scan failed or could not be committed.
    pub fn failure(&self) -> Option<&Error> {
        self.damage.as_ref().or(self.error.as_ref()).or(self.state.error())
    }

    /// The version for messages created at `now`. Versions follow the clock, so they keep rising even after
    /// an older backup is restored.
    pub fn next_version(&self, now: Time) -> i64 {
        now.0.max(self.version + 1)
    }

    /// Damaged JSON in the row is not an error here, so that it cannot fail the other feeds of a query.
    pub(crate) fn from_row(row: &Row, global: &GlobalSettings) -> Result<Feed> {
        let (id, mut damage): (String, _) = (row.get("id")?, None);
        let mut note = |error: Error| {
            damage.get_or_insert_with(|| damaged_feed(&id, &error));
        };
        let origin = row.get("origin").and_then(Origin::parse).map_err(&mut note).unwrap_or(Origin::Command);
        let sink = match (origin, global.sink) {
            (Origin::Config | Origin::Command, Some(Sink::Redis)) => global.sink,
            _ => Sink::from_row(row).map_err(&mut note).unwrap_or_default(),
        };
        let mut own_settings: Settings = row.json("settings").map_err(&mut note).unwrap_or_default();
        let mut state: State = row.json("state").map_err(&mut note).unwrap_or_default();
        own_settings.id = Some(id);
        let _ = own_settings.expand_variables();
        let mut settings = global.defaults.apply_known(&own_settings, origin.author());
        let unset_variable = settings.expand_variables().err();
        // `check` also reads a database that has yet to get the newest columns.
        let rekey_used = row.count("rekey_used").is_ok_and(|used| used > 0);
        for rekey in [&mut own_settings.rekey, &mut settings.rekey] {
            rekey.take_if(|is_on| *is_on && rekey_used);
        }
        state
            .moved
            .iter_mut()
            .chain(&mut state.moving)
            .for_each(|moved| moved.expand_variables(settings.url()));
        let is_leased = row.get::<Option<i64>>("lease")?.is_some();
        Ok(Feed {
            no: row.get("no")?,
            origin,
            settings,
            own_settings,
            host: row.get("host")?,
            paused: row.count("paused")? > 0,
            resumed_at: row.time("resumed_at").unwrap_or_default(),
            rekey_used,
            due_at: row.time("due_at")?,
            is_leased,
            version: row.get("version")?,
            sink,
            state,
            head: row.get("head")?,
            download_class: DownloadClass::from_row(row)?,
            is_waiting: is_leased && row.count("waiting")? > 0,
            error: row.json("error").unwrap_or_default(),
            damage,
            unset_variable,
        })
    }
}

/// The value of the `failure_code` column.
pub(crate) fn failure_code(failure: Option<&Error>) -> &'static str {
    failure.map_or("", |error| error.code.as_str())
}

fn damaged_feed(id: &str, cause: &Error) -> Error {
    cause.clone().at(format!("the feed {id}")).hint(
        "store its settings again with `put` or `feedmill feeds add`, which keeps its snapshot, or remove it; \
         a feed of the config file is repaired by a reload",
    )
}

/// The settings in the `meta` table, which come from the daemon's config and apply to every feed.
pub(crate) struct GlobalSettings {
    pub defaults: Defaults,
    pub sink: Option<Sink>,
}

impl GlobalSettings {
    pub async fn read(db: &mut Connection) -> Result<Self> {
        Self::from_row(&db.one(sql("SELECT defaults, profiles, sink FROM meta")).await?)
    }

    pub fn from_row(row: &Row) -> Result<Self> {
        let hint = "start or reload the daemon with its config file, which stores the defaults again";
        let settings = row.json("defaults").map_err(|error| error.hint(hint))?;
        let mut defaults =
            Defaults { settings, profiles: row.json("profiles").map_err(|error| error.hint(hint))? };
        // A variable that is not set matters only to the feeds that use that default, and each of them says so.
        for settings in defaults.profiles.values_mut().chain([&mut defaults.settings]) {
            let _ = settings.expand_variables();
        }
        Ok(Self { defaults, sink: Sink::from_row(row)? })
    }
}

pub(crate) async fn from_rows(db: &mut Connection, rows: &[Row]) -> Result<Vec<Feed>> {
    let global = GlobalSettings::read(db).await?;
    rows.iter().map(|row| Feed::from_row(row, &global)).collect()
}

/// How a feed was added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The config file lists the feed.
    Config,
    /// A command from the app or the command line added the feed.
    Command,
    /// `feedmill scan` added the feed, or the config file no longer lists it. It is scanned only when named.
    /// Feeds of the other origins are called *listed*.
    Unlisted,
}

impl Origin {
    /// The origin's name, as it is stored in the database.
    pub fn as_str(self) -> &'static str {
        match self {
            Origin::Config => "config",
            Origin::Command => "command",
            Origin::Unlisted => "unlisted",
        }
    }

    /// Who chose the address of a feed of this origin.
    pub fn author(self) -> Author {
        if self == Origin::Config { Author::ConfigFile } else { Author::Command }
    }

    fn parse(text: &str) -> Result<Origin> {
        let all = [Origin::Config, Origin::Command, Origin::Unlisted];
        all.into_iter().find(|origin| origin.as_str() == text).ok_or_else(|| corrupt_state("unknown origin"))
    }
}

/// Where messages go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// Messages are printed on standard output.
    Stdout,
    /// Messages are pushed to Redis.
    Redis,
}

impl Sink {
    /// The sink's name, as it is stored in the database.
    pub fn as_str(self) -> &'static str {
        match self {
            Sink::Stdout => "stdout",
            Sink::Redis => "redis",
        }
    }

    pub(crate) fn from_row(row: &Row) -> Result<Option<Sink>> {
        let Some(text) = row.get::<Option<&str>>("sink")? else { return Ok(None) };
        let sink = [Sink::Stdout, Sink::Redis].into_iter().find(|sink| sink.as_str() == text);
        sink.map(Some).ok_or_else(|| corrupt_state("unknown sink"))
    }
}

/// A message after which the app hides a feed's records. Each is a bit of the `hidden` column.
#[derive(Clone, Copy)]
pub enum Hidden {
    /// `feed.unlisted`
    Unlisted = 1,
    /// `feed.gone`
    Gone = 2,
}
