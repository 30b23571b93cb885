//! Settles what makes two records the same one: by the settings, else as stored, else from a sample.

use feedmill_model::{Error, Identity, Mode};

use crate::keys::{Survey, shopify_handle};
use crate::layout::{Fault, Finding, note};
use crate::locate::{Located, Sample};
use crate::record::{Flaws, Parser, Recipe, Syntax, same_but_case};
use crate::spec::ReadSpec;

/// How many records the key is chosen from.
const SURVEYED: usize = 1000;
/// How the key of a news feed is described in a finding.
const NEWS_KEY: &str = "guid, else enclosure, else link";

pub fn identify(sample: &Sample, located: &Located, findings: &mut Vec<Finding>) -> Result<Identity, Fault> {
    let spec = sample.spec;
    if let Some(stored) = sample.known {
        return Ok(from_stored(spec, stored, located, findings));
    }
    let handle = match &located.syntax {
        Syntax::Csv(table) => shopify_handle(&table.columns),
        _ => None,
    };
    let recipe = Recipe::bare(located.syntax.clone(), spec.limits);
    let raws = located.records.iter().map(|range| &sample.text[range.clone()]);
    let (is_news, guessed) =
        survey(&recipe, raws, |survey| (located.is_syndicated && !survey.has_products(), survey.key()))
            .map_err(|(index, error)| (located.records[index].start, error))?;
    let (key, why) = match (&spec.key, handle) {
        (Some(names), _) => (names.0.clone(), "it is set"),
        (_, Some(handle)) => (vec![handle.clone()], "it is a Shopify export"),
        _ if is_news => (Vec::new(), "it is a news or podcast feed"),
        _ if located.records.is_empty() => (Vec::new(), "there are no records"),
        _ => {
            guessed.map(|(name, why)| (vec![name], why)).map_err(|error| (located.records[0].start, error))?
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
    let is_by_handle = handle.is_some_and(|handle| matches!(&key[..], [name] if same_but_case(name, handle)));
    let group_rows = spec.group_rows.unwrap_or(is_by_handle);
    if group_rows {
        let why =
            if spec.group_rows.is_some() { "it is set" } else { "Shopify has several rows for a product" };
        note(findings, "group_rows", "true".to_owned(), why);
    }
    Ok(Identity { record: located.record.clone(), key, mode, group_rows })
}

/// Keeps the stored key. The settings may still override `mode` and `group_rows`.
fn from_stored(
    spec: &ReadSpec,
    stored: &Identity,
    located: &Located,
    findings: &mut Vec<Finding>,
) -> Identity {
    let why = |is_set: bool| if is_set { "it is set" } else { "it is stored" };
    let (mode, group_rows) = (spec.mode.unwrap_or(stored.mode), spec.group_rows.unwrap_or(stored.group_rows));
    let key = if stored.key.is_empty() { NEWS_KEY.to_owned() } else { stored.key.join(", ") };
    note(findings, "key", key, "it is stored");
    note(findings, "mode", format!("{mode:?}").to_lowercase(), why(spec.mode.is_some()));
    if group_rows {
        note(findings, "group_rows", "true".to_owned(), why(spec.group_rows.is_some()));
    }
    let record = located.record.clone().or_else(|| stored.record.clone());
    Identity { record, key: stored.key.clone(), mode, group_rows }
}

/// A failure comes with the index of the record that caused it.
pub fn survey<'a, T>(
    recipe: &Recipe,
    raws: impl Iterator<Item = &'a [u8]>,
    look: impl FnOnce(&Survey) -> T,
) -> Result<T, (usize, Error)> {
    let (mut parser, mut records) = (Parser::default(), Vec::new());
    for (index, raw) in raws.take(SURVEYED).enumerate() {
        records.push(parser.build(recipe, raw, &mut Flaws::default()).map_err(|error| (index, error))?);
    }
    Ok(look(&Survey::new(&parser.tree, &records)))
}
