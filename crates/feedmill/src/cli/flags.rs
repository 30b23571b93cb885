//! A flag for each feed setting, made from the table of settings.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use feedmill_model::{Code, Error, Setting, SettingKind, Settings};
use serde_json::{Map, Value};

use super::exit::Errors;

/// The flags as typed, so that a wrong value gets the same error as in a file.
pub struct SettingFlags(Vec<(&'static Setting, Vec<String>)>);

impl SettingFlags {
    pub fn settings(&self) -> Result<Settings, Errors> {
        let mut settings = Settings::default();
        let mut errors = Vec::new();
        for (setting, texts) in &self.0 {
            match value(setting, texts).and_then(|value| Settings::parse_one(setting.name, value)) {
                Ok(one) => settings = one.or(&settings),
                Err(error) => errors.push(error.at(format!("--{}", flag(setting)))),
            }
        }
        if errors.is_empty() { Ok(settings) } else { Err(Errors(errors)) }
    }
}

fn flag(setting: &Setting) -> String {
    setting.name.replace('_', "-")
}

fn value(setting: &Setting, texts: &[String]) -> Result<Value, Error> {
    let last = texts.last().map_or("", String::as_str);
    Ok(match setting.kind {
        SettingKind::Text => last.into(),
        SettingKind::Number | SettingKind::Switch => {
            serde_json::from_str(last).unwrap_or_else(|_| last.into())
        }
        // A literal field name may hold a comma, but the names of a whole header are easier typed together.
        SettingKind::List if setting.name == "columns" && texts.len() == 1 => last.split(',').collect(),
        SettingKind::List => texts.into(),
        SettingKind::Table if setting.name == "guards" => {
            let read = |text: &String| serde_json::from_str(text).map_err(|error| bad_json(setting, &error));
            let tables = |value| if let Value::Array(tables) = value { tables } else { vec![value] };
            texts.iter().map(read).collect::<Result<Vec<Value>, _>>()?.into_iter().flat_map(tables).collect()
        }
        SettingKind::Table if setting.name == "pages" && matches!(last, "auto" | "none") => last.into(),
        // Conditions too may be a list of tables.
        SettingKind::Table if setting.name == "where" && last.starts_with('[') => {
            serde_json::from_str(last).map_err(|error| bad_json(setting, &error))?
        }
        SettingKind::Table => {
            texts.iter().try_fold(Map::new(), |table, text| add_entry(setting, table, text))?.into()
        }
    })
}

fn bad_json(setting: &Setting, error: &serde_json::Error) -> Error {
    Error::bad_setting(
        setting.name,
        &format!("it is not valid JSON: {error}"),
        "put names and texts in double quotes",
    )
}

fn add_entry(
    setting: &Setting,
    mut table: Map<String, Value>,
    text: &str,
) -> Result<Map<String, Value>, Error> {
    let object = |text| serde_json::from_str::<Map<_, _>>(text).map_err(|error| bad_json(setting, &error));
    match object(text) {
        Ok(entries) => return Ok(table.into_iter().chain(entries).collect()),
        Err(error) if text.starts_with("{\"") || text.starts_with('{') && setting.name == "where" => {
            return Err(error);
        }
        Err(_) => {}
    }
    let separators: &[char] = if setting.name == "headers" { &['=', ':'] } else { &['='] };
    let (name, value) = match (text.split_once(separators), setting.name) {
        (Some((name, json)), "fields" | "where") if json.starts_with("{\"") => (name, object(json)?.into()),
        (Some((name, sources)), "fields") => (name, sources.split(',').map(str::trim).collect()),
        (None, "fields") => (text, Value::from([text])),
        (Some((name @ ("start" | "step"), number)), "pages") => {
            (name, serde_json::from_str(number).unwrap_or_else(|_| number.into()))
        }
        (Some((name, value)), _) => (name, value.trim().into()),
        (None, _) => {
            let cause = format!("`{}`: an entry has no value", setting.name);
            return Err(Error::new(Code::BadSetting, cause).hint("write NAME=VALUE, or a JSON object"));
        }
    };
    match (table.get_mut(name.trim()), value) {
        (Some(Value::Array(sources)), Value::Array(more)) => sources.extend(more),
        (_, value) => drop(table.insert(name.trim().to_owned(), value)),
    }
    Ok(table)
}

impl Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Setting::of_feeds().map(|setting| {
            let arg =
                Arg::new(setting.name).long(flag(setting)).help(setting.help).help_heading("Feed settings");
            // A private key starts with hyphens.
            let arg = arg.action(ArgAction::Append).allow_hyphen_values(setting.name == "ssh_key");
            match setting.kind {
                SettingKind::Text => arg.value_name("TEXT"),
                SettingKind::Number => arg.value_name("N"),
                SettingKind::List => arg.value_name("NAME"),
                SettingKind::Table if setting.name == "guards" => arg.value_name("JSON"),
                SettingKind::Table => arg.value_name("NAME=VALUE"),
                SettingKind::Switch => {
                    arg.value_name("false").num_args(0..=1).require_equals(true).default_missing_value("true")
                }
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let typed = |setting: &'static Setting| {
            Some((setting, matches.get_many::<String>(setting.name)?.cloned().collect()))
        };
        Ok(SettingFlags(Setting::of_feeds().filter_map(typed).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
