//! How the product shape finds its fields, and what it makes of prices and stock.

use super::hints::pasted;
use super::*;

fn shaped() -> Value {
    json!({"shape": "product"})
}

/// Reads one product, which must have these values. A null is a field that it lacks.
#[track_caller]
fn check(body: &str, expected: Value) -> Feed {
    let feed = read_with(body, shaped());
    let product = feed.records.first().unwrap_or_else(|| panic!("no product in {body}"));
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&product[name], value, "{name} of {body}");
    }
    feed
}

/// A table of two products that have these further cells.
fn table(header: &str, cells: &str) -> String {
    format!("id;title;{header}\nA1;Oak stool;{cells}\nA2;Wool rug;{cells}\n")
}

/// A list of two products that have these further members.
fn list(members: Value) -> String {
    let product = |id| {
        let mut product = members.clone();
        (product["id"], product["title"]) = (json!(id), json!("Oak stool"));
        product
    };
    json!([product("A1"), product("A2")]).to_string()
}

#[test]
fn the_price_is_found_by_its_words() {
    for header in [
        "EKPreis;VKPreis",
        "Einkaufspreis;Endkundenpreis",
        "price_b2b;price_b2c",
        "PreisNetto;PreisBrutto",
        "price;price_incl_vat_eur",
        "Prix d'achat HT;Prix de vente public TTC",
        "AlisFiyati;SatisFiyati",
        "Закупочная цена;Цена продажи, руб.",
        "Τιμή χονδρικής;Τιμή λιανικής",
        "仕入価格;販売価格",
        "원가;판매가",
        "shipping_price;ProductPrice",
        "price_per_kg;item_price",
        "Valor de custo;Valor",
    ] {
        check(&table(header, "20;49"), json!({"price": "49", "sale_price": null}));
    }
}

#[test]
fn a_reduced_price_is_told_from_the_regular_one() {
    for (header, cells) in [
        ("price;final_price", "40;30"),
        ("ListPrice;OurPrice", "40;30"),
        ("preco_de;preco_por", "40;30"),
        ("Цена без скидки;Цена со скидкой", "40;30"),
        ("MRP;Selling Price", "40;30"),
        ("mrp;sale_price", "40;30"),
        ("price_cents;sale_price_cents", "4000;3000"),
        ("price;discountPercentage", "40;25"),
        ("price;Rabatt", "40;25%"),
        ("price;discount_type;discount_value", "40;fixed;10"),
        ("old_price;price;discount_percent", "40;30;25"),
        ("price;sale_price;on_sale", "40;30;Yes"),
    ] {
        check(&table(header, cells), json!({"price": "40", "sale_price": "30"}));
    }
    check(&table("price;sale_price;on_sale", "40;30;No"), json!({"sale_price": null}));
    check(&table("price;sale_price_net", "40;30"), json!({"sale_price": null}));
    let feed =
        check(&table("price;sale_price", "2500 CZK;79 EUR"), json!({"currency": "CZK", "sale_price": null}));
    assert_eq!(feed.problems[0].0, "other_currency");
}

#[test]
fn a_discount_without_a_unit_keeps_the_price_back() {
    let body = table("price;discount", "40;10");
    let feed = read_with(&body, shaped());
    assert_eq!((feed.records.len(), feed.problems[0].0), (0, "ambiguous_number"));
    assert_eq!(read_with(&body, pasted(shaped(), &feed.hints[0], 1)).records[0]["price"], "40");
}

#[test]
fn two_prices_that_tie_are_refused_with_both() {
    let body = table("price_eur;price_chf", "49;52");
    let hint = fails_with(&body, shaped(), Code::NoProducts).hint.unwrap();
    assert!(hint.contains("price_eur (\"49\"") && hint.contains("price_chf (\"52\""), "{hint}");
    let second = read_with(&body, pasted(shaped(), &hint[hint.find(", or").unwrap()..], 1));
    assert_eq!([&second.records[0]["price"], &second.records[0]["currency"]], ["49", "EUR"]);
}

#[test]
fn stock_is_found_by_its_words_and_values() {
    for (header, cells, availability) in [
        ("ProductStockQuantity", "0", "out_of_stock"),
        ("inventory_North;inventory_South", "0;4", "in_stock"),
        ("min_stock;Lagermenge", "5;0", "out_of_stock"),
        ("Кол-во", "0", "out_of_stock"),
        ("isSoldOut", "true", "out_of_stock"),
        ("status", "SOLD", "out_of_stock"),
        ("Lieferstatus;wie", "x;ausverkauft", "out_of_stock"),
        ("availability", "In stock (22 available)", "in_stock"),
        ("track_inventory;stock", "false;0", "in_stock"),
    ] {
        check(
            &table(&format!("price;{header}"), &format!("5;{cells}")),
            json!({"availability": availability}),
        );
    }
    check(&table("price;pack_quantity", "5;6"), json!({"availability": null}));
}

#[test]
fn a_field_that_may_be_the_stock_is_reported_with_its_rule() {
    let body = table("price;supplier_stock", "5;0");
    let note = read_with(&body, shaped()).notes.remove(0);
    assert_eq!(note.code, "unmapped_field");
    let feed = read_with(&body, pasted(shaped(), &note.hint.unwrap(), 1));
    assert_eq!((&feed.records[0]["availability"], feed.notes), (&json!("out_of_stock"), vec![]));
}

#[test]
fn values_are_found_at_any_depth_and_in_variants() {
    let pricing = json!({"pricing": {"cost": 20, "retail": {"amount": 49, "currency": "EUR"}}, "brand": {"name": "Nord"}});
    check(&list(pricing), json!({"price": "49", "currency": "EUR", "brand": "Nord"}));
    let variants = json!({"variants": [{"title": "S", "price": 49, "stock": 0}, {"title": "L", "price": 52, "stock": 4}]});
    check(
        &list(variants),
        json!({"title": "Oak stool", "price": "49", "quantity": "4", "availability": "in_stock"}),
    );
    let stores = json!({"price": 5, "warehouses": [{"stock": 0}, {"stock": 3}]});
    check(&list(stores), json!({"quantity": "3"}));
    let kinds = json!({"prices": [{"type": "wholesale", "amount": 20}, {"type": "retail", "amount": 49}]});
    check(&list(kinds), json!({"price": "49"}));
}

#[test]
fn platforms_are_read_in_their_own_way() {
    let special = json!([{"attribute_code": "special_price", "value": "8.000000"}]);
    let minor =
        json!({"price": "3000", "regular_price": "4000", "currency_code": "GBP", "currency_minor_unit": 2});
    let untracked = json!([{"price": "18", "inventory_management": null, "inventory_quantity": 0, "inventory_policy": "deny"}]);
    for (members, expected) in [
        (
            json!({"sku": "a", "attribute_set_id": 4, "type_id": "simple", "price": 10, "custom_attributes": special}),
            json!({"sale_price": "8"}),
        ),
        (
            json!({"permalink": "/a", "is_in_stock": false, "prices": minor, "categories": [{"name": "Cups &amp; Mugs"}]}),
            json!({"price": "40", "sale_price": "30", "currency": "GBP", "product_type": "Cups & Mugs"}),
        ),
        (json!({"handle": "a", "variants": untracked}), json!({"availability": "in_stock"})),
        (
            json!({"handle": "a", "price_varies": false, "variants": [{"price": 1800}]}),
            json!({"price": "18"}),
        ),
        (
            json!({"displayName": "Stool - S", "price": "5", "inventoryQuantity": 0}),
            json!({"title": "Stool - S", "quantity": "0"}),
        ),
        (
            json!({"name": "a", "price": 5, "avail": "3", "manufacturer_name": false}),
            json!({"availability": "in_stock", "brand": null}),
        ),
    ] {
        check(&list(members), expected);
    }
    check(
        &table("ordernumber;price_EK;purchasePrice;instock", "a;49;20;3"),
        json!({"price": "49", "quantity": "3"}),
    );
    let escaped = table("Regular price;In stock?;Stock;Description", r"5;0;'-3;One.\nTwo.");
    check(&escaped, json!({"quantity": "-3", "description": "One.\nTwo."}));
}

#[test]
fn drafts_are_absent_unless_they_are_wanted() {
    for (header, shown, hidden) in
        [("status", "active", "draft"), ("Aktiv", "ja", "nein"), ("is_deleted", "0", "1")]
    {
        let body = format!("id,title,price,{header}\n1,Cup,5,{shown}\n2,Pot,5,{hidden}\n");
        assert_eq!(read_with(&body, shaped()).keys, ["1"]);
        assert_eq!(read_with(&body, json!({"shape": "product", "drafts": true})).keys, ["1", "2"]);
    }
}

#[test]
fn barcodes_are_checked() {
    for typed in ["4,006,381,333,931", "4006381333931.0", "'4006381333931", "400 6381 333931"] {
        check(&table("price;gtin", &format!("5;{typed}")), json!({"gtin": "4006381333931"}));
    }
    check(&table("price;isbn", "5;0-306-40615-2"), json!({"gtin": "9780306406157"}));
    for typed in ["4.00638E+12", "4006381333932", "12345"] {
        let feed = check(&table("price;gtin", &format!("5;{typed}")), json!({"gtin": null}));
        assert_eq!(feed.problems[0].0, "bad_gtin");
    }
}

#[test]
fn shipping_and_attributes_are_kept_and_a_nul_is_not() {
    let rates = json!([{"country": "US", "service": "Ground", "price": "9.99", "currency": "USD"}, {"country": "DE", "price": "4.95", "currency": "EUR"}]);
    check(&table("price;shipping", "5;US:CA:Ground:9.99 USD,DE:::4,95 EUR"), json!({"shipping": rates}));
    let params = json!({"price": 5, "brand": "No\u{0}rd", "attributes": [{"name": "Legs", "value": 3}]});
    let feed = check(&list(params), json!({"attributes": {"Legs": "3"}, "brand": "Nord"}));
    assert_eq!(feed.problems[0].0, "control_character");
}

#[test]
fn a_mapping_of_the_last_release_keeps_its_sources_and_gains_others() {
    let mapping =
        json!({"rules": "0", "dialect": "common", "sources": {"title": ["title"], "price": ["price"]}});
    let stored =
        json!({"record": null, "key": ["id"], "mode": "full", "group_rows": false, "mapping": mapping});
    let spec = ReadSpec::resolve(&serde_json::from_value(shaped()).unwrap()).unwrap();
    let body = table("price;PreisBrutto;Lagermenge", "100;124;3").into_bytes();
    let feed =
        read_after(Some(&serde_json::from_value(stored).unwrap()), body.into(), &spec, CHUNK_SIZE).unwrap();
    assert_eq!([&feed.records[0]["price"], &feed.records[0]["quantity"]], ["100", "3"]);
}

#[test]
fn products_without_an_id_are_told_apart_by_their_link_or_else_their_title() {
    let keys = |link: &str| {
        let body = format!(
            "name,price,url\nOak stool,5,https://a.example/1{link}\nWool rug,9,https://a.example/2{link}\n"
        );
        read_with(body, shaped()).keys
    };
    assert_eq!(keys("?size=M"), ["https://a.example/1?size=M", "https://a.example/2?size=M"]);
    assert_eq!(keys("?q=rug&visit=f81d&rank=1"), ["Oak stool", "Wool rug"]);
}

#[test]
fn a_variants_surcharge_is_part_of_its_price() {
    let header =
        "handleId,fieldType,name,price,surcharge,discountMode,discountValue,productOptionDescription1";
    let body = format!(
        "{header}\np1,Product,Oak stool,0,,PERCENT,20,S;M\np1,Variant,,,225,,,S\np1,Variant,,,300,,,M\n"
    );
    check(&body, json!({"price": "225", "sale_price": "180"}));
}

#[test]
fn a_price_with_an_unknown_word_is_the_last_choice_but_may_be_a_whole_phrase() {
    check(&table("landing_price;net_retail_price", "12,50;20,00"), json!({"price": "20"}));
    check(&table("Net prices apply only within mainland Poland", "20,00"), json!({"price": "20"}));
    check(
        "id;Descrizione Prodotto Breve Italiana;prezzo\nA1;Sgabello di quercia;5\n",
        json!({"title": "Sgabello di quercia"}),
    );
}

#[test]
fn an_unused_price_tier_is_no_rival_and_each_tier_has_its_own_currency() {
    let header =
        "HavaleFiyatiParaBirimi;SatisFiyati1;SatisFiyati1ParaBirimi;SatisFiyati2;SatisFiyati2ParaBirimi";
    check(&table(header, "TL;45,00;EUR;0,00;TL"), json!({"price": "45", "currency": "EUR"}));
}

#[test]
fn a_column_that_says_in_a_phrase_whether_a_product_is_available_is_read() {
    check(
        "Produit;Prix (EUR);Disponible cette semaine (Oui/Non)\nTabouret;40;Non\nTapis;10;Oui\n",
        json!({"id": "Tabouret", "availability": "out_of_stock"}),
    );
}

#[test]
fn a_discount_for_some_buyers_is_not_applied_and_days_in_a_note_are_no_availability() {
    check(&table("price;premiumDiscountRate", "20;47"), json!({"price": "20", "sale_price": null}));
    check(&table("price;stock;Bemerkung", "20;0;gilt 30 Tage"), json!({"availability": "out_of_stock"}));
}

#[test]
fn prices_in_other_scripts_and_deep_in_a_channel_are_read() {
    check(&table("price", "29,699.50৳"), json!({"price": "29699.5", "currency": "BDT"}));
    check(&table("price", "۳.۱۴۹.۰۰۰ تومان"), json!({"price": "3149000"}));
    check(
        &list(json!({"canal_loja": {"valores": {"valor": {"canal_preco": "180"}}}})),
        json!({"price": "180"}),
    );
}

#[test]
fn a_discount_badge_keeps_the_price_back_and_shopees_prices_are_scaled() {
    let feed = read_with(table("price;discount", "20,00;-44%"), shaped());
    assert!(feed.records.is_empty() && feed.problems.iter().any(|(code, _)| *code == "ambiguous_number"));
    let shopee = json!({"itemid": 1, "shopid": 2, "price": 29_000_000_000_u64, "price_before_discount": 49_800_000_000_u64});
    check(&list(shopee), json!({"price": "498000", "sale_price": "290000"}));
}

#[test]
fn shopifys_ajax_api_has_cents_in_any_currency_and_an_old_price_for_each_variant() {
    let product = |old: Value| {
        let variants = json!([{"id": 1, "price": 300_000, "compare_at_price": old}, {"id": 2, "price": 400_000, "compare_at_price": 500_000}]);
        list(
            json!({"handle": "h", "price_varies": true, "currency": "JPY", "compare_at_price": 500_000, "variants": variants}),
        )
    };
    check(&product(Value::Null), json!({"price": "3000", "sale_price": null}));
    check(&product(json!(500_000)), json!({"price": "5000", "sale_price": "3000"}));
}

#[test]
fn each_separator_parts_a_list_of_images() {
    let links = ["https://a.example/1.jpg", "https://a.example/2.jpg"];
    for separator in [",", ";", "|", " ", "\n", "\t"] {
        let body = list(json!({"price": 5, "images": links.join(separator)}));
        check(&body, json!({"image_link": links[0], "additional_image_link": [links[1]]}));
    }
}
