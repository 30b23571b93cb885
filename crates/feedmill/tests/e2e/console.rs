//! The console in a real browser, worked by keyboard unless a test is about the mouse.

mod access;
mod controls;
mod editing;
mod fixes;
mod fleet;
mod holds;
mod looks;
mod nodes;
mod products;
mod records;
mod report;
mod waiting;

use std::ops::Range;

use feedmill_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::harness::{Site, fetch_table};
use crate::web::Admin;

/// Markup, right-to-left text, and an override of the text's direction that is never ended.
const HOSTILE: &str = "<img src=x onerror=alert(1)><b>מנורה</b>\u{202e}مصباح";
const LISTED: &str = "[...document.querySelectorAll('.feeds a')].map((a) => a.innerText)";
const TOAST: &str = "document.querySelector('#toast').innerText";

const STATE: &str = "document.querySelector('.decision > p').innerText";
const QUESTION: &str = "document.querySelector('dialog[open]')?.innerText";
const KEYS: &str = "[...document.querySelectorAll('td.key')].map((cell) => cell.innerText)";

/// A table of products, each with the price that `price` gives for its number.
fn products(numbers: Range<u32>, price: impl Fn(u32) -> String) -> String {
    let row = |no| {
        format!("P{no},Oak stool {no},{},{}\n", price(no), if no % 4 == 0 { "sold out" } else { "in stock" })
    };
    format!("id,title,price,availability\n{}", String::from_iter(numbers.map(row)))
}

/// A feed's id that is hostile and long.
fn odd_id() -> String {
    format!("shop/{HOSTILE}?#%{}", "x".repeat(300))
}

/// A record's key that is hostile and long.
fn odd_key() -> String {
    format!("{HOSTILE}&key=+{}", "k".repeat(600))
}

fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// JSON lines in which the price comes before the name. The product 0 has the odd key and a very long name.
fn catalogue(keys: Range<u32>, price: &str) -> String {
    let record = |number| {
        let (key, name) = match number {
            0 => (odd_key(), format!("{HOSTILE}{}", "n".repeat(20_000))),
            _ => (format!("P{number}"), format!("{HOSTILE} {number}")),
        };
        format!("{{\"id\":{},\"price\":{price},\"name\":{}}}\n", json!(key), json!(name))
    };
    keys.map(record).collect()
}

struct Console {
    browser: Browser,
    admin: Admin,
    server: Server,
    site: Site,
}

impl Console {
    fn new(config: &str) -> Console {
        Console::on("state.db", config)
    }

    fn on(database: &str, config: &str) -> Console {
        let (site, server) = (Site::new(), Server::http());
        site.config(format!(
            "database = '{database}'\n{}[defaults]\nevery = '1d'\n{config}",
            fetch_table(&server)
        ));
        let admin = Admin::start(&site);
        let mut browser = Browser::open("about:blank");
        browser.sign_in(&admin.link(), "config");
        browser.go("about:blank");
        Console { admin, browser, server, site }
    }

    fn address(&self, hash: &str) -> String {
        format!("http://{}/#/{hash}", self.admin.address)
    }

    fn open(&mut self, hash: &str) -> &mut Browser {
        self.browser.go(&self.address(hash));
        &mut self.browser
    }

    fn open_feed(&mut self, id: &str, query: &str) -> &mut Browser {
        self.open(&format!("feeds/{}{query}", encoded(id)))
    }

    fn path(id: &str) -> String {
        format!("/{}", id.replace(|c: char| !c.is_ascii_alphanumeric(), "-").get(..20).unwrap_or(id))
    }

    /// Adds a feed, and waits for its first scan.
    fn add(&self, id: &str, body: Reply, mut settings: Value) {
        self.server.reply(&Console::path(id), body);
        settings["url"] = self.server.url(&Console::path(id)).into();
        self.admin.call("PUT", &format!("/feeds/{}", encoded(id)), &settings.to_string()).is(200);
        crate::harness::eventually("the first scan ends", || self.feed(id)["last"].is_object());
    }

    /// Serves a feed's next version, and waits for its scan.
    fn scan(&self, id: &str, body: Reply) {
        self.server.reply(&Console::path(id), body);
        self.admin.scan(&encoded(id));
        self.admin.wait_for(&encoded(id), "/pending", 0);
    }

    /// Opens the form for a new feed with this body, and previews it.
    fn preview(&mut self, id: &str, body: impl Into<Vec<u8>>) -> &mut Browser {
        self.server.put(&Console::path(id), body);
        let url = self.server.url(&Console::path(id));
        let browser = self.open("add");
        browser.tab_to("url");
        browser.paste(&url);
        browser.tab_to("id");
        browser.paste(id);
        browser.press("Enter");
        browser
    }

    fn own(&self, id: &str) -> Value {
        self.admin.get(&format!("/feeds/{}/settings", encoded(id)))["own"].clone()
    }

    fn feed(&self, id: &str) -> Value {
        self.admin.get(&format!("/feeds/{}", encoded(id)))
    }

    /// Adds feeds that are never scanned by themselves, and that fail if they are.
    fn add_idle(&self, count: usize) {
        let rows: String =
            (0..count).map(|n| format!("idle-{n:03},{}\n", self.server.url("/nothing"))).collect();
        self.site.write("feeds.csv", format!("id,url\n{rows}"));
        self.site.run(&["feeds", "import", "feeds.csv", "--every", "never"]).exits(0);
    }
}

/// Every test also shows that no feed's text became markup, and that the page threw nothing and asked no other server.
impl Drop for Console {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        assert_eq!(self.browser.eval("document.querySelectorAll('body :not(.brand) > img, b').length"), 0);
        assert_eq!(self.browser.faults(), [] as [&Value; 0]);
        let own = format!("http://{}/", self.admin.address);
        // Chromium draws the icon of a date input from a `data:` URL.
        let is_local = |url: &str| url == "about:blank" || url.starts_with("data:image/svg+xml");
        let is_outside = |url: &&String| !url.trim_start_matches("blob:").starts_with(&own) && !is_local(url);
        assert_eq!(self.browser.requests().iter().find(is_outside), None);
    }
}
