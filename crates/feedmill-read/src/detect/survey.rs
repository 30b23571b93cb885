//! Finds what `expand` and the product shape need to know about a feed, from a sample of its records.

use std::collections::HashSet;

use feedmill_model::{Code, Error, Fix, Identity, hint};
use feedmill_shape::{Field, Input, ProblemSet, SampledField, Survey, Tree, Value, fold};

use super::layout::{Layout, PREFIX_BYTES, Sample};
use crate::ReadSpec;
use crate::finding::{Finding, note};
use crate::formats::rows::OPTION_COLUMNS;
use crate::record::{ParseOptions, Parser, Syntax, merge_rows};
use crate::vocabulary::{Meaning, Role, ends_in_id, is_other_thing};

/// The most raw records that are parsed.
const MAX_RECORDS: usize = 1000;
/// The most records whose names show whether a stored mapping still fits.
const GLANCED_RECORDS: usize = 6;
/// The most records whose values are shown to a person.
const SHOWN_RECORDS: usize = 200;
/// The most fields that are tried as the key of the items.
const MAX_CANDIDATES: usize = 200;

/// Whether the feed is expanded, and no key for its items is known yet.
pub fn lacks_expand_key(spec: &ReadSpec, stored: Option<&Identity>) -> bool {
    spec.shape.expand.is_some()
        && spec.expand_key.is_none()
        && stored.is_none_or(|it| it.expand_key.is_empty())
}

/// Whether the feed has the product shape, and no mapping that these rules were found with.
pub fn lacks_mapping(spec: &ReadSpec, stored: Option<&Identity>) -> bool {
    let mapping = stored.and_then(|stored| stored.mapping.as_ref());
    spec.shape.is_product
        && mapping.is_none_or(|it| {
            it.rules != spec.shape.mapping_rules || it.sources.is_empty() || it.outline.is_none()
        })
}

/// Whether the feed's first records have other names, or another decimal separator, than its mapping was found with.
pub fn mapping_is_stale(sample: &Sample, layout: &Layout) -> bool {
    let mapping =
        sample.stored.and_then(|stored| stored.mapping.as_ref()).filter(|_| sample.spec.shape.is_product);
    mapping.is_some_and(|mapping| {
        !layout.records.is_empty()
            && glance(sample, layout, |mut first| {
                Some(first.outline()) != mapping.outline || first.contradicts(mapping)
            })
    })
}

/// Looks at the few records that even a brief sample has.
fn glance<T>(sample: &Sample, layout: &Layout, look: impl FnOnce(Survey) -> T) -> T {
    let early =
        layout.records.iter().take(GLANCED_RECORDS).filter(|range| range.end < PREFIX_BYTES / 2).count();
    let raws = layout.records.iter().take(early.max(1)).map(|range| &sample.text[range.clone()]);
    let (mut tree, records) = parse(sample.spec, &layout.syntax, raws);
    look(Survey {
        tree: &mut tree,
        records: records.into_iter().map(Input::plain).collect(),
        columns: columns(layout),
    })
}

/// The fields of the first records, with some of their values. Those of a product include its first item's.
pub fn sampled_fields(sample: &Sample, layout: &Layout) -> Vec<SampledField> {
    let raws = layout.records.iter().take(SHOWN_RECORDS).map(|range| &sample.text[range.clone()]);
    let (mut tree, products) = parse(sample.spec, &layout.syntax, raws);
    let with_item = |product| {
        let mut items = Vec::new();
        let Some(expand) = &sample.spec.shape.expand else { return Input::plain(product) };
        let product = expand.take_items(&mut tree, product, &mut items);
        Input::plain(items.first().map_or(product, |item| tree.overlay(product, *item)))
    };
    let records = products.into_iter().map(with_item).collect();
    Survey { tree: &mut tree, records, columns: columns(layout) }.sampled_fields()
}

fn columns(layout: &Layout) -> &[String] {
    if let Syntax::Csv(table) = &layout.syntax { &table.columns } else { &[] }
}

fn parse<'a>(spec: &ReadSpec, syntax: &Syntax, raws: impl Iterator<Item = &'a [u8]>) -> (Tree, Vec<Value>) {
    let mut parser = Parser::default();
    let options = ParseOptions::bare(syntax.clone(), spec.limits);
    // A record that cannot be parsed fails the scan later, at its line.
    let rows =
        raws.take(MAX_RECORDS).map_while(|raw| parser.build(&options, raw, &mut ProblemSet::default()).ok());
    let rows = rows.collect();
    (parser.tree, rows)
}

/// Whether a raw record may have the list that `expand` names, without parsing it.
pub fn may_have_items(spec: &ReadSpec, syntax: &Syntax, raw: &[u8]) -> bool {
    let name =
        spec.shape.expand.as_ref().map_or("", |expand| expand.field().last_step()).to_ascii_lowercase();
    matches!(syntax, Syntax::Csv(_))
        || !name.is_ascii()
        || memchr::memmem::find(&raw.to_ascii_lowercase(), name.as_bytes()).is_some()
}

/// Fills in the identity's `expand`, `expand_key` and `mapping`. `count` is how many records may be sampled.
pub fn complete(
    sample: &Sample,
    layout: &Layout,
    count: usize,
    identity: &mut Identity,
    findings: &mut Vec<Finding>,
) -> Result<(), Error> {
    let spec = sample.spec;
    let stored = sample.stored;
    let raws = || layout.records.iter().map(|range| &sample.text[range.clone()]);
    identity.expand = spec.expand();
    if let Some(expand) = &spec.shape.expand {
        if identity.key.is_empty() && !layout.records.is_empty() {
            let error = Error::new(
                Code::KeyMissing,
                "a feed that is expanded needs a key, and news entries have none",
            );
            return Err(error.hint("set `key`, or leave `expand` out"));
        }
        let why;
        (identity.expand_key, why) = match (&spec.expand_key, stored) {
            (Some(names), _) => (names.0.clone(), "it is set"),
            (None, Some(stored)) if !stored.expand_key.is_empty() => {
                (stored.expand_key.clone(), "it is stored")
            }
            (None, _) => {
                let with_items = raws().filter(|raw| may_have_items(spec, &layout.syntax, raw)).take(count);
                let (mut tree, products) = products(spec, &layout.syntax, identity, with_items);
                let mut items = vec![Vec::new(); products.len()];
                products
                    .iter()
                    .zip(&mut items)
                    .for_each(|(product, items)| _ = expand.take_items(&mut tree, *product, items));
                item_key(&tree, &items)?
            }
        };
        note(findings, "expand_key", identity.expand_key.join(", "), why);
    }
    identity.mapping = stored.filter(|_| spec.shape.is_product).and_then(|stored| stored.mapping.clone());
    if lacks_mapping(spec, stored) || !sample.is_brief && mapping_is_stale(sample, layout) {
        let (mut tree, products) = products(spec, &layout.syntax, identity, raws().take(count));
        let mut records = Vec::new();
        for mut product in products {
            let mut items = Vec::new();
            product = spec
                .shape
                .expand
                .as_ref()
                .map_or(product, |it| it.take_items(&mut tree, product, &mut items));
            items.extend(items.is_empty().then_some(Value::Empty));
            let variant =
                |item: &Value| Input { record: tree.overlay(product, *item), ..Input::plain(product) };
            records.extend(items.iter().take(2).map(variant));
        }
        let survey = Survey { tree: &mut tree, records, columns: columns(layout) };
        let mut mapping = survey.mapping(&spec.shape, identity.mapping.as_deref())?;
        mapping.outline = Some(glance(sample, layout, |first| first.outline()));
        identity.mapping = Some(Box::new(mapping));
    }
    Ok(())
}

/// Parses records, and merges the neighbouring rows of each product if the feed groups them.
fn products<'a>(
    spec: &ReadSpec,
    syntax: &Syntax,
    identity: &Identity,
    raws: impl Iterator<Item = &'a [u8]>,
) -> (Tree, Vec<Value>) {
    let (mut tree, rows) = parse(spec, syntax, raws);
    let Some(key) = identity.key.first().filter(|_| identity.group_rows).map(|name| Field::new(name)) else {
        return (tree, rows);
    };
    let continues = |above: &Value, row: &Value| {
        key.text(&tree, *row).is_none_or(|own| key.text(&tree, *above) == Some(own))
    };
    let groups: Vec<_> = rows.chunk_by(continues).collect();
    let products = groups.into_iter().map(|rows| merge_rows(&mut tree, rows, syntax)).collect();
    (tree, products)
}

/// Chooses the fields that tell apart the items of each product. `items` has a list for each product.
fn item_key(tree: &Tree, items: &[Vec<Value>]) -> Result<(Vec<String>, &'static str), Error> {
    let mut seen = HashSet::new();
    let names = items
        .iter()
        .flatten()
        .flat_map(|item| tree.fields(*item))
        .filter(|(_, value)| tree.text_of(*value).is_some());
    let mut names: Vec<_> =
        names.map(|(name, _)| name).filter(|name| seen.insert(*name)).take(MAX_CANDIDATES).collect();
    if names.is_empty() {
        return Ok((Vec::new(), "no product in the sample has items"));
    }
    names.sort_by_key(|name| (Meaning::of(name).id_rank.unwrap_or(usize::MAX), *name));
    let has_several = items.iter().any(|items| items.len() > 1);
    let fits = |key: &Vec<&str>| {
        items.iter().filter(|items| items.len() > 1 || !has_several).all(|items| {
            let mut seen = HashSet::new();
            let values =
                |item: &Value| key.iter().map(|name| tree.text_of(tree.get(*item, name))).collect::<Vec<_>>();
            items.iter().map(values).all(|values| values.iter().any(Option::is_some) && seen.insert(values))
        })
    };
    let with =
        |test: &dyn Fn(&str) -> bool| names.iter().copied().filter(|name| test(name)).collect::<Vec<_>>();
    let is_own_id = |name: &str| {
        let is_id = ends_in_id(name) || ["variationid", "variantid"].contains(&&*fold(name));
        // Shopify's handle and a variant's `product_id` are the product's, even if it has only one item.
        (is_id || Meaning::of(name).id_rank.is_some())
            && !is_other_thing(name)
            && !["handle", "productid"].contains(&&*fold(name))
    };
    let shopify = with(&|name| name.eq_ignore_ascii_case(OPTION_COLUMNS[0]));
    let shopify = (!shopify.is_empty()).then(|| OPTION_COLUMNS.to_vec());
    let singles =
        |names: Vec<&'_ str>| names.into_iter().map(|name| vec![name.to_owned()]).collect::<Vec<_>>();
    let owned = |names: Vec<&str>| names.into_iter().map(str::to_owned).collect::<Vec<_>>();
    let candidates = [
        singles(with(&is_own_id)),
        shopify.map(owned).into_iter().collect(),
        singles(with(&|name| Meaning::of(name).is(Role::Barcode))),
        vec![owned(with(&|name| Meaning::of(name).is(Role::Option) || Meaning::of(name).is(Role::Place)))],
        if names.len() == 1 { singles(names.clone()) } else { Vec::new() },
    ];
    let fitting = |key: &Vec<String>| fits(&key.iter().map(String::as_str).collect());
    if let Some(key) = candidates.into_iter().flatten().find(fitting) {
        return Ok((key, "it tells the items of each product apart"));
    }
    let example = names.iter().find(|name| fits(&vec![**name])).unwrap_or(&names[0]);
    let fix = Fix::new("expand_key", *example);
    let hint = hint!("set the items' key, as in {fix}", fix);
    Err(Error::new(Code::KeyMissing, "no field clearly tells the items of a product apart").hint(hint))
}
