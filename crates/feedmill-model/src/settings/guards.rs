//! The `guards` setting: tests that stop a scan whose file is whole but whose content looks wrong.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

use crate::{Names, Share, Span};

/// Each guarded field is compared with each changed one, so their number bounds the time that a record takes.
const MAX_GUARDED: usize = 100;

/// A count from this many on trips a guard if it is nearly all of the records.
const FEWEST_OF_ALL: u64 = 5;

/// Which changes are held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HoldScope {
    /// Every change of the scan.
    #[default]
    Scan,
    /// Only the changes that the guard counted.
    Record,
    /// The scan's removals. This is the scope of `max_removed`.
    Removals,
}

/// What a guard counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GuardKind {
    /// Records whose field had a value and has none.
    Lost,
    /// Records whose number grew or fell by a factor, or became 0.
    Jump,
    /// Records whose field went from one value to another, or to a given one.
    Change,
    /// The lesser of the additions and the absent keys.
    Replaced,
    /// How far the stored records would be below their recent peak.
    Shrink,
    /// Products whose value changed because it now comes from another field. Every product feed has this guard.
    Mapping,
}

impl GuardKind {
    /// Every kind.
    pub const ALL: [GuardKind; 6] =
        [Self::Lost, Self::Jump, Self::Change, Self::Replaced, Self::Shrink, Self::Mapping];

    /// The kind as `on` spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Jump => "jump",
            Self::Change => "change",
            Self::Replaced => "replaced",
            Self::Shrink => "shrink",
            Self::Mapping => "mapping",
        }
    }

    /// Whether it counts keys, and not the values of a field.
    pub fn counts_keys(self) -> bool {
        matches!(self, Self::Replaced | Self::Shrink)
    }
}

/// One guard as a user gave it. The options that have a default have a method of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { on = \"lost\", field = \"price\" }")]
pub struct Guard {
    /// What it counts.
    pub on: GuardKind,
    /// The fields to watch. Each is counted by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<Names>,
    #[serde(skip_serializing_if = "Option::is_none")]
    factor: Option<serde_json::Number>,
    /// For `change`, the only new value that counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    over: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<Share>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<HoldScope>,
    /// How long the guard holds changes. Without it, time never releases them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold_for: Option<Span>,
}

impl Guard {
    /// For `jump`, how many times a number must grow or fall.
    pub fn factor(&self) -> f64 {
        self.factor.as_ref().and_then(serde_json::Number::as_f64).unwrap_or(3.0)
    }

    /// For `shrink`, how long a peak counts.
    pub fn over(&self) -> Duration {
        self.over.map_or(Duration::from_secs(24 * 3600), |span| span.0)
    }

    /// Which changes it holds.
    pub fn hold(&self) -> HoldScope {
        self.hold.unwrap_or_default()
    }

    /// Whether `count` of `records` is too many.
    pub fn trips(&self, count: u64, records: u64) -> bool {
        count >= self.at_least.unwrap_or(10) && self.is_over_share(count, records)
    }

    /// Whether `count` is nearly all of `records`, which shows a fault even in a small shop or a short delta.
    pub fn trips_for_nearly_all(&self, count: u64, records: u64) -> bool {
        let is_nearly_all = count >= FEWEST_OF_ALL && count * 5 >= records * 4;
        self.at_least.is_none() && is_nearly_all && self.is_over_share(count, records)
    }

    fn is_over_share(&self, count: u64, records: u64) -> bool {
        count as f64 * 100.0 > self.share.map_or(20.0, |share| share.percent) * records as f64
    }

    /// The names of the watched fields.
    pub fn fields(&self) -> &[String] {
        self.field.as_ref().map_or(&[], |names| &names.0)
    }

    fn check(&self) -> Result<(), String> {
        let on = self.on.as_str();
        let options = [
            ("field", self.field.is_some() && self.on.counts_keys()),
            ("factor", self.factor.is_some() && self.on != GuardKind::Jump),
            ("to", self.to.is_some() && self.on != GuardKind::Change),
            ("over", self.over.is_some() && self.on != GuardKind::Shrink),
        ];
        if self.on == GuardKind::Mapping {
            Err("`mapping` comes with the product shape, and cannot be set".to_owned())
        } else if let Some((option, _)) = options.iter().find(|(_, is_misplaced)| *is_misplaced) {
            Err(format!("`{on}` takes no `{option}`"))
        } else if !self.on.counts_keys() && self.fields().iter().all(|name| name.trim().is_empty()) {
            Err(format!("`{on}` needs a `field`"))
        } else if self.hold == Some(HoldScope::Removals) {
            Err("`hold` is \"scan\" or \"record\"; `max_removed` holds removals".to_owned())
        } else if self.hold() == HoldScope::Record && self.on.counts_keys() {
            Err(format!("`{on}` judges a whole scan, and cannot hold single records"))
        } else if self.hold() == HoldScope::Record && (self.share.is_some() || self.at_least.is_some()) {
            Err("a guard that holds records holds each one that it counts, and takes no `share` or `at_least`".to_owned())
        } else if self.factor() <= 1.0 {
            Err("`factor` must be more than 1, and counts falls as well as rises".to_owned())
        } else if self.to.as_ref().is_some_and(|to| to.is_array() || to.is_object()) {
            Err("`to` must be one text, number or boolean".to_owned())
        } else {
            Ok(())
        }
    }
}

/// A list of guards, which may be written as one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Guards(pub Vec<Guard>);

impl<'de> Deserialize<'de> for Guards {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tables = match Value::deserialize(deserializer)? {
            Value::Array(tables) => tables,
            table => vec![table],
        };
        let read = |(table, number): (Value, usize)| {
            let guard = serde_json::from_value::<Guard>(table).map_err(|error| error.to_string());
            let checked = guard.and_then(|guard| guard.check().map(|()| guard));
            checked.map_err(|cause| de::Error::custom(format!("guard {number}: {cause}")))
        };
        let guards: Vec<Guard> = tables.into_iter().zip(1..).map(read).collect::<Result<_, D::Error>>()?;
        if guards.iter().map(|guard| guard.fields().len().max(1)).sum::<usize>() > MAX_GUARDED {
            return Err(de::Error::custom(format!(
                "there are more than {MAX_GUARDED} guards and guarded fields"
            )));
        }
        Ok(Guards(guards))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_guard_is_named_by_its_place() {
        for (guard, cause) in [
            (json!({"on": "lost"}), "`lost` needs a `field`"),
            (json!({"on": "loss"}), "unknown variant `loss`"),
            (json!({"on": "shrink", "field": "price"}), "`shrink` takes no `field`"),
            (json!({"on": "jump", "field": "price", "factor": 0.5}), "`factor` must be more than 1"),
            (json!({"on": "change", "field": "price", "to": ["a"]}), "`to` must be one"),
            (json!({"on": "replaced", "share": 20}), "\"20\" is not a share"),
            (json!({"on": "shrink", "hold": "record"}), "`shrink` judges a whole scan"),
            (json!({"on": "lost", "field": "a", "hold": "removals"}), "`hold` is"),
            (json!({"on": "replaced", "atleast": 2}), "unknown field `atleast`"),
        ] {
            let error = serde_json::from_value::<Guards>(json!([{"on": "replaced"}, guard])).unwrap_err();
            assert!(error.to_string().starts_with(&format!("guard 2: {cause}")), "{error}");
        }
    }

    #[test]
    fn a_guard_trips_over_its_share_and_from_its_least_count() {
        let guard: Guard = serde_json::from_value(json!({"on": "replaced", "share": "20%"})).unwrap();
        let cases = [(20, 100), (21, 100), (9, 9), (10, 10)];
        assert_eq!(cases.map(|(count, records)| guard.trips(count, records)), [false, true, false, true]);
    }
}
