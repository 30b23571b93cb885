//! The overview, the list of feeds, and the failures.

use feedmill_testkit::Gate;

use super::*;

const FOCUSED: &str = "document.activeElement.innerText";

#[test]
fn back_and_reload_return_to_the_same_page_and_scroll_position() {
    let mut console = Console::new("");
    console.add_idle(160);
    let browser = console.open("feeds");
    browser.sees("idle-049");
    for page in ["Page 2", "Page 3"] {
        browser.activate("Next");
        browser.sees(page);
    }
    browser.tab_to("idle-140");
    let top = browser.eval("scrollY");
    assert!(top.as_f64().unwrap() > 500.0);
    browser.press("Enter");
    browser.sees("Last good scan");
    browser.eval("history.back()");
    for _ in 0..2 {
        browser.sees("Page 3");
        browser.gives(&format!("[scrollY, {FOCUSED}]"), json!([top, "idle-140"]));
        browser.reload();
    }
    browser.activate("Previous");
    browser.gives(&format!("{LISTED}[0]"), "idle-050");
}

#[test]
fn the_focus_stays_on_its_feed_while_the_list_changes() {
    let mut console = Console::new("");
    console.add_idle(4);
    let act = |console: &Console, feed, op| {
        console.admin.call("POST", &format!("/feeds/idle-00{feed}/{op}"), "").is(200)
    };
    for feed in [2, 3] {
        act(&console, feed, "pause");
    }
    console.open("feeds?status=paused").tab_to("idle-002");
    act(&console, 0, "pause");
    console.browser.gives(&format!("[{LISTED}.length, {FOCUSED}]"), json!([3, "idle-002"]));
    for feed in [2, 0] {
        act(&console, feed, "resume");
    }
    console.browser.gives(&format!("[{LISTED}.includes('idle-000'), {FOCUSED}]"), json!([false, "idle-002"]));
    console.browser.tab_to("Add a feed");
    console.browser.gives(LISTED, json!(["idle-003"]));
}

#[test]
fn a_search_takes_any_script_or_a_url_and_loses_no_character() {
    let mut console = Console::new("");
    console.add_idle(3);
    for id in ["Möbel-Ärmel", &odd_id(), "İstanbul", "caf\u{e9}"] {
        console.add(id, Reply::ok(catalogue(1..3, "1")), json!({}));
    }
    let url = console.server.url(&Console::path("Möbel-Ärmel"));
    for (typed, found) in [
        ("ÖBEL-ä", "Möbel-Ärmel"),
        ("מנורה</B>", &odd_id()),
        (&url, "Möbel-Ärmel"),
        (url.trim_start_matches("http://"), "Möbel-Ärmel"),
        ("istanbul", "İstanbul"),
        ("cafe\u{301}", "caf\u{e9}"),
    ] {
        let browser = console.open("");
        browser.sees("Throughput");
        browser.types(&format!("/{typed}"));
        browser.gives(&format!("[search.value, {LISTED}]"), json!([typed, [found]]));
        browser.press("ArrowDown");
        browser.press("Enter");
        browser.gives("document.querySelector('h1')?.innerText", found);
    }
}

#[test]
fn failures_are_grouped_and_a_selection_is_scanned_paused_and_resumed() {
    let mut console = Console::new("");
    console.add_idle(60);
    console.add(&odd_id(), Reply::ok("<html>Sorry</html>"), json!({}));
    let browser = console.open("feeds?search=idle");
    browser.activate("Select all that match");
    browser.sees("60 selected");
    browser.activate("Scan");
    browser.sees("Scan 60 feeds?");
    browser.activate("Scan");
    browser.gives(TOAST, "Asked for a scan of 60 feeds.");

    browser.activate("Failures");
    let groups = "[...document.querySelectorAll('tbody tr')].map((row) => [...row.cells].slice(0, 3).map((it) => it.innerText).join())";
    browser.gives(groups, json!(["http_status,127.0.0.1,60 feeds", "not_a_feed,127.0.0.1,1 feed"]));
    browser.activate("1 feed");
    browser.gives(LISTED, json!([odd_id()]));
    for (action, said, is_paused) in [("Pause", "Paused 1 feed.", true), ("Resume", "Resumed 1 feed.", false)]
    {
        console.browser.tab_to("Select shop/");
        console.browser.press(" ");
        // The filter of paused feeds comes before it, and starts with the same word.
        console.browser.tab_to("Clear");
        console.browser.activate(action);
        console.browser.gives(TOAST, said);
        assert_eq!(console.feed(&odd_id())["paused"], is_paused);
    }
    assert_eq!(console.admin.get("/status")["totals"]["paused"], 0);
}

#[test]
fn see_all_leads_to_every_feed_that_needs_attention() {
    let mut console = Console::new("");
    console.add_idle(12);
    (0..8).for_each(|feed| console.admin.scan(&format!("idle-00{feed}")));
    console.add("still", Reply::ok(catalogue(1..3, "1")), json!({"every": "1s", "stale_after": "1s"}));
    console.admin.wait_for("still", "/stale", true);
    let browser = console.open("");
    browser.sees("no change for");
    browser.activate("See all");
    let failing = (0..8).map(|feed| format!("idle-00{feed}"));
    browser.gives(LISTED, failing.chain(["still".into()]).collect::<Vec<_>>());
    browser.activate("Stale");
    browser.gives(LISTED, json!(["still"]));
    browser.activate("still");
    browser.sees("Stale: the last change was");
}

#[test]
fn the_overview_names_a_download_that_hangs_and_the_backlog_of_each_queue() {
    let redis = feedmill_testkit::Redis::start();
    let routes = "[[routes]]\nreasons = ['first']\nqueue = 'bulk'\nmax_queued = 1\n";
    redis.query::<()>(&["XGROUP", "CREATE", "bulk", "app", "0", "MKSTREAM"]);
    redis.query::<String>(&["XADD", "bulk", "*", "a", "b"]);
    let mut console = Console::new(&(crate::harness::sink_table(&redis) + routes));
    console.add(&odd_id(), Reply::ok(catalogue(1..3, "1")), json!({}));
    let gate = Gate::default();
    console.server.reply(&Console::path(&odd_id()), Reply::ok("").after(&gate));
    console.admin.scan(&encoded(&odd_id()));
    let browser = console.open("");
    browser.gives("document.querySelector('[data-key=\"Long downloads\"] a')?.innerText", odd_id());
    browser.until("/bulk\\s+1 message, for/.test(document.querySelector('[data-key=Backlog]').innerText)");
    gate.open();
    browser.until("!document.body.innerText.includes('Long downloads')");
}

#[test]
fn the_page_marks_old_figures_and_recovers_when_the_daemon_is_back() {
    let mut console = Console::new("");
    let address = console.admin.address.clone();
    console.open("").sees("0 feeds");
    console.admin.daemon.stop();
    console.browser.sees("What you see is out of date. It is from ");
    console.browser.activate("Offline");
    console
        .browser
        .gives("[live.innerText, document.querySelector('main').className]", json!(["Offline", "outdated"]));

    console.add_idle(2);
    let mut command = console.site.command(&["run"]);
    command.env("FEEDMILL_ADMIN_LISTEN", &address).env("FEEDMILL_ADMIN_TOKEN", &console.admin.token);
    console.admin.daemon = console.site.spawn(command);
    console.browser.sees("2 feeds");
    console.browser.gives(
        "[live.innerText, document.querySelector('main').className, trouble.innerText]",
        json!(["Live", "", ""]),
    );
    console.add_idle(3);
    console.browser.sees("3 feeds");
}

#[test]
fn enter_in_the_search_goes_to_the_match_however_quickly_it_is_pressed() {
    let mut console = Console::new("");
    console.add_idle(30);
    let browser = console.open("feeds");
    browser.sees("idle-029");
    browser.press("/");
    browser.paste("idle-027");
    browser.press("Enter");
    browser.gives(FOCUSED, "idle-027");
}

#[test]
fn a_selection_follows_its_list_and_survives_a_look_at_one_feed() {
    let mut console = Console::new("");
    console.add_idle(5);
    console.add("mended", Reply::status(404), json!({}));
    console.admin.scan("idle-000");
    console.admin.wait_for("idle-000", "/status", "failing");
    let browser = console.open("feeds");
    browser.sees("mended");
    let press = |label| {
        format!(
            "[...document.querySelectorAll('button')].find((it) => it.innerText.startsWith('{label}')).click()"
        )
    };
    browser.eval(&format!("{}; {}", press("Select all that match"), press("Failing")));
    browser.refreshes("/api/v1/feeds?");
    browser.sees("0 selected");

    browser.activate("Select all that match");
    browser.sees("2 selected");
    browser.activate("mended");
    browser.sees("Started failing");
    browser.eval("history.back()");
    browser.sees("2 selected");

    // The page does not know of the recovery when it sends the selection.
    browser.activate("Live");
    browser.sees("Updates paused");
    console.scan("mended", Reply::ok(catalogue(1..3, "1")));
    console.browser.tab_to("Clear");
    console.browser.activate("Pause");
    console.browser.gives(TOAST, "Paused 1 feed. 1 had left this list.");
    assert_eq!(["mended", "idle-000"].map(|id| console.feed(id)["paused"].clone()), [false, true]);
}

#[test]
fn pausing_thousands_of_feeds_is_one_request_that_outlives_the_page() {
    let mut console = Console::new("");
    console.add_idle(2000);
    let browser = console.open("feeds");
    browser.activate("Select all that match");
    browser.sees("2,000 selected");
    browser.tab_to("Clear");
    browser.activate("Pause");
    browser.agree("Pause");
    console.admin.daemon.wait_for_log("feeds=2000");
    console.browser.reload();
    console.browser.until("/Paused\\s*2,000/.test(document.querySelector('.filters').innerText)");
    assert!(!console.browser.requests().iter().any(|url| url.ends_with("/pause")));
    assert_eq!(console.admin.get("/audit?feed=idle-1999")["entries"][0]["op"], "pause");
}

#[test]
fn failures_show_their_usual_cause_and_what_remains_when_some_recover() {
    let mut console = Console::new("");
    for (id, status) in [("a", 404), ("b", 503), ("c", 503), ("d", 503)] {
        console.add(id, Reply::status(status), json!({}));
    }
    console.add("page", Reply::ok("<html>Sorry</html>"), json!({}));
    console.open("failures?code=not_a_feed").sees("List 1 feed on 1 host");
    console.scan("page", Reply::ok(catalogue(1..3, "1")));
    console.browser.until(
        "/4 feeds\\s+b\\s.*503.*Hint:/s.test(document.body.innerText) && !location.hash.includes('code')",
    );
    console.open("failures?after=25").sees("503");
}

#[test]
fn the_next_page_is_a_few_keys_away_and_the_focus_stays_on_screen() {
    let mut console = Console::new("");
    console.add_idle(160);
    let browser = console.open("feeds");
    browser.sees("idle-049");
    let tabs = (1..100).find(|_| {
        browser.press("Tab");
        browser.eval(FOCUSED) == "Next"
    });
    assert!(tabs < Some(20), "{tabs:?}");
    browser.tab_to("idle-049");
    browser.activate("Next");
    browser.sees("Page 2");
    browser.until("(({ top, bottom }) => top >= 0 && bottom <= innerHeight)(document.activeElement.getBoundingClientRect())");
}
