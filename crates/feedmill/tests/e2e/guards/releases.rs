//! Changes that must not slip out of a hold with the help of time, of a rejection or of a later export.

use super::*;

/// A table of these runs of keys, each at its price.
fn table(runs: &[(Range<u32>, &str)]) -> String {
    let rows =
        runs.iter().flat_map(|(keys, price)| keys.clone().map(move |key| format!("A{key},Item,{price}\n")));
    "id,title,price\n".to_owned() + &rows.collect::<String>()
}

fn stocked(flags: &[&str]) -> Site {
    let site = Site::new();
    site.write("shop.csv", table(&[(0..100, "129.90")]));
    site.ok(&[&["feeds", "add", "shop", "shop.csv"], flags].concat());
    site.ok(&["scan", "shop"]);
    site
}

/// Scans, and returns the price of each change that is sent.
#[track_caller]
fn sent(site: &Site, runs: &[(Range<u32>, &str)], exit: i32) -> Vec<String> {
    site.write("shop.csv", table(runs));
    site.run(&["scan", "shop"]).exits(exit).lines().iter().map(|it| text(&it["record"]["price"])).collect()
}

#[test]
fn time_releases_only_the_values_that_have_waited() {
    let site = stocked(&["--hold-for", "1ms"]);
    assert_eq!(sent(&site, &[(0..30, "500"), (30..100, "129.90")], 3), [""; 0]);
    assert_eq!(sent(&site, &[(0..100, "12990")], 3), [""; 0]);
    assert_eq!(sent(&site, &[(0..40, "12990"), (40..100, "0")], 3), ["12990"; 40]);
    assert_eq!(sent(&site, &[(0..40, "12990"), (40..100, "0")], 0), ["0"; 60]);

    let site = stocked(&["--hold-for", "1ms", "--mode", "partial"]);
    sent(&site, &[(0..20, "500")], 3);
    assert_eq!(sent(&site, &[(50..100, "12990")], 3), ["500"; 20]);
}

#[test]
fn a_worse_export_does_not_let_time_release_a_fall_by_over_half() {
    let site = stocked(&["--hold-for", "1ms"]);
    for (first, exit) in [(19, 0), (34, 0), (46, 0), (55, 3), (65, 3), (65, 3)] {
        sent(&site, &[(first..100, "129.90")], exit);
    }
    assert_eq!(site.export("shop").len(), 54);
}

#[test]
fn what_was_rejected_stays_held_however_few_are_left() {
    let site = stocked(&["--shape", "product"]);
    sent(&site, &[(0..100, "500")], 3);
    site.ok(&["reject", "shop"]);
    assert_eq!(sent(&site, &[(0..3, "500"), (3..100, "129.90")], 0), [""; 0]);
    assert_eq!(site.status("shop")["record_hold"]["keys"], 3);

    sent(&site, &[(30..100, "129.90")], 3);
    site.ok(&["reject", "shop"]);
    assert_eq!(sent(&site, &[(10..100, "129.90")], 3), [""; 0]);
}

#[test]
fn a_small_delta_that_repeats_a_held_value_does_not_release_it() {
    let site = stocked(&["--shape", "product", "--mode", "partial"]);
    sent(&site, &[(0..20, "500")], 3);
    assert_eq!(sent(&site, &[(0..3, "500"), (3..4, "120")], 3), ["120"]);
    assert_eq!(site.ok(&["held", "shop"]).len(), 19);
}

#[test]
fn any_plain_price_is_guarded_also_against_becoming_text() {
    for (column, wrong, finding) in [("Price (EUR)", "12990", "jump"), ("product_price", "#N/A", "lost")] {
        let site = Site::new();
        for (price, exit) in [("129.90", 0), (wrong, 3)] {
            site.write("shop.csv", table(&[(0..50, price)]).replacen("price", column, 1));
            site.run(&["scan", "shop.csv", "--id", "shop"]).exits(exit);
        }
        assert_eq!(held(&site), [format!("{finding} {column} 50")]);
    }
}

#[test]
fn new_ids_in_a_file_that_was_just_written_need_one_approval() {
    let site = stocked(&[]);
    std::fs::write(site.path("shop.csv"), table(&[(100..200, "129.90")])).unwrap();
    site.run(&["scan", "shop"]).exits(3);
    assert_eq!((site.ok(&["approve", "shop"]).len(), site.export("shop").len()), (200, 100));
}

#[test]
fn a_held_rekey_tells_the_app_nothing_and_is_used_up_when_it_is_given_up() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stack.serve("shop", table(&[(0..40, "5")]));
    stack.put("shop");
    stack.scan("shop");
    for (set, outcome) in
        [(json!({"key": "title", "rekey": true}), "held"), (json!({"key": "id"}), "unchanged")]
    {
        stack.send(json!({"op": "patch", "feed": "shop", "set": set}));
        assert_eq!(stack.scan("shop")["outcome"], outcome);
        stack.assert_rebuilds("shop", 40);
    }
    let refused =
        stack.ask(json!({"op": "patch", "feed": "shop", "set": {"key": "price"}}), "command.rejected");
    assert_eq!(refused["code"], "rekey_required");
}
