//! The guards that a feed has without asking, and how its own add to them.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{Guard, GuardKind, Mode, Names, Settings, Span};

static FOR_PRODUCTS: LazyLock<Vec<Guard>> = LazyLock::new(|| {
    parse(json!([
        {"on": "lost", "field": ["title", "price", "currency", "link", "image_link", "availability", "gtin"], "share": "30%"},
        {"on": "jump", "field": ["price", "sale_price"], "factor": 3, "share": "20%"},
        {"on": "jump", "field": ["price", "sale_price"], "factor": 10, "hold": "record", "hold_for": "24h"},
        {"on": "change", "field": "currency", "share": "20%"},
        {"on": "change", "field": "availability", "to": "out_of_stock", "share": "50%"},
    ]))
});

static FOR_KEYS: LazyLock<Vec<Guard>> = LazyLock::new(|| {
    parse(json!([{"on": "replaced", "share": "20%"}, {"on": "shrink", "over": "24h", "share": "50%"}]))
});

static FOR_A_PRICE: LazyLock<Vec<Guard>> = LazyLock::new(|| {
    parse(json!([{"on": "lost", "share": "30%"}, {"on": "jump", "factor": 3, "share": "20%"}]))
});

fn parse(guards: Value) -> Vec<Guard> {
    serde_json::from_value(guards).expect("the default guards are valid")
}

impl Settings {
    /// The default guards of a feed in this mode, and then its own.
    pub fn guards(&self, mode: Mode) -> Vec<Guard> {
        let of_shape = FOR_PRODUCTS.iter().filter(|_| self.has_product_shape());
        let watches_keys =
            (self.has_product_shape() || mode != Mode::Rolling) && self.max_removed().percent < 100.0;
        let defaults = of_shape.chain(FOR_KEYS.iter().filter(|_| watches_keys)).cloned();
        self.beside_own(defaults).chain(self.guards.iter().flat_map(|own| own.0.clone())).collect()
    }

    /// The default guards on a field that is plainly the price of a feed without the product shape.
    pub fn price_guards(&self, mode: Mode, field: &str) -> Vec<Guard> {
        let on_field = |guard: &Guard| {
            let mut guard = guard.clone();
            guard.field = Some(Names(vec![field.to_owned()]));
            guard
        };
        let applies = !self.has_product_shape() && mode != Mode::Rolling;
        self.beside_own(FOR_A_PRICE.iter().filter(|_| applies).map(on_field)).collect()
    }

    /// The default guards without what the feed's own replace.
    fn beside_own(&self, defaults: impl Iterator<Item = Guard>) -> impl Iterator<Item = Guard> {
        let own = self.guards.as_ref().map(|own| own.0.as_slice());
        defaults.filter(move |_| own != Some(&[])).filter_map(move |mut guard| {
            let alike: Vec<_> = own
                .into_iter()
                .flatten()
                .filter(|own| (own.on, own.hold()) == (guard.on, guard.hold()))
                .collect();
            let is_own = |name: &str| {
                alike.iter().flat_map(|own| own.fields()).any(|own| own.trim().eq_ignore_ascii_case(name))
            };
            guard.field.iter_mut().for_each(|names| names.0.retain(|name| !is_own(name)));
            // Other feeds, such as job lists, may renew their keys routinely with nobody there to approve, so
            // time releases their holds. Only `shrink` always waits for a person.
            if !self.has_product_shape() && guard.on != GuardKind::Shrink {
                guard.hold_for = Some(Span(self.hold_for()));
            }
            let remains = if guard.on.counts_keys() { alike.is_empty() } else { !guard.fields().is_empty() };
            remains.then_some(guard)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn brief(settings: Value, mode: Mode) -> Vec<String> {
        let settings: Settings = serde_json::from_value(settings).unwrap();
        let guards = settings.guards(mode).into_iter().chain(settings.price_guards(mode, "Preis"));
        guards.map(|it| format!("{} {}", it.on.as_str(), it.fields().join("+")).trim().to_owned()).collect()
    }

    #[test]
    fn a_feed_has_the_defaults_that_fit_it() {
        assert_eq!(brief(json!({}), Mode::Partial), ["replaced", "shrink", "lost Preis", "jump Preis"]);
        assert_eq!(brief(json!({"max_removed": "100%"}), Mode::Full), ["lost Preis", "jump Preis"]);
        assert!(brief(json!({}), Mode::Rolling).is_empty());
        assert!(brief(json!({"shape": "product", "guards": []}), Mode::Full).is_empty());
    }

    #[test]
    fn an_own_guard_replaces_only_the_default_with_its_kind_field_and_scope() {
        let own = json!([{"on": "jump", "field": "price", "factor": 2}, {"on": "shrink", "share": "10%"}]);
        let guards = brief(json!({"shape": "product", "guards": own}), Mode::Full);
        assert_eq!(guards[1..3], ["jump sale_price", "jump price+sale_price"]);
        assert_eq!(guards[5..], ["replaced", "jump price", "shrink"]);
    }
}
