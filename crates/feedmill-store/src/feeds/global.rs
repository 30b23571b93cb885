//! The settings in the `meta` table, which come from the daemon's config and apply to every feed.

use feedmill_model::Defaults;

use super::names::Sink;
use crate::db::{Connection, Row, sql};
use crate::error::Result;

#[derive(Default)]
pub struct GlobalSettings {
    pub defaults: Defaults,
    pub sink: Option<Sink>,
    /// Rises whenever the others change.
    pub generation: i64,
}

impl GlobalSettings {
    pub async fn read(db: &mut Connection) -> Result<Self> {
        Self::from_row(&db.one(sql!("SELECT defaults, profiles, sink, generation FROM meta")).await?)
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
        Ok(Self { defaults, sink: Sink::from_row(row)?, generation: row.get("generation")? })
    }
}
