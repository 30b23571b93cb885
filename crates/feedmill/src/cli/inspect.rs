//! `inspect`: how a source is read, and why.

use std::io::{self, Write};

use feedmill_diff::{Context, Inspection};
use feedmill_model::{Settings, clip, mask_url, printable};
use serde_json::Value;

use super::reading::Reading;
use super::source::Target;
use super::{Ended, Exit};
use crate::config::Config;
use crate::terminal::{self, Colour, Output, count, paint, table};

const MAX_FIELDS: usize = 100;

pub async fn inspect(config: &Config, target: Target, output: Output) -> Ended {
    let reading = Reading::new(config, 0)?;
    let source = reading.fetch(&target.settings, target.is_typed).await?;
    let read = feedmill_diff::ReadSpec::resolve(&target.settings).map_err(|mut errors| errors.remove(0))?;
    let inspect = move |context: &Context| Ok(feedmill_diff::inspect(context, &read, source, None));
    let mut inspection = reading.process(target.settings, 0, inspect).await?;
    inspection.stats.bytes = reading.bytes();
    inspection.settings = without_secrets(target.own.or(&inspection.settings));
    match output {
        Output::Jsonl => terminal::print_json([&inspection]),
        Output::Text => terminal::print(|out| describe(&inspection, out)),
    }?;
    inspection.error.map_or(Ok(Exit::Success), |error| Err(error.into()))
}

/// The output gets pasted into files and chats, so a secret is replaced by a variable.
fn without_secrets(mut settings: Settings) -> Settings {
    if url::Url::parse(settings.url()).is_ok_and(|url| url.password().is_some()) {
        settings.url = Some(mask_url(settings.url()));
    }
    settings.password = settings.password.map(|_| "${FEED_PASSWORD}".to_owned());
    settings.proxy = settings.proxy.as_deref().map(mask_url);
    for (name, value) in settings.headers.iter_mut().flatten() {
        *value = format!("${{FEED_{}}}", name.to_uppercase().replace('-', "_"));
    }
    settings
}

fn describe(inspection: &Inspection, out: &mut impl Write) -> io::Result<()> {
    let Inspection { detected, stats, fields, problems, samples, settings, .. } = inspection;
    let heading = |text: &str| paint(text, Colour::Bold, terminal::has_colour(&io::stdout()));
    writeln!(out, "{}", heading("Detected"))?;
    let row =
        |cells: [&str; 3]| [String::new(), cells[0].to_owned(), cells[1].to_owned(), cells[2].to_owned()];
    let mut rows: Vec<_> = detected.iter().map(|found| row([found.name, &found.value, &found.why])).collect();
    let left_out = format!("{} skipped, {} duplicate", count(stats.skipped), count(stats.duplicates));
    rows.push(row([
        "records",
        &count(stats.records),
        &format!("in {}; {left_out}", terminal::size(stats.bytes)),
    ]));
    table(&rows, out)?;

    if !fields.is_empty() {
        writeln!(out, "\n{}", heading("Fields"))?;
        let all = fields.iter().map(|field| field.filled).max().unwrap_or(0).max(stats.records).max(1);
        let share = |filled: u64| format!("{:>3}%", (filled * 100 / all).max(1));
        let shown = fields.iter().take(MAX_FIELDS);
        let rows: Vec<_> = shown
            .map(|field| row([&clip(&field.name, 40), &share(field.filled), &clip(&field.example, 60)]))
            .collect();
        table(&rows, out)?;
        if fields.len() > MAX_FIELDS {
            writeln!(out, "  and {} more", fields.len() - MAX_FIELDS)?;
        }
    }
    if !problems.counts.is_empty() {
        let counts: Vec<_> =
            problems.counts.iter().map(|(code, times)| format!("{} {code}", count(*times))).collect();
        writeln!(out, "\n{}: {}", heading("Problems"), counts.join(", "))?;
        problems
            .samples
            .iter()
            .try_for_each(|problem| writeln!(out, "  {}", printable(&terminal::problem(problem))))?;
    }
    if !samples.is_empty() {
        writeln!(out, "\n{}", heading("Sample records"))?;
        samples
            .iter()
            .try_for_each(|sample| writeln!(out, "  {}", printable(&clip(&sample.to_string(), 600))))?;
    }
    writeln!(out, "\n[[feeds]]")?;
    let Ok(Value::Object(settings)) = serde_json::to_value(settings) else { return Ok(()) };
    settings.iter().try_for_each(|(name, value)| writeln!(out, "{name} = {}", toml(value)))
}

/// A value as inline TOML, in which no character of a feed's text is active.
fn toml(value: &Value) -> String {
    let text = |text: &str| {
        let escape = |c: char| match c {
            '"' | '\\' => format!("\\{c}"),
            c if printable(c.encode_utf8(&mut [0; 4])).len() > c.len_utf8() => {
                format!("\\u{:04x}", u32::from(c))
            }
            c => c.to_string(),
        };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    };
    match value {
        Value::String(value) => text(value),
        Value::Array(items) if items.len() == 1 => toml(&items[0]),
        Value::Array(items) => format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(name, value)| format!("{} = {}", text(name), toml(value))).collect();
            format!("{{ {} }}", fields.join(", "))
        }
        other => other.to_string(),
    }
}
