//! The settings that a feed inherits: those of its profile, and then the defaults.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use crate::{CredentialHosts, Error, MaskedUrl, Settings, closest};

/// The `[defaults]` and `[profiles]` tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaults {
    /// The settings of every feed.
    pub settings: Settings,
    /// The settings of the feeds that name each profile.
    pub profiles: BTreeMap<String, Settings>,
}

/// Who chose a feed's address, which decides whether it inherits credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The config file, which has the credentials too.
    ConfigFile,
    /// A command, which may pass on an address that a stranger gave.
    Command,
}

/// One of the tables that feeds inherit from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    /// `[defaults]`.
    Defaults,
    /// The profile with this name.
    Profile(String),
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Table::Defaults => f.write_str("[defaults]"),
            Table::Profile(name) => write!(f, "[profiles.{}]", crate::toml_key(name)),
        }
    }
}

impl Defaults {
    /// A feed's own settings with those that it inherits. It fails if the feed's profile does not exist.
    pub fn apply(&self, own: Settings, author: Author) -> Result<Settings, Error> {
        if own.credential_hosts.is_some() {
            let hint = "put it beside the credentials, under [defaults] or [profiles.NAME]";
            return Err(Error::bad_setting("credential_hosts", "a feed cannot have it", hint));
        }
        if own.join.is_some() && own.primary.is_none() {
            return Err(Error::bad_setting("join", "only a supplement has it", "set `primary` too"));
        }
        let profile = self.profile_name(&own).map(|name| self.profiles.get(name).ok_or(name));
        let profile = profile.transpose().map_err(|name| self.unknown_profile(name))?;
        Ok(self.inherit(own, profile, author))
    }

    /// Like [`apply`](Self::apply), but a profile that does not exist adds nothing.
    pub fn apply_known(&self, own: Settings, author: Author) -> Settings {
        let profile = self.profile_name(&own).and_then(|name| self.profiles.get(name));
        self.inherit(own, profile, author)
    }

    /// The settings of a table.
    pub fn table(&self, table: &Table) -> Option<&Settings> {
        match table {
            Table::Defaults => Some(&self.settings),
            Table::Profile(name) => self.profiles.get(name),
        }
    }

    /// The tables that gave credentials to this feed from a command under the `earlier` defaults, and whose
    /// `credential_hosts` now says nothing about its host.
    pub fn tables_that_forget(&self, own: &Settings, earlier: &Defaults) -> Vec<Table> {
        let profile = earlier.profile_name(own).map(|name| Table::Profile(name.clone()));
        let mut tables = Vec::from_iter(profile.into_iter().chain([Table::Defaults]));
        let host = own.url().host();
        tables.retain(|table| {
            let is_unmentioned = |now: &Settings| now.has_credentials() && decide(now, &host).is_none();
            let used_it = || {
                let mut without = earlier.clone();
                without
                    .tables_mut()
                    .filter(|(it, _)| it == table)
                    .for_each(|(_, it)| it.credential_hosts = None);
                without.apply_known(own.clone(), Author::Command)
                    != earlier.apply_known(own.clone(), Author::Command)
            };
            !host.is_empty()
                && self.table(table).is_some_and(is_unmentioned)
                && earlier.table(table).is_some_and(|earlier| decide(earlier, &host) == Some(true))
                && used_it()
        });
        tables
    }

    /// The same defaults, with their credentials open to every host.
    #[must_use]
    pub fn open_to_all_hosts(mut self) -> Defaults {
        for (_, table) in self.tables_mut().filter(|(_, table)| table.has_credentials()) {
            table.credential_hosts = Some(CredentialHosts::all());
        }
        self
    }

    fn tables_mut(&mut self) -> impl Iterator<Item = (Table, &mut Settings)> {
        let profiles =
            self.profiles.iter_mut().map(|(name, profile)| (Table::Profile(name.clone()), profile));
        profiles.chain([(Table::Defaults, &mut self.settings)])
    }

    fn profile_name<'a>(&'a self, own: &'a Settings) -> Option<&'a String> {
        own.profile.as_ref().or(self.settings.profile.as_ref())
    }

    fn inherit(&self, mut own: Settings, profile: Option<&Settings>, author: Author) -> Settings {
        if let (Some(own), Some(inherited)) = (&mut own.fields, profile.and_then(|it| it.fields.as_ref())) {
            *own = inherited.clone().into_iter().chain(std::mem::take(own)).collect();
        }
        let endpoint = own.s3_endpoint().map(MaskedUrl::host);
        for table in profile.into_iter().chain([&self.settings]) {
            let is_listed = |host: &str| decide(table, host) == Some(true);
            // A bucket's name is no host, so a feed could give any that is listed, and send its requests elsewhere.
            let is_withheld = author == Author::Command
                && table.has_credentials()
                && !(is_listed(&own.url().host()) && endpoint.as_deref().is_none_or(is_listed));
            let table =
                if is_withheld { Cow::Owned(table.without_credentials()) } else { Cow::Borrowed(table) };
            own = own.or(&table);
        }
        if author == Author::ConfigFile && own.urls().any(MaskedUrl::is_s3) {
            own.s3.get_or_insert_default().is_trusted = true;
        }
        Settings { credential_hosts: None, ..own }
    }

    fn unknown_profile(&self, name: &str) -> Error {
        let hint = match closest(name, self.profiles.keys().map(String::as_str)) {
            Some(known) => format!("did you mean {known:?}?"),
            None => "define it under [profiles.NAME] in the daemon's config file".to_owned(),
        };
        Error::bad_setting("profile", &format!("there is no profile {:?}", crate::clip(name, 60)), &hint)
    }
}

fn decide(table: &Settings, host: &str) -> Option<bool> {
    table.credential_hosts.as_ref()?.decide(host)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_feed_beats_its_profile_which_beats_the_defaults_and_fields_merge_by_name() {
        let parse = |value: Value| serde_json::from_value::<Settings>(value).unwrap();
        let profile = parse(json!({"every": "2h", "key": "b", "fields": {"x": "p", "y": "p"}}));
        let settings = parse(json!({"every": "3h", "key": "c", "timeout": "1m", "fields": {"z": "d"}}));
        let defaults = Defaults { settings, profiles: [("shop".to_owned(), profile)].into() };
        let own = json!({"profile": "shop", "every": "1h", "fields": {"y": "own"}});
        let expected = json!({"profile": "shop", "every": "1h", "key": "b", "timeout": "1m", "fields": {"x": "p", "y": "own"}});
        assert_eq!(defaults.apply(parse(own), Author::Command), Ok(parse(expected)));
        let error = defaults.apply(parse(json!({"profile": "shops"})), Author::Command).unwrap_err();
        assert_eq!(error.hint.as_deref(), Some("did you mean \"shop\"?"));
    }

    #[test]
    fn each_table_gives_its_credentials_only_to_its_own_hosts() {
        let parse = |value: Value| serde_json::from_value::<Settings>(value).unwrap();
        let headers = json!({"Accept": "text/csv", "X-Key": "k"});
        let settings = parse(json!({"headers": headers, "credential_hosts": "a.example"}));
        let profile =
            parse(json!({"password": "p", "body": {"token": "t"}, "credential_hosts": "b.example"}));
        let defaults = Defaults { settings, profiles: [("p".to_owned(), profile)].into() };
        let inherited = |host: &str, author| {
            let own = parse(json!({"url": format!("https://{host}/f"), "profile": "p"}));
            json!(Settings { url: None, profile: None, ..defaults.apply(own, author).unwrap() })
        };
        let plain = json!({"Accept": "text/csv"});
        assert_eq!(inherited("a.example", Author::Command), json!({"headers": headers}));
        assert_eq!(inherited("c.example", Author::Command), json!({"headers": plain}));
        assert_eq!(
            inherited("b.example", Author::Command),
            json!({"body": {"token": "t"}, "headers": plain, "password": "p"})
        );
        assert_eq!(
            inherited("c.example", Author::ConfigFile),
            json!({"body": {"token": "t"}, "headers": headers, "password": "p"})
        );
        assert!(defaults.apply(parse(json!({"credential_hosts": "*"})), Author::Command).is_err());
    }
}
