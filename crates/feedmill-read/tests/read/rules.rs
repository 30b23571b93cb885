//! Selectors, the steps of `fields`, conditions and `expand`.

use super::hints::mended;
use super::*;

const OFFER: &str = r#"<offers><offer id="1"><name>Stool</name><brand>Nord</brand><cents>1290</cents><stock>y</stock>
    <weight>31,5 kg</weight><url>https://shop.example/a?utm_source=x&amp;size=S&amp;UTM_id=1#top</url>
    <tags>Oak, Hall ,</tags><text>&lt;p&gt;Solid &amp;amp; light&lt;/p&gt;</text>
    <param name="Width/mm">40</param><param name="Colour">Red</param>
    <PARAM><PARAM_NAME>Barva</PARAM_NAME><VAL>modrá</VAL></PARAM>
    <image><src>a.jpg</src></image><image><src>b.jpg</src></image></offer></offers>"#;

#[test]
fn each_step_gives_its_value() {
    let cases = [
        (json!("param[@name=colour]"), json!("Red")),
        (json!("param[@name='Width/mm']"), json!("40")),
        (json!("PARAM[PARAM_NAME=Barva]/VAL"), json!("modrá")),
        (json!("image[1]/src"), json!("b.jpg")),
        (json!("name[0]"), json!("Stool")),
        (json!(["image[2]/src", "image/src"]), json!(["a.jpg", "b.jpg"])),
        (json!({"value": 5.50}), json!("5.5")),
        (json!({"template": "{brand} {name} {{new}}"}), json!("Nord Stool {new}")),
        (json!({"template": "{brand} {model}"}), json!(null)),
        (json!({"from": "tags", "split": ",", "as": "upper"}), json!(["OAK", "HALL"])),
        (json!({"from": "text", "as": "text"}), json!("Solid & light")),
        (json!({"from": "weight", "as": "number"}), json!("31.5")),
        (json!({"from": "name", "as": "number", "default": 0}), json!("0")),
        (json!({"from": "cents", "multiply": 0.01}), json!("12.9")),
        (json!({"from": "cents", "multiply": "0.0119", "round": 2}), json!("15.35")),
        (json!({"value": "0.1", "multiply": 3}), json!("0.3")),
        (json!({"value": "2.675", "round": 2, "default": "ambiguous"}), json!("ambiguous")),
        (json!({"value": 2.675, "round": 2}), json!("2.68")),
        (json!({"from": "url", "strip_query": ["utm_*"]}), json!("https://shop.example/a?size=S#top")),
        (json!({"from": "url", "strip_query": true}), json!("https://shop.example/a#top")),
        (json!({"from": "stock", "map": {"Y": "in_stock"}}), json!("in_stock")),
        (json!({"from": "tags", "split": ",", "map": {"oak": "wood"}}), json!(["wood", "Hall"])),
        (json!({"from": "stock", "map": {"N": "no"}, "default": "other"}), json!("other")),
        (json!({"when": {"weight": {"gt": 30}}, "value": "yes", "default": "no"}), json!("yes")),
        (json!({"when": {"weight": {"gt": 40}}, "from": "name", "default": "no"}), json!("no")),
    ];
    for (rule, expected) in cases {
        assert_eq!(read_with(OFFER, json!({"fields": {"x": rule}})).records[0]["x"], expected, "{rule}");
    }
}

#[test]
fn a_literal_name_beats_a_selector_and_ignore_takes_one_too() {
    assert_eq!(
        read_with(r#"[{"id":1,"a":[1],"a[0]":2}]"#, json!({"fields": {"x": "a[0]"}})).records[0]["x"],
        2
    );
    let record = &read_with(OFFER, json!({"ignore": "param[@name=Colour]"})).records[0];
    assert_eq!(record["param"], json!([{"@name": "Width/mm", "#text": "40"}]));
}

#[test]
fn a_number_that_a_rule_has_made_is_not_read_by_the_feeds_separator_again() {
    let settings =
        json!({"decimal": ",", "numbers": "p", "fields": {"p": {"multiply": 2}}, "where": {"p": {"lt": 3}}});
    assert_eq!(read_with("id;p\n1;1,125\n2;1.125\n", settings).records, [json!({"p": "2.25"})]);
}

#[test]
fn each_condition_keeps_its_records() {
    let body = r#"[{"id":1,"brand":"ΟΔΟΣ","price":"5,00 €","tags":["a","b"]},{"id":2,"brand":"Nord Oak","price":20,"tags":["b"]},{"id":3}]"#;
    let cases = [
        (json!({"brand": "οδος"}), "1"),
        (json!({"brand": ["nord oak", "x"]}), "2"),
        (json!({"price": 5}), "1"),
        (json!({"tags": "a"}), "1"),
        (json!({"tags": {"not": "a"}}), "23"),
        (json!({"brand": {"not": {"contains": ["OAK"]}, "present": true}}), "1"),
        (json!({"brand": {"matches": r"^nord\s"}}), "2"),
        (json!({"price": {"gte": 5, "lt": 20}}), "1"),
        (json!({"price": {"gt": 5}, "tags": "b"}), "2"),
        (json!([{"price": {"lte": 5}}, {"brand": {"present": false}}]), "13"),
        (json!({}), "123"),
    ];
    for (condition, keys) in cases {
        assert_eq!(read_with(body, json!({"where": condition})).keys.concat(), keys, "{condition}");
    }
    let renamed =
        json!({"fields": {"price": {"multiply": 10}}, "where": {"price": {"gt": 100}, "tags": "b"}});
    assert_eq!(read_with(body, renamed).records, [json!({"price": "200"})]);
    let feed = read_with(body, json!({"required": "brand"}));
    assert_eq!((feed.keys.concat(), feed.problems), ("12".to_owned(), vec![("required_field", 1)]));
}

#[test]
fn a_misspelt_name_in_a_rule_is_reported_with_a_rule_that_works() {
    assert_eq!(mended(OFFER, json!({"where": {"brnd": "nord"}}), "unknown_field").keys, ["1"]);
    let feed = mended(OFFER, json!({"fields": {"x": {"template": "{nam}!"}}}), "unknown_field");
    assert_eq!(feed.records, [json!({"x": "Stool!"})]);
}

#[test]
fn a_mistake_in_a_rule_has_its_place_and_a_hint() {
    let cases = [
        (json!({"fields": {"a": {"form": "b"}}}), "`fields.a`: `form` is no step"),
        (json!({"fields": {"a": {"from": "b", "value": "c"}}}), "`fields.a`: it has more than one"),
        (json!({"fields": {"a": {"multiply": "x"}}}), "`fields.a.multiply`"),
        (json!({"fields": {"a": {"as": "text", "round": 1}}}), "`fields.a.as`"),
        (json!({"fields": {"a": {"round": 99}}}), "`fields.a.round`"),
        (json!({"fields": {"a": {"template": "{b"}}}), "`fields.a.template`"),
        (json!({"fields": {"a": {"split": ""}}}), "`fields.a.split`"),
        (json!({"fields": {"a": {"map": {"y": "1", "Y": "2"}}}}), "`fields.a.map.Y`"),
        (json!({"fields": {"a": {"when": {"b": {"above": 1}}}}}), "`fields.a.when.b`"),
        (json!({"where": {"a": {"matches": "("}}}), "`where.a.matches`: it is no regular expression"),
        (
            json!({"where": {"a": {"matches": "(a{999}){999}"}}}),
            "`where.a.matches`: the regular expression is too large",
        ),
        (json!({"where": "a > 1"}), "`where`"),
        (json!({"where": {"a": []}}), "`where.a`"),
        (json!({"required": [""]}), "`required`"),
        (json!({"fields": {"a": {"template": "{b}".repeat(6000)}}}), "`fields`: the rules have more than"),
    ];
    for (settings, start) in cases {
        let errors = ReadSpec::resolve(&serde_json::from_value(settings).unwrap()).unwrap_err();
        assert!(
            errors.len() == 1 && errors[0].message.starts_with(start) && errors[0].hint.is_some(),
            "{errors:?}"
        );
    }
}

#[test]
fn a_feeds_patterns_have_one_limit_together() {
    let resolve = |settings: Value| ReadSpec::resolve(&serde_json::from_value(settings).unwrap());
    let test = |number: usize, end: &str| json!({"a": {"matches": format!("{number}{end}")}});
    let filter = |count: usize, end: &str| Value::from_iter((0..count).map(|number| test(number, end)));
    let fields = |count: usize, end: &str| {
        Value::from_iter((0..count).map(|it| (format!("f{it}"), json!({"when": test(5000 + it, end)}))))
    };
    let large = r"\w{8}";
    resolve(json!({"where": filter(25, large)})).unwrap();
    resolve(json!({"fields": fields(25, large)})).unwrap();
    resolve(json!({"where": filter(256, "x")})).unwrap();
    resolve(json!({"where": vec![test(0, large); 1000]})).unwrap();
    let cases = [
        (json!({"where": filter(25, large), "fields": fields(25, large)}), "`where.a.matches`"),
        (json!({"fields": fields(1000, large)}), "`fields.f"),
        (json!({"where": filter(257, "x")}), "`where.a.matches`"),
    ];
    for (settings, place) in cases {
        let errors = resolve(settings).unwrap_err();
        let [error] = &errors[..] else { panic!("{errors:?}") };
        assert!(error.message.starts_with(place) && error.message.contains("16MiB in all"), "{error:?}");
    }
    // Patterns that are refused one by one count too, so that they are not all tried.
    assert!(resolve(json!({"fields": fields(1000, r"\w{99}")})).unwrap_err().len() < 40);
}

#[test]
fn no_rule_makes_a_record_grow_without_bound() {
    let body =
        json!([{"id": 1, "text": "a,".repeat(5000), "sizes": (0..5000).collect::<Vec<_>>()}]).to_string();
    let rules = [
        json!({"fields": {"a": {"template": "{text}".repeat(1000)}}}),
        json!({"fields": {"a": {"from": "text", "split": ",", "map": {"a": "x".repeat(100_000)}}}}),
    ];
    for mut settings in rules {
        settings["max_record_size"] = "1MiB".into();
        fails_with(&body, settings, Code::TooLarge);
    }
    let expanded = read_with(&body, json!({"expand": "sizes", "max_record_size": "1MiB"}));
    assert_eq!((expanded.problems, expanded.keys.len()), (vec![("product_too_large", 1)], 0));
}

#[test]
fn expand_makes_a_record_of_each_item() {
    let variation = |id, more| format!("<variation><variationid>{id}</variationid>{more}</variation>");
    let body = format!(
        "<all><product><id>A|1</id><p>1.200,5</p><variations>{}{}</variations></product><product><id>B</id></product>\
         <product><id>C</id><variations>{}</variations></product></all>",
        variation("S", ""),
        variation("XL", "<p>7</p>"),
        variation("M", ""),
    );
    for path in ["variations/variation", "variations"] {
        let feed = read_with(&body, json!({"expand": path, "numbers": "p", "decimal": ","}));
        assert_eq!(feed.keys, [r"A\|1|S", r"A\|1|XL", "B", "C|M"]);
        assert_eq!(
            feed.records[..2],
            [
                json!({"id": "A|1", "p": "1200.5", "variationid": "S"}),
                json!({"id": "A|1", "p": "7", "variationid": "XL"})
            ]
        );
        assert_eq!(feed.identity.unwrap().expand_key, ["variationid"]);
    }
    let sizes = read_with(
        "<all><item><id>A</id><size n='1'>S</size><size>M</size></item></all>",
        json!({"expand": "size"}),
    );
    assert_eq!(
        (sizes.keys, &sizes.records[0]),
        (vec!["A|S".into(), "A|M".into()], &json!({"id": "A", "@n": "1", "size": "S"}))
    );
    let unclear = r#"[{"id":1,"parts":[{"a":1,"b":1},{"a":1,"b":2}]}]"#;
    let hint = fails_with(unclear, json!({"expand": "parts"}), Code::KeyMissing).hint.unwrap();
    assert_eq!(read_with(unclear, hints::pasted(json!({"expand": "parts"}), &hint, 1)).keys, ["1|1", "1|2"]);
}
