//! A guessed encoding and a detected sheet stay from one scan to the next.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

use super::hints::pasted;
use super::workbooks::{Book, FORMATS, table, xlsx, zipped};
use super::*;

const RUSSIAN: &str = "Кофеварка гейзерная на три чашки";

/// A feed that is read again and again, each time with the identity of the last good reading.
struct Scans {
    settings: Value,
    stored: Option<Identity>,
}

impl Scans {
    fn new(settings: Value) -> Scans {
        Scans { settings, stored: None }
    }

    fn try_scan(&mut self, part: impl Into<Part>) -> Result<Feed, Error> {
        let spec = ReadSpec::resolve(&serde_json::from_value(self.settings.clone()).unwrap()).unwrap();
        let feed = read_after(self.stored.as_ref(), part.into(), &spec, CHUNK_SIZE)?;
        self.stored = serde_json::from_value(json!(feed.identity)).unwrap();
        Ok(feed)
    }

    #[track_caller]
    fn values(&mut self, part: impl Into<Part>, field: &str) -> Vec<String> {
        let records = self.try_scan(part).unwrap().records;
        records.iter().map(|record| record[field].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn assert_reads(&mut self, encoding: &'static Encoding, names: &[&str]) {
        assert_eq!(self.values(csv(encoding, names), "name"), names);
    }
}

fn csv(encoding: &'static Encoding, names: &[&str]) -> Vec<u8> {
    let rows: String = names.iter().enumerate().map(|(id, name)| format!("{id},{name}\n")).collect();
    encoding.encode(&format!("id,name\n{rows}")).0.into_owned()
}

#[test]
fn adding_a_record_changes_no_other() {
    for name in ["Piñata", "Caffè", "£5 voucher"] {
        let mut feed = Scans::new(json!({}));
        feed.assert_reads(WINDOWS_1252, &[name, "Mug"]);
        feed.assert_reads(WINDOWS_1252, &["Mug", "Pot"]);
        feed.assert_reads(WINDOWS_1252, &[name, "Mug", "Škoda key ring"]);
    }
}

#[test]
fn one_value_in_another_encoding_changes_no_other() {
    for (usual, odd) in [(WINDOWS_1252, UTF_8), (UTF_8, WINDOWS_1252)] {
        let mut feed = Scans::new(json!({}));
        feed.assert_reads(usual, &["Piñata"]);
        let filler: String = (1..3000).map(|id| format!("{id},plain\n")).collect();
        let last = usual.encode("last,Piñata\n").0;
        let body = [&csv(odd, &["Crème brûlée"]), filler.as_bytes(), &last].concat();
        // Text that starts with bad bytes and with good ones is judged by different paths.
        assert_eq!(feed.values(body, "name").last().unwrap(), "Piñata");
    }
}

#[test]
fn a_feed_may_switch_to_utf8_and_back_or_declare_another_encoding() {
    let mut feed = Scans::new(json!({}));
    feed.assert_reads(WINDOWS_1252, &["Piñata"]);
    feed.assert_reads(UTF_8, &["Piñata"]);
    feed.assert_reads(WINDOWS_1251, &[RUSSIAN]);
    let content_type = Some("text/csv; charset=windows-1250".to_owned());
    assert_eq!(feed.values(Part { content_type, ..csv(WINDOWS_1250, &["Łódź"]).into() }, "name"), ["Łódź"]);
    feed.assert_reads(WINDOWS_1252, &["Piñata"]);
    feed.settings = json!({"encoding": "windows-1251"});
    feed.assert_reads(WINDOWS_1251, &["Чай"]);
}

#[test]
fn each_file_of_a_set_keeps_its_own_encoding() {
    for (first, second) in [("a1.csv", "a1.csv"), ("a-2026-03-01.csv", "a-2026-03-02.csv")] {
        let mut feed = Scans::new(json!({"files": "*.csv"}));
        let russian = csv(WINDOWS_1251, &[RUSSIAN]);
        for (file, names) in [(first, &["Piñata"][..]), (second, &["Piñata", "Škoda key ring"])] {
            let body = zipped(&[(file, &csv(WINDOWS_1252, names)), ("a2.csv", &russian)]);
            assert_eq!(feed.values(body, "name"), [names, &[RUSSIAN]].concat());
        }
    }
}

#[test]
#[cfg(feature = "sheets")]
fn an_html_table_keeps_its_encoding() {
    let mut feed = Scans::new(json!({"format": "sheet"}));
    for more in ["", "<tr><td>2<td>Škoda key ring"] {
        let page = format!("<table><tr><th>id<th>name<tr><td>1<td>Piñata{more}</table>");
        assert_eq!(feed.values(WINDOWS_1252.encode(&page).0.into_owned(), "name")[0], "Piñata");
    }
}

/// Sheets with the same product at these prices.
fn priced(sheets: &[(&'static str, u32)]) -> Book {
    sheets.iter().map(|(name, price)| (*name, table(&format!("sku;name;price\nA;Cup;{price}")))).collect()
}

#[test]
#[cfg(feature = "sheets")]
fn the_detected_sheet_stays_when_tabs_are_moved_or_added() {
    for (name, write) in FORMATS {
        let mut feed = Scans::new(json!({}));
        let mut grown = priced(&[("Wholesale", 11), ("Retail", 20)]);
        grown.insert(0, ("New", table("sku;name;price\nB;Pot;5")));
        for book in [
            priced(&[("Retail", 20), ("Wholesale", 11)]),
            priced(&[("Wholesale", 11), ("Retail", 20)]),
            grown,
        ] {
            assert_eq!(feed.values(write(&book), "price"), ["20"], "{name}");
        }
    }
}

#[test]
#[cfg(feature = "sheets")]
fn only_the_one_sheet_with_the_same_header_replaces_a_missing_one() {
    let mut feed = Scans::new(json!({}));
    assert_eq!(feed.values(xlsx(&priced(&[("March", 20)])), "price"), ["20"]);
    let mut renamed = priced(&[("April", 21)]);
    renamed.insert(0, ("Costs", table("sku;supplier;price\nA;Acme;3")));
    assert_eq!(feed.values(xlsx(&renamed), "price"), ["21"]);
    assert_eq!(feed.values(xlsx(&priced(&[("March", 20), ("April", 21)])), "price"), ["21"]);

    assert_eq!(feed.try_scan(xlsx(&renamed[..1].to_vec())).unwrap_err().code, Code::RecordMissing);
    let two = xlsx(&priced(&[("May", 22), ("June", 23)]));
    let error = feed.try_scan(two.clone()).unwrap_err();
    assert_eq!(error.code, Code::RecordMissing);
    feed.settings = pasted(json!({}), &error.hint.unwrap(), 1);
    assert_eq!(feed.values(two, "price"), ["22"]);
}

#[test]
#[cfg(feature = "sheets")]
fn a_cover_may_take_the_name_of_the_stored_sheet() {
    let mut feed = Scans::new(json!({}));
    assert_eq!(feed.values(xlsx(&priced(&[("Sheet1", 20)])), "price"), ["20"]);
    let mut book = priced(&[("Sheet2", 20)]);
    book.insert(0, ("Sheet1", table("Our price list")));
    assert_eq!(feed.values(xlsx(&book), "price"), ["20"]);
}

#[test]
#[cfg(feature = "sheets")]
fn a_range_on_two_sheets_is_never_taken_for_its_first_one() {
    let sheet = |prefix: &str, count: u32| {
        table(
            &(0..count).fold("sku;name;price".to_owned(), |text, id| format!("{text}\n{prefix}{id};Item;5")),
        )
    };
    for prefix in ["T", "C"] {
        let body = xlsx(&vec![("Chairs", sheet("C", 50)), ("Tables", sheet(prefix, 450))]);
        let hint = fails(&body, Code::AmbiguousArchive).hint.unwrap();
        assert_eq!(read_with(&body, pasted(json!({}), &hint, 1)).keys.len(), 500);
    }
}

#[test]
#[cfg(feature = "sheets")]
fn a_feed_without_stored_choices_is_read_as_before() {
    let stored = json!({"record": null, "key": ["sku"], "mode": "full", "group_rows": false});
    let mut feed = Scans { settings: json!({}), stored: serde_json::from_value(stored).unwrap() };
    let mut book =
        vec![("Cups", table("sku;name;price\nA;Cup;1")), ("Pots", table("sku;name;price\nB;Pot;2"))];
    for _ in 0..2 {
        assert_eq!(feed.values(xlsx(&book), "sku"), ["A"]);
        book.reverse();
    }
}
