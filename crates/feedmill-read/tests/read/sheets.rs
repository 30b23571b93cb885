use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use super::hints::{mended, pasted};
use super::workbooks::*;
use super::*;

fn one_sheet(text: &str) -> Book {
    vec![("Prices", table(text))]
}

#[test]
fn a_workbook_reads_as_its_table_saved_as_csv() {
    let book = one_sheet(
        "Price list\n\nsku;name;price\nA;Cup, \"large\";25.900000000000002\n\n4006381333931;Pot\nC;;0.1;late",
    );
    let csv = read(
        "Price list,,,\n\nsku,name,price,\nA,\"Cup, \"\"large\"\"\",25.9,\n\n4006381333931,Pot,,\nC,,0.1,late\n",
    );
    assert_eq!(csv.records[2], json!({"sku": "C", "price": "0.1", "column_4": "late"}));
    for (name, write) in FORMATS {
        assert_eq!(read(write(&book)), csv, "{name}");
        assert_eq!(read(zipped(&[("export/prices.xls", &write(&book))])), csv, "{name} in a zip");
    }
}

#[test]
fn two_tables_with_different_records_must_be_chosen_from() {
    let book = vec![
        ("_old", table("sku;name;price\nZ;Old;1")),
        ("Cover", table("Reference;PL-2026\nValid from;March")),
        ("Cups", table("sku;name;price\nA;Cup;1")),
        ("Pots", table("Our pots\nprice;sku;name\n2;B;Pot")),
    ];
    for (name, write) in FORMATS {
        let body = write(&book);
        let hint = fails(&body, Code::AmbiguousArchive).hint.unwrap();
        let both = read_with(&body, pasted(json!({}), &hint, 1));
        let (_, other_hint) = hint.split_once(", or ").unwrap();
        assert_eq!(read_with(&body, pasted(json!({}), other_hint, 1)).keys, ["A"], "{name}");
        assert_eq!(
            (&both.records[1], &both.notes),
            (&json!({"sku": "B", "name": "Pot", "price": "2"}), &vec![])
        );
        assert_eq!(read_with(&body, json!({"sheet": "*"})), both);
        assert_eq!(read_with(&body, json!({"sheet": "_OLD"})).keys, ["Z"]);
        let hint = fails_with(&body, json!({"sheet": "Pot"}), Code::RecordMissing).hint.unwrap();
        assert_eq!(read_with(&body, pasted(json!({}), &hint, 1)).keys, ["B"]);
    }
}

#[test]
fn the_first_visible_table_is_read_and_another_is_reported() {
    for other in ["sku;name;price\nA;Cup;0.5", "sku;name\nK1;Kitchen\nK2;Garden"] {
        let book = vec![
            ("_old", table("sku;name;price\nZ;Old;1")),
            ("Cover", table("Reference;PL-2026\nValid from;March")),
            ("Cups", table("sku;name;price\nA;Cup;1")),
            ("Other", table(other)),
        ];
        for (name, write) in FORMATS {
            let body = write(&book);
            assert_eq!(records(&body), json!([{"sku": "A", "name": "Cup", "price": "1"}]), "{name}");
            assert!(mended(&body, json!({}), "other_records").keys.len() > 1);
        }
    }
}

#[test]
fn each_kind_of_cell_has_one_spelling() {
    let header = ["id", "day", "moment", "time", "truth", "sum", "error"];
    let expected = json!([{
        "id": "1", "day": "2026-03-05", "moment": "2026-03-05T14:30:00", "time": "14:30:00",
        "truth": "true", "sum": "0.3", "error": "#N/A",
    }]);
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().write_row(0, 0, header).unwrap().write(1, 0, 1).unwrap();
    let times = [("2026-03-05", "d.m.yy"), ("2026-03-05T14:30:00", "d.m.yy hh:mm"), ("14:30:00", "hh:mm")];
    for (column, (time, format)) in (1..).zip(times) {
        let (time, format) =
            (ExcelDateTime::parse_from_str(time).unwrap(), Format::new().set_num_format(format));
        sheet.write_with_format(1, column, time, &format).unwrap();
    }
    sheet
        .write(1, 4, true)
        .unwrap()
        .write(1, 5, Formula::new("0.1+0.2").set_result("0.30000000000000004"))
        .unwrap();
    sheet.write(1, 6, Formula::new("NA()").set_result("#N/A")).unwrap();
    assert_eq!(records(workbook.save_to_buffer().unwrap()), expected);

    let names: String = header.iter().map(|name| format!("<table-cell><p>{name}</p></table-cell>")).collect();
    let cells = "<table-cell><annotation><p>note</p></annotation><p>1</p></table-cell>\
        <table-cell date-value='2026-03-05'/><table-cell date-value='2026-03-05T14:30:00'/>\
        <table-cell time-value='PT14H30M00S'/><table-cell boolean-value='true'/>\
        <table-cell value='0.30000000000000004'/><table-cell value='0' c:value-type='error'><p>#N/A</p></table-cell>";
    let empty =
        "<table-row number-rows-repeated='1048000'><table-cell number-columns-repeated='16384'/></table-row>";
    let rows = format!("<table><table-row>{names}</table-row><table-row>{cells}</table-row>{empty}</table>");
    assert_eq!(records(ods_package(&rows)), expected);
}

/// An xlsx file whose one sheet has these rows, and claims to be one cell.
fn raw_xlsx(rows: &str, strings: &str) -> Vec<u8> {
    let relation = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!("<Relationships><Relationship Id='r' Type='{kind}' Target='{target}'/></Relationships>")
    };
    let sheet = format!("<worksheet><dimension ref='A1'/><sheetData>{rows}</sheetData></worksheet>");
    zipped(&[
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/workbook.xml", b"<workbook><sheets><sheet name='S' r:id='r'/></sheets></workbook>"),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/a.xml").as_bytes()),
        ("xl/sharedStrings.xml", format!("<sst><si><t>id</t></si>{strings}</sst>").as_bytes()),
        ("xl/worksheets/a.xml", sheet.as_bytes()),
    ])
}

const HEADER: &str = "<row><c t='s'><v>0</v></c></row>";

#[test]
fn a_sheets_claimed_dimension_is_ignored() {
    let rows: String = (0..300).map(|id| format!("<row><c><v>{id}</v></c></row>")).collect();
    assert_eq!(read(raw_xlsx(&format!("{HEADER}{rows}"), "")).keys.len(), 300);
}

#[test]
fn a_small_file_cannot_claim_or_inflate_to_a_huge_sheet() {
    let repeated = |rows, columns, text: &str| {
        let cell = format!("<table-cell number-columns-repeated='{columns}'><p>{text}</p></table-cell>");
        ods_package(&format!("<table><table-row number-rows-repeated='{rows}'>{cell}</table-row></table>"))
    };
    let mut far = vec![vec![]; 65_000];
    (far[0], far[64_999]) = (table("id").remove(0), table(&format!("{}1", ";".repeat(255))).remove(0));
    let bodies = [
        raw_xlsx(&format!("{HEADER}<row r='1048576'><c r='XFD1048576'><v>1</v></c></row>"), ""),
        raw_xlsx(&"<row/>".repeat(1 << 20), ""),
        raw_xlsx(HEADER, &"<si/>".repeat(1 << 20)),
        repeated(1_000_000, 16_000, "x"),
        repeated(1_000_000, 1, &"x".repeat(30_000)),
        xls(&vec![("Far", far)]),
        xls(&vec![("Copies", vec![vec![Cell::Text("x".repeat(4000))]; 3000])]),
    ];
    for body in bodies {
        fails_with(body, json!({"max_decoded_size": "128MiB"}), Code::TooLarge);
    }
}

/// A workbook whose sheets each have a small table, and a stray value at this place.
fn with_far_cells(sheets: usize, row: u32, column: u16) -> Vec<u8> {
    let mut workbook = Workbook::new();
    for number in 0..sheets {
        let sheet = workbook.add_worksheet();
        sheet.write_row(0, 0, ["id", "name"]).unwrap();
        sheet.write_row(1, 0, ["A0", &format!("Cup {number}")]).unwrap();
        sheet.write(row, column, "far").unwrap();
    }
    workbook.save_to_buffer().unwrap()
}

#[test]
fn far_cells_are_written_out_only_in_the_sheets_that_are_read() {
    // Written out, the sheets would have over 1 MiB of text.
    let body = with_far_cells(40, 6099, 16_383);
    let feed = read_with(&body, json!({"max_decoded_size": "1MiB", "key": "id"}));
    assert_eq!(feed.records, [json!({"id": "A0", "name": "Cup 0"}), json!({"column_16384": "far"})]);
    assert!(feed.notes.iter().any(|note| note.code == "other_records"));
}

#[test]
fn the_sheets_that_are_read_have_one_limit_on_their_empty_cells() {
    for (sheets, row, column, what) in [(2, 6099, 16_383, "cells"), (20, 2, 16_383, "columns")] {
        let error = fails_with(with_far_cells(sheets, row, column), json!({"sheet": "*"}), Code::TooLarge);
        assert!(error.message.contains(&format!("empty {what}")), "{error:?}");
    }
}

#[test]
fn long_gaps_read_as_they_do_in_csv() {
    let gap = ";".repeat(300);
    let blank = "\n".repeat(300);
    let text = format!("{blank}id;name{gap}note\nA;Cup{gap}\n{blank}B;{gap}late\nC;Pot{gap}\nC;Pot{gap}\n");
    let csv = read(&text);
    assert_eq!(csv.records[1], json!({"id": "B", "note": "late"}));
    for write in [xlsx, ods, excel_xml] {
        assert_eq!(read(write(&one_sheet(&text))), csv);
    }
}

#[test]
fn a_cut_or_encrypted_workbook_fails_clearly() {
    let book = one_sheet(&format!(
        "id;name\n{}",
        (0..200).map(|id| format!("{id};Name {id}\n")).collect::<String>()
    ));
    for (name, write) in FORMATS.into_iter().chain([("html", html as Writer)]) {
        let body = write(&book);
        for length in [body.len() / 4, body.len() / 2, body.len() - 600] {
            let error = try_read(&body[..length], json!({"format": "sheet"})).unwrap_err();
            assert_eq!(error.code, Code::Truncated, "{name} {length} {error:?}");
        }
    }
    let manifest: &[u8] = b"<manifest:encryption-data/>";
    let ods =
        zipped(&[("mimetype", b"spreadsheet"), ("content.xml", b"?"), ("META-INF/manifest.xml", manifest)]);
    for body in [compound_file("EncryptedPackage", &[7; 5000]), ods] {
        assert_eq!(fails(body, Code::Malformed).message, "the workbook is encrypted");
    }
    fails(compound_file("WordDocument", &[7; 5000]), Code::NotAFeed);
}

#[test]
fn no_damage_to_a_workbook_panics() {
    let mut random = fastrand::Rng::with_seed(5);
    let (book, spec) = (one_sheet("id;name\n1;Cup\n2;Pot"), ReadSpec::default());
    for body in [xls(&book), excel_xml(&book), ods(&book), xlsx(&book)] {
        for _ in 0..300 {
            let mut body = body.clone();
            let used: Vec<_> = (8..body.len()).filter(|at| !matches!(body[*at], 0 | 0xff)).collect();
            body[used[random.usize(..used.len())]] = random.u8(..);
            let error = read_in_chunks(body.into(), &spec, CHUNK_SIZE).err();
            assert!(error.as_ref().is_none_or(|error| error.hint.is_some()), "{error:?}");
        }
    }
}

#[test]
fn html_is_a_sheet_only_when_the_format_says_so() {
    let page = "<!doctype html><h1>Stock</h1><table><tr><th>id<th colspan=2>name<th>n\
        <tr><td>1<td rowspan=2>Cup &amp;\n <b>lid</b><td>a<td>5<tr><td>2<td>b<td><script>x</script>6</table>";
    fails(page, Code::NotAFeed);
    let sheet = json!({"format": "sheet"});
    let expected = [
        json!({"id": "1", "name": "Cup & lid", "column_3": "a", "n": "5"}),
        json!({"id": "2", "name": "Cup & lid", "column_3": "b", "n": "6"}),
    ];
    assert_eq!(read_with(page, sheet.clone()).records, expected);
    fails_with("<html><body>Please sign in</body></html>", sheet.clone(), Code::NotAFeed);
    assert_eq!(read_with("id\tname\n1\tCup\n", sheet).keys, ["1"]);
}

#[test]
fn a_sheet_that_outgrows_memory_may_have_a_title_too() {
    let rows: String = (0..3000).map(|row| format!("{row};{row:0>1000}x;5\n")).collect();
    let feed = read(FORMATS[0].1(&one_sheet(&format!("Price list\nsku;name;price\n{rows}"))));
    assert_eq!(feed, read(format!("Price list;;\nsku;name;price\n{rows}")));
}

#[test]
fn a_code_keeps_its_padding_and_its_sixteenth_digit() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["sku", "serial"]).unwrap();
    sheet.write_with_format(1, 0, 73, &Format::new().set_num_format("00000")).unwrap();
    sheet.write(1, 1, 1_234_567_890_123_456.0).unwrap();
    let expected = json!([{"sku": "00073", "serial": "1234567890123456"}]);
    assert_eq!(records(workbook.save_to_buffer().unwrap()), expected);
}

#[test]
fn each_row_beside_a_merged_cell_has_its_value() {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["name", "sku", "price"]).unwrap();
    sheet.write_column(1, 1, ["S", "M", "L"]).unwrap();
    sheet.merge_range(1, 0, 2, 0, "Shirt", &Format::new()).unwrap();
    sheet.merge_range(1, 2, 5, 2, "35", &Format::new()).unwrap();
    let expected = json!([
        {"name": "Shirt", "sku": "S", "price": "35"},
        {"name": "Shirt", "sku": "M", "price": "35"},
        {"sku": "L", "price": "35"},
    ]);
    assert_eq!(records(workbook.save_to_buffer().unwrap()), expected);
}
