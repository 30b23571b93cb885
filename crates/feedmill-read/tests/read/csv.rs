use super::*;

#[test]
fn every_usual_layout_gives_the_same_records() {
    let bodies = [
        "id,name\n007,\"a, b\"\n2,c\n",
        "id;name\r\n007;a, b\r\n2;c",
        "id\tname\r007\ta, b\r2\tc\r",
        "id|name\n007|a, b\r\n2|c\r",
        "name~id\na, b~007\nc~2\n",
        "sep=;\nid;name\n007;a, b\n2;c\n",
        "Price list\n\nid;name\n007;a, b\n;\n\n2;c\n# generated at 10:00",
        "# Required | The id,# Required | The name\nid,name\n007,\"a, b\"\n2,c\n",
        " id , \"name\" \n \"007\" , \"a, b\" \n2 , c\n",
        "id;name;\n007;a, b;\n2;c;\n",
        "id;name\n007;a, b\nid;name\n2;c\n",
    ];
    for body in bodies {
        let feed = read(body);
        let expected = vec![json!({"id": "007", "name": "a, b"}), json!({"id": "2", "name": "c"})];
        assert_eq!((feed.records, feed.problems), (expected, vec![]), "{body:?}");
    }
}

#[test]
fn quotes_inch_marks_and_line_ends_in_cells() {
    let feed = read("id,name\n1,27\" screen\n2,\"a \"\"b\"\"\r\nc\"\n3,5\" by 7\"\n");
    let names: Vec<_> = feed.records.iter().map(|record| record["name"].clone()).collect();
    assert_eq!(names, ["27\" screen", "a \"b\"\nc", "5\" by 7\""]);
}

#[test]
fn repeated_and_empty_names_are_told_apart() {
    assert_eq!(records("id,a,,a\n1,2,3,4\n"), json!([{"id": "1", "a": "2", "column_3": "3", "a_2": "4"}]));
}

#[test]
fn short_and_long_rows_are_flawed_at_their_line() {
    let feed = read("id,a,b\n1,\"x\ny\",z\n2,x\n3,x,y,z\n4,x,y\n");
    assert_eq!(feed.problems, [("short_row", 4), ("long_row", 5)]);
    assert_eq!(feed.keys, ["1", "2", "3", "4"]);
}

#[test]
fn a_cut_within_a_row_or_a_quote_is_truncation() {
    assert_eq!(fails("id,a,b\n1,x,y\n2,x", Code::Truncated).place.as_deref(), Some("line 3"));
    fails("id,a\n1,x\n2,\"y\n3,z\n", Code::Truncated);
    fails("id,na", Code::Truncated);
}

#[test]
fn a_quote_that_would_swallow_rows_fails() {
    fails("id,a\n1,\"open\n2,x\n3,\"closed\"\n", Code::Malformed);
    assert_eq!(read_with("id,a\n1,\"open\n2,x\n", json!({"quote": "none"})).keys, ["1", "2"]);
}

#[test]
fn a_file_without_a_header_loses_no_row() {
    let named = read_with("1,cup\n2,pot\n", json!({"columns": ["id", "name"]}));
    assert_eq!(named.records, [json!({"id": "1", "name": "cup"}), json!({"id": "2", "name": "pot"})]);
    assert!(fails("1,cup\n2,pot\n", Code::KeyMissing).hint.unwrap().contains("column_1"));
    assert_eq!(read_with("1,cup\n2,pot\n", json!({"key": "column_1"})).keys, ["1", "2"]);
}

#[test]
fn overrides_win() {
    let settings = json!({"delimiter": "^", "quote": "'", "skip_rows": 1, "format": "csv"});
    assert_eq!(read_with("id^x\nid^n\n1^'a^b'\n", settings).records, [json!({"id": "1", "n": "a^b"})]);
}

#[test]
fn a_shopify_export_has_one_record_for_a_product_wherever_its_rows_are() {
    let feed = read("Handle,Title,Option1 Value\ncup,Cup,S\npot,Pot,\ncup,,L\n");
    let cup = json!({"rows": [{"Handle": "cup", "Title": "Cup", "Option1 Value": "S"}, {"Handle": "cup", "Option1 Value": "L"}]});
    assert_eq!(feed.records, [cup, json!({"rows": [{"Handle": "pot", "Title": "Pot"}]})]);
    assert_eq!(feed.keys, ["cup", "pot"]);
}

/// A space before a quote keeps a row off the vectorised path.
#[test]
fn a_row_reads_the_same_on_both_paths_wherever_it_lies_in_a_vector() {
    for cell in [r#""a,b""#, r#""""""#, r#""a""""b,""""#, "\"a\r\nb\"", r#""""#, "27\""] {
        for padding in 0..140 {
            let filler = "x".repeat(padding);
            let table = |space: &str| {
                read(format!(
                    "a,b,id,k,c\n{filler},{space}{cell},1,k,{cell}\n{cell},{filler},2,k,{space}\"z\""
                ))
            };
            assert_eq!(table(""), table(" "), "{cell} {padding}");
            assert_eq!(table("").keys, ["1", "2"]);
        }
    }
}

#[test]
fn what_a_php_script_prints_is_never_a_record() {
    let warnings = "id,a\n1,x\n<br />\n<b>Warning</b>:  Oops, again in <b>/x.php</b> on line <b>5</b><br />\nNotice: Oh in x.php on line 9\n2,y\n";
    assert_eq!(read(warnings).keys, ["1", "2"]);
    assert_eq!(read("id,a\nWarning: hot,x\n").keys, ["Warning: hot"]);
    for death in [
        "Fatal error: Out of memory in /x.php on line 5\n",
        "<b>Fatal error</b>:  Uncaught Error in /x.php:5\n",
    ] {
        fails(format!("id,a\n1,x\n{death}"), Code::Truncated);
    }
}

#[test]
fn a_table_with_xml_in_a_row_is_still_a_table() {
    assert_eq!(read("id,a\n1,x\n<rss></rss>,y\n").keys, ["1", "<rss></rss>"]);
    let warnings = "Warning: a, b in x.php on line 1\n".repeat(2);
    assert_eq!(read(warnings + "<rss><item><guid>g</guid></item></rss>").keys, ["g"]);
}

#[test]
fn a_row_of_sums_is_rejected_and_a_record_named_total_is_not() {
    let problems = |row: &str| read(format!("id;name;price;stock\nA;Cup;2;1\n{row}\n")).problems;
    for sums in ["Total;;1.362,40 €;22", "\"TOTAL:\";\"\";12 EUR;", "Итого; ;5;6", "Grand Total;;;22"]
    {
        assert_eq!(problems(sums), [("total_row", 3)], "{sums}");
    }
    for record in ["Total;Quartz 9000;12;", "Total;1;2;3", "Totally;;1;2", "B;Total;;2"] {
        assert_eq!(problems(record), [], "{record}");
    }
}

#[test]
fn a_code_fence_around_a_table_is_no_row() {
    assert_eq!(read("```csv\nid,a\n1,x\n```\n").keys, ["1"]);
}

#[test]
fn a_web_page_after_the_rows_is_truncation_and_a_comment_is_nothing() {
    for page in
        ["<html><head><title>500</title></head>\n<body>Error</body></html>\n", "<!DOCTYPE HTML>\n<p>Oops\n"]
    {
        assert_eq!(fails(format!("id,a,b\n1,x,y\n{page}"), Code::Truncated).place.as_deref(), Some("line 3"));
    }
    assert_eq!(read("id,a\n1,x\n<!-- Generated in 0,12 seconds -->").keys, ["1"]);
    assert_eq!(read("a,id\nx,1\n<html>x</html>,2\n<!-- a -->,3\n").keys, ["1", "2", "3"]);
}

#[test]
fn a_stray_quote_and_a_later_inch_mark_do_not_make_one_row_of_several() {
    let body = "id\ttitle\tprice\n1\t\"Mug\t2\n2\tCup\t3\n3\tTV 32\"\t4\n";
    assert_eq!(read(body).records[0], json!({"id": "1", "title": "\"Mug", "price": "2"}));
    assert_eq!(read(body).keys, ["1", "2", "3"]);
    assert_eq!(read_with(body, json!({"quote": "none"})).keys, ["1", "2", "3"]);
    assert_eq!(read("id\ttitle\tprice\n1\t\"Mug\n\tblue\nlarge\"\t4\n").keys, ["1"]);
}

#[test]
fn of_two_delimiters_that_split_evenly_the_one_in_the_first_row_wins() {
    let body = "Nummer;Name;Preis\n1;Tasse, rot;1,50\n2;Tasse, blau;2,50\n3;Becher, gelb;3,50\n";
    assert!(fails(body, Code::KeyMissing).hint.unwrap().contains("`Nummer`"));
}

fn column(body: &str, name: &str) -> Vec<Value> {
    read(body).records.iter().map(|record| record[name].clone()).collect()
}

#[test]
fn phps_backslash_before_a_quote_is_read_as_php_reads_it() {
    let names = [r#"The \"Nord\", oak"#, r#"24\", pine"#, r#"24\""#, "a \\\"b\\\"\nc", r"C:\"];
    let rows: String = names.iter().enumerate().map(|(id, name)| format!("{id},\"{name}\",9\n")).collect();
    let body = format!("id,name,price\n{rows}");
    assert_eq!((column(&body, "name"), read(&body).problems), (names.map(Value::from).to_vec(), vec![]));
    assert_eq!(column("id,name\n1,\"a\\\"\"b\"\n", "name"), [r#"a\"b"#]);
}

#[test]
fn quotes_in_a_tab_separated_file_that_does_not_quote_stay_as_typed() {
    let titles = [r#""Nord" stool"#, r#""Cups, Mugs","Gifts""#, r#""Long"#, r#""Nord" or "Sud""#, "Rug 60\""];
    for columns in ["{id}\t{title}\t9", "{id}\t9\t{title}"] {
        let row = |id: &str, title| columns.replace("{id}", id).replace("{title}", title) + "\n";
        let rows: String = titles.iter().enumerate().map(|(id, title)| row(&id.to_string(), title)).collect();
        let body = row("id", "title").replace('9', "price") + &rows;
        assert_eq!(
            (column(&body, "title"), read(&body).problems),
            (titles.map(Value::from).to_vec(), vec![("stray_quote", 4)])
        );
    }
    assert_eq!(column("id\ta\tb\n1\tx\t\"two\nlines\"\n2\t\"a \"\"b\"\"\"\ty\n", "b"), ["two\nlines", "y"]);
}

#[test]
fn rakutens_rows_are_named_and_held_against_its_trailer() {
    let rows = "HDR|12|Shop|03/01/2026 02:00:00\n100|Stool|R0|Home\n101|Shelf|R1|Home\n";
    let feed = read(format!("{rows}TRL|2"));
    assert_eq!(feed.keys, ["100", "101"]);
    assert_eq!(feed.records[0]["product_name"], "Stool");
    assert_eq!(read_with(format!("{rows}TRL|2\n"), json!({"key": "column_3"})).keys, ["R0", "R1"]);
    assert_eq!(read("HDR|12|Shop|now\nTRL|0\n").keys, [""; 0]);
    for end in ["", "TRL|3\n", "TRL|", "TRL|2\n102|Rug|R2|Home\n"] {
        fails(format!("{rows}{end}"), Code::Truncated);
    }
}

#[test]
fn amazons_names_are_in_its_third_row() {
    let body = "TemplateType=home\tVersion=2026.1\t\nSeller SKU\tTitle\tPrice\nitem_sku\titem_name\tstandard_price\nA\tCup\t2\n";
    assert_eq!(records(body), json!([{"item_sku": "A", "item_name": "Cup", "standard_price": "2"}]));
}

#[test]
fn rich_text_is_not_a_table() {
    fails("{\\rtf1\\ansi\n\\f0 id,name\\\n1,Cup\\\n}", Code::NotAFeed);
}

#[test]
fn a_heading_in_the_keys_column_is_reported() {
    assert_eq!(read("sku;name;price\nPumps;;\nA;Small;1\nB;Large;\n").problems, [("key_only", 2)]);
    for dash in ["-", " – ", "\"—\""] {
        let body = format!("sku;weight;price\nA;2;1\n{dash};kg;EUR\nB;3;2\n");
        assert_eq!(read(&body).problems, [("key_only", 3)]);
    }
}

#[test]
fn a_first_row_with_a_long_name_and_its_prices_is_not_a_header() {
    let body = "Omega 3 fish oil, 90 capsules;1802;1650\nZinc;400;380\n";
    assert_eq!(read_with(body, json!({"key": "column_1"})).keys.len(), 2);
}

#[test]
fn a_problem_has_the_same_line_whatever_ends_the_lines() {
    for end in ["\n", "\r\n", "\r"] {
        let body = ["id,name,price", "1,a,1", "2,b,2", "3,c", "4,d,4", ""].join(end);
        assert_eq!(read(&body).problems, [("short_row", 4)], "{end:?}");
        assert_eq!(read_with(&body, json!({"group_rows": true})).problems, [("short_row", 4)], "{end:?}");
    }
}
