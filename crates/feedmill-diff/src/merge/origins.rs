//! Says where each value of one record comes from, or why the app lacks the record.

use std::collections::BTreeMap;

use feedmill_read::ProblemKind;
use serde::Serialize;

use super::entries::Entries;
use super::entry::{Entry, Sent, Subject, join_name};
use super::layers::Layering;
use super::merger::without_notes;
use crate::change::json::unquote;
use crate::change::overlay::Fields;
use crate::snapshot::{Keys, Snapshot};
use crate::{Blocks, Result};

/// The inputs of one record.
#[derive(Default, Serialize)]
pub struct Origins {
    /// The record as the feed itself gives it.
    #[serde(skip)]
    pub own: Option<Vec<u8>>,
    /// The id of the supplement that each value comes from, for those that do.
    pub supplemented: BTreeMap<String, String>,
    /// The fields whose values come from the override.
    pub overridden: Vec<String>,
    /// Why the app lacks the record, although the feed lists it.
    pub absent: Option<Absence>,
}

/// Why a listed record counts as absent.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Absence {
    /// An override hides it.
    Hidden,
    /// It fails `where`, or is a draft.
    Filtered,
    /// It lacks a required field.
    Rejected,
}

impl Origins {
    /// Looks up the record with this key. `merge_head` is that of the feed's merge snapshot.
    pub fn of(key: &str, head: &[u8], merge_head: Option<&[u8]>, blocks: &mut dyn Blocks) -> Result<Origins> {
        let mut origins = Origins::default();
        let mut snapshot = Snapshot::for_query(head, Keys::Few, blocks)?;
        snapshot.fetch([key])?;
        let is_product = snapshot.head.identity.as_ref().is_some_and(|identity| identity.mapping.is_some());
        let index = &snapshot.index;
        let Some(slot) = index.keys.find(key).filter(|slot| index.entry(*slot).is_live()) else {
            let dropped =
                index.kept().find(|(slot, entry)| entry.is_dropped() && index.keys.get(*slot) == key);
            origins.absent = dropped.and_then(|(_, entry)| match entry.problems {
                problems if problems.has(ProblemKind::Filtered) => Some(Absence::Filtered),
                problems if problems.has(ProblemKind::Withdrawn) => None,
                _ => Some(Absence::Rejected),
            });
            return Ok(origins);
        };
        let lacks_field = index.entry(slot).problems.has(ProblemKind::RequiredOfMerge);
        let mut own = Vec::new();
        snapshot.for_each_body(&[slot], |_, _, body| {
            own = without_notes(crate::change::split_body(body).0.into()).into_owned();
            Ok(())
        })?;
        drop(snapshot);
        if let Some(head) = merge_head {
            let mut entries = Entries::new(Snapshot::for_query(head, Keys::Few, blocks)?);
            let (entry, rows) = inputs(&mut entries, key, &own)?;
            origins.absent = (entry.sent == Sent::Absent).then_some(match &entry.correction {
                Some(correction) if correction.hides => Absence::Hidden,
                _ if lacks_field => Absence::Rejected,
                _ => Absence::Filtered,
            });
            origins.attribute(&own, &entry, &rows, &Layering { is_product, key_fields: Vec::new() });
        }
        Ok(Origins { own: Some(own), ..origins })
    }

    /// A value comes from the strongest input that has it. One that none has, such as the availability that follows
    /// from a quantity, comes from the strongest that has a value which it belongs with.
    fn attribute(&mut self, own: &[u8], entry: &Entry, rows: &[(String, Vec<u8>)], layering: &Layering) {
        let Some(sent) = entry.sent.record(own) else { return };
        let correction = entry.correction.iter().map(|it| (None, Fields::of(it.fields.as_bytes())));
        let mut layers =
            Vec::from_iter(correction.chain(rows.iter().rev().map(|(id, row)| (Some(id), Fields::of(row)))));
        let (own, sent) = (Fields::of(own), Fields::of(&sent));
        layers.iter_mut().for_each(|(_, layer)| layer.spell_as(&sent));
        for (name, value) in sent.iter() {
            let related = || {
                let group = layering.group(name);
                layers.iter().find(|(_, layer)| layer.iter().any(|(other, _)| layering.group(other) == group))
            };
            let layer = layers.iter().find(|(_, layer)| layer.get(name) == Some(value));
            let layer = layer.or_else(|| (own.get(name) != Some(value)).then(related)?);
            let name = unquote(name).unwrap_or_default().into_owned();
            match layer {
                Some((Some(id), _)) => _ = self.supplemented.insert(name, (*id).clone()),
                Some((None, _)) => self.overridden.push(name),
                None => {}
            }
        }
    }
}

/// A supplement's id, and its row for a record.
type Row = (String, Vec<u8>);

/// The record's entry, and the supplements' rows for it from the weakest on.
fn inputs(entries: &mut Entries, key: &str, own: &[u8]) -> Result<(Entry, Vec<Row>)> {
    let own_name = Subject::of_key(key).name();
    let supplements = entries.state().supplements.clone();
    let name_for = |join: Option<&str>| join.map_or(Some(own_name.clone()), |join| join_name(join, own));
    let names =
        Vec::from_iter(supplements.values().map(|it| name_for(it.join.as_deref()).unwrap_or_default()));
    entries.open(names.iter().cloned().chain([own_name.clone()]))?;
    let rows = supplements.into_iter().zip(&names).filter_map(|((id, supplement), name)| {
        Some((id, entries.get(name).row_for_one(&supplement)?.to_vec()))
    });
    Ok((entries.get(&own_name).clone(), rows.collect()))
}
