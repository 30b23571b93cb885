//! A header is told from data by what the columns hold.

use super::*;

const ROWS: &str = "A1,Oak stool,49,4\nA2,Wool rug,120,0\nA3,Clay jug,18,2\n";

#[test]
fn labels_units_and_notes_below_the_names_are_no_records() {
    let plain = records(format!("sku,name,price,stock\n{ROWS}"));
    for labels in
        ["-,-,EUR,pcs", ",,€,m2", "Item no,Product,Price,Stock\nText of 50 letters,Text,A number,A count"]
    {
        let feed = read(format!("sku,name,price,stock\n{labels}\n{ROWS}"));
        assert_eq!((Value::from(feed.records), feed.problems), (plain.clone(), vec![]), "{labels}");
    }
}

#[test]
fn a_first_product_with_words_for_numbers_stays() {
    for id in ["A0", "GIFT"] {
        assert_eq!(read(format!("sku,name,price,stock\n{id},Gift card,on request,many\n{ROWS}")).keys[0], id);
    }
}

#[test]
fn a_row_that_names_groups_of_columns_is_a_title() {
    let feed = read(format!("Our range,,Terms,Depot\nArtikel,Text,Prijs,Aantal\n{ROWS}"));
    assert_eq!(feed.records[0], json!({"Artikel": "A1", "Text": "Oak stool", "Prijs": "49", "Aantal": "4"}));
}

#[test]
fn a_first_row_like_the_others_is_data() {
    let feed = read(ROWS);
    assert_eq!((&feed.keys[0][..], &feed.records[0]["column_2"]), ("A1", &json!("Oak stool")));
    let odd = format!("GIFT,Gift card,free,many\n{ROWS}");
    assert_eq!(read_with(odd, json!({"key": "column_1"})).keys.len(), 4);
    let years = read_with("Land,2025,2026\nPeru,4,5\nChad,6,7\n", json!({"key": "Land"}));
    assert_eq!(years.keys, ["Peru", "Chad"]);
}
