//! Tests that keep docs/reference.md in step with the code.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};
use feedmill_model::Setting;
use serde_json::Value;

use super::args::Cli;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
const MARK: &str = "<!-- The rest is made from the code: UPDATE_REFERENCE=1 scripts/test reference -->\n";

#[test]
fn every_config_key_has_its_variable_and_default() {
    let reference = std::fs::read_to_string(PATH).unwrap();
    let (written, _) = reference.split_once(MARK).unwrap();
    for (table, defaults) in crate::config::tables() {
        let section = written.split("\n### ").find(|section| section.starts_with(&format!("`[{table}]`")));
        let rows = section.unwrap().lines().filter(|line| line.starts_with("| `"));
        let rows: Vec<Vec<_>> = rows.map(|row| row[1..].split('|').map(str::trim).collect()).collect();
        let mut keys = Vec::new();
        for row in &rows {
            let key = row[0].trim_matches('`');
            let variable = row[1];
            let default = row[2];
            assert_eq!(variable, format!("`FEEDMILL_{table}_{key}`").to_uppercase());
            match defaults.get(key).unwrap_or_else(|| panic!("there is no key {table}.{key}")) {
                Value::Null => assert!(!default.starts_with('`'), "{table}.{key} has no fixed default"),
                value => {
                    let value = value.to_string().replace(env!("CARGO_PKG_VERSION"), "VERSION");
                    assert_eq!(default, format!("`{value}`"), "{table}.{key}");
                }
            }
            keys.push(key);
        }
        let missing: Vec<_> = defaults.keys().filter(|key| !keys.contains(&key.as_str())).collect();
        assert!(missing.is_empty(), "docs/reference.md lacks these keys of [{table}]: {missing:?}");
    }
}

#[test]
fn the_commands_and_settings_are_those_of_the_code() {
    let reference = std::fs::read_to_string(PATH).unwrap();
    let (written, made) = reference.split_once(MARK).unwrap();
    let wanted = commands_and_settings().unwrap();
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        // Replaced in one step, since other tests are reading it.
        let new = format!("{PATH}.new");
        std::fs::write(&new, format!("{written}{MARK}{wanted}")).unwrap();
        return std::fs::rename(new, PATH).unwrap();
    }
    assert!(made == wanted, "docs/reference.md is out of date: UPDATE_REFERENCE=1 scripts/test reference");
}

fn commands_and_settings() -> Result<String, std::fmt::Error> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut text = String::new();
    writeln!(text, "\n## Commands\n\n{}\n\nEvery command takes:", cli.get_after_help().unwrap())?;
    arguments(&mut text, cli.get_arguments().filter(|arg| arg.is_global_set()))?;
    cli.get_subcommands().try_for_each(|command| describe(&mut text, command))?;

    writeln!(text, "\n## Feed settings\n\n[Feeds](feeds.md#settings) explains them.\n")?;
    writeln!(text, "| Setting | Flag | Meaning |\n| --- | --- | --- |")?;
    for setting in Setting::of_feeds() {
        writeln!(text, "| `{}` | `--{}` | {} |", setting.name, setting.name.replace('_', "-"), setting.help)?;
    }
    Ok(text)
}

fn describe(text: &mut String, command: &Command) -> std::fmt::Result {
    if command.has_subcommands() {
        return command.get_subcommands().try_for_each(|command| describe(text, command));
    }
    let is_setting = |arg: &&Arg| arg.get_help_heading() == Some("Feed settings");
    write!(text, "\n### `{}`\n\n{}.", command.get_bin_name().unwrap(), command.get_about().unwrap())?;
    if command.get_arguments().any(|arg| is_setting(&arg)) {
        write!(text, " It takes [feed settings](#feed-settings) as flags.")?;
    }
    writeln!(text)?;
    let is_own = |arg: &&Arg| !is_setting(arg) && !arg.is_global_set() && arg.get_id() != "help";
    arguments(text, command.get_arguments().filter(is_own))
}

fn arguments<'a>(text: &mut String, args: impl Iterator<Item = &'a Arg>) -> std::fmt::Result {
    for (index, arg) in args.enumerate() {
        if index == 0 {
            writeln!(text, "\n| Argument | Meaning |\n| --- | --- |")?;
        }
        let short = arg.get_short().map_or(String::new(), |short| format!("-{short}, "));
        let values: Vec<_> =
            arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let values = if values.is_empty() { String::new() } else { format!(": {}", values.join(", ")) };
        let name = format!("{short}{arg}").replace('|', "\\|");
        writeln!(text, "| `{name}` | {}{values} |", arg.get_help().unwrap())?;
    }
    Ok(())
}
