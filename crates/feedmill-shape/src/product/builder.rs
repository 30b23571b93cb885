//! Builds the product record from the values that a mapping finds.

use feedmill_model::setting_hint;
use rust_decimal::{Decimal, RoundingStrategy};
use serde_json::json;

use super::dialect::{Dialect, Role};
use super::input::Input;
use super::map::{Found, ProductMap, Values};
use super::stock::{AVAILABILITIES, BACKORDER, CONDITIONS, IN_STOCK, Meanings, OUT_OF_STOCK, PREORDER};
use super::values::{barcode, currency_of, links, scalar};
use crate::html::plain_text;
use crate::number::{Amount, NumberFormat, add_number};
use crate::problem::{ProblemKind, ProblemLog};
use crate::product_fields::PRODUCT_FIELDS;
use crate::shape::Shape;
use crate::tree::{Span, Tree, Value};
use crate::units::{Unit, unit};

/// The most images that are compared with each other to drop repeats.
const MAX_COMPARED_IMAGES: usize = 100;

/// An availability and a quantity.
type Stock = (Option<&'static str>, Option<Decimal>);

/// Reusable buffers.
#[derive(Default)]
pub struct Builder {
    values: Values,
    meanings: Meanings,
    links: Vec<Value>,
}

/// The state of building one product.
struct Product<'a, 'b> {
    builder: &'a mut Builder,
    shape: &'a Shape,
    map: &'a ProductMap,
    tree: &'a mut Tree,
    log: &'a mut ProblemLog<'b>,
    /// The value of each rule of `fields`.
    ruled: &'a [Value],
    format: NumberFormat,
}

impl Builder {
    /// `ruled` has the value of each rule of `fields`. One that is named like a product's field takes its place, and
    /// is then brought into the same form.
    pub fn build(
        &mut self,
        shape: &Shape,
        map: &ProductMap,
        tree: &mut Tree,
        input: Input,
        ruled: &[Value],
        log: &mut ProblemLog,
    ) -> Value {
        let format = NumberFormat { decimal: shape.decimal, usual_decimal: map.decimal() };
        Product { builder: self, shape, map, tree, log, ruled, format }.build(input)
    }
}

impl Product<'_, '_> {
    fn build(&mut self, input: Input) -> Value {
        let list =
            self.map.variants.as_ref().map_or(Value::Empty, |it| it.field().get(self.tree, input.record));
        let variants: Vec<_> = self.tree.items(list).collect();
        let base = if input.product_key.is_some() { input.record } else { input.product };
        self.builder.values.start_product(self.map, self.tree);
        // A product that is not expanded has its first variant's price, and the stock of them all.
        let mut stock = Stock::default();
        if let [_, others @ ..] = &variants[..]
            && !others.is_empty()
        {
            // Going through all of the product's fields for each variant would take quadratic time.
            let shared = self.builder.values.narrow(self.map, self.tree, base, is_of_stock);
            for variant in others.iter().rev() {
                let mark = self.tree.mark();
                let own = Input { record: self.tree.overlay(shared, *variant), ..input };
                self.builder.values.read(self.map, self.tree, &own, is_of_stock);
                stock = self.add_stock(stock);
                self.tree.rewind(mark);
            }
        }
        let record = variants.first().map_or(input.record, |first| self.tree.overlay(base, *first));
        let own = Input { record, ..input };
        self.builder.values.read(self.map, self.tree, &own, |_| true);
        let (availability, quantity) = self.add_stock(stock);
        let is_one = variants.len() < 2;
        let (price, sale_price, currency) = self.prices();
        let (image, images) = self.images(is_one);
        let word = |tree: &mut Tree, word: Option<&str>| {
            word.map_or(Value::Empty, |word| Value::Text(tree.add_text(word)))
        };
        let number =
            |tree: &mut Tree, number: Option<Decimal>| number.map_or(Value::Empty, |it| add_number(tree, it));
        let of_one = |value| if is_one { value } else { Value::Empty };
        let condition = self.word(Role::Condition, "condition", &CONDITIONS);
        let found = [
            word(self.tree, Some(input.key).filter(|key| !key.is_empty())),
            if input.product_key.is_some() { word(self.tree, input.product_key) } else { self.group() },
            self.title(),
            self.description(),
            self.text(Role::Link),
            image,
            images,
            number(self.tree, price),
            number(self.tree, sale_price),
            word(self.tree, currency),
            word(self.tree, availability),
            number(self.tree, quantity),
            word(self.tree, condition),
            self.text(Role::Brand),
            of_one(self.gtin()),
            of_one(self.text(Role::Mpn)),
            self.text(Role::ProductType),
            of_one(self.option(Role::Color, &own)),
            of_one(self.option(Role::Size, &own)),
        ];
        self.write(found)
    }

    fn write(&mut self, found: [Value; PRODUCT_FIELDS.len()]) -> Value {
        let start = self.tree.pending();
        for (name, value) in PRODUCT_FIELDS.into_iter().zip(found) {
            let is_text = !matches!(
                name,
                "additional_image_link"
                    | "price"
                    | "sale_price"
                    | "currency"
                    | "availability"
                    | "quantity"
                    | "condition"
            );
            let value =
                self.rule(name).filter(|_| is_text).map_or(value, |ruled| as_text(scalar(self.tree, ruled)));
            if value != Value::Empty {
                let name = self.tree.add_text(name);
                self.tree.push(name, value);
            }
        }
        for (rule, value) in
            self.shape.rules.iter().zip(self.ruled).filter(|(rule, _)| !PRODUCT_FIELDS.contains(&&*rule.name))
        {
            let name = self.tree.add_text(&rule.name);
            self.tree.push(name, *value);
        }
        self.tree.object(start)
    }

    /// The value that `fields` gives this field, if it has a rule for it.
    #[inline]
    fn rule(&self, name: &str) -> Option<Value> {
        self.shape.rules.iter().position(|rule| rule.name == name).map(|at| self.ruled[at])
    }

    /// Lets the rule for a field, if there is one, supply a role. Returns whether there is.
    fn take_rule(&mut self, name: &str, role: Role) -> bool {
        self.rule(name).map(|value| self.builder.values.replace(role, value)).is_some()
    }

    /// The best value of a role that has text.
    #[inline]
    fn first(&self, role: Role) -> Option<(Found, Value)> {
        let mut all =
            self.builder.values.all(role).iter().map(|found| (*found, scalar(self.tree, found.value)));
        all.find(|(_, value)| *value != Value::Empty)
    }

    #[inline]
    fn text(&self, role: Role) -> Value {
        self.first(role).map_or(Value::Empty, |(_, value)| as_text(value))
    }

    fn amount(&mut self, role: Role) -> Option<Amount> {
        let (found, value) = self.first(role)?;
        let name = Some(found.name(self.map, self.tree)).filter(|name| !name.is_empty());
        self.format.read_or_log(self.tree, value, name.unwrap_or(role.name()), self.log)
    }

    /// WooCommerce writes a parent's id as `id:123`, and as 0 if there is none.
    fn group(&mut self) -> Value {
        let Value::Text(span) = self.text(Role::Group) else { return Value::Empty };
        match self.tree.str(span) {
            "0" => Value::Empty,
            text => {
                self.tree.trimmed(span.range().end - text.trim_start_matches("id:").len()..span.range().end)
            }
        }
    }

    fn title(&mut self) -> Value {
        let (title, parts) = (self.text(Role::Title), self.builder.values.all(Role::TitleParts));
        // A vendor alone is no title.
        if title != Value::Empty
            || !parts.iter().any(|part| part.name(self.map, self.tree).eq_ignore_ascii_case("model"))
        {
            return title;
        }
        let joined =
            parts.iter().filter_map(|part| self.tree.text_of(part.value)).collect::<Vec<_>>().join(" ");
        self.tree.new_text(&joined)
    }

    fn description(&mut self) -> Value {
        let description = self.text(Role::Description);
        match self.tree.text_of(description).map(plain_text) {
            Some(std::borrow::Cow::Owned(text)) => self.tree.new_text(&text),
            _ => description,
        }
    }

    fn gtin(&mut self) -> Value {
        let gtin = self.text(Role::Gtin);
        match self.tree.text_of(gtin) {
            Some(text)
                if text.bytes().all(|byte| byte.is_ascii_digit())
                    && text.bytes().any(|byte| byte != b'0') =>
            {
                gtin
            }
            text => text.and_then(barcode).map_or(Value::Empty, |code| self.tree.new_text(&code)),
        }
    }

    /// A colour or a size, from its own field or from the option that has such a name.
    fn option(&mut self, role: Role, input: &Input) -> Value {
        let own = self.text(role);
        for (name, value) in self.map.options.iter().take(if own == Value::Empty { usize::MAX } else { 0 }) {
            let name = name.get(self.tree, input);
            if self
                .tree
                .text_of(name)
                .is_some_and(|name| Dialect::common().roles(name).iter().any(|(it, _)| *it == role))
            {
                let value = value.get(self.tree, input);
                return as_text(scalar(self.tree, value));
            }
        }
        own
    }

    /// The main image, and a list of the others. A product of several variants leads with its own.
    fn images(&mut self, is_one: bool) -> (Value, Value) {
        let has_own_list = self.take_rule("additional_image_link", Role::Images);
        self.take_rule("image_link", Role::Image);
        let Builder { values, links: all, .. } = &mut *self.builder;
        all.clear();
        let takes_main = is_one || values.all(Role::Images).is_empty();
        values
            .all(Role::Image)
            .iter()
            .take(takes_main.into())
            .for_each(|found| links(self.tree, found.value, all));
        let has_main = !all.is_empty() || !has_own_list;
        values.all(Role::Images).iter().for_each(|found| links(self.tree, found.value, all));
        let start = self.tree.pending();
        for (position, link) in all.iter().enumerate().skip(has_main.into()) {
            let mut earlier = all[..position.min(MAX_COMPARED_IMAGES)].iter();
            if !earlier.any(|other| self.tree.text_of(*other) == self.tree.text_of(*link)) {
                self.tree.push(Span::default(), *link);
            }
        }
        (all.first().copied().filter(|_| has_main).unwrap_or(Value::Empty), self.tree.list(start))
    }

    /// The regular price, the reduced one and the currency.
    fn prices(&mut self) -> (Option<Decimal>, Option<Decimal>, Option<&'static str>) {
        let source = self.builder.values.all(Role::Price).first().map(|found| found.value);
        let has_price = self.take_rule("price", Role::Price);
        let has_sale_price = self.take_rule("sale_price", Role::SalePrice);
        let mut positive = |role| self.amount(role).filter(|amount| amount.number > Decimal::ZERO);
        let (price, sale) = (positive(Role::Price), positive(Role::SalePrice));
        // A rule gives the regular price itself, perhaps in another unit than the feed's other amounts.
        let was = if has_price { None } else { positive(Role::WasPrice) };
        let discounts = if has_price || has_sale_price {
            [None; 2]
        } else {
            [Role::DiscountAmount, Role::DiscountPercent].map(positive)
        };
        let is_only_price = !has_price && !self.map.has(Role::Price);
        let Some(now) = price.or(sale.filter(|_| is_only_price)) else {
            return (None, None, self.currency(None, source));
        };
        let discounted = match discounts.map(|amount| amount.map(|it| it.number)) {
            [Some(amount), _] => now.number.checked_sub(amount),
            [None, Some(percent)] => (Decimal::ONE - percent / Decimal::ONE_HUNDRED)
                .checked_mul(now.number)
                .map(|price| price.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero)),
            [None, None] => None,
        };
        let regular = was.map_or(now.number, |was| was.number.max(now.number));
        let lower = [sale.map(|it| it.number), discounted, Some(now.number).filter(|_| !has_sale_price)];
        let reduced = lower.into_iter().flatten().filter(|it| *it > Decimal::ZERO && *it < regular).min();
        (Some(regular), reduced, self.currency(now.currency, source))
    }

    /// `source` is the feed's own price, which may name the currency even if a rule gives the price.
    fn currency(&mut self, of_price: Option<&'static str>, source: Option<Value>) -> Option<&'static str> {
        let is_ruled = self.take_rule("currency", Role::Currency);
        let beside = source
            .filter(|_| self.rule("price").is_some())
            .and_then(|it| self.format.read(self.tree, scalar(self.tree, it))?.ok()?.currency);
        if let Some(code) = of_price.or(beside).filter(|_| !is_ruled) {
            return Some(code);
        }
        let found = self.first(Role::Currency);
        let attached =
            source.filter(|_| !is_ruled).map_or(Value::Empty, |price| currency_of(self.tree, price));
        let text = self.tree.text_of(attached).or_else(|| self.tree.text_of(found?.1));
        match text
            .or(self.map.mapping.currency.as_deref().filter(|_| !is_ruled))
            .map(|text| (text, unit(text)))?
        {
            (_, Some(Unit::Currency(Some(code)))) => Some(code),
            (text, _) => {
                let hint = || {
                    Some(format!(
                        "if it is always the same, set it, as in {}",
                        setting_hint("fields.currency", json!({"value": "EUR"}))
                    ))
                };
                self.log.add(ProblemKind::UnknownValue, "currency", Some(text), hint);
                None
            }
        }
    }

    /// The first value of a role that means one of the `allowed` words. It is a problem if there is none, unless a
    /// value is known to mean nothing.
    fn word(&mut self, role: Role, name: &str, allowed: &[&'static str]) -> Option<&'static str> {
        let dialect = if self.take_rule(name, role) { Dialect::common() } else { self.map.dialect };
        let Builder { values, meanings, .. } = &mut *self.builder;
        let mut unknown = None;
        for found in values.all(role) {
            let Some(text) = self.tree.text_of(scalar(self.tree, found.value)) else { continue };
            match meanings.of(dialect, text) {
                Some("") => return None,
                Some(meaning) if allowed.contains(&meaning) => return Some(meaning),
                _ => unknown = unknown.or(Some((found, text))),
            }
        }
        let (found, text) = unknown?;
        self.log.add(ProblemKind::UnknownValue, name, Some(text), || {
            let from = Some(found.name(self.map, self.tree)).filter(|from| !from.is_empty());
            let Some(from) = from else { return Some(format!("add it to the `map` of `fields.{name}`")) };
            let rule = json!({"from": from, "map": {feedmill_model::clip(text, 200): allowed[0]}});
            Some(format!(
                "map it to one of {}, as in {}",
                allowed.join(", "),
                setting_hint(&format!("fields.{name}"), rule)
            ))
        });
        None
    }

    /// Adds the stock of the variant that has just been read to that of the others.
    fn add_stock(&mut self, (availability, quantity): Stock) -> Stock {
        let (its_availability, its_quantity) = self.stock();
        let availability = [availability, its_availability]
            .into_iter()
            .flatten()
            .min_by_key(|it| AVAILABILITIES.iter().position(|known| known == it));
        let quantity = match (quantity, its_quantity) {
            (Some(sum), Some(more)) if self.rule("quantity").is_none() => {
                Some(sum.max(Decimal::ZERO).saturating_add(more.max(Decimal::ZERO)))
            }
            (sum, own) => own.or(sum),
        };
        (availability, quantity)
    }

    /// The stock of the variant that has just been read. It may use only the roles that `is_of_stock` lists.
    fn stock(&mut self) -> Stock {
        self.take_rule("quantity", Role::Quantity);
        // A stock column may hold words, and WooCommerce writes `parent` for a variant whose product counts it.
        let stock = self.first(Role::Quantity).and_then(|(_, value)| {
            let is_number = self.format.read(self.tree, value)?.is_ok();
            let text = self.tree.text_of(value).filter(|_| !is_number)?;
            if text == "parent" { Some("") } else { self.builder.meanings.of(Dialect::common(), text) }
        });
        let quantity =
            if stock.is_some() { None } else { self.amount(Role::Quantity).map(|amount| amount.number) };
        let said = self.word(Role::Availability, "availability", &AVAILABILITIES);
        if self.rule("availability").is_some() {
            return (said, quantity);
        }
        let text = |role| self.tree.text_of(self.text(role));
        let is_yes = |role| {
            text(role).is_some_and(|it| {
                ["1", "true", "yes", "continue"].iter().any(|yes| it.eq_ignore_ascii_case(yes))
            })
        };
        let is_empty = quantity.is_some_and(|quantity| quantity <= Decimal::ZERO);
        let availability = match () {
            _ if is_yes(Role::Preorder) => Some(PREORDER),
            _ if is_empty && self.map.dialect.value("zero_is_sold_out").is_some() => Some(OUT_OF_STOCK),
            _ if !self.builder.values.all(Role::Availability).is_empty() => said,
            // Shopify does not count the stock of a variant without a tracker.
            _ if self.map.has(Role::Tracker) && text(Role::Tracker).is_none() => {
                return (Some(IN_STOCK), None);
            }
            _ if is_empty => Some(if is_yes(Role::Policy) { BACKORDER } else { OUT_OF_STOCK }),
            _ => quantity.map(|_| IN_STOCK).or(stock.filter(|meaning| AVAILABILITIES.contains(meaning))),
        };
        (availability, quantity)
    }
}

fn is_of_stock(role: Role) -> bool {
    matches!(role, Role::Quantity | Role::Availability | Role::Preorder | Role::Tracker | Role::Policy)
}

/// A JSON number as text, since the product shape has no other type.
#[inline]
fn as_text(value: Value) -> Value {
    if let Value::Literal(span) | Value::Number(span) = value { Value::Text(span) } else { value }
}
