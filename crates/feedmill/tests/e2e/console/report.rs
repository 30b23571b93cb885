//! The report of a feed's problems for its shop.

use std::path::Path;
use std::process::Command;

use super::*;
use crate::harness::{Ran, wait_for};

const READ: &str = "import json, sys, openpyxl
sheets = openpyxl.load_workbook(sys.argv[1])
assert all(cell.data_type != 'f' for sheet in sheets for row in sheet for cell in row)
print(json.dumps([list(sheet.values) for sheet in sheets]))";

/// The rows of each sheet of the report that the console offers, as openpyxl reads them.
fn report(console: &mut Console) -> Value {
    console.browser.download_to(&console.site.path(""));
    console.open_feed("shop", "").activate("Download the report");
    let file = console.site.path("shop-problems.xlsx");
    wait_for("the download", || file.metadata().ok().filter(|it| it.len() > 0));
    let python = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/python/bin/python");
    Ran::of(Command::new(python).args(["-c", READ]).arg(file)).exits(0).lines().remove(0)
}

#[test]
fn the_report_names_each_product_in_the_shops_words_and_keeps_keys_as_text() {
    let mut console = Console::new("");
    let product = |key: &str, title: &str, price: &str| json!({"Artikelnummer": key, "Bezeichnung": title, "VKPreis": price});
    let mut all = Vec::from_iter((0..30).map(|no| product(&format!("A{no}"), "Lampe", "5,50")));
    all.extend([product("00123", "Tisch", "0"), product("12E3", "=1+1", ""), product("=1+1", "Stuhl", "0")]);
    all.extend(["Regal", "Bank"].map(|title| product("", title, "9")));
    console.add("shop", Reply::ok(json!(all).to_string()), json!({"shape": "product"}));
    let sheets = report(&mut console);
    let rows = Vec::from_iter(
        sheets[0].as_array().unwrap().iter().map(|row| Value::from(&row.as_array().unwrap()[..5])),
    );
    let (zero, keyless) = (
        "The price is not a clear amount above 0, so the product is not listed.",
        "The product has no identifier, so it is not listed.",
    );
    let expected = json!([
        ["Artikelnummer", "Product", "What is wrong", "Your field", "Its value"],
        ["00123", "Tisch", zero, "VKPreis", "0"],
        ["12E3", "=1+1", "The product has no price, so it is not listed.", "VKPreis", null],
        ["=1+1", "Stuhl", zero, "VKPreis", "0"],
        [null, "Regal", keyless, null, null],
        [null, "Bank", keyless, null, null],
    ]);
    assert_eq!(json!(rows), expected);
    let printed = console.site.command(&["problems", "shop", "-o", "xlsx"]).output().unwrap();
    assert!(printed.status.success() && printed.stdout.starts_with(b"PK"));
}

#[test]
fn a_common_problem_hides_no_rare_one_and_what_is_cut_is_said() {
    let mut console = Console::new("");
    let row = |no: u32| format!("P{no},Lamp {no},{}\n", if no < 12_000 { "5,4006381330016" } else { "," });
    let table = format!("id,title,price,gtin\n{}", String::from_iter((0..12_009).map(row)));
    console.add("shop", Reply::ok(table), json!({"shape": "product", "baseline": true}));
    let sheets = report(&mut console);
    let rows = sheets[0].as_array().unwrap();
    assert_eq!(
        rows.iter().filter(|row| row[2] == "The product has no price, so it is not listed.").count(),
        9
    );
    assert_eq!(rows.last().unwrap()[2], "2009 more problems are not listed. The sheet Summary counts them.");
    assert_eq!(sheets[1][3][1], 2009);
    let csv = console.admin.call("GET", "/feeds/shop/problems?format=csv", "").body;
    assert!(csv.ends_with("bad_gtin,,,2009 more of these are not listed\r\n") && csv.contains("P12008"));
}

#[test]
fn the_card_names_the_missing_field_and_the_file() {
    let mut console = Console::new("");
    console.server.put("/more.csv", "id,title,price\nB1,Rug,\n");
    let settings = json!({"shape": "product", "more_urls": [console.server.url("/more.csv")]});
    console.add("shop", Reply::ok("id,title,price\nA1,Lamp,5\n"), settings);
    console.open_feed("shop", "").until(r"/file 2, line 2\s+B1.*\(price\)/.test(document.body.innerText)");
}
