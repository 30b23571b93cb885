//! `inspect`: how a source is read, and why.

use std::collections::HashSet;
use std::io::{self, Write};

use feedmill_diff::{Effect, Inspection};
use feedmill_engine::scan::{Control, NoSlots};
use feedmill_model::{clip, printable};

use super::exit::{CommandResult, Exit};
use super::feed_block::{to_toml, without_secrets};
use super::source::NamedFeed;
use crate::config::Config;
use crate::terminal::{self, BOLD, Output, Painter, count, table};

const MAX_FIELDS: usize = 100;

pub async fn inspect(config: &Config, feed: NamedFeed, output: Output) -> CommandResult {
    let pipeline = config.pipeline(0)?;
    let control = Control::default();
    let slots = &mut NoSlots;
    let inspecting = pipeline.inspect(feed.spec, feed.store.as_ref(), feed.is_typed, &control, slots);
    let mut inspection = terminal::with_progress(&control.progress, inspecting).await?;
    inspection.settings = without_secrets(feed.own.or(&inspection.settings), feed.has_stored_url);
    match output {
        Output::Jsonl => terminal::print_json([&inspection]),
        Output::Text => terminal::print(|out| describe(&inspection, out)),
    }?;
    inspection.error.map_or(Ok(Exit::Success), |error| Err(error.into()))
}

fn describe(inspection: &Inspection, out: &mut impl Write) -> io::Result<()> {
    let Inspection { detected, stats, fields, mapping, suggestions, problems, samples, settings, .. } =
        inspection;
    let heading = |text: &str| Painter::for_stream(&io::stdout()).paint(text, BOLD);
    writeln!(out, "{}", heading("Detected"))?;
    let row =
        |cells: [&str; 3]| [String::new(), cells[0].to_owned(), cells[1].to_owned(), cells[2].to_owned()];
    let mut rows: Vec<_> = detected.iter().map(|found| row([found.name, &found.value, &found.why])).collect();
    let mut left_out = format!("{} skipped, {} duplicate", count(stats.skipped), count(stats.duplicates));
    if stats.filtered + stats.rejected > 0 {
        left_out += &format!(", {} filtered, {} rejected", count(stats.filtered), count(stats.rejected));
    }
    rows.push(row([
        "records",
        &count(stats.records),
        &format!("in {}; {left_out}", terminal::size(stats.bytes)),
    ]));
    table(&rows, out)?;

    if let Some(mapping) = mapping {
        writeln!(out, "\n{}: the {} dialect", heading("Mapping"), mapping.dialect)?;
        let rows =
            mapping.sources.iter().map(|(name, sources)| row([name, "←", &clip(&sources.join(", "), 100)]));
        table(&rows.collect::<Vec<_>>(), out)?;
    }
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
        let mut hints = HashSet::new();
        for (problem, line) in terminal::distinct_problems(problems) {
            writeln!(out, "  {}", printable(&line))?;
            if let Some(hint) = problem.hint.as_ref().filter(|hint| hints.insert(*hint)) {
                writeln!(out, "    hint: {}", printable(hint))?;
                terminal::as_flags(&problem.fixes)
                    .map_or(Ok(()), |it| writeln!(out, "   flags: {}", printable(&it)))?;
            }
        }
    }
    if !suggestions.is_empty() {
        writeln!(out, "\n{}", heading("Suggestions"))?;
        suggestions.iter().try_for_each(|advice| writeln!(out, "  {}", printable(advice)))?;
    }
    if !samples.is_empty() {
        writeln!(out, "\n{}", heading("Sample records"))?;
        samples
            .iter()
            .try_for_each(|sample| writeln!(out, "  {}", printable(&clip(&sample.to_string(), 600))))?;
    }
    if let Some(Effect { added, updated, removed, held, findings, .. }) = &inspection.effect {
        let [added, updated, removed, held] = [*added, *updated, *removed, *held].map(count);
        let verdict = if findings.is_empty() { "" } else { "; guards would hold all of it" };
        let counts = format!("{added} added, {updated} updated, {removed} removed, {held} held");
        writeln!(out, "\n{}: {counts}{verdict}", heading("Against the snapshot"))?;
        terminal::finding_lines(findings)
            .iter()
            .try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
    }
    write!(out, "\n{}", to_toml(settings))
}
