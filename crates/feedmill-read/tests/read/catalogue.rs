//! One random catalogue gives the same records in every format and layout.

use fastrand::Rng;
use quick_xml::escape::escape;

use super::workbooks::{self, Cell};
use super::*;

const PIECES: [&str; 14] =
    ["oak", "Käse", "стол", "椅子", "a, b", "x;y", "|", "24\"", "\"q\"", "<b>", "R&D", "}]", "\\", "l1\nl2"];

/// The column names, and the rows. The first column is the key, and the last is a price.
fn catalogue(random: &mut Rng) -> (Vec<&'static str>, Vec<Vec<String>>) {
    let mut names = vec![*random.choice(&["id", "sku", "Artikelnummer", "EAN"]).unwrap(), "name"];
    names.extend(["brand", "note", "size"].into_iter().filter(|_| random.bool()).chain(["price"]));
    let row = |id: usize| {
        let mut row = vec![format!("K-{id}")];
        for column in 1..names.len() - 1 {
            let words =
                (0..random.usize(usize::from(column == 1)..4)).map(|_| *random.choice(&PIECES).unwrap());
            row.push(words.collect::<Vec<_>>().join(" "));
        }
        row.push((f64::from(random.u32(1..100_000)) / 100.0).to_string());
        row
    };
    let rows = (0..2 + names.len() * 7 % 11).map(row).collect();
    (names, rows)
}

fn delimited(names: &[&str], rows: &[Vec<String>], delimiter: &str, line_end: &str) -> String {
    let quoted = |cell: &String| match cell.contains(delimiter) || cell.contains(['"', '\n']) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell.clone(),
    };
    let lines = rows.iter().map(|row| row.iter().map(quoted).collect::<Vec<_>>().join(delimiter));
    [names.join(delimiter)].into_iter().chain(lines).map(|line| line + line_end).collect()
}

fn bodies(names: &[&str], rows: &[Vec<String>], records: &[Value]) -> Vec<(Vec<u8>, Value)> {
    let element = |row: &Vec<String>| {
        let fields = names.iter().zip(row).map(|(name, value)| format!("<{name}>{}</{name}>", escape(value)));
        format!("<ware>{}</ware>\n", fields.collect::<String>())
    };
    let xml: String = rows.iter().map(element).collect();
    let keyed: serde_json::Map<_, _> = rows.iter().map(|row| row[0].clone()).zip(records.to_vec()).collect();
    let indexed: serde_json::Map<_, _> = (0..).map(|at| (2 * at).to_string()).zip(records.to_vec()).collect();
    let (first, rest) = records.split_at(1);
    let mut texts = vec![
        format!("<all>{xml}</all>"),
        format!(
            "<shop id='1'><categories><category id='1'>Hall</category></categories><stock>{xml}</stock></shop>"
        ),
        json!(records).to_string(),
        records.iter().map(|record| format!("{record}\n")).collect(),
        format!("{:#}", json!({"id": "export", "brands": [{"id": 1}], "result": {"wares": records}})),
        json!([{"id": 1, "products": first}, {"id": 2, "products": rest}]).to_string(),
        json!({"products": indexed}).to_string(),
        format!("Price list\n\n{}", delimited(names, rows, ";", "\n")),
    ];
    // A barcode does not outrank the name that a record is listed under.
    texts.extend((names[0] != "EAN").then(|| json!(keyed).to_string()));
    texts.extend(
        [(",", "\r\n"), (";", "\n"), ("\t", "\n"), ("|", "\r\n")].map(|(a, b)| delimited(names, rows, a, b)),
    );
    let cell = |text: &String| text.parse().map_or_else(|_| Cell::Text(text.clone()), Cell::Number);
    let mut table = workbooks::table(&format!("Price list\n\n{}", names.join(";")));
    table.extend(rows.iter().map(|row| row.iter().map(cell).collect()));
    let book = vec![("Prices", table)];
    let workbooks = workbooks::FORMATS.map(|(_, write)| (write(&book), json!({})));
    let sheets = workbooks.into_iter().chain([(workbooks::html(&book), json!({"format": "sheet"}))]);
    let texts = texts.into_iter().map(|text| (text.into_bytes(), json!({})));
    texts.chain(sheets.filter(|_| cfg!(feature = "sheets"))).collect()
}

#[test]
fn a_catalogue_reads_the_same_in_every_format_and_layout() {
    for seed in 0..40 {
        let (names, rows) = catalogue(&mut Rng::with_seed(seed));
        let record = |row: &Vec<String>| {
            names.iter().zip(row).filter(|(_, it)| !it.is_empty()).map(|(a, b)| (*a, &**b)).collect()
        };
        let records: Vec<Value> = rows.iter().map(record).collect();
        for (layout, (body, settings)) in bodies(&names, &rows, &records).into_iter().enumerate() {
            let feed = try_read(&body, settings).unwrap_or_else(|error| panic!("{seed} {layout}: {error:?}"));
            assert_eq!(
                (&feed.records, feed.problems, feed.notes),
                (&records, vec![], vec![]),
                "{seed} {layout}"
            );
            assert!(feed.keys.iter().eq(rows.iter().map(|row| &row[0])), "{seed} {layout}");
        }
    }
}
