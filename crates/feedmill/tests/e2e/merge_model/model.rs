//! The inputs of a merge, random edits of them, and the plainest way to merge them.

use std::collections::BTreeMap;
use std::time::Duration;

use feedmill_model::Time;
use serde_json::{Map, Value, json};

pub type Record = Map<String, Value>;
pub type Records = BTreeMap<String, Record>;

pub const SUPPLEMENTS: [&str; 2] = ["extra-a", "extra-b"];
const KEYS: usize = 30;
const FIELDS: [&str; 3] = ["cost", "stock", "colour"];

pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }

    /// Some of the fields, with few different values.
    fn fields(&mut self) -> Record {
        let values = FIELDS.map(|name| (name, self.below(5)));
        values
            .into_iter()
            .filter(|it| it.1 < 4)
            .map(|(name, it)| (name.to_owned(), it.to_string().into()))
            .collect()
    }
}

pub struct Supplement {
    joins_on_code: bool,
    is_partial: bool,
    /// What its next file has, and what Feedmill has read of it.
    file: Records,
    rows: Records,
    good_at: Time,
    is_failing: bool,
}

pub struct Inputs {
    file: Records,
    /// What Feedmill has read of the primary, and when each field of that last changed.
    primary: Option<Records>,
    changed_at: BTreeMap<(String, String), Time>,
    stored: Vec<String>,
    wants_stock: bool,
    requires_cost: bool,
    pub supplements: [Option<Supplement>; 2],
    overrides: BTreeMap<String, (Record, bool, Option<Time>)>,
}

impl Inputs {
    pub fn new(dice: &mut Dice) -> Inputs {
        let mut inputs = Inputs {
            file: Records::new(),
            primary: None,
            changed_at: BTreeMap::new(),
            stored: Vec::new(),
            wants_stock: false,
            requires_cost: false,
            supplements: [None, None],
            overrides: BTreeMap::new(),
        };
        (0..KEYS).for_each(|no| inputs.set_primary_record(no, dice));
        inputs.edit_settings(dice);
        inputs
    }

    pub fn has_read_primary(&self) -> bool {
        self.primary.is_some()
    }

    pub fn edit_settings(&mut self, dice: &mut Dice) {
        self.wants_stock = dice.below(2) == 0;
        self.requires_cost = dice.below(2) == 0;
    }

    pub fn settings(&self) -> Value {
        let mut settings = json!({"id": "shop", "key": "id", "mode": "full", "keep_history": "30d"});
        if self.wants_stock {
            settings["where"] = json!({"stock": {"gt": 0}});
        }
        if self.requires_cost {
            settings["required"] = json!(["cost"]);
        }
        settings
    }

    fn set_primary_record(&mut self, no: usize, dice: &mut Dice) {
        let mut record = dice.fields();
        record.insert("id".to_owned(), format!("k{no}").into());
        record.insert("title".to_owned(), "Stool".into());
        // Now and then two records share a code.
        record.insert("code".to_owned(), format!("c{}", no + usize::from(dice.below(5) == 0)).into());
        self.file.insert(format!("k{no}"), record);
    }

    /// Usually a few records change. Sometimes so many go, or run out of stock, that the scan is held.
    pub fn edit_primary(&mut self, dice: &mut Dice) {
        let (count, way) = if dice.below(5) == 0 { (25, dice.below(3)) } else { (dice.below(6), 3) };
        for _ in 0..count {
            let no = dice.below(KEYS);
            match (way, self.file.get_mut(&format!("k{no}"))) {
                (0, Some(record)) => _ = record.insert("stock".to_owned(), "0".into()),
                (1, _) if no > 0 => _ = self.file.remove(&format!("k{no}")),
                _ if no > 0 && dice.below(6) == 0 => _ = self.file.remove(&format!("k{no}")),
                _ => self.set_primary_record(no, dice),
            }
        }
    }

    pub fn primary_file(&self) -> String {
        json!(Vec::from_iter(self.file.values())).to_string()
    }

    pub fn note_primary_read(&mut self, now: Time) {
        let earlier = self.primary.replace(self.file.clone()).unwrap_or_default();
        for (key, record) in &self.file {
            let has_changed =
                |name: &&str| earlier.get(key).is_none_or(|old| old.get(*name) != record.get(*name));
            self.changed_at.extend(
                FIELDS.into_iter().filter(has_changed).map(|name| ((key.clone(), name.to_owned()), now)),
            );
        }
    }

    /// A record that Feedmill stores anew, as after its removal was approved, is new to a failing supplement.
    pub fn note_stored(&mut self, keys: Vec<String>, now: Time) {
        for key in keys.iter().filter(|key| !self.stored.contains(key)) {
            self.changed_at.extend(FIELDS.map(|name| ((key.clone(), name.to_owned()), now)));
        }
        self.stored = keys;
    }

    /// Adds a supplement or changes its `join`, and returns its settings.
    pub fn attach(&mut self, which: usize, dice: &mut Dice) -> Value {
        let is_partial = dice.below(3) == 0;
        let (file, rows) = Default::default();
        let fresh =
            Supplement { joins_on_code: false, is_partial, file, rows, good_at: Time(0), is_failing: false };
        let supplement = self.supplements[which].get_or_insert(fresh);
        supplement.joins_on_code = dice.below(2) == 0;
        let mode = if supplement.is_partial { "partial" } else { "full" };
        let mut settings = json!({"id": SUPPLEMENTS[which], "primary": "shop", "key": "ref", "mode": mode, "expire_after": "5m"});
        if supplement.joins_on_code {
            settings["join"] = "code".into();
        }
        settings
    }

    /// Returns the supplement's next file.
    pub fn edit_supplement(&mut self, which: usize, dice: &mut Dice) -> String {
        let supplement = self.supplements[which].as_mut().unwrap();
        if supplement.is_partial {
            supplement.file.clear();
        }
        for count in 0..=dice.below(12) {
            let key = format!("{}{}", if supplement.joins_on_code { "c" } else { "k" }, dice.below(KEYS + 2));
            if count > 0 && supplement.file.len() > 1 && dice.below(4) == 0 {
                supplement.file.remove(&key);
            } else {
                supplement.file.insert(key, dice.fields());
            }
        }
        let row = |(key, fields): (&String, &Record)| {
            Record::from_iter([("ref".to_owned(), key.as_str().into())].into_iter().chain(fields.clone()))
        };
        json!(Vec::from_iter(supplement.file.iter().map(row))).to_string()
    }

    pub fn note_supplement_scan(&mut self, which: usize, is_good: bool, has_expired: bool, now: Time) {
        let supplement = self.supplements[which].as_mut().unwrap();
        supplement.is_failing = !is_good;
        if has_expired || is_good && !supplement.is_partial {
            supplement.rows.clear();
        }
        if is_good {
            supplement.rows.extend(supplement.file.clone());
            supplement.good_at = now;
        }
    }

    /// Returns the command for a new override, or for clearing one.
    pub fn edit_override(&mut self, dice: &mut Dice, now: Time) -> Value {
        let keys = Vec::from_iter(self.primary.iter().flat_map(|records| records.keys()));
        let key = keys[dice.below(keys.len().min(8))].clone();
        if dice.below(4) == 0 {
            self.overrides.remove(&key);
            return json!({"op": "override", "feed": "shop", "key": key, "clear": true});
        }
        let mut set = dice.fields();
        set.insert("title".to_owned(), if dice.below(4) == 0 { Value::Null } else { "Bench".into() });
        let hide = dice.below(4) == 0;
        let until = (dice.below(2) == 0).then(|| Time(now.0 / 1000 * 1000) + Duration::from_secs(600));
        self.overrides.insert(key.clone(), (set.clone(), hide, until));
        json!({"op": "override", "feed": "shop", "key": key, "set": set, "hide": hide, "until": until})
    }

    pub fn override_title(&mut self, key: &str) -> Value {
        let set = Record::from_iter([("title".to_owned(), "Chair".into())]);
        self.overrides.insert(key.to_owned(), (set.clone(), false, None));
        json!({"op": "override", "feed": "shop", "key": key, "set": set})
    }

    pub fn end_overrides(&mut self, now: Time) {
        self.overrides.retain(|_, (_, _, until)| until.is_none_or(|until| until > now));
    }

    /// The keys of the primary's records that a supplement's key matches.
    fn matches(&self, supplement: &Supplement, key: &str) -> Vec<&String> {
        let field = if supplement.joins_on_code { "code" } else { "id" };
        self.primary.iter().flatten().filter(|(_, record)| record[field] == key).map(|(key, _)| key).collect()
    }

    /// How many rows match no record, and how many match several.
    pub fn unjoined(&self) -> [u64; 2] {
        let supplements = self.supplements.iter().flatten();
        let counts =
            Vec::from_iter(supplements.flat_map(|it| it.rows.keys().map(|key| self.matches(it, key).len())));
        [0..1, 2..usize::MAX].map(|range| counts.iter().filter(|count| range.contains(count)).count() as u64)
    }

    pub fn merged(&self) -> Records {
        let mut records = self.primary.clone().unwrap_or_default();
        for supplement in self.supplements.iter().flatten() {
            for (key, row) in &supplement.rows {
                let [key] = self.matches(supplement, key)[..] else { continue };
                let yields = |name: &String| {
                    supplement.is_failing
                        && self.changed_at[&(key.clone(), name.clone())] > supplement.good_at
                };
                records
                    .get_mut(key)
                    .unwrap()
                    .extend(row.clone().into_iter().filter(|(name, _)| !yields(name)));
            }
        }
        records.retain(|key, record| {
            let (set, hide, _) = self.overrides.get(key).cloned().unwrap_or_default();
            record.extend(set);
            record.retain(|_, value| !value.is_null());
            let has_stock = record.get("stock").is_some_and(|stock| stock != "0");
            !hide && (has_stock || !self.wants_stock) && (record.contains_key("cost") || !self.requires_cost)
        });
        records
    }
}
