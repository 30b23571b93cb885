//! Reading the TOML file into keys and feeds, each with its line.

use std::path::{Path, PathBuf};

use feedmill_model::{Error, Route, Settings, expand_variables};
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{Variables, config_error, keys, unknown_key};
use super::raw::{RawConfig, RawValue};
use super::tables::tables;
use super::templates::Templates;

pub fn read(path: &Path, variables: &Variables) -> Result<RawConfig, Error> {
    let unreadable = |error: std::io::Error| {
        config_error(format!("cannot read the config file: {error}"))
            .at(path.display().to_string())
            .hint("check the path given to --config or FEEDMILL_CONFIG")
    };
    let text = std::fs::read_to_string(path).map_err(unreadable)?;
    let text = text.trim_start_matches('\u{feff}');
    let folder =
        std::path::absolute(path).map_err(unreadable)?.parent().map(Path::to_owned).unwrap_or_default();
    let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let mut reader =
        FileReader { path, folder: &folder, variables, line_ends: &line_ends, raw: RawConfig::default() };
    let document = DeTable::parse(text).map_err(|error| {
        config_error(format!("the file is not valid TOML: {}", error.message()))
            .at(reader.place(error.span().map_or(0, |span| span.start)))
            .hint("text needs quotes, as in every = \"1h\"")
    })?;
    for (name, value) in document.get_ref() {
        reader.top_level(name.get_ref(), name.span().start, value);
    }
    Ok(reader.raw)
}

struct FileReader<'a> {
    path: &'a Path,
    folder: &'a PathBuf,
    variables: &'a Variables,
    line_ends: &'a [usize],
    raw: RawConfig,
}

impl FileReader<'_> {
    fn top_level(&mut self, name: &str, offset: usize, value: &Spanned<DeValue>) {
        let is_table =
            name == "defaults" || (name != "feeds" && tables().iter().any(|(table, _)| *table == name));
        let error = match (name, value.get_ref()) {
            ("database", value) => return self.entry(name.to_owned(), offset, value),
            ("feeds", DeValue::Array(feeds)) => return feeds.iter().for_each(|feed| self.feed(feed)),
            ("feeds", _) => config_error("`feeds` must be a list")
                .hint("start each feed with [[feeds]], in double brackets"),
            ("routes", DeValue::Array(routes)) => return routes.iter().for_each(|route| self.route(route)),
            ("routes", _) => config_error("`routes` must be a list")
                .hint("start each route with [[routes]], in double brackets"),
            ("profiles", DeValue::Table(all)) => {
                return all.iter().for_each(|(name, it)| self.profile(name.get_ref(), it));
            }
            ("profiles", _) => {
                config_error("`profiles` must be a table").hint("start each with [profiles.NAME]")
            }
            (_, DeValue::Table(table)) if is_table => {
                for (key, value) in table {
                    self.entry(format!("{name}.{}", key.get_ref()), key.span().start, value.get_ref());
                }
                return;
            }
            _ if is_table => {
                config_error(format!("`{name}` must be a table")).hint(format!("put its keys under [{name}]"))
            }
            _ => {
                let tables = tables().map(|(table, _)| table);
                unknown_key(
                    name,
                    name,
                    ["database", "defaults", "profiles", "feeds", "routes"].into_iter().chain(tables),
                )
            }
        };
        self.report(error, offset);
    }

    fn entry(&mut self, key: String, offset: usize, value: &DeValue) {
        let mut templates = Templates::default();
        let candidates = match (self.json(value, &mut templates), value) {
            (Err(error), _) => return self.report(error, offset),
            // `batch = "${BATCH}"` can only be written as text.
            (Ok(Value::String(text)), DeValue::String(typed)) if text != *typed => {
                super::text::candidates(text)
            }
            (Ok(value), _) => vec![value],
        };
        self.raw.values.push(RawValue {
            key,
            candidates,
            templates,
            place: self.place(offset),
            folder: self.folder.clone(),
        });
    }

    fn settings(&mut self, table: &DeTable) -> Settings {
        let mut settings = Settings::default();
        for (name, value) in table {
            let mut templates = Templates::default();
            match self
                .json(value.get_ref(), &mut templates)
                .and_then(|value| Settings::parse_one(name.get_ref(), value))
            {
                Ok(setting) => settings = templates.attach_to(setting).or(&settings),
                Err(error) => self.report(error, name.span().start),
            }
        }
        settings
    }

    fn profile(&mut self, name: &str, profile: &Spanned<DeValue>) {
        let DeValue::Table(table) = profile.get_ref() else {
            let error =
                config_error("a profile must be a table").hint("put its settings under [profiles.NAME]");
            return self.report(error, profile.span().start);
        };
        for (key, _) in table.iter().filter(|(key, _)| ["id", "url", "profile"].contains(&&**key.get_ref())) {
            let error = config_error(format!("`{}` cannot be in a profile", key.get_ref()));
            self.report(error.hint("move it to a [[feeds]] block"), key.span().start);
        }
        let settings = Settings { id: None, url: None, profile: None, ..self.settings(table) };
        self.raw.profiles.push((name.to_owned(), settings, self.place(profile.span().start)));
    }

    fn route(&mut self, route: &Spanned<DeValue>) {
        let known = keys::<Route>();
        let read = self.json(route.get_ref(), &mut Templates::default()).and_then(|value| {
            let mut names = value.as_object().into_iter().flat_map(Map::keys);
            if let Some(name) = names.find(|name| !known.contains_key(*name)) {
                return Err(unknown_key(&format!("routes.{name}"), name, known.keys().map(String::as_str)));
            }
            serde_json::from_value(value).map_err(|error| {
                config_error(format!("`routes`: {error}")).hint("docs/reference.md describes each key")
            })
        });
        match read {
            Ok(read) => self.raw.routes.push((read, self.place(route.span().start))),
            Err(error) => self.report(error, route.span().start),
        }
    }

    fn feed(&mut self, feed: &Spanned<DeValue>) {
        let DeValue::Table(table) = feed.get_ref() else {
            let error =
                config_error("a feed must be a table").hint("write a [[feeds]] block with `id` and `url`");
            return self.report(error, feed.span().start);
        };
        let mut settings = self.settings(table);
        let urls = settings.url.iter_mut().chain(settings.more_urls.iter_mut().flat_map(|urls| &mut urls.0));
        for path in urls.filter(|url| url.is_local() && !url.expose().is_empty()) {
            *path = self.folder.join(path.expose()).to_string_lossy().into();
        }
        // A value that was wrong has been reported, and is not also reported as missing.
        let is_wrong = |name: &str, is_unset: bool| is_unset && table.contains_key(name);
        if !is_wrong("id", settings.id.is_none()) && !is_wrong("url", settings.url.is_none()) {
            self.raw.feeds.push(&settings);
            self.raw.feed_places.push(self.place(feed.span().start));
        }
    }

    fn json(&self, value: &DeValue, templates: &mut Templates) -> Result<Value, Error> {
        let too_large =
            || config_error("the number is out of range").hint("put it in quotes if it is a name");
        Ok(match value {
            DeValue::String(text) => {
                let expanded = expand_variables(text, |name| self.variables.get(name).cloned())?;
                templates.add(text, &expanded);
                expanded.into()
            }
            DeValue::Integer(n) => {
                i64::from_str_radix(n.as_str(), n.radix()).map_err(|_| too_large())?.into()
            }
            DeValue::Float(n) => n.as_str().parse::<f64>().map_err(|_| too_large())?.into(),
            DeValue::Boolean(value) => (*value).into(),
            DeValue::Datetime(time) => time.to_string().into(),
            DeValue::Array(items) => {
                items.iter().map(|item| self.json(item.get_ref(), templates)).collect::<Result<_, _>>()?
            }
            DeValue::Table(table) => {
                let fields = table.iter().map(|(name, value)| {
                    Ok((name.get_ref().to_string(), self.json(value.get_ref(), templates)?))
                });
                fields.collect::<Result<Map<_, _>, Error>>()?.into()
            }
        })
    }

    fn report(&mut self, error: Error, offset: usize) {
        self.raw.errors.push(error.at(self.place(offset)));
    }

    fn place(&self, offset: usize) -> String {
        let line = 1 + self.line_ends.partition_point(|end| *end < offset);
        format!("{}:{line}", self.path.display())
    }
}
