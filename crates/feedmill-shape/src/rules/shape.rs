//! Compiles a feed's rules, and reports every mistake in them.

use std::collections::HashMap;
use std::sync::Arc;

use feedmill_model::{Error, Fix, Guard, Guards, Names, Settings, Size, toml_key};
use serde_json::{Value as Json, json};
use twox_hash::XxHash3_64;

use super::condition::Condition;
use super::expand::Expand;
use super::pattern::Patterns;
use super::rule::Rule;
use super::syntax::Syntax;
use super::used_name::UsedName;
use crate::record::field::Field;
use crate::record::names::{eq_ignore_case, is_within};

/// The fields of a product, in the order in which they are written. Rules may set them too.
pub const PRODUCT_FIELDS: [&str; 23] = [
    "id",
    "item_group_id",
    "title",
    "description",
    "link",
    "image_link",
    "additional_image_link",
    "price",
    "sale_price",
    "sale_starts",
    "sale_ends",
    "currency",
    "availability",
    "quantity",
    "condition",
    "brand",
    "gtin",
    "mpn",
    "product_type",
    "color",
    "size",
    "shipping",
    "attributes",
];

/// Each name and each test takes a pass over a record, so their number bounds the time that a record takes.
const MAX_PASSES: usize = 5000;
const MAX_RULE_BYTES: usize = 1 << 20;

/// The settings that reshape and filter a parsed record.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// The list whose items each become a record.
    pub expand: Option<Expand>,
    pub(crate) ignore: Vec<Field>,
    pub(crate) numbers: Vec<Field>,
    pub(crate) decimal: Option<char>,
    pub(crate) lists: Vec<Field>,
    /// Whether records get the product shape.
    pub is_product: bool,
    pub(crate) keeps_drafts: bool,
    /// Whether the records only add to those of another feed.
    pub(crate) is_supplement: bool,
    /// Whether the tests of the result's fields are left until the record has been merged.
    pub(crate) defers_tests: bool,
    /// Which of those fields are numbers.
    pub(crate) canonical_fields: Vec<Field>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) filter: Condition,
    /// Each required field, and whether it is one of the result's.
    pub(crate) required: Vec<(Field, bool)>,
    pub(crate) max_record_size: usize,
    pub(crate) max_fields: usize,
    /// The names of the source's fields that the rules use.
    pub used_names: Vec<UsedName>,
    /// The names of the result's fields that the feed's own guards watch.
    pub guarded_names: Vec<UsedName>,
    /// A hash of all the rules, which is part of every stored raw hash.
    pub fingerprint: u64,
    /// A hash of the rules that a product mapping depends on.
    pub mapping_rules: String,
    /// How many times one field may be copied into a record, and how many bytes the rules may add to it.
    pub growth: (usize, usize),
    /// About how much memory the regular expressions take.
    pub pattern_memory: usize,
}

impl Shape {
    /// Compiles the rules among these settings, or returns every error in them.
    pub fn compile(settings: &Settings) -> Result<Shape, Vec<Error>> {
        let Settings { ignore, numbers, decimal, lists, shape, fields, r#where, required, expand, .. } =
            settings;
        let fields_of = |names: &Option<Names>| {
            names.iter().flat_map(|names| &names.0).map(|name| Field::new(name)).collect()
        };
        let narrow = |limit: u64| usize::try_from(limit).unwrap_or(usize::MAX);
        let all =
            json!([ignore, numbers, decimal, lists, shape, fields, r#where, required, expand]).to_string();
        let keeps_drafts = settings.drafts == Some(true);
        let is_supplement = settings.primary.is_some();
        let mut errors = Vec::new();
        let mut compiled = Shape {
            expand: expand.as_deref().map(Expand::new),
            ignore: fields_of(ignore),
            numbers: fields_of(numbers),
            decimal: decimal_separator(decimal.as_deref())
                .map_err(|error| errors.push(error))
                .unwrap_or_default(),
            lists: fields_of(lists),
            is_product: settings.has_product_shape(),
            max_record_size: narrow(settings.max_record_size()),
            max_fields: narrow(settings.max_fields()),
            keeps_drafts,
            is_supplement,
            fingerprint: XxHash3_64::oneshot_with_seed(
                u64::from(keeps_drafts) | u64::from(is_supplement) << 1,
                all.as_bytes(),
            ),
            ..Shape::default()
        };
        if all.len() > MAX_RULE_BYTES {
            let cause = format!("the rules are larger than {}", Size(MAX_RULE_BYTES as u64));
            return Err(vec![Error::bad_setting("fields", &cause, "keep a long `map` in the app instead")]);
        }
        if compiled.is_product {
            compiled.mapping_rules =
                format!("{:016x}", XxHash3_64::oneshot(json!([ignore, fields]).to_string().as_bytes()));
        }
        for (setting, names) in [("ignore", ignore), ("numbers", numbers), ("lists", lists)] {
            compiled.use_names(setting, &json!(names), fields_of(names));
        }
        compiled.use_names("expand", &json!(expand), expand.iter().map(|name| Field::new(name)).collect());
        let patterns = Patterns::default();
        for (name, rule) in fields.iter().flatten() {
            errors.extend(compiled.add_rule(name, &json!(rule), &patterns).err());
            if patterns.are_too_large() {
                return Err(errors);
            }
        }
        errors.extend(r#where.as_ref().and_then(|filter| compiled.set_filter(filter, &patterns).err()));
        compiled.pattern_memory = patterns.memory();
        errors.extend(compiled.set_required(settings.required()).err());
        settings.guards.iter().for_each(|guards| compiled.use_guarded_names(guards));
        errors.extend(compiled.measure().err());
        if errors.is_empty() { Ok(compiled) } else { Err(errors) }
    }

    /// The names of the product shape's fields, if the feed has that shape, and then those of `fields`.
    pub(crate) fn defined_fields(&self) -> impl Iterator<Item = &str> {
        let product = if self.is_product { &PRODUCT_FIELDS[..] } else { &[] };
        product.iter().copied().chain(self.rules.iter().map(|rule| rule.name.as_str()))
    }

    /// Whether the shape or `fields` defines a field of this name, or the one that this path starts with.
    pub(crate) fn defines(&self, name: &str) -> bool {
        let first_step = name.split(['/', '[']).next().unwrap_or(name);
        self.defined_fields().any(|own| eq_ignore_case(own, name) || own == first_step)
    }

    /// Whether a record has fields of the rules' making only.
    pub(crate) fn replaces_fields(&self) -> bool {
        self.is_product || !self.rules.is_empty()
    }

    /// Whether a raw record may give no record, or several.
    pub fn changes_count(&self) -> bool {
        self.expand.is_some() || !self.filter.is_empty() || !self.required.is_empty()
    }

    /// Whether a record must be parsed to know its problems.
    pub fn may_add_problems(&self) -> bool {
        !self.numbers.is_empty() || self.replaces_fields() || self.changes_count()
    }

    /// Whether `ignore` drops this field, or one that it lies in.
    pub(crate) fn ignores(&self, path: &str) -> bool {
        self.ignore.iter().any(|field| is_within(path, field.name()))
    }

    /// `ignore` with one more field.
    pub(crate) fn also_ignoring(&self, name: &str) -> Fix {
        Fix::new("ignore", Vec::from_iter(self.ignore.iter().map(Field::name).chain([name])))
    }

    /// Whether `fields` has a rule for this field.
    pub(crate) fn has_rule(&self, name: &str) -> bool {
        self.rules.iter().any(|rule| rule.name == name)
    }

    /// Whether only being a draft can make a record count as filtered.
    pub fn filters_only_drafts(&self) -> bool {
        self.is_product && self.filter.is_empty()
    }

    fn use_names(&mut self, setting: &str, value: &Json, fields: Vec<Field>) {
        if !fields.is_empty() {
            let value = Arc::new(value.clone());
            let used =
                |field| UsedName { field, setting: setting.to_owned(), rule: None, value: value.clone() };
            self.used_names.extend(fields.into_iter().map(used));
        }
    }

    fn add_rule(&mut self, name: &str, value: &Json, patterns: &Patterns) -> Result<(), Error> {
        if name.trim().is_empty() {
            return Err(Error::bad_setting(
                "fields",
                "a name is empty",
                "name a field, or leave the setting out",
            ));
        }
        let place = format!("fields.{}", toml_key(name));
        let rule = Rule::compile(name, &Syntax { value, place: place.clone() }, patterns)?;
        let first = self.used_names.len();
        self.use_names(
            &place,
            value,
            rule.inputs().into_iter().chain(rule.when().source_fields()).cloned().collect(),
        );
        self.used_names[first..].iter_mut().for_each(|used| used.rule = Some(name.to_owned()));
        self.rules.push(rule);
        Ok(())
    }

    fn set_filter(&mut self, value: &Json, patterns: &Patterns) -> Result<(), Error> {
        let syntax = Syntax { value, place: "where".to_owned() };
        self.filter = Condition::compile(&syntax, patterns, &|name| self.defines(name))?;
        self.use_names("where", value, self.filter.source_fields().cloned().collect());
        Ok(())
    }

    /// A guard on a field that the result lacks would never trip, so its names are checked too.
    fn use_guarded_names(&mut self, guards: &Guards) {
        let value = Arc::new(json!(guards));
        for name in guards.0.iter().flat_map(Guard::fields).filter(|name| !name.trim().is_empty()) {
            let field = Field::new(name);
            // Only a scan that parses every record can report an unknown name, so a new name must force one.
            self.fingerprint = XxHash3_64::oneshot_with_seed(self.fingerprint, field.name().as_bytes());
            self.guarded_names.push(UsedName {
                field,
                setting: "guards".to_owned(),
                rule: None,
                value: value.clone(),
            });
        }
    }

    fn set_required(&mut self, names: Option<Names>) -> Result<(), Error> {
        let names = &names.map_or_else(Vec::new, |names| names.0);
        if names.iter().any(|name| name.trim().is_empty()) {
            return Err(Error::bad_setting(
                "required",
                "a name is empty",
                "name a field, or write [] for none",
            ));
        }
        self.required = names.iter().map(|name| (Field::new(name), self.defines(name.trim()))).collect();
        let of_source =
            self.required.iter().filter(|(_, is_of_result)| !is_of_result).map(|(field, _)| field.clone());
        self.use_names("required", &json!(names), of_source.collect());
        Ok(())
    }

    fn measure(&mut self) -> Result<(), Error> {
        let mut uses = HashMap::<&str, usize>::new();
        self.rules
            .iter()
            .flat_map(Rule::inputs)
            .for_each(|field| *uses.entry(field.name()).or_default() += 1);
        let copies = uses.values().max().unwrap_or(&0) + usize::from(self.is_product);
        let tests: usize = self.rules.iter().map(|rule| rule.when().size()).sum();
        let passes =
            self.used_names.len() + self.rules.len() + tests + self.filter.size() + self.required.len();
        let constant = self.rules.iter().map(Rule::constant_bytes).sum::<usize>()
            + if self.is_product { 400 } else { 0 };
        self.growth = (copies.max(1), constant);
        if passes <= MAX_PASSES {
            return Ok(());
        }
        let cause = format!("the rules have more than {MAX_PASSES} names and tests");
        Err(Error::bad_setting("fields", &cause, "a list of values, or a `map`, counts as one"))
    }
}

fn decimal_separator(typed: Option<&str>) -> Result<Option<char>, Error> {
    match typed {
        None => Ok(None),
        Some(".") => Ok(Some('.')),
        Some(",") => Ok(Some(',')),
        Some(text) => Err(Error::bad_setting(
            "decimal",
            &format!("{text:?} is no decimal separator"),
            "use \".\" or \",\"",
        )),
    }
}
