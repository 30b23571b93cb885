//! Builds the product record from the values that a mapping finds.

mod availability;
mod lists;
mod prices;
mod product;
mod texts;

use feedmill_model::Time;
use rust_decimal::Decimal;

use self::availability::Stock;
use self::product::{Product, as_text};
use super::found::Values;
use super::input::Input;
use super::map::ProductMap;
use super::stock::{CONDITIONS, Meanings};
use super::values::scalar;
use crate::record::problem::{ProblemKind, ProblemLog};
use crate::record::tree::{Tree, Value};
use crate::rules::shape::{PRODUCT_FIELDS, Shape};
use crate::text::number::{NumberFormat, add_number};
use crate::words::Role;

/// Reusable buffers.
#[derive(Default)]
pub struct Builder {
    values: Values,
    meanings: Meanings,
    links: Vec<Value>,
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
        let Builder { values, meanings, links } = self;
        Product { values, meanings, links, shape, map, tree, log, ruled, format }.build(input)
    }
}

impl Product<'_, '_> {
    fn build(&mut self, input: Input) -> Value {
        let list =
            self.map.variants.as_ref().map_or(Value::Empty, |it| it.field().get(self.tree, input.record));
        let variants: Vec<_> = self.tree.items(list).collect();
        let base = if input.product_key.is_some() { input.record } else { input.product };
        self.values.start_product(self.map, self.tree);
        // A product that is not expanded has its first variant's price, and the stock of them all.
        let mut stock = Stock::default();
        if let [_, others @ ..] = &variants[..]
            && !others.is_empty()
        {
            // Each variant gets only the product's fields about stock, since copying all of them would take quadratic
            // time. The product's own count is left out too, or it would be added once for each variant.
            let is_shared = |role: Role| role.is_of_stock() && !matches!(role, Role::Quantity | Role::Stocks);
            let shared = self.values.narrow(self.map, self.tree, base, is_shared);
            for variant in others.iter().rev() {
                let mark = self.tree.mark();
                let own = Input { record: self.tree.overlay(shared, *variant), ..input };
                self.values.read(self.map, self.tree, &own, Role::is_of_stock);
                stock = self.add_stock(stock);
                self.tree.rewind(mark);
            }
        }
        let record = variants.first().map_or(input.record, |first| self.tree.overlay(base, *first));
        let own = Input { record, ..input };
        self.values.read(self.map, self.tree, &own, |_| true);
        if self.map.sums_up_was_price
            && let Some((found, value)) = self.first(Role::WasPrice)
            && self.tree.get(input.product, found.name(self.map, self.tree)) == value
        {
            self.values.replace(Role::WasPrice, Value::Empty);
        }
        let (availability, quantity) = self.add_stock(stock);
        let is_one = variants.len() < 2;
        if !self.shape.keeps_drafts && self.is_draft() {
            self.log.set.add(ProblemKind::Filtered);
        }
        let prices = self.prices();
        let time = |tree: &mut Tree, time: Option<Time>| {
            time.map_or(Value::Empty, |it| tree.new_text(&it.to_string()))
        };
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
            number(self.tree, prices.regular),
            number(self.tree, prices.reduced),
            time(self.tree, prices.dates[0]),
            time(self.tree, prices.dates[1]),
            word(self.tree, prices.currency),
            word(self.tree, availability),
            number(self.tree, quantity),
            word(self.tree, condition),
            self.unescaped(Role::Brand),
            if is_one || self.rule("gtin").is_some() { self.gtin() } else { Value::Empty },
            of_one(self.text(Role::Mpn)),
            self.unescaped(Role::ProductType),
            of_one(self.option(Role::Color, &own)),
            of_one(self.option(Role::Size, &own)),
            self.shipping(prices.currency),
            self.attributes(),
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
                    | "gtin"
                    | "sale_starts"
                    | "sale_ends"
                    | "shipping"
                    | "attributes"
            );
            let value =
                self.rule(name).filter(|_| is_text).map_or(value, |ruled| as_text(scalar(self.tree, ruled)));
            let value = self.without_nul(name, value);
            if value != Value::Empty {
                let name = self.tree.add_text(name);
                self.tree.push(name, value);
            }
        }
        for (rule, value) in
            self.shape.rules.iter().zip(self.ruled).filter(|(rule, _)| !PRODUCT_FIELDS.contains(&&*rule.name))
        {
            let value = self.without_nul(&rule.name, *value);
            let name = self.tree.add_text(&rule.name);
            self.tree.push(name, value);
        }
        self.tree.object(start)
    }
}
