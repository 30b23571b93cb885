//! A shop's products from scan to scan: its sales start and end, and its export changes.

use feedmill_diff::Guarding;
use feedmill_model::{Code, GuardKind};

use super::*;

fn shop() -> Feed {
    Feed::new(json!({"shape": "product"}))
}

fn guarded(feed: &mut Feed, body: &str) -> Done {
    let (read, settings, scanned_at) = (feed.read_spec(), feed.settings.clone(), feed.scanned_at);
    let done = feed.run(|cx, head, store, lines| {
        let guards = Some(Guarding { settings: &settings, hold: None });
        let previous = head.map(|head| Previous { head, scanned_at, guards });
        feedmill_diff::scan(cx, &read, body.as_bytes().to_vec().into(), previous, true, store, lines)
    });
    feed.scanned_at = feed.now;
    done.unwrap()
}

fn findings(done: &Done) -> Vec<GuardKind> {
    done.report.verdict.hold().iter().flat_map(|hold| &hold.findings).map(|it| it.finding.on).collect()
}

fn table(header: &str, cells: &str) -> String {
    (1..=30).fold(format!("id;title;{header}\n"), |table, id| table + &format!("A{id};Cup {id};{cells}\n"))
}

#[test]
fn the_start_and_the_end_of_a_sale_update_an_unchanged_file() {
    for (header, dates) in [
        ("sale_price_effective_date", "2024-03-11T01:00+0100/2024-03-12T16:00-08:00"),
        ("sale_start_date;sale_end_date", "11.03.2024;2024-03-12"),
        ("Aktion von;Aktion bis", "11 Mar 2024;March 12, 2024"),
        ("promo_from;promo_until", "45362;12-Mar-24"),
    ] {
        let (mut feed, body) =
            (shop(), table(&format!("price;sale_price;{header}"), &format!("100;5;{dates}")));
        let first = guarded(&mut feed, &body);
        assert_eq!(first.changes[0]["record"]["sale_price"], Value::Null);
        assert_eq!(guarded(&mut feed, &body).report.revisit.sale_changes_at, Some(START + 24 * HOUR));

        feed.now = START + 24 * HOUR;
        let started = guarded(&mut feed, &body);
        let values =
            ["sale_price", "sale_starts", "sale_ends"].map(|name| &started.changes[29]["record"][name]);
        assert_eq!(values, ["5", "2024-03-11T00:00:00Z", "2024-03-13T00:00:00Z"]);
        assert_eq!(guarded(&mut feed, &body).changes.len(), 0);

        feed.now = START + 72 * HOUR;
        let ended = guarded(&mut feed, &body);
        assert_eq!(ended.changes[29]["record"]["sale_price"], Value::Null);
        assert_eq!(ended.report.revisit.sale_changes_at, None);
    }
}

#[test]
fn a_first_scan_without_products_fails_and_names_candidates() {
    let error = shop().try_scan(table("zq", "12.50")).unwrap_err();
    assert_eq!(error.code, Code::NoProducts);
    assert!(error.hint.unwrap().contains(r#"`fields.price = "zq"`; the candidates are zq ("12.50""#));
}

#[test]
fn a_new_source_with_the_same_values_is_adopted() {
    let mut feed = shop();
    guarded(&mut feed, &table("price;sale_price;gtin", "124;99;4006381333931"));
    for (header, cells) in [
        ("price;special_price;ean", "124;99;4006381333931"),
        ("price;price_with_vat;special_price;ean", "100;124;99;4006381333931"),
    ] {
        let done = guarded(&mut feed, &table(header, cells));
        assert_eq!((done.brief(), findings(&done)), (vec![], vec![]), "{header}");
    }
}

#[test]
fn a_new_source_with_other_values_is_held_until_it_is_approved() {
    let (mut feed, body) = (shop(), table("price;price_with_vat", "100;124"));
    guarded(&mut feed, &table("price", "100"));
    assert_eq!(findings(&guarded(&mut feed, &body)), [GuardKind::Mapping]);
    assert_eq!(feed.approve(None).changes[29]["record"]["price"], "124");
    let after = guarded(&mut feed, &body);
    assert_eq!((after.brief(), findings(&after)), (vec![], vec![]));
}

#[test]
fn prices_follow_a_changed_decimal_separator() {
    let mut feed = shop();
    guarded(&mut feed, &(table("price", "12.50") + "B;Bed;1299.00\n"));
    assert_eq!(guarded(&mut feed, &(table("price", "12,50") + "B;Bed;1.299\n")).changes.len(), 0);
}

#[test]
fn products_that_become_drafts_are_removed() {
    let mut feed = shop();
    guarded(&mut feed, &(table("price;status", "5;active") + "B;Bed;9;active\nC;Cot;9;active\n"));
    let done = guarded(&mut feed, &(table("price;status", "5;active") + "B;Bed;9;draft\nC;Cot;9;active\n"));
    assert_eq!(done.brief(), ["-B"]);
}

/// A catalogue whose columns are renamed, reordered, nested and added to at random.
fn export(random: &mut fastrand::Rng) -> String {
    type Column = (&'static [&'static str], fn(usize) -> String);
    let columns: [Column; 8] = [
        (&["title", "name", "ProductName", "Bezeichnung"], |id| format!("Cup {id}")),
        (&["price", "VKPreis", "price_with_vat", "ProductPrice"], |id| format!("{}.50", 20 + id)),
        (&["sale_price", "special_price", "PromoPrice"], |id| {
            if id % 4 == 3 { "9.90".into() } else { String::new() }
        }),
        (&["quantity", "stock", "Lagermenge", "available_quantity"], |id| (id % 5).to_string()),
        (&["image_link", "LinkImmagine", "photo"], |id| format!("https://shop.example/{id}.jpg")),
        (&["cost", "EKPreis", "wholesale_price", ""], |id| format!("{id}.10")),
        (&["weight", "shipping_weight", "min_stock", ""], |id| (id + 2).to_string()),
        (&["price_incl_tax_now", "", "", "", "", ""], |id| format!("{}.00", 30 + id)),
    ];
    let mut chosen: Vec<_> =
        columns.map(|(names, value)| (names[random.usize(..names.len())], value, random.u8(..4) == 0)).into();
    chosen.retain(|(name, ..)| !name.is_empty());
    random.shuffle(&mut chosen);
    let product = |id: usize| {
        let members = |is_nested: bool| {
            let own = chosen.iter().filter(|it| it.2 == is_nested);
            own.map(|(name, value, _)| format!("<{name}>{}</{name}>", value(id))).collect::<String>()
        };
        format!("<item><id>{id}</id>{}<details>{}</details></item>", members(false), members(true))
    };
    format!("<items>{}</items>", (1..=30).map(product).collect::<String>())
}

#[test]
fn a_changed_export_gives_the_same_products_or_is_held_for_its_mapping() {
    for seed in 0..40 {
        let (mut feed, mut random) = (shop(), fastrand::Rng::with_seed(seed));
        assert_eq!(guarded(&mut feed, &export(&mut random)).changes.len(), 30, "seed {seed}");
        for _ in 0..5 {
            let body = export(&mut random);
            let done = guarded(&mut feed, &body);
            let is_held = findings(&done).contains(&GuardKind::Mapping);
            assert!(
                done.changes.is_empty() && (is_held || findings(&done).is_empty()),
                "seed {seed}: {:?}\n{body:.400}",
                done.changes.first()
            );
            if is_held {
                feed.approve(None);
            }
        }
    }
}
