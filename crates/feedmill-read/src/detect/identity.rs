//! Decides a feed's identity, which is its record path, key and mode.
//!
//! A stored identity is kept. For a new feed, the settings decide, and the rest is detected from a sample.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use feedmill_model::{Error, Hint, Identity, Mode};
use feedmill_shape::{ProblemSet, eq_ignore_case};

use super::keys::FieldStats;
use super::layout::{Layout, Sample};
use super::survey;
use crate::error::{ErrorAt, setting};
use crate::finding::{Finding, note};
use crate::formats::rows::{VariantColumns, known_grouping, shopify_handle};
use crate::record::chunk::Chunk;
use crate::record::{ParseOptions, Parser, ROW_SEPARATOR, Syntax};
use crate::spec::read_spec::ReadSpec;

/// A sampled record's text is in a tree that may have grown to twice its length.
const SAMPLE_COPIES: usize = 2;
/// A field's place in that tree and in the statistics.
const BYTES_PER_SAMPLED_FIELD: usize = 48;
/// How many records the key is chosen from.
const SAMPLE_RECORDS: usize = 1000;
/// The most bytes that the column names of the sampled rows may take, as each row gets a copy of them.
const SAMPLE_NAME_BYTES: usize = 16 << 20;

/// How the key of a news feed is described in a finding.
const NEWS_KEY: &str = "guid, else enclosure, else link";

pub fn identify(
    sample: &Sample,
    layout: &mut Layout,
    findings: &mut Vec<Finding>,
) -> Result<Identity, ErrorAt> {
    let mut identity = match sample.stored {
        Some(stored) => from_stored(sample, stored, layout, findings),
        None => from_sample(sample, layout, findings)?,
    };
    if let Syntax::Csv(table) = &mut layout.syntax {
        table.variants = variant_columns(sample.spec, &identity, &table.columns).map(Arc::new);
    }
    let start = layout.records.first().map_or(0, |first| first.start);
    let completed = survey::complete(sample, layout, sample_size(&layout.syntax), &mut identity, findings);
    completed.map(|()| identity).map_err(|error| (start, error))
}

/// Only the product shape knows what a variant is, and Shopify's columns are known by name.
fn variant_columns(spec: &ReadSpec, identity: &Identity, columns: &[String]) -> Option<VariantColumns> {
    if !spec.shape.is_product || shopify_handle(columns).is_some() {
        return None;
    }
    if !identity.group_rows {
        return VariantColumns::of_parents(columns, &identity.key);
    }
    let expand_key = spec.expand_key.as_ref().map_or(&identity.expand_key, |names| &names.0);
    Some(VariantColumns::of_groups(columns, &identity.key, expand_key))
}

/// What the sample shows about the rows that repeat or lack the key.
#[derive(Default)]
struct Repeats {
    is_continued: bool,
    are_variants: bool,
    stubs_lack: Vec<String>,
}

fn from_sample(sample: &Sample, layout: &Layout, findings: &mut Vec<Finding>) -> Result<Identity, ErrorAt> {
    let spec = sample.spec;
    let mut known = match &layout.syntax {
        Syntax::Csv(table) => known_grouping(&table.columns),
        _ => None,
    };
    let is_table = matches!(layout.syntax, Syntax::Csv(_));
    let mut variants = None;
    let (is_news, guessed, repeats) = with_sample_stats(sample, layout, |stats| {
        // A file that is yet to be imported lacks the ids that the platform gives.
        known = known.filter(|(id, is_continued)| !is_continued || stats.starts_with(id));
        let is_news = layout.is_syndicated && !stats.has_products();
        let guessed = stats
            .key(is_table)
            .or_else(|error| spec.shape.is_product.then(|| stats.product_key()).flatten().ok_or(error));
        variants = stats.variants.clone().filter(|_| spec.shape.expand.is_none());
        let key = spec.key.as_ref().map(|names| &names.0).or(guessed.as_ref().ok().map(|key| &key.fields));
        let repeats = key.filter(|_| known.is_none() && !is_news).map(|key| Repeats {
            is_continued: is_table && stats.has_continuation_rows(&key[0]),
            are_variants: is_table && key.len() == 1 && stats.has_variant_rows(&key[0]),
            stubs_lack: if let [id] = &key[..] { stats.stub_signs(id) } else { Vec::new() },
        });
        (is_news, guessed, repeats.unwrap_or_default())
    })?;
    let handle = known.map(|(handle, _)| handle);
    let (key, why) = match (&spec.key, handle) {
        (Some(names), _) => (names.0.clone(), "it is set"),
        (_, Some(handle)) => (vec![handle.clone()], "the platform's export groups its rows by it"),
        _ if is_news => (Vec::new(), "it is a news or podcast feed"),
        _ if layout.records.is_empty() => (Vec::new(), "there are no records"),
        _ => guessed.map(|key| (key.fields, key.why)).map_err(|error| (layout.records[0].start, error))?,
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
    let is_continued =
        repeats.is_continued || is_by_handle && known.is_some_and(|(_, is_continued)| is_continued);
    let has_variants = is_by_handle || repeats.are_variants;
    let expands_rows = is_table && spec.shape.expand.as_ref().is_some_and(|expand| expand.is_rows());
    let group_rows = spec.group_rows.unwrap_or(has_variants || is_continued || expands_rows);
    if group_rows {
        let why = match () {
            () if spec.group_rows.is_some() => "it is set",
            () if is_continued => "a row without a key continues the row above",
            () if has_variants => "a product has a row for each variant",
            () => "`expand` names the rows",
        };
        note(findings, "group_rows", "true".to_owned(), why);
    }
    if let Some(path) = variants {
        let why = format!("{} makes a record of each", setting("expand", &[&path]));
        findings.push(Finding { name: "variants", value: path, why });
    }
    let continuation_rows = group_rows && is_continued;
    let stubs_lack = if group_rows { Vec::new() } else { repeats.stubs_lack };
    Ok(Identity {
        record: layout.record.clone(),
        key,
        mode,
        group_rows,
        continuation_rows,
        stubs_lack,
        expand: None,
        expand_key: Vec::new(),
        mapping: None,
        parts: BTreeMap::new(),
    })
}

/// About how much memory `identify` needs.
pub fn identify_memory(sample: &Sample, layout: &Layout) -> usize {
    let syntax = &layout.syntax;
    let names = layout.syntax.name_bytes();
    let count = if sample.is_brief { 1 } else { sample_size(syntax) };
    let raws = layout.records.iter().take(count).map(|range| &sample.text[range.clone()]);
    raws.map(|raw| {
        SAMPLE_COPIES * raw.len()
            + names
            + BYTES_PER_SAMPLED_FIELD * syntax.likely_fields(raw).min(sample.spec.limits.fields)
    })
    .sum()
}

fn sample_size(syntax: &Syntax) -> usize {
    (SAMPLE_NAME_BYTES / syntax.name_bytes().max(1)).clamp(2, SAMPLE_RECORDS)
}

/// Keeps the stored key. The settings may still override `mode` and `group_rows`.
fn from_stored(sample: &Sample, stored: &Identity, layout: &Layout, findings: &mut Vec<Finding>) -> Identity {
    let spec = sample.spec;
    let why = |is_set: bool| if is_set { "it is set" } else { "it is stored" };
    let mode = spec.mode.unwrap_or(stored.mode);
    let group_rows = spec.group_rows.unwrap_or(stored.group_rows);
    let key = if stored.key.is_empty() { NEWS_KEY.to_owned() } else { stored.key.join(", ") };
    note(findings, "key", key, "it is stored");
    note(findings, "mode", format!("{mode:?}").to_lowercase(), why(spec.mode.is_some()));
    if group_rows {
        note(findings, "group_rows", "true".to_owned(), why(spec.group_rows.is_some()));
    }
    let record = layout.record.clone().or_else(|| stored.record.clone());
    let is_continued =
        |stats: &FieldStats| stored.key.first().is_some_and(|key| stats.has_continuation_rows(key));
    let continuation_rows = match (stored.group_rows, group_rows) {
        (false, true) if matches!(layout.syntax, Syntax::Csv(_)) => {
            with_sample_stats(sample, layout, is_continued).unwrap_or(false)
        }
        _ => group_rows && stored.continuation_rows,
    };
    Identity { record, mode, group_rows, continuation_rows, ..stored.clone() }
}

/// What to say about records that lack the key.
#[derive(Default)]
pub struct KeyHints {
    /// Names the fields that could be the key.
    pub candidates: Hint,
    /// Names a key that those records have too, if there is one.
    pub better: Option<Hint>,
}

/// Finds the hints from the records of one chunk.
pub fn key_hints(chunk: &Chunk) -> KeyHints {
    let raws = Vec::from_iter(chunk.raws().take(sample_size(chunk.options.syntax())));
    let raws = raws.iter().filter_map(|raw| raw.split(|byte| *byte == ROW_SEPARATOR).next());
    let hints = |stats: &FieldStats| KeyHints {
        candidates: stats.hint(),
        better: chunk.options.only_key().and_then(|key| stats.better_key(key)),
    };
    with_field_stats(&chunk.options, raws, hints).unwrap_or_default()
}

fn with_sample_stats<T>(
    sample: &Sample,
    layout: &Layout,
    read: impl FnOnce(&FieldStats) -> T,
) -> Result<T, ErrorAt> {
    let options = ParseOptions::bare(layout.syntax.clone(), sample.spec.limits);
    let raws = layout.records.iter().map(|range| &sample.text[range.clone()]);
    with_field_stats(&options, raws, read).map_err(|(index, error)| (layout.records[index].start, error))
}

/// Parses a sample of records and passes their statistics to `read`. An error comes with its record's index.
fn with_field_stats<'a, T>(
    options: &ParseOptions,
    raws: impl Iterator<Item = &'a [u8]>,
    read: impl FnOnce(&FieldStats) -> T,
) -> Result<T, (usize, Error)> {
    let mut parser = Parser::default();
    let mut records = Vec::new();
    let mut seen = HashSet::new();
    // A copy of a record, or one that is rejected, says nothing about which field tells records apart.
    for (index, raw) in
        raws.take(sample_size(options.syntax())).enumerate().filter(|(_, raw)| seen.insert(*raw))
    {
        let mut problems = ProblemSet::default();
        let record = parser.build(options, raw, &mut problems).map_err(|error| (index, error))?;
        records.push((record, problems.rejects_record()));
    }
    let all_rejected = records.iter().all(|(_, is_rejected)| *is_rejected);
    let kept = records.into_iter().filter(|(_, is_rejected)| all_rejected || !is_rejected);
    Ok(read(&FieldStats::new(&parser.tree, &kept.map(|(record, _)| record).collect::<Vec<_>>())))
}
