//! Runs the fuzz targets' checks over seeded inputs, so that they compile and hold on stable Rust.

mod checks;

use fastrand::Rng;

const CASES: u64 = 300;

const XML: &[&str] = &[
    "<item><id>1</id><a>x</a></item>",
    "<item id='2'/>",
    "<item><a> &amp; &#x41;</a><b/></item>",
    "<item><a>1:2&#13;\r\n3</a></item>",
    "<item><a><![CDATA[<b>]]></a></item>",
    "<g:a xmlns:g='u'>1</g:a>",
    "<!-- c -->",
    "<?p ?>",
    "<l><item/></l>",
    "<item>",
    "</item>",
    "é",
    " ",
];
const TEXT: &[&str] = &[
    "a",
    "1",
    " ",
    "\t",
    "\n",
    "\r\n",
    "\"",
    ",",
    "|",
    "\\",
    "é",
    "# ",
    "<!--",
    "&",
    "&amp;",
    "&#13;",
    "&nbsp;",
    "]]>",
    "\0",
    "id,a,b",
    "5 Mar 2024 09:30:00 +0100",
    "1:02:03",
];
const ROWS: &[&str] =
    &["1,a,b", "2,\"a,b\",", "3,\"a\"\"b\",\"c\nd\"", "4, é ,#", "5,a", "6,a\"b,c", "\"", "# c"];
const JSON: &[&str] = &[
    r#"{"id":1,"a":" x "}"#,
    r#"{"items":[{"id":2}]}"#,
    r#"{"a":[null,1.50,{}],"__b":true}"#,
    r#"{"a":1e-999,"b":0e0}"#,
    r#"{"a":"\ud83d\ude00\r\n"}"#,
    "null",
    "[1]",
    "{",
    r#"{"a":NaN}"#,
];
const WORDS: &[&str] =
    &["a", "price", "2", "0.5", "true", "number", "{a}", "1.299,50 EUR", "[\"a\"]", "{\"1\":\"x\"}", ","];

/// Calls `check` with texts that are made of a few of the `pieces`.
fn for_texts(pieces: &[&str], separator: &str, check: impl Fn(&str, &mut Rng)) {
    for seed in 0..CASES {
        let mut random = Rng::with_seed(seed);
        let chosen: Vec<_> = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text = chosen.join(separator);
        println!("{text:?}");
        check(&text, &mut random);
    }
}

#[test]
fn xml() {
    for_texts(XML, "", |text, _| checks::xml::check(text));
}

#[test]
fn xml_repair() {
    for_texts(TEXT, "", |text, _| checks::xml_repair::check(text));
}

#[test]
fn csv() {
    for_texts(ROWS, "\n", |text, _| checks::csv::check(text));
    for_texts(TEXT, "", |text, _| checks::csv::check(text));
}

#[test]
fn json() {
    for_texts(JSON, ",", |text, _| checks::json::check(text));
}

#[test]
fn detect() {
    for_texts(&[XML, TEXT, ROWS, JSON].concat(), "", |text, _| checks::detect::check(text.as_bytes()));
}

#[test]
fn rules() {
    // Few steps go together, so most choices of many would be refused.
    for_texts(WORDS, "\n", |text, random| {
        checks::rules::check((1 << random.u8(..11) | 1 << random.u8(..11), random.u8(..), text))
    });
}

#[test]
#[cfg(feature = "sheets")]
fn sheet() {
    for_texts(XML, "", |text, random| {
        checks::sheet::check((random.u8(..), random.u16(..), random.bool(), text.as_bytes()))
    });
}

#[test]
fn predict() {
    let tabs = ROWS.iter().chain(&["7,a,\"b", "8,\"a,b", "9,a,b\""]).map(|row| row.replace(',', "\t"));
    let tabs = Vec::from_iter(tabs);
    let tabs = Vec::from_iter(tabs.iter().map(String::as_str));
    for (frame, (pieces, gap)) in
        (0..).zip([(XML, "\n"), (ROWS, "\r\n"), (&tabs, "\n"), (JSON, ","), (JSON, "\n")])
    {
        let [mut predicted, mut passed] = [0, 0];
        for seed in 0..CASES {
            let mut random = Rng::with_seed(seed);
            // The first few pieces are whole records.
            let mut version = || {
                let mut piece = || {
                    let choices = if random.u8(..12) == 0 { pieces.len() } else { 4 };
                    [pieces[random.usize(..choices)], gap].concat()
                };
                String::from_iter((0..40).map(|_| piece()))
            };
            let [old, new] = [version(), version()];
            let [alone, in_runs] = checks::predict::check((
                frame,
                random.u8(..),
                random.u8(..100),
                old.as_bytes(),
                new.as_bytes(),
            ));
            predicted += alone;
            passed += in_runs;
        }
        assert!(passed > 1000, "only {passed} records were in runs in frame {frame}");
        assert!(predicted > 3000, "only {predicted} records were predicted in frame {frame}");
    }
}
