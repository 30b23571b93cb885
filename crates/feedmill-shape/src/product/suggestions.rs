//! The settings that `inspect` suggests for what a feed's products lack.

use feedmill_model::{Fix, Hint, Mapping, hint};
use serde_json::json;

use super::dialect::Dialect;
use super::problems::advice_for;
use crate::record::names::eq_ignore_case;

/// Advice for a feed with this mapping. `has` says whether any of its products has a field, `sources` are the names
/// of its own fields, and `host` is the shop's.
pub fn suggestions(
    mapping: &Mapping,
    has: &dyn Fn(&str) -> bool,
    sources: &[String],
    host: &str,
) -> Vec<Hint> {
    let dialect = Dialect::named(&mapping.dialect);
    let mut advice = Vec::new();
    for name in ["title", "price"].into_iter().filter(|name| !has(name)) {
        advice.push(advice_for(mapping, name));
    }
    if !has("link") {
        let template = dialect.value("link_template").map(|template| template.replace("{host}", host));
        let named = sources.iter().find(|name| {
            ["handle", "slug", "url_key", "sku", "id"].iter().any(|it| eq_ignore_case(name, it))
        });
        let template = template
            .unwrap_or_else(|| format!("https://{host}/{{{}}}", named.map_or("NAME", String::as_str)));
        let is_example = template.contains("{NAME}");
        let fix = Fix::rule("link", json!({"template": template}));
        let hint = hint!("no product has a link; build it, as in {fix}", fix);
        advice.push(if is_example { hint.text.into() } else { hint });
    }
    if !has("currency") {
        let currency = json!({"value": dialect.value("likely_currency").unwrap_or("EUR")});
        let fix = Fix::rule("currency", currency);
        advice.push(hint!("the feed does not say its currency; set it, as in {fix}", fix));
    }
    advice
}
