//! The settings that `inspect` suggests for what a feed's products lack.

use feedmill_model::{Mapping, setting_hint};
use serde_json::json;

use super::dialect::Dialect;
use crate::names::eq_ignore_case;

/// Advice for a feed with this mapping. `has` says whether any of its products has a field, `sources` are the names
/// of its own fields, and `host` is the shop's.
pub fn suggestions(
    mapping: &Mapping,
    has: &dyn Fn(&str) -> bool,
    sources: &[String],
    host: &str,
) -> Vec<String> {
    let (dialect, mut advice) = (Dialect::named(&mapping.dialect), Vec::new());
    for name in ["title", "price"].into_iter().filter(|name| !has(name)) {
        let setting = setting_hint(&format!("fields.{name}"), "NAME");
        advice.push(format!("no product has a {name}; name its field in {setting}"));
    }
    if !has("link") {
        let template = dialect.value("link_template").map(|template| template.replace("{host}", host));
        let named = sources.iter().find(|name| {
            ["handle", "slug", "url_key", "sku", "id"].iter().any(|it| eq_ignore_case(name, it))
        });
        let template = template
            .unwrap_or_else(|| format!("https://{host}/{{{}}}", named.map_or("NAME", String::as_str)));
        advice.push(format!(
            "no product has a link; build it, as in {}",
            setting_hint("fields.link", json!({"template": template}))
        ));
    }
    if !has("currency") {
        let currency = json!({"value": dialect.value("likely_currency").unwrap_or("EUR")});
        advice.push(format!(
            "the feed does not say its currency; set it, as in {}",
            setting_hint("fields.currency", currency)
        ));
    }
    let statuses = dialect.list("on_sale").iter().filter_map(|test| test.split_once(" = "));
    if let Some((name, value)) =
        { statuses }.find(|(name, _)| sources.iter().any(|source| eq_ignore_case(source, name)))
    {
        advice.push(format!(
            "the export may hold drafts; to leave them out, set {}",
            setting_hint("where", json!({name: value}))
        ));
    }
    advice
}
