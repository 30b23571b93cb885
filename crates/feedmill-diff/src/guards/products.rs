//! Watches the changes of products that come from a new mapping, an upgrade or a sale's dates.

use feedmill_model::{GuardFinding, GuardKind, GuardSample, Mapping, Settings, Time};
use feedmill_shape::Shape;
use serde_json::Value;

use super::{SAMPLE_LENGTH, SAMPLES, Tripped};

/// A new mapping is adopted unless it changes more than one product in this many.
const TOLERATED_ONE_IN: u64 = 10;

const SALE_PRICE: &[u8] = b"\"sale_price\"";
/// The fields that were read less strictly before mappings had an outline. Guards ignore them in the upgrading scan.
const UPGRADED: [&[u8]; 4] = [SALE_PRICE, b"\"gtin\"", b"\"availability\"", b"\"quantity\""];

pub struct ProductGuard {
    /// A finding for each field that has a new source.
    remapped: Vec<GuardFinding>,
    /// Whether the stored mapping has no outline, and so is from an earlier release.
    pub is_upgrade: bool,
    /// The times of the last scan and of this one, if a sale has started or ended between them.
    sales: Option<(Time, Time)>,
}

impl ProductGuard {
    /// Returns `None` for an ordinary scan, which then pays nothing for this guard.
    pub fn new(
        settings: &Settings,
        shape: &Shape,
        [old, new]: [&Mapping; 2],
        sales: Option<(Time, Time)>,
    ) -> Option<Self> {
        let finding = |field: &str| GuardFinding {
            on: GuardKind::Mapping,
            field: Some(field.to_owned()),
            factor: None,
            to: None,
            over: None,
            count: 0,
            records: 0,
            samples: Vec::new(),
        };
        let is_guarded = settings.guards.as_ref().is_none_or(|guards| !guards.0.is_empty());
        let remapped: Vec<_> =
            shape.remapped_fields(old, new).into_iter().filter(|_| is_guarded).map(finding).collect();
        let is_upgrade = old.outline.is_none();
        (!remapped.is_empty() || is_upgrade || sales.is_some()).then_some(ProductGuard {
            remapped,
            is_upgrade,
            sales,
        })
    }

    /// Takes both versions of a product. Returns the fields, in their quotes, that other guards must not count.
    pub fn record_changed(&mut self, key: &str, old: &[u8], new: &[u8]) -> &'static [&'static [u8]] {
        if self.is_upgrade {
            return &UPGRADED;
        }
        let [old, new] = [old, new].map(|json| serde_json::from_slice::<Value>(json).unwrap_or_default());
        for finding in &mut self.remapped {
            let field = finding.field.as_deref().unwrap_or_default();
            if old[field] != new[field] {
                finding.count += 1;
                let shown = |value: &Value| {
                    value.as_str().map_or(Value::Null, |it| feedmill_model::clip(it, SAMPLE_LENGTH).into())
                };
                let sample = || GuardSample {
                    key: key.to_owned(),
                    previous: shown(&old[field]),
                    value: shown(&new[field]),
                };
                finding.samples.extend((finding.samples.len() < SAMPLES).then(sample));
            }
        }
        let time = |value: &Value| value.as_str()?.parse::<Time>().ok();
        let is_by_dates = self.sales.is_some_and(|(last, now)| {
            let has_started =
                old["sale_price"].is_null() && time(&new["sale_starts"]).is_some_and(|at| at > last);
            has_started || new["sale_price"].is_null() && time(&old["sale_ends"]).is_some_and(|at| at <= now)
        });
        if is_by_dates { &[SALE_PRICE] } else { &[] }
    }

    /// The findings that hold the scan, which has read so many of the stored products.
    pub fn tripped(&self, records: u64) -> impl Iterator<Item = Tripped> {
        let too_many = self.remapped.iter().filter(move |finding| finding.count * TOLERATED_ONE_IN > records);
        too_many.map(move |finding| (GuardFinding { records, ..finding.clone() }, None))
    }
}
