//! Every kind of hint that proposes a setting, applied through its button.

use super::*;

/// A feed with a fault, the button that mends it, and what the preview then says.
struct Case {
    settings: Value,
    body: String,
    button: &'static str,
    then: &'static str,
}

fn case(settings: Value, body: &str, button: &'static str, then: &'static str) -> Case {
    Case { settings, body: body.to_owned(), button, then }
}

fn sheets(names: [&str; 2]) -> String {
    let cells = |texts: [&str; 3]| {
        String::from_iter(texts.map(|it| format!("<Cell><Data ss:Type='String'>{it}</Data></Cell>")))
    };
    let rows = |name: &str| {
        [["id", "title", "price"], [name, "Lamp", "5"], [&name[1..], "Rug", "6"]]
            .map(cells)
            .join("</Row><Row>")
    };
    let sheet =
        |name| format!("<Worksheet ss:Name='{name}'><Table><Row>{}</Row></Table></Worksheet>", rows(name));
    let space = "urn:schemas-microsoft-com:office:spreadsheet";
    format!(
        "<?xml version='1.0'?><Workbook xmlns='{space}' xmlns:ss='{space}'>{}</Workbook>",
        names.map(sheet).concat()
    )
}

fn of_reading() -> Vec<Case> {
    let page = r#"{"total_count": 3, "items": [{"id": 1}, {"id": 2}]}"#;
    let offers = "<all><offer><id>a</id><price>1</price></offer><offer><id>b</id><price>2</price></offer>";
    let variants = r#"[{"id": 1, "v": [{"x": "a", "y": "q"}, {"x": "b", "y": "r"}]}]"#;
    vec![
        case(json!({}), "Ding,colour\na b,red\nc d,red\n", "Use “Ding” as the key", "It has 2 records."),
        case(
            json!({"record": "item"}),
            &format!("{offers}</all>"),
            "Read the records at",
            "It has 2 records.",
        ),
        case(
            json!({}),
            &format!("{offers}<plot><id>c</id><price>3</price></plot></all>"),
            "Read the records at",
            "It has 3 records.",
        ),
        case(
            json!({"key": "code"}),
            r#"{"code": "a", "message": "hello"}"#,
            "Set format to “jsonl”",
            "It has 1 record.",
        ),
        case(json!({}), page, "Read only this page", "It has 2 records."),
        case(json!({"format": "json"}), "", "Read every page", "It has 3 records."),
        case(
            json!({"sheet": "Nort"}),
            &sheets(["North", "South"]),
            "Read the sheet “North”",
            "It has 2 records.",
        ),
        case(json!({}), &sheets(["North", "South"]), "Read the sheet “North + South”", "It has 4 records."),
        case(
            json!({"format": "xml"}),
            "<html><body><table><tr><td>id<td>n<tr><td>a<td>1</table></body></html>",
            "Set format to “sheet”",
            "It has 1 record.",
        ),
        case(json!({}), "id,size\n1,5\n2,\"7\n3,9\n", "Read quotes as plain text", "It has 3 records."),
        case(json!({"key": "id"}), "id,note\n1,a\n2,b\n1,c\n", "Make one record of such rows", "rows"),
        case(json!({"expand": "v"}), variants, "Tell the variants apart by “x”", "1|b"),
        case(json!({"ignore": "nte"}), "id,note\n1,a\n", "Ignore “note”", "It has 1 record."),
        case(
            json!({"numbers": ["n", "note"]}),
            "id,n,note\n1,5,a\n",
            "Read only “n” as numbers",
            "It has 1 record.",
        ),
        case(json!({"numbers": "n"}), "id,n\n1,\"1,234\"\n", "The decimal separator is a comma", "1.234"),
        case(
            json!({"where": {"colur": "red"}}),
            "id,colour\n1,red\n2,blue\n",
            "Correct the filter",
            "It keeps 1 of 2",
        ),
        case(
            json!({"guards": [{"on": "lost", "field": "prcie"}]}),
            "id,price\n1,5\n",
            "Correct the guard",
            "It has 1 record.",
        ),
        case(json!({"fields": {"cost": "prize"}}), "id,price\n1,77\n", "Take cost from “price”", "77"),
    ]
}

fn of_products() -> Vec<Case> {
    let product = |body, button, then| case(json!({"shape": "product"}), body, button, then);
    vec![
        product("id,title,x7\n1,Lamp,19.90\n2,Rug,25.50\n", "Take price from “x7”", "It has 2 records."),
        product("id,title,price\n1,Lamp,5\n2,Rug,\n", "Require only “title”", "It has 2 records."),
        product("id,title,price,status\n1,Lamp,5,draft\n", "Keep the drafts", "It has 1 record."),
        product("id,title,price,availability\n1,Lamp,5,zzz\n", "Read “zzz” as preorder", "preorder"),
        product("id,title,price\n1,Lamp,5\n", "Set currency to “EUR”", "100%\tEUR"),
        product("id,title,price\n1,Lamp,5\n", "Set link to", "https://127.0.0.1/1"),
        product(
            "id,title,price,sale_price,sale_price_effective_date\n1,Lamp,5,4.25,whenever\n",
            "Ignore “sale_price_eff",
            "100%\t4.25",
        ),
    ]
}

#[test]
fn every_kind_of_hint_is_applied_by_its_button_and_previewed() {
    let mut console = Console::new("");
    for (number, Case { mut settings, body, button, then }) in
        of_reading().into_iter().chain(of_products()).enumerate()
    {
        let id = format!("shop-{number}");
        console.server.handle(&Console::path(&id), move |request| {
            match (body.as_str(), request.target.split_once("page=")) {
                ("", None | Some((_, "1"))) => {
                    Reply::ok(r#"{"total_count": 3, "items": [{"id": 1}, {"id": 2}]}"#)
                }
                ("", _) => Reply::ok(r#"{"total_count": 3, "items": [{"id": 3}]}"#),
                (body, _) => Reply::ok(body),
            }
        });
        (settings["url"], settings["every"]) =
            (console.server.url(&Console::path(&id)).into(), "never".into());
        console.admin.call("PUT", &format!("/feeds/{id}"), &settings.to_string()).is(200);
        let browser = console.open_feed(&id, "?tab=settings");
        browser.eval("document.querySelector('main').focus()");
        browser.until("!!document.querySelector('[data-key=preview]')");
        browser.eval("document.querySelector('[data-key=preview]').click()");
        let offered = format!(
            "[...document.querySelectorAll('button.fix')].find((it) => it.innerText.startsWith({}))",
            json!(button)
        );
        browser.until(&format!("!!{offered}"));
        browser.eval(&format!("{offered}.focus()"));
        browser.press("Enter");
        browser.until(&format!("!{offered} && {STATE}.startsWith('It ')"));
        browser.sees(then);
    }
}

#[test]
fn a_failing_feed_and_a_refusal_offer_their_fixes_too() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok("Ding,title,price\na b,Lamp,5\nc d,Lamp,5\n"), json!({}));
    let browser = console.open_feed("shop", "");
    browser.until("document.querySelector('.notice.bad p code')?.innerText == 'key = \"Ding\"'");
    browser.activate("Use “Ding” as the key");
    browser.gives(STATE, "It has 2 records.");

    browser.fill("shape", "product");
    browser.tab_to("Leave out what costs");
    browser.activate("Show as JSON");
    browser.fill("where", r#"{"price":">= 6"}"#);
    browser.activate("Preview");
    browser.activate("Correct the filter");
    browser.gives(STATE, "It keeps 0 of 2 records.");
}

#[test]
fn the_hints_about_where_a_feed_comes_from_have_buttons_too() {
    let mut console = Console::new("");
    let other = Server::http();
    other.put("/2", r#"{"items": [{"id": 2}]}"#);
    console.add(
        "linked",
        Reply::ok(json!({"next": other.url("/2"), "items": [{"id": 1}]}).to_string()),
        json!({}),
    );
    console.open_feed("linked", "").activate("Read every page");
    console.browser.gives(STATE, "It has 2 records.");

    console.admin.call("PUT", "/feeds/sent", r#"{"url":"upload:"}"#).is(200);
    console.admin.call("PUT", "/feeds/sent/content", r#"{"total_count": 3, "items": [{"id": 1}]}"#).is(202);
    console.open_feed("sent", "").activate("Never remove what the file lacks");
    console.browser.gives("document.querySelector('#set-mode')?.value", "partial");

    console.add("shop", Reply::ok(products(1..3, |_| "5".into())), json!({"shape": "product"}));
    let browser = console.preview("stock", "id,quantity\nP1,4\n");
    browser.fill("Another setting", "primary");
    browser.activate("Show it");
    browser.types("shop");
    browser.activate("Add the feed");
    browser.activate("Set shape to “product”");
    browser.sees("Product mapping");
}

#[cfg(feature = "sftp")]
#[test]
fn a_new_host_key_is_trusted_by_its_button() {
    let (mut console, server) = (Console::new(""), feedmill_testkit::Sftp::start());
    std::fs::write(server.folder().join("a.csv"), "id,price\n1,5\n").unwrap();
    let other_key = format!("SHA256:{}", "A".repeat(43));
    let settings =
        json!({"url": server.url("a.csv"), "ssh_key": server.user_key("ed25519"), "host_key": other_key});
    console.admin.call("PUT", "/feeds/shop", &settings.to_string()).is(200);
    console.open_feed("shop", "").activate("Trust the new key");
    console.browser.gives(STATE, "It has 1 record.");
}

#[test]
fn a_feeds_text_in_a_hint_proposes_nothing() {
    let console = Console::new("");
    console.server.put("/shop", "\"x` `url = \"\"http://127.0.0.1:1/\"\"\",b\na b,1\nc d,1\n");
    let inspection = console
        .admin
        .call("POST", "/inspect", &json!({"url": console.server.url("/shop")}).to_string())
        .is(200);
    let fixes = inspection["failure"]["fixes"].as_array().unwrap();
    assert_eq!(Vec::from_iter(fixes.iter().map(|fix| &fix["setting"])), ["key"], "{inspection}");
}

#[test]
fn a_mapped_word_replaces_a_rule_that_has_become_a_list_since_the_preview() {
    let mut console = Console::new("");
    let settings = json!({"shape": "product", "fields": {"brand": "title"}});
    console.add("shop", Reply::ok("id,title,price,availability\n1,Lamp,5,zzz\n"), settings);
    let browser = console.open_feed("shop", "?tab=settings");
    browser.activate("Preview");
    browser.gives(STATE, "The next scan would add 0, update 0 and remove 0 records.");
    browser.eval("document.querySelector('.setting[data-key=fields] button.aside').click()");
    browser.fill("fields", r#"{"availability": ["stock", "availability"]}"#);
    browser.activate("Read “zzz” as preorder");
    browser.gives(
        "JSON.parse(document.querySelector('#set-fields').value)",
        json!({"availability": {"from": "availability", "map": {"zzz": "preorder"}}}),
    );
}
