//! A product's row, followed by the rows of its variants.

use super::*;

const REPEATED: &str = "code,type,name,sku,price,stock,size\n\
    A,Product,Shirt,SH,40,0,S;M\nA,Variant,,,,3,S\nA,Variant,,,,0,M\nB,Product,Hat,HA,30,2,\n";
const CONTINUED: &str = "product_id,title,brand,sku,ean,size,price,sale_price,stock\n\
    A,Shirt,Acme,A-S,4006381333931,S,40,30,0\n,,,A-M,,M,42,,6\n,,,A-L,,L,,,2\nB,Hat,,B-1,,,30,,1\n";

/// These fields of each product, as one line.
#[track_caller]
fn products(body: &str, mut settings: Value, fields: &[&str]) -> Vec<String> {
    settings["shape"] = "product".into();
    let line = |record: &Value| {
        fields.iter().map(|field| record[field].as_str().unwrap_or("-")).collect::<Vec<_>>().join(" ")
    };
    read_with(body, settings).records.iter().map(line).collect()
}

#[test]
fn rows_without_a_title_are_variants_of_the_row_above() {
    for body in [REPEATED, CONTINUED] {
        assert_eq!(read(body).keys, ["A", "B"], "{body}");
    }
    let fields = ["title", "price", "quantity", "availability"];
    assert_eq!(products(REPEATED, json!({}), &fields), ["Shirt 40 3 in_stock", "Hat 30 2 in_stock"]);
    assert_eq!(products(CONTINUED, json!({}), &fields), ["Shirt 40 8 in_stock", "Hat 30 1 in_stock"]);
}

#[test]
fn a_row_that_only_describes_the_product_is_no_variant() {
    let found = products(REPEATED, json!({"expand": "rows"}), &["id", "title", "price", "quantity"]);
    assert_eq!(found, ["A|S Shirt 40 3", "A|M Shirt 40 0", "B Hat 30 2"]);
}

#[test]
fn a_variant_inherits_no_barcode_and_no_sale_of_another_price() {
    let found =
        products(CONTINUED, json!({"expand": "rows"}), &["id", "brand", "gtin", "price", "sale_price"]);
    let expected =
        ["A|A-S Acme 4006381333931 40 30", "A|A-M Acme - 42 -", "A|A-L Acme - 40 30", "B|B-1 - - 30 -"];
    assert_eq!(found, expected);
}

#[test]
fn a_platforms_export_is_grouped_before_it_has_variants() {
    let bodies = [
        "handleId,fieldType,name,sku\nA,Product,Shirt,1\n",
        "Product ID [Non Editable],Variant ID [Non Editable],Title,SKU\nA,v,Shirt,1\n",
    ];
    for body in bodies {
        let feed = read(body);
        assert_eq!((feed.identity.unwrap().group_rows, feed.keys), (true, vec!["A".to_owned()]));
    }
}

#[test]
fn a_variant_inherits_from_the_row_that_it_names_wherever_that_is() {
    let body = "id,parent_id,name,brand,ean,price\n2,1,,,,\n1,,Shirt,Acme,4006381333931,40\n3,1,,,,45\n4,3,Hat,,,9\n";
    let found = products(body, json!({}), &["id", "title", "brand", "gtin", "price"]);
    assert_eq!(
        found,
        ["2 Shirt Acme - 40", "1 Shirt Acme 4006381333931 40", "3 Shirt Acme - 45", "4 Hat - - 9"]
    );
    let body = "ID,SKU,Name,Brand,Price,Parent\n1,2,Shirt,Acme,,\n2,H,Hat,Bolt,,\n3,,Shirt S,,4,2\n4,,Hat S,,5,id:2\n";
    assert_eq!(products(body, json!({}), &["title", "brand"]), ["Shirt S Acme", "Hat S Bolt"]);
}

#[test]
fn a_stub_yields_to_the_full_record_of_its_key() {
    let body = "id,part,name,price\nA,x,,\nB,,Rug,9\nA,,Stool,4\nC,y,,\n";
    let feed = read_with(body, json!({"key": "id"}));
    assert_eq!(feed.keys, ["A", "B", "A", "C"]);
    assert_eq!(feed.records[0]["name"], "Stool");
    let priced = read_with("id,name,price\nA,,3\nA,Stool,4\n", json!({"key": "id"}));
    assert_eq!(priced.records[0]["price"], "3");
}

/// Going through the product's row again for each variant would take quadratic time.
#[test]
fn many_variants_inherit_the_price_of_a_very_wide_row() {
    let names: String = (0..100_000).map(|number| format!(",note{number}")).collect();
    let variants: String = (0..30_000).map(|number| format!("A,S{number}\n")).collect();
    let body =
        format!("id,size,price,title{names}\nA,,40,Shirt{}\n{variants}A,XL,45\n", ",x".repeat(100_000));
    let settings = json!({"shape": "product", "key": "id", "group_rows": true});
    let spec = ReadSpec::resolve(&serde_json::from_value(settings).unwrap()).unwrap();
    let feed = read_in_chunks(body.into_bytes().into(), &spec, CHUNK_SIZE).unwrap();
    assert_eq!(feed.keys, ["A"]);
    assert_eq!(feed.records[0]["price"], "40");
}
