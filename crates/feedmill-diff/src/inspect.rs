//! A first scan that keeps nothing, and tells how the feed was read.

use std::collections::HashMap;

use feedmill_model::{Error, Names, Problems, Settings, Stats};
use feedmill_read::{Finding, Reader, Source, excerpt};
use serde::Serialize;
use serde_json::Value;

use crate::snapshot::Snapshot;
use crate::{Changes, Context, Result, ScratchBlocks, change, scan};

const SAMPLES: usize = 3;
const MOST_FIELDS: usize = 2000;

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

pub fn inspect(cx: &Context, source: Source) -> Inspection {
    let mut viewer = Viewer::default();
    let error = view(cx, source, &mut viewer).err();
    Inspection { error, ..viewer.inspection }
}

fn view(cx: &Context, source: Source, viewer: &mut Viewer) -> Result<()> {
    let settings = Settings { baseline: None, ..cx.settings.clone() };
    let (cx, mut blocks) = (&Context { settings: &settings, ..*cx }, ScratchBlocks::default());
    let mut reader = Reader::open(source, cx.settings, None, &mut viewer.inspection.detected)?;
    let report = scan::run(cx, &mut reader, Snapshot::new(cx.seed, &mut blocks), None, true, viewer);
    let inspection = &mut viewer.inspection;
    let after_format =
        inspection.detected.iter().position(|found| found.name == "format").map_or(0, |at| at + 1);
    inspection.detected.insert(after_format, reader.encoding());
    let identity = reader.identity;
    inspection.settings = Settings {
        record: identity.record,
        key: (!identity.key.is_empty()).then_some(Names(identity.key)),
        mode: Some(identity.mode),
        group_rows: identity.group_rows.then_some(true),
        ..Settings::default()
    };
    let report = report?;
    (inspection.stats, inspection.problems) = (Stats { added: 0, ..report.stats }, report.problems);
    Ok(())
}

#[derive(Default)]
struct Viewer {
    inspection: Inspection,
    /// Where each field is in the inspection.
    places: HashMap<Vec<u8>, usize>,
}

impl Changes for Viewer {
    fn push(&mut self, change: &[u8]) -> Result<()> {
        let Inspection { samples, fields, .. } = &mut self.inspection;
        if samples.len() < SAMPLES
            && let Ok(Value::Object(mut sample)) = serde_json::from_slice(change)
        {
            sample.retain(|name, _| name != "op" && name != "backfill");
            samples.push(sample.into());
        }
        let text = |json| {
            serde_json::from_slice(json).unwrap_or_else(|_| String::from_utf8_lossy(json).into_owned())
        };
        for (name, value) in change::added_fields(change) {
            if let Some(place) = self.places.get(name) {
                fields[*place].filled += 1;
            } else if fields.len() < MOST_FIELDS {
                self.places.insert(name.to_vec(), fields.len());
                fields.push(FieldFill { name: text(name), filled: 1, example: excerpt(&text(value)) });
            }
        }
        Ok(())
    }
}
