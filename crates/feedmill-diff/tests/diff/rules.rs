//! Scans of feeds whose rules drop records, expand them or give them the product shape.

use fastrand::Rng;
use feedmill_model::Code;

use super::*;

fn random_catalogue(random: &mut Rng, products: &mut Vec<Value>) -> String {
    products.retain(|_| random.u8(..8) > 0);
    for _ in 0..random.usize(1..5) {
        let mut variant = |sku| json!({"sku": sku, "price": random.u8(1..4) * 5, "qty": random.u8(..2)});
        let variants: Vec<_> =
            ["S", "M", "L", "S"].map(&mut variant).into_iter().filter(|_| random.u8(..3) > 0).collect();
        let name = if random.u8(..6) == 0 { "" } else { "Cup" };
        let product =
            json!({"id": random.u8(..12), "name": name, "price": random.u8(..4) * 5, "sizes": variants});
        products.insert(random.usize(..=products.len()), product);
    }
    let whole = json!({"id": 99, "name": "Pot", "price": 50, "qty": 1, "sizes": [{"sku": "S"}]});
    json!([&[whole][..], products].concat()).to_string()
}

fn random_rules(random: &mut Rng) -> Value {
    let choices = [
        ("shape", json!("product")),
        ("expand", json!("sizes")),
        ("where", json!({"price": {"gte": 10}})),
        ("where", json!({"availability": {"not": "out_of_stock"}})),
        ("required", json!("name")),
        ("fields", json!({"cost": {"from": "price", "multiply": 1.2}})),
        ("ignore", json!("qty")),
    ];
    let mut rules = json!({"key": "id", "expand_key": "sku", "rekey": true, "max_removed": "100%"});
    choices.into_iter().filter(|_| random.u8(..5) < 2).for_each(|(name, value)| rules[name] = value);
    rules
}

/// Whether any product of `body`, or any one of its sizes, makes this record when it is the only one.
fn has_record(body: &str, rules: &Value, record: &Value) -> bool {
    let products: Vec<Value> = serde_json::from_str(body).unwrap();
    let with_each_size = |product: &Value| {
        let with = |size: &Value| {
            let mut product = product.clone();
            product["sizes"] = json!([size]);
            product
        };
        product["sizes"]
            .as_array()
            .into_iter()
            .flatten()
            .map(with)
            .chain([product.clone()])
            .collect::<Vec<_>>()
    };
    products.iter().flat_map(with_each_size).any(|product| {
        let changes = Feed::new(rules.clone()).scan(json!([products[0], product]).to_string()).changes;
        changes.iter().any(|change| change["record"] == *record)
    })
}

#[test]
fn any_history_of_versions_and_rules_replays_to_a_fresh_scan() {
    for seed in 0..150 {
        let (mut random, mut products, mut app) = (Rng::with_seed(seed), Vec::new(), BTreeMap::new());
        let (mut rules, mut body) = (random_rules(&mut random), random_catalogue(&mut random, &mut products));
        let mut feed = Feed::new(rules.clone());
        feed.chunk_size = [40, CHUNK_SIZE][seed as usize % 2];
        for step in 0..12 {
            let done = feed.scan(&body);
            if done.report.reason != feedmill_model::Reason::Scan {
                app.clear();
            }
            let before = app.clone();
            for change in &done.changes {
                let (key, record) = (change["key"].as_str().unwrap().to_owned(), change["record"].clone());
                match change["op"].as_str().unwrap() {
                    "added" => assert_eq!(app.insert(key, record), None),
                    "removed" => assert_eq!(app.remove(&key), Some(record)),
                    _ => assert!(app.insert(key, record.clone()).is_some_and(|old| old != record)),
                }
            }
            let mut fresh = Feed::new(rules.clone());
            let (stats, own) = (fresh.scan(&body).report.stats, done.report.stats);
            // Of the records that share a key, the one that the app has stays.
            let mut expected = fresh.export(Only::All);
            for (key, record) in expected.iter_mut().filter(|(key, record)| app.get(*key) != Some(record)) {
                let stored = before.get(key).filter(|stored| has_record(&body, &rules, stored));
                *record = stored.unwrap_or(record).clone();
            }
            assert_eq!((&app, &app), (&expected, &feed.export(Only::All)), "{seed} {step} {rules}");
            let counts = |it: feedmill_model::Stats| [it.records, it.filtered, it.rejected, it.duplicates];
            assert_eq!(counts(own), counts(stats), "{seed} {step} {rules}");
            match random.u8(..4) {
                0 => rules = random_rules(&mut random),
                1 => {}
                _ => body = random_catalogue(&mut random, &mut products),
            }
            feed.set(rules.clone());
        }
    }
}

#[test]
fn unchanged_records_are_not_parsed_again_even_if_they_are_dropped_or_expanded() {
    // A name that matches nothing is reported only by a scan that parses every record.
    let is_parsed = |done: Done| done.report.problems.counts.contains_key("unknown_field");
    for price in [1, 9] {
        let body =
            json!([{"id": 1, "sizes": [{"sku": "S", "price": 1}, {"sku": "M", "price": price}]}]).to_string();
        let mut feed =
            Feed::new(json!({"expand": "sizes", "where": {"price": {"gt": 5}}, "ignore": "nothing"}));
        assert!(is_parsed(feed.scan(&body)));
        let done = feed.scan(&body);
        assert!(done.report.head.is_none() && done.report.stats.filtered > 0 && !is_parsed(done));
    }
}

#[test]
fn one_size_that_sells_out_is_one_change_and_changing_expand_needs_rekey() {
    let body = |stock| {
        json!([{"id": "A", "sizes": [{"sku": "S", "qty": 1}, {"sku": "M", "qty": stock}]}]).to_string()
    };
    let mut feed = Feed::new(json!({"expand": "sizes"}));
    assert_eq!(feed.diff(body(1), body(0)).unwrap().brief(), ["~A|M"]);
    feed.scan(body(1));
    assert_eq!(feed.scan(body(0)).brief(), ["~A|M"]);
    for settings in [json!({}), json!({"expand": "sizes", "expand_key": "qty"})] {
        feed.set(settings);
        assert_eq!(feed.try_scan(body(0)).unwrap_err().code, Code::RekeyRequired);
    }
}

#[test]
fn a_broken_row_removes_no_variant_of_its_product() {
    let body =
        |row: &str| format!("Handle,Title,Variant SKU,Variant Price\ntee,Tee,S,1\n{row}\ncap,Cap,C,1\n");
    let mut feed = Feed::new(json!({"expand": "rows"}));
    assert_eq!(feed.scan(body("tee,,M,2")).brief(), ["+tee|S", "+tee|M", "+cap|C"]);
    assert_eq!(feed.scan(body("tee,a,b,M,2")).brief(), [""; 0]);
}

#[test]
fn a_broken_row_does_not_remove_a_product_without_variants() {
    let body = |title: &str| {
        let header = "Handle,Title,Option1 Name,Option1 Value,Variant Price";
        format!(
            "{header}\ntee,Tee,Size,S,1\ntee,,,M,1\nmug,{title},Title,Default Title,5\ncap,Cap,Size,S,1\n"
        )
    };
    let mut feed = Feed::new(json!({"expand": "rows", "expand_key": "Option1 Value"}));
    assert_eq!(feed.scan(body("Mug")).brief(), ["+tee|S", "+tee|M", "+mug", "+cap|S"]);
    assert_eq!(feed.scan(body("Mug, large")).brief(), [""; 0]);
}

#[test]
fn a_guard_that_is_added_later_has_its_field_checked() {
    let mut feed = Feed::new(json!({}));
    feed.scan(prices(0..3, 5));
    feed.set(json!({"guards": {"on": "lost", "field": "prcie"}}));
    assert!(feed.scan(prices(0..3, 5)).report.problems.counts.contains_key("unknown_field"));
}

#[test]
fn each_of_very_many_variants_is_written_with_its_own_text() {
    let variants: Vec<_> = (0..20_000).map(|id| json!({"id": format!("{id}"), "size": "5\""})).collect();
    let mut feed =
        Feed::new(json!({"record": "products", "key": "id", "expand": "variants", "expand_key": "id"}));
    let done = feed.scan(json!({"products": [{"id": "a", "variants": variants}]}).to_string());
    assert_eq!(done.changes.len(), 20_000);
    assert!(done.changes[19_999].to_string().contains(r#""size":"5\"""#));
}

#[test]
fn a_dropped_record_is_removed_in_every_mode_under_the_removal_guard() {
    for mode in ["full", "partial", "rolling"] {
        let mut feed = Feed::new(json!({"mode": mode, "where": {"price": {"gt": 1}}}));
        feed.scan(prices(0..40, 5));
        assert_eq!(feed.scan(prices(1..40, 5) + "0,1\n").brief(), ["-0"], "{mode}");
        let cheap = prices(20..40, 5) + &prices(1..20, 1)["id,price\n".len()..];
        let done = feed.scan(&cheap);
        assert_eq!(
            (done.changes.len(), done.report.stats.held, done.report.stats.filtered),
            (0, 19, 19),
            "{mode}"
        );
        let later = if mode == "full" { cheap } else { prices(20..21, 5) };
        assert_eq!(feed.scan(later).report.stats.held, 19, "{mode}");
        assert_eq!((feed.approve(None).changes.len(), feed.export(Only::All).len()), (19, 20), "{mode}");
    }
}

#[test]
fn an_unrelated_rule_moves_no_other_value() {
    let mut feed = Feed::new(json!({"shape": "product"}));
    feed.scan("id,name,price\n1,Cup,10\n");
    feed.set(json!({"shape": "product", "fields": {"shop": {"value": "north"}}}));
    assert_eq!(feed.scan("id,name,price,price_with_vat\n1,Cup,10,12\n").changes[0]["record"]["price"], "10");
}
