//! Holds the README and every page of docs/ against the program: their settings, commands, JSON and links.

mod pages;
mod reader;

use std::collections::BTreeSet;
use std::process::Command;
use std::{fs, thread};

use feedmill_model::SETTINGS;
use serde_json::Value;

use self::pages::{Block, Page, pages};
use self::reader::{Reader, follow_alone, needs_daemon};
use crate::harness::{Ran, Site};
use crate::messages::{assert_refuses, schema};
use crate::workers::root;

const MOST_WORDS: usize = 25_000;

/// The languages of the blocks that these tests run or check.
const CHECKED: &[&str] = &["console", "csv", "json", "redis", "sh", "toml"];
/// Diagrams, and input for other programs. `workers` runs the Ruby class.
const FOR_OTHERS: &[&str] = &["ruby", "sql", "text", "yaml"];

/// What a JSON block shows.
enum Example {
    Command(Value),
    Message(Value),
    Product(Value),
    /// A line of `feedmill changes`.
    FieldChange(Value),
}

impl Example {
    fn of(block: &Block) -> Example {
        let json: Value =
            serde_json::from_str(&block.text).unwrap_or_else(|error| panic!("{}: {error}", block.place));
        match ["type", "field", "op", "title"].into_iter().find(|name| json.get(name).is_some()) {
            Some("type") => Example::Message(json),
            Some("field") => Example::FieldChange(json),
            Some("op") => Example::Command(json),
            Some(_) => Example::Product(json),
            None => panic!("no test checks {}", block.place),
        }
    }
}

/// Writes a value in place of each `${NAME}`.
fn with_secrets(toml: &str) -> String {
    let mut pieces = toml.split("${");
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |toml, piece| toml + "secret" + piece.split_once('}').unwrap().1)
}

#[test]
fn it_stays_short() {
    let counted = pages().into_iter().filter(|page| page.name != "docs/architecture.md");
    let words: usize = counted.map(|page| page.text.split_whitespace().count()).sum();
    assert!(words <= MOST_WORDS, "the manual has {words} words: move internals to docs/architecture.md");
}

#[test]
fn every_block_names_a_known_language() {
    for block in pages().iter().flat_map(|page| &page.blocks) {
        let language = block.language.as_str();
        assert!(CHECKED.contains(&language) || FOR_OTHERS.contains(&language), "{}", block.place);
    }
}

#[test]
fn links_and_anchors_resolve() {
    let mut broken = Vec::new();
    for page in pages().into_iter().chain([Page::read("CHANGELOG.md")]) {
        for link in page.links() {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let file = page.resolve(file);
            let file = file.to_str().unwrap();
            let has_anchor = || anchor.is_empty() || Page::read(file).anchors().iter().any(|it| it == anchor);
            if !(root(file).exists() && has_anchor()) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let links = Page::read("README.md").links();
    for page in pages().iter().filter(|page| page.name != "README.md") {
        assert!(links.contains(&page.name), "{}", page.name);
    }
}

#[test]
fn the_settings_are_accepted() {
    let site = Site::new();
    Ran::of(Command::new("ssh-keygen").args(["-q", "-N", "", "-t", "ed25519", "-f"]).arg(site.path("key")))
        .exits(0);
    // Any secret may be any text, except that an `ssh_key` must be a key.
    let key = format!("ssh_key = {:?}", fs::read_to_string(site.path("key")).unwrap());
    for block in pages().iter().flat_map(|page| page.blocks_in("toml")) {
        // Settings that are shown without a table are those of one feed.
        let first = block.text.split([' ', '.']).next().unwrap();
        let is_of_feed = SETTINGS.iter().any(|setting| setting.name == first);
        let feed = if is_of_feed { "[[feeds]]\nid = 'a'\nurl = 'https://shop.example/'\n" } else { "" };
        // Routes need a job system.
        let is_of_sink = block.text.starts_with("[[routes]]");
        let sink = "[sink]\nkind = 'sidekiq'\nurl = 'redis://127.0.0.1'\njob = 'Job'\n";
        let sink = if is_of_sink { sink } else { "" };
        let shown = with_secrets(&block.text).replace(r#"ssh_key = "secret""#, &key);
        site.config(format!("{sink}{feed}{shown}"));
        // Without `--connect`, this asks no server.
        let ran = site.run(&["check"]);
        assert!(ran.code == Some(0) && !ran.stderr.contains("warning"), "{}: {}", block.place, ran.stderr);
    }
}

#[test]
fn the_json_follows_the_schemas() {
    let [mut commands, mut messages, mut products] = [const { Vec::new() }; 3];
    for block in pages().iter().flat_map(|page| page.blocks_in("json")) {
        match Example::of(block) {
            Example::Command(json) => commands.push(json),
            Example::Message(json) => messages.push(json),
            Example::Product(json) => products.push(json),
            Example::FieldChange(_) => {}
        }
    }
    for (name, examples) in [("command", commands), ("message", messages), ("product", products)] {
        assert!(!examples.is_empty(), "the manual shows no {name}");
        assert_refuses(&schema(name), &examples, 0);
    }
}

#[test]
fn commands_in_the_prose_have_arguments_that_exist() {
    let site = Site::new();
    let pages = pages();
    let spans = pages.iter().flat_map(Page::code_spans);
    for line in BTreeSet::from_iter(spans.filter_map(|span| span.strip_prefix("feedmill "))) {
        // The parser refuses a wrong word before it reaches `--help`, which then keeps the command from running.
        let words = shlex::split(&format!("{line} --help")).unwrap();
        let ran = site.run(&Vec::from_iter(words.iter().map(String::as_str)));
        assert_eq!(ran.code, Some(0), "`feedmill {line}`: {}", ran.stderr);
    }
}

#[test]
fn the_commands_work_in_the_order_shown() {
    // Each page has servers of its own, and mostly waits for them.
    thread::scope(|scope| {
        for page in pages() {
            let named = thread::Builder::new().name(page.name.clone());
            named.spawn_scoped(scope, move || follow(&page)).unwrap();
        }
    });
}

fn follow(page: &Page) {
    if page.blocks.iter().any(needs_daemon) {
        assert!(page.blocks_in("console").next().is_none(), "no test compares {}'s output", page.name);
        Reader::follow(page);
    } else {
        follow_alone(page);
    }
}
