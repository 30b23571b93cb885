//! Reads a feed without storing anything, and reports how it was read.

use std::collections::HashMap;
use std::sync::OnceLock;

use feedmill_model::{
    Error, Fix, GuardFinding, Identity, Mapping, Names, Problems, ScanHold, Settings, Stats,
};
use feedmill_read::{Finding, OpenOptions, ReadSpec, SampledField, excerpt};
use feedmill_spool::Part;
use serde::Serialize;
use serde_json::{Value, json};

use crate::change::json::RawFields;
use crate::context::meter::Meter;
use crate::context::open_options;
use crate::holds::{Expected, Gate};
use crate::report::HeldTotals;
use crate::snapshot::Snapshot;
use crate::{Change, ChangeWriter, Context, Report, Result, ScratchBlocks, scan};

const SAMPLES: usize = 3;
const MAX_FIELDS: usize = 2000;

/// How often one top-level field occurs in a feed.
#[derive(Debug, Serialize)]
pub struct FieldFill {
    /// The field's name.
    pub name: String,
    /// How many records have the field.
    pub filled: u64,
    /// The start of the field's first value.
    pub example: String,
}

/// How a feed is read and what it holds. After an error, it has whatever was found until then.
#[derive(Debug, Default, Serialize)]
pub struct Inspection {
    /// The format, encoding, key and other properties, each with its reason.
    pub detected: Vec<Finding>,
    /// The counts of records. The caller fills in `bytes`.
    pub stats: Stats,
    /// The records' top-level fields, in the order in which they first occur.
    pub fields: Vec<FieldFill>,
    /// Where the fields of the product shape come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapping: Option<Box<Mapping>>,
    /// Settings that would supply what the products lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<String>,
    /// Those settings as data.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// The feed's own fields at any depth, with values from its first records.
    pub sampled_fields: Vec<SampledField>,
    /// The names of the feed's own fields, if it has the product shape.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_fields: Vec<String>,
    /// What was repaired or skipped, with a few examples.
    pub problems: Problems,
    /// The first few records, each with its key and, in a news feed, its `entry`.
    pub samples: Vec<Value>,
    /// What a news feed says about itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub info: Option<Value>,
    /// What a scan with these settings would do, if the feed has a snapshot. The caller fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// The identity that a scan would store, in the form of settings.
    pub settings: Settings,
    /// The error that a scan would fail with.
    #[serde(rename = "failure")]
    pub error: Option<Error>,
}

/// What a scan would do to a stored feed.
#[derive(Debug, Serialize)]
pub struct Effect {
    /// How many records it would add.
    pub added: u64,
    /// How many it would update.
    pub updated: u64,
    /// How many it would remove.
    pub removed: u64,
    /// How many removals the removal guard would hold.
    pub held: u64,
    /// The findings for which guards would hold the whole scan.
    pub findings: Vec<GuardFinding>,
    /// All that would then be held, in any scope.
    pub held_changes: HeldTotals,
}

impl From<&Report> for Effect {
    fn from(report: &Report) -> Effect {
        let Stats { added, updated, removed, held, .. } = report.stats;
        let findings = report.verdict.hold().map(ScanHold::plain_findings).unwrap_or_default();
        Effect {
            added,
            updated,
            removed: removed + report.lost_by_rekey.unwrap_or(0),
            held,
            findings,
            held_changes: report.held_totals.clone(),
        }
    }
}

impl Inspection {
    /// Fills in the suggestions for a feed with the product shape. `host` is the shop's.
    pub fn suggest(&mut self, host: &str) {
        let Some(mapping) = &self.mapping else { return };
        // If `required` has dropped every record, only the mapping shows what they had.
        let has = |name: &str| {
            self.fields.iter().any(|field| field.name == name)
                || self.fields.is_empty() && mapping.sources.contains_key(name)
        };
        for hint in feedmill_shape::suggestions(mapping, &has, &self.source_fields, host) {
            self.suggestions.push(hint.text);
            self.fixes.extend(hint.fixes);
        }
    }
}

/// Reads all of `part` as a scan would. `stored` is the feed's identity, if it has been scanned before.
pub fn inspect(cx: &Context, read: &ReadSpec, part: Part, stored: Option<&Identity>) -> Inspection {
    let mut inspector = Inspector::default();
    let error = read_feed(cx, read, part, stored, &mut inspector).err();
    let mut inspection = Inspection { error, ..inspector.inspection };
    inspection.problems.samples.iter_mut().for_each(|problem| cx.redactor.problem(problem));
    inspection
}

fn read_feed(
    cx: &Context,
    read: &ReadSpec,
    part: Part,
    stored: Option<&Identity>,
    inspector: &mut Inspector,
) -> Result<()> {
    let meter = &Meter::new(cx);
    let watch = &|load| meter.reader(load);
    let read = &read.at(cx.now, Default::default());
    let sampled = OnceLock::new();
    let options = OpenOptions { sampled: Some(&sampled), ..open_options(cx, read, stored) };
    let opened = scan::open(cx, watch, part, options, &mut inspector.inspection.detected);
    inspector.inspection.sampled_fields = sampled.into_inner().unwrap_or_default();
    let (mut stream, _) = opened?;
    let mut blocks = ScratchBlocks::new(cx.spool);
    let expected = Expected::default();
    let mut snapshot = Snapshot::new(cx.seed, &mut blocks);
    snapshot.is_trial = true;
    let mut emitter = scan::Emitter::new(Gate::open(cx, &expected, inspector), None);
    let applying = scan::Applying { backfill_before: None, expected: &expected, passed: 0 };
    let applied = scan::apply_records(cx, meter, &mut *stream, snapshot, applying, Some(&mut emitter), None);
    drop(emitter);
    // The encoding and the identity are reported even if reading the records failed.
    let inspection = &mut inspector.inspection;
    let after_format =
        inspection.detected.iter().position(|found| found.name == "format").map_or(0, |at| at + 1);
    inspection.detected.splice(after_format..after_format, stream.encoding());
    let identity = stream.identity().clone();
    inspection.settings = Settings {
        record: identity.record,
        key: (!identity.key.is_empty()).then_some(Names(identity.key)),
        expand_key: (!identity.expand_key.is_empty()).then_some(Names(identity.expand_key)),
        mode: Some(identity.mode),
        group_rows: identity.group_rows.then_some(true),
        ..Settings::default()
    };
    let mut matcher = applied?.matcher;
    let summary = stream.finish();
    let (stats, problems) = matcher.counter.finish(&summary);
    inspection.info = summary.info.map(|info| info.fields.into());
    inspection.info.iter_mut().for_each(|info| cx.redactor.info(info));
    if summary.mapping.is_some() {
        inspection.mapping = summary.mapping.map(Mapping::shown);
        inspection.source_fields = summary.source_fields;
    }
    if stats.records == 0 && stats.filtered > 0 && read.shape().filters_only_drafts() {
        let fix = Fix::new("drafts", true);
        inspection.suggestions.push(format!("every product is a draft; to keep them, set {fix}"));
        inspection.fixes.push(fix);
    }
    inspection.stats = Stats { added: 0, ..stats };
    inspection.problems = problems;
    Ok(())
}

/// Collects the sample records and the field counts from a feed's additions.
#[derive(Default)]
struct Inspector {
    inspection: Inspection,
    /// The index in `inspection.fields` of each field, by its name as JSON.
    indexes: HashMap<Vec<u8>, usize>,
    /// Those names in turn. Most records have them in this order, which saves looking them up.
    names: Vec<Vec<u8>>,
}

impl ChangeWriter for Inspector {
    fn write(&mut self, change: Change<'_>) -> Result<()> {
        let Inspection { samples, fields, .. } = &mut self.inspection;
        if samples.len() < SAMPLES {
            samples.extend(sample(change));
        }
        let text = |json| {
            serde_json::from_slice(json).unwrap_or_else(|_| String::from_utf8_lossy(json).into_owned())
        };
        let mut next = 0;
        for (name, value) in RawFields::new(change.record) {
            let is_next = self.names.get(next).is_some_and(|next| next == name);
            if let Some(index) = if is_next { Some(next) } else { self.indexes.get(name).copied() } {
                fields[index].filled += 1;
                next = index + 1;
            } else if fields.len() < MAX_FIELDS {
                self.indexes.insert(name.to_vec(), fields.len());
                self.names.push(name.to_vec());
                fields.push(FieldFill { name: text(name), filled: 1, example: excerpt(&text(value)) });
            }
        }
        Ok(())
    }
}

/// Returns `None` for a record that nests too deeply for `serde_json`.
fn sample(change: Change) -> Option<Value> {
    let value = |json| serde_json::from_slice::<Value>(json).ok();
    let mut sample = json!({"key": change.key});
    sample["record"] = value(change.record)?;
    if let Some(entry) = change.entry {
        sample["entry"] = value(entry)?;
    }
    Some(sample)
}
