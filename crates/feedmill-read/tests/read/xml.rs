use super::*;

#[track_caller]
fn record(fields: &str) -> Feed {
    read(format!("<products>\n<product><id>1</id>{fields}</product></products>"))
}

#[test]
fn elements_become_fields() {
    let cases = [
        ("<a> 007\r\nb </a><e/><f> </f><g x=''/>", json!({"a": "007\nb"})),
        ("<a>1</a><b>2</b><a>3</a><a/>", json!({"a": ["1", "3"], "b": "2"})),
        (
            "<p cur='EUR'>9</p><q u='1'/><r x=''>t</r>",
            json!({"p": {"@cur": "EUR", "#text": "9"}, "q": {"@u": "1"}, "r": "t"}),
        ),
        ("<d>&#x000000000000000000000000000000000000000041;</d>", json!({"d": "A"})),
        ("<d>a<![CDATA[ <b> & ]]>&lt;&#x41;<!-- c -->z</d>", json!({"d": "a <b> & <Az"})),
        ("<d>Some <b>bold</b> text</d>", json!({"d": "Some <b>bold</b> text"})),
        ("<v><w><x>1</x></w><w><x>2</x></w></v>", json!({"v": {"w": [{"x": "1"}, {"x": "2"}]}})),
        ("<product><id>2</id></product>", json!({"product": {"id": "2"}})),
        ("<d><![CDATA[</product>]]></d><!-- </product> -->", json!({"d": "</product>"})),
        (
            "<_aj_globalid>x</_aj_globalid><a><__type__>y</__type__></a>",
            json!({"\\_aj_globalid": "x", "a": {"\\__type__": "y"}}),
        ),
    ];
    for (fields, mut expected) in cases {
        expected["id"] = "1".into();
        let feed = record(fields);
        assert_eq!((feed.records, feed.problems), (vec![expected], vec![]), "{fields}");
    }
}

#[test]
fn a_wide_record_still_groups_its_repeats() {
    let fields: String = (0..200).map(|n| format!("<f{}>{n}</f{}>", n % 100, n % 100)).collect();
    assert_eq!(record(&fields).records[0]["f7"], json!(["7", "107"]));
}

#[test]
fn text_is_repaired_and_counted() {
    let cases = [
        ("R&D &x=1", "R&D &x=1", "bare_ampersand"),
        ("caf&eacute;", "café", "html_entity"),
        ("a<br>b <img src='x'>", "a<br/>b <img src=\"x\"/>", "unclosed_html"),
        ("a\u{b}b", "ab", "control_character"),
        ("weight < 5 kg", "weight < 5 kg", "bare_bracket"),
    ];
    for (text, repaired, code) in cases {
        let feed = record(&format!("<a>{text}</a>"));
        assert_eq!((&feed.records[0]["a"], feed.problems), (&json!(repaired), vec![(code, 2)]));
    }
}

#[test]
fn stray_output_around_the_document_is_passed_over() {
    let document = "<?xml version='1.0'?><products><product><id>1</id></product></products>";
    for body in [format!("<br />\n<b>Warning</b>: oops<br />\n{document}"), format!("{document}\nDone in 2s")]
    {
        let feed = read(body);
        assert_eq!((feed.keys, feed.has_stray_output), (vec!["1".to_owned()], true));
    }
}

#[test]
fn entities_of_a_doctype_are_never_expanded() {
    let doctype = r#"<!DOCTYPE p [<!ENTITY a "x>x"><!ENTITY b "&a;&a;"><!ENTITY f SYSTEM "file:///none">]>"#;
    let body = format!("{doctype}<products><product><id>1</id><n>&b;&f;</n></product></products>");
    assert_eq!(read(body).records[0]["n"], "&b;&f;");
}

#[test]
fn well_known_namespaces_get_their_usual_prefix() {
    let body = r#"<rss xmlns:x="http://base.google.com/ns/1.0" xmlns:y="urn:own"><channel><title>t</title>
        <item><x:id>1</x:id><y:n>2</y:n></item></channel></rss>"#;
    let feed = read(body);
    assert_eq!((feed.records, feed.entries), (vec![json!({"g:id": "1", "y:n": "2"})], vec![]));
    assert_eq!(feed.identity.unwrap().mode, feedmill_model::Mode::Full);
}

#[test]
fn the_record_element_and_key_are_found_in_each_family() {
    let categories: String =
        (0..50).map(|n| format!("<category id='{n}'>Some long name {n}</category>")).collect();
    let cases = [
        ("<mywebstore><created_at>x</created_at><products><product><UniqueID>1</UniqueID><name>a</name></product></products></mywebstore>".to_owned(), "product", "UniqueID"),
        ("<SHOP><SHOPITEM><ITEM_ID>1</ITEM_ID><PARAM><VAL>a</VAL></PARAM><PARAM><VAL>b</VAL></PARAM></SHOPITEM></SHOP>".to_owned(), "SHOPITEM", "ITEM_ID"),
        (format!("<yml_catalog><shop><name>s</name><categories>{categories}</categories><offers><offer id='1'><price>2</price></offer></offers></shop></yml_catalog>"), "offer", "@id"),
        ("<offers><group name='other'><o id='1' price='2'><name>a</name></o></group></offers>".to_owned(), "o", "@id"),
        ("<urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'><url><loc>1</loc></url></urlset>".to_owned(), "url", "loc"),
        ("<export><cars><car><sku>1</sku><make>a</make></car></cars></export>".to_owned(), "car", "sku"),
        ("<feed xmlns='http://www.w3.org/2005/Atom' xmlns:g='http://base.google.com/ns/1.0'><entry><id>x</id><g:id>1</g:id></entry></feed>".to_owned(), "entry", "g:id"),
    ];
    for (body, record, key) in cases {
        let feed = read(&body);
        let identity = feed.identity.unwrap();
        assert_eq!(
            (&*identity.record.unwrap().to_string(), &*identity.key[0], &*feed.keys[0]),
            (record, key, "1"),
            "{body}"
        );
    }
}

#[test]
fn records_are_found_after_a_long_list_of_something_else() {
    let categories: String = (0..20_000).map(|n| format!("<category id='{n}'>Name</category>")).collect();
    let body = format!(
        "<shop><categories>{categories}</categories><offers><offer id='A'><p>2</p></offer></offers></shop>"
    );
    assert_eq!(
        read_in_chunks(body.into_bytes().into(), &ReadSpec::default(), CHUNK_SIZE).unwrap().keys,
        ["A"]
    );
}

#[test]
fn an_empty_list_is_a_feed_but_an_error_document_is_not() {
    assert_eq!(records("<store><created_at>now</created_at><products/></store>"), json!([]));
    assert_eq!(
        records("<rss><channel><title>t</title><image><url>u</url></image></channel></rss>"),
        json!([])
    );
    fails("<Error><Message>Access denied</Message></Error>", Code::NotAFeed);
}

#[test]
fn records_under_another_element_are_named() {
    let error =
        fails_with("<a><offer><id>1</id></offer></a>", json!({"record": "product"}), Code::RecordMissing);
    assert!(error.hint.unwrap().contains(r#"`record = "offer"`"#));
    assert_eq!(read_with("<a><Offer><id>1</id></Offer></a>", json!({"record": "a/offer"})).keys, ["1"]);
}

#[test]
fn broken_structure_is_never_forgiven() {
    let error = fails(
        "<products>\n<product><id>1</id></product>\n<product><id>2</name></product></products>",
        Code::Malformed,
    );
    assert_eq!(error.place.as_deref(), Some("line 3"));
    fails("<products><product><id>1</id></product></items>", Code::Malformed);
}

#[test]
fn a_document_cut_at_any_byte_fails() {
    let body = "<?xml version='1.0'?>\n<s><products><product id='1'><n><![CDATA[é]]></n></product><!-- c --><product id='2'/></products></s>";
    assert_eq!(read(body).keys, ["1", "2"]);
    for length in 0..body.len() {
        assert!(try_read(&body.as_bytes()[..length], json!({})).is_err(), "{length}");
    }
    fails(&body[..body.len() - 4], Code::Truncated);
}

/// A comment in an element keeps it off the vectorised path.
#[test]
fn a_leaf_reads_the_same_on_both_paths_wherever_it_lies_in_a_vector() {
    for text in ["a", " é\u{a0}", "a&amp;b", "a\r\nb", "\"\\\t", "<![CDATA[a]b]]]>", "<![CDATA[&\r]]>"] {
        for padding in 0..140 {
            let (name, filler) = ("n".repeat(1 + padding / 2), "x".repeat(padding));
            let element = |more: &str| {
                record(&format!("<f>{filler}</f><{name}>{text}{more}</{name}><l>{filler}{more}&lt;</l>"))
            };
            assert_eq!(element(""), element("<!---->"), "{text} {padding}");
        }
    }
}

#[test]
fn a_broken_end_tag_of_a_record_is_malformed_at_its_line() {
    let product = |id: usize, end: &str| format!("<product><id>{id}</id><d>a<br>b</d>{end}\n");
    for end in ["</product", "<product>", "</prodcut>"] {
        let products: String =
            (0..100).map(|id| product(id, if id == 3 { end } else { "</product>" })).collect();
        let body = format!("<shop>\n{products}</shop>");
        for size in ["16MiB", "1KiB"] {
            let error =
                fails_with(&body, json!({"max_record_size": size, "record": "product"}), Code::Malformed);
            assert_eq!(error.place.as_deref(), Some("line 5"), "{end} {size}");
        }
    }
    let cut = format!("<shop>{}<product><id>2</id><d>a", product(1, "</product>"));
    fails(cut + "<html><head><meta a=b></head></html>", Code::Truncated);
}
