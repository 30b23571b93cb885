//! A first scan that keeps nothing, and tells how the feed was read.

use std::collections::HashMap;

use feedmill_model::{Error, Identity, Names, Problems, Settings, Stats};
use feedmill_read::{Finding, ReadSpec, excerpt};
use feedmill_spool::Part;
use serde::Serialize;
use serde_json::{Value, json};

use crate::json::RawFields;
use crate::snapshot::Snapshot;
use crate::{Change, ChangeWriter, Context, Result, ScratchBlocks, scan};

const SAMPLES: usize = 3;
const MAX_FIELDS: usize = 2000;

#[derive(Debug, Serialize)]
pub struct FieldFill {
    pub name: String,
    /// How many records have it.
    pub filled: u64,
    pub example: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Inspection {
    pub detected: Vec<Finding>,
    pub stats: Stats,
    pub fields: Vec<FieldFill>,
    pub problems: Problems,
    /// The first records, as `export` prints them.
    pub samples: Vec<Value>,
    /// The detected settings that would be stored.
    pub settings: Settings,
    /// What a scan would fail with.
    #[serde(rename = "failure")]
    pub error: Option<Error>,
}

pub fn inspect(cx: &Context, read: &ReadSpec, part: Part, stored: Option<&Identity>) -> Inspection {
    let mut inspector = Inspector::default();
    let error = read_feed(cx, read, part, stored, &mut inspector).err();
    Inspection { error, ..inspector.inspection }
}

fn read_feed(
    cx: &Context,
    read: &ReadSpec,
    part: Part,
    stored: Option<&Identity>,
    inspector: &mut Inspector,
) -> Result<()> {
    let (mut stream, _) = scan::open(cx, read, part, stored, &mut inspector.inspection.detected)?;
    let mut blocks = ScratchBlocks::new(cx.spool);
    let applied =
        scan::apply_records(cx, &mut *stream, Snapshot::new(cx.seed, &mut blocks), None, Some(inspector));
    // The encoding and the identity are reported even if reading the records failed.
    let inspection = &mut inspector.inspection;
    let after_format =
        inspection.detected.iter().position(|found| found.name == "format").map_or(0, |at| at + 1);
    inspection.detected.insert(after_format, stream.encoding());
    let identity = stream.identity().clone();
    inspection.settings = Settings {
        record: identity.record,
        key: (!identity.key.is_empty()).then_some(Names(identity.key)),
        mode: Some(identity.mode),
        group_rows: identity.group_rows.then_some(true),
        ..Settings::default()
    };
    let (_, matcher) = applied?;
    let (stats, problems) = matcher.counter.finish(&stream.finish());
    (inspection.stats, inspection.problems) = (Stats { added: 0, ..stats }, problems);
    Ok(())
}

#[derive(Default)]
struct Inspector {
    inspection: Inspection,
    /// Where each field is in the inspection.
    indexes: HashMap<Vec<u8>, usize>,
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
        for (name, value) in RawFields::new(change.record) {
            if let Some(index) = self.indexes.get(name) {
                fields[*index].filled += 1;
            } else if fields.len() < MAX_FIELDS {
                self.indexes.insert(name.to_vec(), fields.len());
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
