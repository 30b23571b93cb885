//! Decides a feed's identity, which is its record path, key and mode.
//!
//! A stored identity is kept. For a new feed, the settings decide, and the rest is detected from a sample.

use feedmill_model::{Error, Identity, Mode};

use crate::chunk::Chunk;
use crate::error::ErrorAt;
use crate::finding::{Finding, note};
use crate::keys::{FieldStats, shopify_handle};
use crate::layout::{Layout, Sample};
use crate::names::eq_ignore_case;
use crate::problem::ProblemSet;
use crate::record::{ParseOptions, Parser, ROW_SEPARATOR, Syntax};
use crate::spec::ReadSpec;

/// How many records the key is chosen from.
const SAMPLE_RECORDS: usize = 1000;
/// The most bytes that the column names of the sampled rows may take, as each row gets a copy of them.
const SAMPLE_NAME_BYTES: usize = 16 << 20;

/// How the key of a news feed is described in a finding.
const NEWS_KEY: &str = "guid, else enclosure, else link";

pub fn identify(sample: &Sample, layout: &Layout, findings: &mut Vec<Finding>) -> Result<Identity, ErrorAt> {
    let spec = sample.spec;
    if let Some(stored) = sample.stored {
        return Ok(from_stored(spec, stored, layout, findings));
    }
    let handle = match &layout.syntax {
        Syntax::Csv(table) => shopify_handle(&table.columns),
        _ => None,
    };
    let options = ParseOptions::bare(layout.syntax.clone(), spec.limits);
    let raws = layout.records.iter().map(|range| &sample.text[range.clone()]);
    let (is_news, guessed) = with_field_stats(&options, raws, |stats| {
        (layout.is_syndicated && !stats.has_products(), stats.key())
    })
    .map_err(|(index, error)| (layout.records[index].start, error))?;
    let (key, why) = match (&spec.key, handle) {
        (Some(names), _) => (names.0.clone(), "it is set"),
        (_, Some(handle)) => (vec![handle.clone()], "it is a Shopify export"),
        _ if is_news => (Vec::new(), "it is a news or podcast feed"),
        _ if layout.records.is_empty() => (Vec::new(), "there are no records"),
        _ => {
            guessed.map(|(name, why)| (vec![name], why)).map_err(|error| (layout.records[0].start, error))?
        }
    };
    let shown = if is_news && key.is_empty() { NEWS_KEY.to_owned() } else { key.join(", ") };
    note(findings, "key", shown, why);
    let (mode, why) = match spec.mode {
        Some(mode) => (mode, "it is set"),
        None if is_news => (Mode::Rolling, "old entries drop off a news or podcast feed"),
        None => (Mode::Full, "a catalogue lists everything"),
    };
    note(findings, "mode", format!("{mode:?}").to_lowercase(), why);
    let is_by_handle =
        handle.is_some_and(|handle| matches!(&key[..], [name] if eq_ignore_case(name, handle)));
    let group_rows = spec.group_rows.unwrap_or(is_by_handle);
    if group_rows {
        let why =
            if spec.group_rows.is_some() { "it is set" } else { "Shopify has several rows for a product" };
        note(findings, "group_rows", "true".to_owned(), why);
    }
    Ok(Identity { record: layout.record.clone(), key, mode, group_rows })
}

/// About how much memory `identify` needs.
pub fn identify_memory(sample: &Sample, layout: &Layout) -> usize {
    let (syntax, names) = (&layout.syntax, layout.syntax.name_bytes());
    let count = if sample.stored.is_some() { 1 } else { sample_size(syntax) };
    let raws = layout.records.iter().take(count).map(|range| &sample.text[range.clone()]);
    raws.map(|raw| 2 * raw.len() + names + 48 * syntax.likely_fields(raw).min(sample.spec.limits.fields))
        .sum()
}

fn sample_size(syntax: &Syntax) -> usize {
    (SAMPLE_NAME_BYTES / syntax.name_bytes().max(1)).clamp(2, SAMPLE_RECORDS)
}

/// Keeps the stored key. The settings may still override `mode` and `group_rows`.
fn from_stored(spec: &ReadSpec, stored: &Identity, layout: &Layout, findings: &mut Vec<Finding>) -> Identity {
    let why = |is_set: bool| if is_set { "it is set" } else { "it is stored" };
    let (mode, group_rows) = (spec.mode.unwrap_or(stored.mode), spec.group_rows.unwrap_or(stored.group_rows));
    let key = if stored.key.is_empty() { NEWS_KEY.to_owned() } else { stored.key.join(", ") };
    note(findings, "key", key, "it is stored");
    note(findings, "mode", format!("{mode:?}").to_lowercase(), why(spec.mode.is_some()));
    if group_rows {
        note(findings, "group_rows", "true".to_owned(), why(spec.group_rows.is_some()));
    }
    let record = layout.record.clone().or_else(|| stored.record.clone());
    Identity { record, key: stored.key.clone(), mode, group_rows }
}

/// Returns a hint that names the fields that could be the key, judging by the records of one chunk.
pub fn key_hint(chunk: &Chunk) -> String {
    let raws = chunk.raws().filter_map(|raw| raw.split(|byte| *byte == ROW_SEPARATOR).next());
    with_field_stats(&chunk.options, raws, |stats| stats.hint()).unwrap_or_default()
}

/// Parses a sample of records and passes their statistics to `read`. An error comes with its record's index.
fn with_field_stats<'a, T>(
    options: &ParseOptions,
    raws: impl Iterator<Item = &'a [u8]>,
    read: impl FnOnce(&FieldStats) -> T,
) -> Result<T, (usize, Error)> {
    let (mut parser, mut records) = (Parser::default(), Vec::new());
    for (index, raw) in raws.take(sample_size(options.syntax())).enumerate() {
        records.push(parser.build(options, raw, &mut ProblemSet::default()).map_err(|error| (index, error))?);
    }
    Ok(read(&FieldStats::new(&parser.tree, &records)))
}
