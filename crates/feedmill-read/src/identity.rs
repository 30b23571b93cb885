//! Settles what makes two records the same one: by the settings, else as stored, else from a sample.

use feedmill_model::{Error, Identity, Mode, Settings};

use crate::keys::{Survey, shopify_handle};
use crate::layout::{Fault, Finding, note};
use crate::locate::{Located, Sample};
use crate::options::Limits;
use crate::record::{Flaws, Parser, Recipe, Syntax, same_but_case};
use crate::record_path::RecordPath;

/// How many records the key is chosen from.
const SURVEYED: usize = 1000;

/// Whether the settings name another key or record than the stored ones.
pub fn changes_identity(settings: &Settings, known: &Identity) -> bool {
    let is_same_key = |names: &[String]| {
        names.len() == known.key.len()
            && names.iter().zip(&known.key).all(|(a, b)| same_but_case(a.trim(), b.trim()))
    };
    let paths = settings.record.as_deref().zip(known.record.as_deref());
    settings.key.as_ref().is_some_and(|names| !is_same_key(&names.0))
        || paths.is_some_and(|(set, stored)| !RecordPath::new(set).agrees_with(&RecordPath::new(stored)))
}

pub fn identify(sample: &Sample, located: &Located, findings: &mut Vec<Finding>) -> Result<Identity, Fault> {
    let settings = sample.settings;
    if let Some(known) = sample.known {
        return Ok(Identity {
            record: located.record.clone().or_else(|| known.record.clone()),
            key: known.key.clone(),
            mode: settings.mode.unwrap_or(known.mode),
            group_rows: settings.group_rows.unwrap_or(known.group_rows),
        });
    }
    let handle = match &located.syntax {
        Syntax::Csv(table) => shopify_handle(&table.columns),
        _ => None,
    };
    let recipe = Recipe::bare(located.syntax.clone(), Limits::new(settings));
    let raws = located.records.iter().map(|range| &sample.text[range.clone()]);
    let (is_news, guessed) =
        survey(&recipe, raws, |survey| (located.is_syndicated && !survey.has_products(), survey.key()))
            .map_err(|(index, error)| (located.records[index].start, error))?;
    let (key, why) = match (&settings.key, handle) {
        (Some(names), _) => (names.0.clone(), "it is set"),
        (_, Some(handle)) => (vec![handle.clone()], "it is a Shopify export"),
        _ if is_news => (Vec::new(), "it is a news or podcast feed"),
        _ if located.records.is_empty() => (Vec::new(), "there are no records"),
        _ => {
            guessed.map(|(name, why)| (vec![name], why)).map_err(|error| (located.records[0].start, error))?
        }
    };
    let shown =
        if is_news && key.is_empty() { "guid, else enclosure, else link".to_owned() } else { key.join(", ") };
    note(findings, "key", shown, why);
    let (mode, why) = match settings.mode {
        Some(mode) => (mode, "it is set"),
        None if is_news => (Mode::Rolling, "old entries drop off a news or podcast feed"),
        None => (Mode::Full, "a catalogue lists everything"),
    };
    note(findings, "mode", format!("{mode:?}").to_lowercase(), why);
    let is_by_handle = handle.is_some_and(|handle| matches!(&key[..], [name] if same_but_case(name, handle)));
    let group_rows = settings.group_rows.unwrap_or(is_by_handle);
    if group_rows {
        let why = if settings.group_rows.is_some() {
            "it is set"
        } else {
            "Shopify has several rows for a product"
        };
        note(findings, "group_rows", "true".to_owned(), why);
    }
    Ok(Identity { record: located.record.clone(), key, mode, group_rows })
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
