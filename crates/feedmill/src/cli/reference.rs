//! Tests that keep docs/reference.md in step with the code.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};
use feedmill_model::Setting;
use serde_json::Value;

use super::args::Cli;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
const MARK: &str = "<!-- The rest is made from the code: UPDATE_REFERENCE=1 scripts/test reference -->\n";

#[test]
fn every_config_key_has_its_default() {
    let reference = std::fs::read_to_string(PATH).unwrap();
    let (written, _) = reference.split_once(MARK).unwrap();
    for (table, defaults) in crate::config::tables() {
        let section = written.split("\n### ").find(|section| section.starts_with(&format!("`[{table}]`")));
        let rows = section.unwrap().lines().filter(|line| line.starts_with("| `"));
        let rows: Vec<Vec<_>> = rows.map(|row| row[1..].split('|').map(str::trim).collect()).collect();
        let mut keys = Vec::new();
        for row in &rows {
            let key = row[0].trim_matches('`');
            let default = row[1];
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
    writeln!(text, "\n## Commands\n\n{}\n", cli.get_after_help().unwrap())?;
    writeln!(text, "Commands work beside a daemon if they have its config. Every command takes:\n")?;
    for arg in cli.get_arguments().filter(|arg| arg.is_global_set()) {
        writeln!(text, "- {}", argument(arg))?;
    }
    writeln!(text, "\nA source is a URL, a file, or `-` for standard input.")?;
    writeln!(text, "`scan` and `inspect` also take a feed's id. `--help` describes every argument.\n")?;
    cli.get_subcommands().try_for_each(|command| describe(&mut text, command))?;

    writeln!(text, "\n## Feed settings\n")?;
    writeln!(
        text,
        "As a flag, `skip_rows` is `--skip-rows`. Repeat a flag for a list, and write a table as JSON.\n"
    )?;
    for setting in Setting::of_feeds() {
        writeln!(text, "- `{}`: {}", setting.name, setting.help)?;
    }
    Ok(text)
}

/// A list item with the command's usage, and one below it for each of its own flags.
fn describe(text: &mut String, command: &Command) -> std::fmt::Result {
    if command.has_subcommands() {
        return command.get_subcommands().try_for_each(|command| describe(text, command));
    }
    let is_setting = |arg: &Arg| arg.get_help_heading() == Some("Feed settings");
    write!(text, "- `{}", command.get_bin_name().unwrap().trim_start_matches("feedmill "))?;
    command.get_positionals().try_for_each(|arg| write!(text, " {arg}"))?;
    let settings = if command.get_arguments().any(is_setting) { " [SETTINGS]" } else { "" };
    let values = String::from_iter(command.get_positionals().map(possible_values));
    writeln!(text, "{settings}`: {}{values}", command.get_about().unwrap())?;
    let is_own = |arg: &&Arg| !is_setting(arg) && !arg.is_global_set() && arg.get_id() != "help";
    let mut flags = command.get_arguments().filter(is_own).filter(|arg| !arg.is_positional());
    flags.try_for_each(|arg| writeln!(text, "  - {}", argument(arg)))
}

fn argument(arg: &Arg) -> String {
    let short = arg.get_short().map_or(String::new(), |short| format!("-{short}, "));
    format!("`{short}{arg}`: {}{}", arg.get_help().unwrap(), possible_values(arg))
}

fn possible_values(arg: &Arg) -> String {
    let values = Vec::from_iter(arg.get_possible_values().iter().map(|value| value.get_name().to_owned()));
    if values.is_empty() { String::new() } else { format!(": {}", values.join(", ")) }
}
