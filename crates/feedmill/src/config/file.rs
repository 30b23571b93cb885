//! Reading the TOML file into keys and feeds, each with its line.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use feedmill_model::{Error, Settings};
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::given::{Entry, Given, unknown_key};
use super::{Variables, config_error};

/// A parsed table is many times the size of its text, so a long list of feeds is parsed a piece at a time.
const PIECE_BYTES: usize = 64 << 10;

pub fn read(path: &Path, variables: &Variables) -> Result<Given, Error> {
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
    let reader = || Reader {
        path,
        folder: &folder,
        variables,
        line_ends: &line_ends,
        start: 0,
        given: Given::default(),
    };
    // A piece fails to parse if the cut fell inside a string, and only the whole can say if that is a mistake.
    reader().read(text, PIECE_BYTES).or_else(|_| reader().read(text, text.len()))
}

struct Reader<'a> {
    path: &'a Path,
    folder: &'a PathBuf,
    variables: &'a Variables,
    line_ends: &'a [usize],
    /// Where the current piece starts.
    start: usize,
    given: Given,
}

impl Reader<'_> {
    fn read(mut self, text: &str, piece_bytes: usize) -> Result<Given, Error> {
        let mut seen = HashSet::new();
        while self.start < text.len() {
            let from = (self.start + piece_bytes).min(text.len());
            let cut = memchr::memmem::find(&text.as_bytes()[from..], b"\n[[feeds]]");
            let end = cut.map_or(text.len(), |cut| from + cut + 1);
            let piece = DeTable::parse(&text[self.start..end]).map_err(|error| {
                config_error(format!("the file is not valid TOML: {}", error.message()))
                    .at(self.place(error.span().map_or(0, |span| span.start)))
                    .hint("text needs quotes, as in every = \"1h\"")
            })?;
            for (name, value) in piece.get_ref() {
                if name.get_ref() != "feeds" && !seen.insert(name.get_ref().to_string()) {
                    return Err(config_error("a table is spread over several pieces"));
                }
                self.top_level(name.get_ref(), name.span().start, value);
            }
            self.start = end;
        }
        Ok(self.given)
    }

    fn top_level(&mut self, name: &str, offset: usize, value: &Spanned<DeValue>) {
        let is_table = name == "defaults"
            || (name != "feeds" && super::tables().iter().any(|(table, _)| *table == name));
        let error = match (name, value.get_ref()) {
            ("database", value) => return self.entry(name.to_owned(), offset, value),
            ("feeds", DeValue::Array(feeds)) => return feeds.iter().for_each(|feed| self.feed(feed)),
            ("feeds", _) => config_error("`feeds` must be a list")
                .hint("start each feed with [[feeds]], in double brackets"),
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
                let tables = super::tables().map(|(table, _)| table);
                unknown_key(name, name, ["database", "defaults", "feeds"].into_iter().chain(tables))
            }
        };
        self.report(error, offset);
    }

    fn entry(&mut self, key: String, offset: usize, value: &DeValue) {
        let readings = match (self.json(value), value) {
            (Err(error), _) => return self.report(error, offset),
            // `batch = "${BATCH}"` can only be written as text.
            (Ok(Value::String(text)), DeValue::String(typed)) if text != *typed => {
                super::loose::readings(text)
            }
            (Ok(value), _) => vec![value],
        };
        self.given.values.push(Entry {
            key,
            readings,
            place: self.place(offset),
            folder: self.folder.clone(),
        });
    }

    fn feed(&mut self, feed: &Spanned<DeValue>) {
        let DeValue::Table(table) = feed.get_ref() else {
            let error =
                config_error("a feed must be a table").hint("write a [[feeds]] block with `id` and `url`");
            return self.report(error, feed.span().start);
        };
        let mut settings = Settings::default();
        for (name, value) in table {
            match self.json(value.get_ref()).and_then(|value| Settings::parse_one(name.get_ref(), value)) {
                Ok(setting) => settings = setting.or(&settings),
                Err(error) => self.report(error, name.span().start),
            }
        }
        if !settings.is_remote() && !settings.url().is_empty() {
            settings.url = Some(self.folder.join(settings.url()).to_string_lossy().into_owned());
        }
        // A value that was wrong has been reported, and is not also reported as missing.
        let is_wrong = |name: &str, value: &Option<String>| value.is_none() && table.contains_key(name);
        if !is_wrong("id", &settings.id) && !is_wrong("url", &settings.url) {
            let json = serde_json::to_string(&settings).expect("settings have only text keys");
            self.given.feeds.push((json.into(), self.place(feed.span().start)));
        }
    }

    fn json(&self, value: &DeValue) -> Result<Value, Error> {
        let too_large =
            || config_error("the number is out of range").hint("put it in quotes if it is a name");
        Ok(match value {
            DeValue::String(text) => expand(text, self.variables)?.into(),
            DeValue::Integer(n) => {
                i64::from_str_radix(n.as_str(), n.radix()).map_err(|_| too_large())?.into()
            }
            DeValue::Float(n) => n.as_str().parse::<f64>().map_err(|_| too_large())?.into(),
            DeValue::Boolean(value) => (*value).into(),
            DeValue::Datetime(time) => time.to_string().into(),
            DeValue::Array(items) => {
                items.iter().map(|item| self.json(item.get_ref())).collect::<Result<_, _>>()?
            }
            DeValue::Table(table) => {
                let fields = table
                    .iter()
                    .map(|(name, value)| Ok((name.get_ref().to_string(), self.json(value.get_ref())?)));
                fields.collect::<Result<Map<_, _>, Error>>()?.into()
            }
        })
    }

    fn report(&mut self, error: Error, offset: usize) {
        self.given.errors.push(error.at(self.place(offset)));
    }

    fn place(&self, offset: usize) -> String {
        let line = 1 + self.line_ends.partition_point(|end| *end < self.start + offset);
        format!("{}:{line}", self.path.display())
    }
}

/// Replaces each `${NAME}`. `$${` stands for a literal `${`.
fn expand(mut text: &str, variables: &Variables) -> Result<String, Error> {
    const HINT: &str = "set the variable, or write $${ for a literal ${";
    let mut expanded = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        text = after;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let (name, after) =
            after.split_once('}').ok_or_else(|| config_error("a ${ is not closed").hint(HINT))?;
        expanded += variables
            .get(name)
            .ok_or_else(|| config_error(format!("the variable {name} is not set")).hint(HINT))?;
        text = after;
    }
    Ok(expanded + text)
}
