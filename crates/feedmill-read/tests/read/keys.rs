use super::*;

fn key(body: &str) -> String {
    read(body).identity.unwrap().key.join("+")
}

#[test]
fn a_full_and_unique_id_beats_a_better_named_one_with_gaps_or_repeats() {
    assert_eq!(key("name,id,ean\na,1,7\nb,1,8\nc,2,9\nd,,10\ne,3,11\n"), "ean");
    assert_eq!(key("sku,reference,name\n1,a,x\n,b,y\n3,c,z\n"), "reference");
    assert_eq!(key("name,id\na,1\nb,1\nc,2\nd,\ne,3\n"), "id");
    assert_eq!(key("code,sku,name\na,1,x\nb,2,y\nPrices include VAT,,\n"), "sku");
    let item = |id, gtin| format!("<item><g:id>{id}</g:id><g:gtin>{gtin}</g:gtin></item>");
    assert_eq!(key(&format!("<rss>{}{}{}</rss>", item(1, 7), item(1, 8), item(2, 9))), "g:id");
}

#[test]
fn ids_are_known_in_many_languages_and_trades() {
    let names = "Produktnummer|Art.-Nr.|Réf.|RÉFÉRENCE|Code article|Código de producto|codice_articolo|Ürün Kodu|\
        urun_kodu|Kod produktu|Код товара|Κωδικός Προϊόντος|Cikkszám|products_id|id_product|EAN|VIN|ISBN-13";
    for name in names.split('|') {
        assert_eq!(key(&format!("Text;{name};Cost\nStool;K0;4\nShelf;K1;4\n")), name);
    }
    for (record, id) in
        [("Товар", "Ид"), ("Product", "RecordReference"), ("product", "a001"), ("ARTICLE", "SUPPLIER_AID")]
    {
        let one = |n| format!("<{record}><{id}>{n}</{id}><Артикул>A</Артикул></{record}>");
        assert_eq!(key(&format!("<all>{}{}</all>", one(1), one(2))), id);
    }
    assert_eq!(
        key(r#"[{"n":"a","codes":{"sku":1},"brand":{"id":1}},{"n":"b","codes":{"sku":2}}]"#),
        "codes/sku"
    );
}

#[test]
fn stock_by_store_has_a_composite_key_in_any_order_of_rows() {
    let row = |store, id| format!("s{store}\t{id}\t5\n");
    let by_store: String = (0..3).flat_map(|store| (0..1500).map(move |id| row(store, id))).collect();
    let by_product: String = (0..100).flat_map(|id| (0..20).map(move |store| row(store, id))).collect();
    for rows in [by_store, by_product] {
        assert_eq!(key(&format!("store_code\tid\tquantity\n{rows}")), "id+store_code");
    }
    assert_eq!(key("sku,Lager,qty\n1,a,5\n1,b,5\n2,a,5\n"), "sku+Lager");
    assert_eq!(key("sku,Lager,qty\n1,a,5\n2,b,5\n"), "sku");
    assert_eq!(key("sku,size,color\n1,S,red\n1,S,tan\n1,M,red\n"), "sku+color+size");
}

#[test]
fn magentos_default_store_view_is_no_problem() {
    let feed = read("sku,store_view_code,name\nA,,Cup\nA,de,Tasse\n");
    assert_eq!((feed.keys, feed.problems), (vec!["A|".to_owned(), "A|de".to_owned()], vec![]));
}

#[test]
fn rows_that_are_repeated_exactly_do_not_hide_the_key() {
    assert_eq!(key(&format!("hotel_id,name\n{}", "1,a\n2,b\n".repeat(3))), "hotel_id");
}

#[test]
fn a_row_without_a_key_or_a_title_continues_the_row_above() {
    let feed = read("sku,category,name\nA,Seats,Stool\n,Offers,\n,Oak,\nB,Racks,Shelf\n,Offers,\n");
    assert_eq!(feed.keys, ["A", "B"]);
    assert_eq!(
        feed.records[1],
        json!({"rows": [{"sku": "B", "category": "Racks", "name": "Shelf"}, {"category": "Offers"}]})
    );
    for headed in [
        "sku,name,price\nA,Stool,1\n,Racks,\nB,Shelf,2\n,Rugs,\nC,Rug,3\n",
        "sku,name,room\n,,Hall\nA,Stool,\n,,Den\nB,Rug,\n",
    ] {
        assert!(!read(headed).identity.unwrap().group_rows, "{headed}");
    }
}

#[test]
fn the_id_of_something_else_is_not_the_key() {
    assert_eq!(key("merchant_id,category_id,hotel_id\n1,1,1\n"), "hotel_id");
    assert_eq!(key("product_id,sku\n1,1-S\n1,1-L\n2,2-S\n"), "sku");
}

#[test]
fn the_order_of_columns_plays_no_part() {
    assert_eq!([key("sku,item_id\n1,2\n"), key("item_id,sku\n2,1\n")], ["item_id"; 2]);
}

#[test]
fn with_no_convincing_key_the_candidates_are_named() {
    let hint = fails("title,url,colour\na,x,red\nb,y,red\nc,z,red\n", Code::KeyMissing).hint.unwrap();
    assert!(hint.ends_with("`title`, `url`"), "{hint}");
    let features = r#"[{"type":"F","properties":{"label":"a"}},{"type":"F","properties":{"label":"b"}}]"#;
    assert!(fails(features, Code::KeyMissing).hint.unwrap().ends_with("`properties/label`"));
}

#[test]
fn a_composite_key_is_never_ambiguous() {
    let feed = read_with("a,b\nx|y,z\nx,y|z\nx\\,\n,\n", json!({"key": ["a", "b"]}));
    assert_eq!(feed.keys, [r"x\|y|z", r"x|y\|z", r"x\\|"]);
    assert_eq!(feed.problems, [("partial_key", 4)]);
}

#[test]
fn a_literal_name_beats_a_path_which_beats_letter_case() {
    let key = |record: &str| read_with(format!("[{record}]"), json!({"key": "a/b"})).keys.remove(0);
    assert_eq!(key(r#"{"A/B":3,"a":{"b":2},"a/b":1}"#), "1");
    assert_eq!(key(r#"{"A/B":3,"a":{"b":2}}"#), "2");
    assert_eq!(key(r#"{"A":{"B":4},"A/B":3}"#), "3");
    assert_eq!(key(r#"{"A":[{"x":1},{"B":4}]}"#), "4");
}

#[test]
fn the_manual_lists_every_problem_setting_and_error_code() {
    let errors = include_str!("../../../../docs/errors.md");
    let reference = include_str!("../../../../docs/reference.md");
    let problems = feedmill_read::ProblemSet(u32::MAX).describe().map(|(_, code, _)| code);
    let settings = feedmill_model::SETTINGS.iter().map(|setting| setting.name);
    let codes = Code::ALL.iter().map(|code| code.as_str());
    for name in problems.chain(codes) {
        assert!(errors.contains(&format!("`{name}`")), "{name}");
    }
    for name in settings {
        assert!(reference.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn a_record_that_only_wraps_another_is_looked_into() {
    assert_eq!(
        key(r#"{"data":{"edges":[{"cursor":"a","node":{"id":1}},{"cursor":"b","node":{"id":2}}]}}"#),
        "node/id"
    );
}

#[test]
fn an_error_message_with_a_code_is_no_record() {
    for body in [
        r#"{"code":401,"message":"bad token"}"#,
        r#"{"id":"unauthorized","message":"no"}"#,
        r#"{"errors":[{"id":"abc","title":"bad token"},{"id":"d","title":"worse"}]}"#,
        "<?xml version='1.0'?><Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>",
        "<response><code>429</code><message>Slow down</message></response>",
        "<errors><error code='1'>No</error><error code='2'>Never</error></errors>",
    ] {
        assert!(fails(body, Code::NotAFeed).message.contains("error message"), "{body}");
        fails_with(body, json!({"key": "code"}), Code::NotAFeed);
    }
    for body in [r#"[{"id":1,"message":"hello"}]"#, r#"{"id":1,"message":"hello","price":2}"#] {
        assert_eq!(read(body).keys, ["1"]);
    }
    assert_eq!(read_with(r#"{"id":1,"message":"hello"}"#, json!({"format": "jsonl"})).keys, ["1"]);
    assert_eq!(read_with(r#"{"errors":[{"id":1}]}"#, json!({"record": "errors"})).keys, ["1"]);
}

#[test]
fn a_field_that_keeps_every_record_beats_one_that_loses_some() {
    for name in ["Artikel", "Artikelnummer im Shop", "job_reference", "CodigoImovel", "Xyzzy"] {
        for lossy in ["EAN", "Handle"] {
            let rows = "K-1,7,Cup\nK-2,,Pot\nK-3,8,Jug\nK-4,9,Mug\nK-5,9,Pan\n";
            assert_eq!(key(&format!("{name},{lossy},name\n{rows}")), name);
        }
    }
}

#[test]
fn a_row_number_a_price_or_a_date_is_neither_the_key_nor_a_hint() {
    let body = "Nr,price,delivery,maker,model name\n1,1.50,2026-01-01,a,x\n2,2.50,2026-01-02,a,y\n3,3.50,2026-01-03,b,x\n";
    let hint = fails(body, Code::KeyMissing).hint.unwrap();
    assert_eq!(read_with(body, super::hints::pasted(json!({}), &hint, 1)).keys, ["a|x", "a|y", "b|x"]);
}

/// Looking for the title again for each of these ids would take quadratic time.
#[test]
fn the_key_is_found_among_a_great_many_ids() {
    let count = 100_000;
    let names: String = (0..count).map(|number| format!(",shop{number}:id")).collect();
    let row = |start: &str, id: &str| format!("{start}{}\n", format!(",{id}").repeat(count));
    let rows = [row("A,Stool", "x1"), row("B,Rug", ""), row("C,Lamp", ""), row("D,Cup", "x2")];
    let body = format!("hotel_id,title{names}\n{}", rows.concat());
    let feed = read_in_chunks(body.into_bytes().into(), &ReadSpec::default(), CHUNK_SIZE).unwrap();
    assert_eq!(feed.keys, ["A", "B", "C", "D"]);
}
