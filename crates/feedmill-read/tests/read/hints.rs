//! What is passed over is reported, and the settings in each hint work when they are pasted.

use super::*;

/// `settings` with the first `count` settings of a hint pasted into them.
#[track_caller]
pub fn pasted(settings: Value, hint: &str, count: usize) -> Value {
    let lines: Vec<_> =
        hint.split('`').skip(1).step_by(2).filter(|text| text.contains(" = ")).take(count).collect();
    assert_eq!(lines.len(), count, "{hint}");
    let (mut settings, table): (_, Value) = (settings, toml::from_str(&lines.join("\n")).unwrap());
    settings.as_object_mut().unwrap().extend(table.as_object().unwrap().clone());
    settings
}

/// Reads a feed that has one problem, and reads it again with that problem's hint.
#[track_caller]
pub fn mended(body: impl AsRef<[u8]>, settings: Value, code: &str) -> Feed {
    let notes = read_with(&body, settings.clone()).notes;
    assert_eq!(notes.iter().map(|note| &*note.code).collect::<Vec<_>>(), [code]);
    read_with(&body, pasted(settings, notes[0].hint.as_ref().unwrap(), 1))
}

#[test]
fn another_list_of_records_is_reported_however_late_it_comes() {
    let houses = 0..4000;
    let xml: String = houses
        .clone()
        .map(|id| format!("<house><id>H{id}</id><price>9</price><rooms>{id:060}</rooms></house>\n"))
        .collect();
    let json: Vec<_> = houses.map(|id| json!({"id": id, "price": 9, "rooms": format!("{id:060}")})).collect();
    let bodies = [
        format!(
            "<all><categories><category id='1' name='a'/></categories>{xml}<plot><id>P</id><price>1</price></plot></all>"
        ),
        json!({"items": json, "brands": [{"id": 1, "name": "a"}], "plots": [{"id": "P", "price": 1}]})
            .to_string(),
    ];
    for body in bodies {
        let feed = mended(body, json!({}), "other_records");
        assert_eq!((feed.keys.len(), &*feed.keys[4000], feed.notes), (4001, "P", vec![]));
    }
}

#[test]
fn a_reply_that_is_one_page_of_several_is_reported() {
    let page = |more: Value| {
        let mut page = json!({"items": [{"id": 1}, {"id": 2}]});
        page.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        page.to_string()
    };
    let shopify = |count| json!({"products": (0..count).map(|id| json!({"id": id, "handle": "a", "variants": [1]})).collect::<Vec<_>>()});
    let partial = [
        page(json!({"total_count": 3})),
        page(json!({"next_cursor": "abc"})),
        page(json!({"@odata.nextLink": "?skip=2"})),
        page(json!({"_links": {"next": {"href": "/2"}}})),
        page(json!({"meta": {"pagination": {"total_pages": 2}}})),
        page(json!({"pageInfo": {"hasNextPage": true}})),
        shopify(30).to_string(),
        "<products total='9'><product><id>1</id></product></products>".to_owned(),
    ];
    for body in partial {
        assert_eq!(
            mended(&body, json!({}), "more_pages").identity.unwrap().mode,
            feedmill_model::Mode::Partial
        );
    }
    let atom = "<feed><link rel='next' href='/2'/><entry><id>1</id></entry></feed>";
    assert_eq!(read(atom).notes[0].code, "more_pages");
    let whole = [
        page(json!({"total": 2, "next": null, "total_pages": 1})),
        page(json!({"has_more": false, "next_cursor": "abc"})),
        page(json!({"categories": {"total": 70}})),
        shopify(29).to_string(),
    ];
    for body in whole {
        assert_eq!(read(&body).notes, [], "{body}");
    }
}

#[test]
fn a_misspelt_field_is_reported_with_the_nearest_name() {
    let xml = "<all><item><id>1</id></item><item><id>2</id><g:price>5,0</g:price><stamps><updated_at>x</updated_at></stamps></item></all>";
    let feed = mended(xml, json!({"ignore": ["stamps/update_at", "g:price"]}), "unknown_field");
    assert_eq!((&feed.records[1], feed.notes), (&json!({"id": "2"}), vec![]));
    assert_eq!(mended(xml, json!({"numbers": "price"}), "unknown_field").records[1]["g:price"], "5");
    let guards = json!({"guards": [{"on": "lost", "field": "prcie"}, {"on": "shrink"}]});
    assert_eq!(mended("id,price\n1,5\n", guards, "unknown_field").keys, ["1"]);
    let feed = mended("id,price\n1,5\n", json!({"fields": {"cost": "prize"}}), "unknown_field");
    assert_eq!(feed.records, [json!({"cost": "5"})]);
    assert_eq!(read_with("id,note\n1,\n", json!({"ignore": "Note"})).notes, []);
}

#[test]
fn the_hint_of_an_error_works_too() {
    let cases = [
        ("title,colour\na,red\nb,red\n", json!({}), Code::KeyMissing),
        (
            "<all><offer><id>a</id></offer><offer><id>b</id></offer></all>",
            json!({"record": "item"}),
            Code::RecordMissing,
        ),
        #[cfg(feature = "sheets")]
        ("<table><tr><td>id<td>n<tr><td>a<td>1<tr><td>b<td>2</table>", json!({}), Code::NotAFeed),
    ];
    for (body, settings, code) in cases {
        let hint = fails_with(body, settings.clone(), code).hint.unwrap();
        assert_eq!(read_with(body, pasted(settings, &hint, 1)).keys, ["a", "b"]);
    }
}

#[test]
fn a_list_of_variants_is_pointed_out() {
    let body = "<all><product><id>A</id><variations><variation><id>1</id></variation><variation><id>2</id></variation></variations></product>\
        <product><id>B</id></product></all>";
    let (spec, spool, mut findings) = (ReadSpec::default(), SpoolDir::default(), Vec::new());
    let options = feedmill_read::OpenOptions::new(&spec, &spool);
    feedmill_read::open(body.as_bytes().to_vec().into(), options, &mut findings).unwrap();
    let hint = &findings.iter().find(|finding| finding.name == "variants").unwrap().why;
    assert_eq!(read_with(body, pasted(json!({}), hint, 1)).keys, ["A|1", "A|2", "B"]);
}
