//! Follows the examples of one page in order, beside a daemon that has a shop and a show.

use std::fs::{self, File};

use feedmill_model::Time;
use serde_json::{Value, json};

use super::pages::{Block, Page};
use super::{Example, with_secrets};
use crate::app::of_type;
use crate::harness::{Ran, Site, eventually, text};
use crate::shop::{CATALOGUE, Shop};
use crate::stack::Stack;
use crate::workers::root;

/// Commands that are not Feedmill's, and need root, a container engine, a build or a worker.
const NOT_RUN: &[&str] = &[
    "buildah",
    "cargo install",
    "docker build",
    "docker run",
    "just",
    "pg_dump",
    "PYTHONPATH=docs/examples/python rq",
    "sqlite3",
    "sudo apt",
    "sudo cat",
    "sudo chown",
    "sudo systemctl",
    "sudo tar",
    "sudo useradd",
    "sudo -u feedmill sqlite3",
    "sudoedit",
];

/// Ways to call the program as another user. The test calls it as its own.
const WRAPPERS: &[&str] = &["sudo -u feedmill ", "docker exec -t feedmill "];

/// The shop after its move. It has new ids, and a second field that can be the key.
const MOVED: &str = r#"{"products":[
    {"id":"901","sku":"N1","title":"Oak stool","price":"49","gtin":"4006381330015"},
    {"id":"902","sku":"N2","title":"Café table","price":"120","gtin":"4006381330022"}]}"#;

const SHOW: &str =
    "<rss><channel><title>Show</title><item><guid>1</guid><title>One</title></item></channel></rss>";

pub struct Reader {
    shop: Shop,
    /// The page's example values, and what stands for them here.
    examples: Vec<(&'static str, String)>,
    /// What `$TOKEN` is: the last token that the page made, or else an admin's.
    token: String,
}

impl Reader {
    pub fn follow(page: &Page) {
        let mut reader = Reader::arrive(page);
        for block in &page.blocks {
            eprintln!("following {}", block.place);
            reader.read(block);
            assert_eq!(reader.shop.admin.get("/failures")["groups"], json!([]), "{}", block.place);
        }
    }

    fn arrive(page: &Page) -> Reader {
        let stack = Stack::new();
        let profiles = page.blocks_in("toml").filter_map(|block| block.text.split_once("[profiles."));
        stack.config(&String::from_iter(profiles.map(|(_, rest)| format!("[profiles.{rest}"))));
        // The examples count on the daemon's own schedule.
        let config = fs::read_to_string(stack.site.path("feedmill.toml")).unwrap();
        stack.site.config(with_secrets(&config.replace("every = 'never'", "")));

        let shop = Shop::on(stack);
        for (path, body) in
            [("feed.csv", CATALOGUE), ("feed.xml", CATALOGUE), ("products.json", MOVED), ("show.xml", SHOW)]
        {
            shop.serve(path, body);
        }
        let outline = format!(r#"<outline type="rss" xmlUrl="{}"/>"#, shop.url("show.xml"));
        shop.site.write("subscriptions.opml", format!("<opml><body>{outline}</body></opml>"));
        shop.site.write("products.csv", CATALOGUE);
        let catalogue = json!({"id": "shop-42", "url": shop.url("feed.csv"), "shape": "product"});
        for feed in [catalogue, json!({"id": "show-7", "url": shop.url("show.xml")})] {
            shop.ask(json!({"op": "put", "feed": feed}), "scan.finished");
        }

        let api = format!("http://{}/api/v1", shop.admin.address);
        let examples = vec![
            ("https://shop.example/", shop.url("")),
            ("https://new.example/", shop.url("")),
            ("https://show.example/feed.xml", shop.url("show.xml")),
            ("https://feeds.example/api/v1", api.clone()),
            ("$api", api),
            ("$USER", "reader".to_owned()),
            ("/etc/feedmill/feedmill.toml", "feedmill.toml".to_owned()),
            ("2027-01-01", "2020-01-01".to_owned()),
            ("2027-02-01T00:00:00Z", "2099-02-01T00:00:00Z".to_owned()),
        ];
        Reader { token: shop.admin.token.clone(), shop, examples }
    }

    fn read(&mut self, block: &Block) {
        match block.language.as_str() {
            "sh" => commands(&block.text).iter().for_each(|line| self.run(line)),
            "redis" => self.redis(&Vec::from_iter(block.text.split_whitespace())),
            "json" => self.read_json(block),
            // A page shows a supplement's file before the command that adds it.
            "csv" => ["stock.csv", "sale.csv"].iter().for_each(|path| {
                if self.shop.downloads(path) == 0 {
                    self.shop.serve(path, block.text.as_str());
                }
            }),
            _ => {}
        }
    }

    fn read_json(&self, block: &Block) {
        match Example::of(block) {
            Example::Command(command) => {
                self.redis(&["RPUSH", "feedmill:commands", &self.localise(&command.to_string())]);
            }
            Example::FieldChange(shown) => {
                let printed = self.shop.site.ok(&["changes", "--since", "2020-01-01"]);
                let names = |line: &Value| Vec::from_iter(line.as_object().unwrap().keys().cloned());
                assert_eq!(names(&shown), names(&printed[0]), "{}", block.place);
            }
            Example::Message(_) | Example::Product(_) => {}
        }
    }

    fn run(&mut self, line: &str) {
        let line = WRAPPERS
            .iter()
            .find_map(|wrapper| line.strip_prefix(wrapper).filter(|rest| rest.starts_with("feedmill ")))
            .unwrap_or(line);
        if is_not_run(line) {
            return;
        }
        let words = match line {
            // `Site::command` and `localise` stand for these.
            "export FEEDMILL_CONFIG=feedmill.toml" | "api=http://127.0.0.1:9464/api/v1" => return,
            line => shlex::split(&self.localise(line)).unwrap(),
        };
        let site = &self.shop.site;
        match Vec::from_iter(words.iter().map(String::as_str)).as_slice() {
            ["feedmill", args @ .., "&"] => {
                let mut daemon = site.spawn(site.command(args));
                daemon.wait_for_log("started");
                daemon.stop();
            }
            ["feedmill", args @ .., ">", file] => {
                Ran::of(site.command(args).stdout(File::create(site.path(file)).unwrap())).exits(0);
                assert_ne!(fs::metadata(site.path(file)).unwrap().len(), 0, "{line}");
            }
            ["feedmill", "tokens", "add", args @ ..] => {
                let made = site.ok(&[&["tokens", "add"], args].concat());
                self.token = text(&made[0]["token"]);
            }
            ["feedmill", args @ ..] => drop(site.run(args).exits(0)),
            ["redis-cli", args @ ..] => self.redis(args),
            ["curl", args @ ..] => self.curl(args),
            _ => panic!("no test runs `{line}`"),
        }
        self.wait_until_idle();
    }

    /// Replaces the example values. No address may then lead away from this machine.
    fn localise(&self, line: &str) -> String {
        let line = line.replace("2027-01-15T14:30:00Z", &Time::now().to_string());
        let line = self.examples.iter().fold(line, |line, (example, value)| line.replace(example, value));
        let is_local = |rest: &str| rest.starts_with("127.0.0.1:") || rest.starts_with("localhost:");
        assert!(line.split("://").skip(1).all(is_local), "no server of the test stands for `{line}`");
        line
    }

    fn redis(&self, command: &[&str]) {
        self.shop.redis.query::<()>(command);
        self.wait_until_idle();
        // Only those that `settle` causes have a `request`.
        let mut rejected = of_type(&self.shop.messages(), "command.rejected");
        rejected.retain(|message| message["request"].is_null());
        assert!(rejected.is_empty(), "{command:?}: {rejected:?}");
    }

    /// Makes the request that curl would.
    fn curl(&self, mut args: &[&str]) {
        let admin = &self.shop.admin;
        let mut method = "GET";
        let mut headers = Vec::new();
        let mut body = String::new();
        let mut path = "";
        while let [first, rest @ ..] = args {
            match (*first, rest) {
                ("-X", [name, ..]) => method = name,
                ("-H", [header, ..]) => headers.push(header.replace("$TOKEN", &self.token)),
                ("-d", [data, ..]) => {
                    method = if method == "GET" { "POST" } else { method };
                    body = (*data).to_owned();
                }
                ("-T", [file, ..]) => {
                    method = "PUT";
                    body = fs::read_to_string(self.shop.site.path(file)).unwrap();
                }
                (url, _) => path = url.strip_prefix(&format!("http://{}", admin.address)).unwrap(),
            }
            args = if first.starts_with('-') { &rest[1..] } else { rest };
        }
        let headers = Vec::from_iter(headers.iter().map(String::as_str));
        let answer = admin.send(&format!("{method} {path}"), &headers, &body);
        assert!([200, 202].contains(&answer.status), "{method} {path}: {answer:?}");
    }

    /// Waits for the work that a command has caused, as a person at a terminal would.
    fn wait_until_idle(&self) {
        self.shop.settle();
        let is_idle = |feed: &Value| {
            let is_due = feed["due_at"].as_str().is_some_and(|due| *due <= *Time::now().to_string());
            let route = format!("/feeds/{}", text(&feed["id"]).replace('/', "%2F"));
            let view = self.shop.admin.call("GET", &route, "");
            view.status == 404 || view.is(200)["pending"] == 0 && (feed["paused"] == true || !is_due)
        };
        eventually("no feed has work", || {
            self.shop.admin.get("/feeds")["feeds"].as_array().unwrap().iter().all(is_idle)
        });
    }
}

/// Follows a page whose commands need no daemon, in a home without a config.
pub fn follow_alone(page: &Page) {
    let site = Site::new();
    let run = |line: &str| {
        let args = line.strip_prefix("cargo feedmill ").unwrap_or_else(|| panic!("no test runs `{line}`"));
        assert!(!args.contains("://"), "no server of the test stands for `{line}`");
        let args = shlex::split(args).unwrap();
        let mut command = site.command(&["--output", "text"]);
        Ran::of(command.args(args).current_dir(root(""))).exits(0).stdout
    };
    for block in &page.blocks {
        match block.language.as_str() {
            "sh" => commands(&block.text).iter().filter(|it| !is_not_run(it)).for_each(|it| drop(run(it))),
            "console" => {
                let (line, shown) = block.text.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
                assert_eq!(run(line), shown, "{}", block.place);
            }
            _ => {}
        }
    }
}

/// Whether a block has anything for a `Reader` to do.
pub fn needs_daemon(block: &Block) -> bool {
    match block.language.as_str() {
        "sh" => commands(&block.text).iter().any(|it| !is_not_run(it) && !it.starts_with("cargo feedmill ")),
        "json" => matches!(Example::of(block), Example::Command(_) | Example::FieldChange(_)),
        language => language == "redis",
    }
}

/// A script of the repository is not run either, but it must exist.
fn is_not_run(line: &str) -> bool {
    if line.starts_with("scripts/") {
        assert!(root(line.split(' ').next().unwrap()).exists(), "there is no `{line}`");
        return true;
    }
    NOT_RUN.iter().any(|start| line.starts_with(&format!("{start} ")))
}

/// A shell block's commands, each on one line.
fn commands(script: &str) -> Vec<String> {
    script.replace("\\\n", " ").lines().filter(|line| !line.is_empty()).map(str::to_owned).collect()
}
