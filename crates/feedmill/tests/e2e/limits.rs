//! A feed that is huge or costly stays within its limits, and costs only itself.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Ran, Site};

/// Twice `scan.memory`, since its default is half of a container.
const DATA_CAP: u64 = 128 << 20;

fn site() -> Site {
    let site = Site::new();
    site.config("[scan]\nmemory = '64MiB'\nthreads = 2\n");
    site
}

/// Runs a command that dies if it allocates more than the cap.
fn capped(site: &Site, args: &[&str]) -> Ran {
    let inner = site.command(args);
    let mut command = Command::new("prlimit");
    command.arg(format!("--data={DATA_CAP}")).arg(inner.get_program()).args(inner.get_args());
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ran::of(command.current_dir(site.path("")))
}

#[test]
fn a_small_file_that_expands_to_more_than_the_cap_stays_within_it() {
    let product = |id| json!({"id": id, "text": "x".repeat(8700), "sizes": Vec::from_iter(0..1700)});
    let site = site();
    site.write("shop.json", Value::from_iter((0..12).map(product)).to_string());
    let run = |args: &[&str]| capped(&site, &[args, &["--expand", "sizes"]].concat()).exits(0).lines();
    run(&["scan", "shop.json", "--id", "shop", "--baseline"]);
    assert_eq!(site.status("shop")["records"], 20_400);
    assert_eq!(run(&["inspect", "shop.json"])[0]["stats"]["records"], 20_400);
    assert!(run(&["diff", "shop.json", "shop.json"]).is_empty());
}

#[test]
fn too_many_patterns_are_refused_and_those_that_fit_stay_within_the_cap() {
    let site = site();
    site.write("shop.csv", "id,title\n1,n7abcdefgh\n2,cup\n");
    let scan = |count: usize| {
        let tests: Vec<_> = (0..count).map(|it| format!("{{title={{matches='n{it}\\w{{8}}'}}}}")).collect();
        let feed = format!("[[feeds]]\nid = 'shop'\nurl = 'shop.csv'\nwhere = [{}]", tests.join(","));
        site.config(format!("[scan]\nmemory = '64MiB'\nthreads = 2\n{feed}"));
        capped(&site, &["scan", "shop"])
    };
    let refusal = scan(1000).fails("bad_setting").stderr;
    assert!(refusal.contains("regular expressions take more than 16MiB"), "{refusal}");
    scan(30).exits(0);
    assert_eq!(Vec::from_iter(site.export("shop").into_keys()), ["1"]);
}
