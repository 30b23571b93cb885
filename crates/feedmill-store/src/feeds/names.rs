//! The small sets of values that columns of `feeds` have.

use feedmill_model::Author;

use crate::db::Row;
use crate::error::{Result, corrupt_state};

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

    pub(super) fn parse(text: &str) -> Result<Origin> {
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
