//! The exact text of the help and of the errors that users meet. `UPDATE_EXPECT=1 scripts/test snapshots` rewrites it.

use expect_test::expect_file;
use feedmill_testkit::{Reply, Server};

use crate::harness::Site;

/// A command as it was typed, its output, and its exit code.
fn transcript(site: &Site, line: &str) -> String {
    let ran = site.run(&line.split(' ').collect::<Vec<_>>());
    format!("$ feedmill {line}\n{}{}[exit {}]\n\n", ran.stdout, ran.stderr, ran.code.unwrap())
}

/// The subcommands that a help text lists.
fn subcommands(help: &str) -> Vec<String> {
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .map(String::from)
        .collect()
}

#[test]
fn the_help_of_every_command() {
    let (site, mut all, mut lines) = (Site::new(), String::new(), vec!["--help".to_owned()]);
    while let Some(line) = lines.pop() {
        let help = transcript(&site, &line);
        lines.extend(
            subcommands(&help).iter().rev().map(|name| line.replace("--help", &format!("{name} --help"))),
        );
        all += &help;
    }
    expect_file!["snapshots/help.txt"].assert_eq(&all);
}

#[test]
fn each_error_has_a_code_a_cause_a_place_and_a_hint() {
    let (site, server) = (Site::new(), Server::http());
    server.reply("/404", Reply::status(404));
    server.reply("/410", Reply::status(410));
    server.reply("/429", Reply::status(429));
    server.reply("/304", Reply::status(304));
    server.reply("/loop", Reply::redirect(302, "/loop"));
    server.reply("/cut", Reply::ok("id\n1\n2\n").cut_after(5));
    for (name, text) in [
        ("good.csv", "id,sku\n1,a\n"),
        ("empty.csv", ""),
        ("page.html", "<!DOCTYPE html><html><body>Sign in</body></html>"),
        ("cut.xml", "<items><item><id>1</id></item><item><id>2"),
        ("broken.xml", "<items><item><id>1</di></item><item><id>2</id></item></items>"),
        ("keyless.csv", "colour,size\nred,1\nred,1\n"),
        ("deep.json", r#"[{"id":1,"a":{"b":{"c":{"d":1}}}}]"#),
        ("syntax.toml", "every = 1h\n"),
        (
            "wrong.toml",
            "[sink]\nbach = 1\n[admin]\ntoken = 123456\n[[feeds]]\nid = 'a'\nurl = 'gopher://a.example'\n",
        ),
        ("listed.toml", "[[feeds]]\nid = 'listed'\nurl = 'good.csv'\n"),
    ] {
        site.write(name, text);
    }
    site.ok(&["scan", "good.csv", "--id", "shop"]);
    let lines = [
        "scan",
        "scan missing.csv",
        "scan empty.csv",
        "scan page.html",
        "scan cut.xml",
        "scan broken.xml",
        "scan keyless.csv",
        "scan good.csv --max-size 3",
        "scan deep.json --max-depth 2",
        "scan good.csv --every soon --max-removed 120%",
        "scan good.csv --id shop --key sku",
        "scan SERVER/404?key=SECRET",
        "scan SERVER/410",
        "scan SERVER/429",
        "scan SERVER/304",
        "scan SERVER/loop",
        "scan SERVER/cut",
        "diff - -",
        "diff good.csv cut.xml",
        "status nobody",
        "feeds import empty.csv",
        "feeds add listed good.csv --config listed.toml",
        "check --config none.toml",
        "check --config syntax.toml",
        "check --config wrong.toml",
        "check --db mysql://db.example",
        "recover",
        "health",
    ];
    let (url, folder) = (server.url(""), site.path("").canonicalize().unwrap());
    let all: String = lines.iter().map(|line| transcript(&site, &line.replace("SERVER", &url))).collect();
    expect_file!["snapshots/errors.txt"]
        .assert_eq(&all.replace(&url, "SERVER").replace(folder.to_str().unwrap(), "HOME"));
}
