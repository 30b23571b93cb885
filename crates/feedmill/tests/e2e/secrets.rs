//! A secret that is given as `${NAME}` stays out of the database.

use feedmill_testkit::{Redis, Reply, Server};
use serde_json::json;

use crate::app::{self, STREAM};
use crate::harness::{POSTGRES, Ran, Site, eventually, feed_table, fetch_table, prices, sink_table};
use crate::stack::Stack;

const VARIABLES: [(&str, &str); 3] = [
    ("URL_TOKEN", "first-hidden-value"),
    ("PASSWORD", "second-hidden-value"),
    ("API_KEY", "third-hidden-value"),
];

fn tables(database: &str, server: &Server, redis: &Redis) -> String {
    format!("database = '{database}'\n{}{}", fetch_table(server), sink_table(redis))
}

fn feeds(server: &Server) -> String {
    let login = "username = 'shop'\npassword = '${PASSWORD}'\nevery = '300ms'";
    let defaults = "[defaults]\nheaders = { X-Key = 'Key ${API_KEY}' }\n";
    defaults.to_owned() + &feed_table("a", &server.url("/f?token=${URL_TOKEN}"), login)
}

#[test]
fn the_server_gets_the_values_and_the_database_only_the_references() {
    let (site, server, redis, database) =
        (Site::new(), Server::http(), Redis::start(), POSTGRES.create_database());
    site.config(tables(&database, &server, &redis) + &feeds(&server));
    server.reply("/f", Reply::redirect(301, "/moved?token=first-hidden-value"));
    server.put("/moved", prices(2, "1"));
    for _ in 0..4 {
        Ran::of(site.command(&["run", "--burst"]).envs(VARIABLES)).exits(0);
    }
    let request = &server.requests()[0];
    assert_eq!(request.target, "/f?token=first-hidden-value");
    assert_eq!(request.header("x-key"), Some("Key third-hidden-value"));
    assert_eq!(request.header("authorization"), Some("Basic c2hvcDpzZWNvbmQtaGlkZGVuLXZhbHVl"));
    assert_eq!(server.requests_to("/f").len(), 3, "the move is adopted");
    let dump = POSTGRES.dump(&database);
    assert!(!dump.contains("hidden-value") && dump.contains("${PASSWORD}"), "{dump}");

    // A new value takes effect with no change to the records.
    Ran::of(site.command(&["run", "--burst"]).envs(VARIABLES).env("API_KEY", "rotated")).exits(0);
    assert_eq!(server.requests().last().unwrap().header("x-key"), Some("Key rotated"));
    assert_eq!(app::changes(&redis.stream(STREAM), "a").count(), 2);
}

#[test]
fn a_node_without_the_variables_leaves_the_feed_to_one_that_has_them() {
    let (with, without) = (Site::new(), Site::new());
    let (server, redis, database) = (Server::http(), Redis::start(), POSTGRES.create_database());
    server.put("/f", prices(2, "1"));
    with.config(tables(&database, &server, &redis) + &feeds(&server));
    let mut command = with.command(&["run"]);
    command.envs(VARIABLES);
    let first = with.spawn(command);
    first.wait_for_log("started");

    let mut command = without.command(&["run", "--db", &database, "--redis", &redis.url()]);
    command.env("FEEDMILL_FETCH_ALLOW_NETWORKS", "127.0.0.0/8,::1");
    let second = without.spawn(command);
    second.wait_for_log("started");
    for price in ["2", "3", "4", "5"] {
        server.put("/f", prices(2, price));
        eventually("the price arrives", || {
            app::rebuild(&redis.stream(STREAM), "a").get("0").is_some_and(|it| it["price"] == price)
        });
    }
    assert!(server.requests().iter().all(|request| request.target == "/f?token=first-hidden-value"));
    assert!(app::of_type(&redis.stream(STREAM), "scan.failed").is_empty());
    let refused = without.run(&["scan", "a", "--dry-run", "--db", &database]).fails("bad_config");
    assert!(refused.stderr.contains("is not set"), "{refused:?}");
}

#[test]
fn a_command_cannot_refer_to_a_variable() {
    let (site, server, redis) = (Site::new(), Server::http(), Redis::start());
    site.config(tables("state.db", &server, &redis));
    server.put("/f", prices(1, "1"));
    let mut command = site.command(&["run"]);
    command.envs(VARIABLES);
    let _daemon = site.spawn(command);
    let feed = json!({"id": "stored", "url": server.url("/f"), "headers": {"X-Key": {"with_variables": "${API_KEY}"}}});
    app::send(&redis, json!({"op": "put", "feed": feed, "request": 1}));
    app::expect(&redis, json!({"type": "command.rejected", "request": 1}));
    assert!(server.requests().is_empty());
}

#[test]
fn a_command_cannot_send_a_variable_of_a_former_config_feed_elsewhere() {
    let stack = Stack::new();
    stack.serve("a", prices(2, "1"));
    stack.config(&feed_table("a", &stack.url("a"), "username = 'shop'\npassword = '${PASSWORD}'"));
    Ran::of(stack.site.command(&["run", "--burst"]).envs(VARIABLES)).exits(0);
    stack.config("");
    let mut command = stack.site.command(&["run"]);
    command.envs(VARIABLES);
    let _daemon = stack.site.spawn(command);
    let refused =
        stack.ask(json!({"op": "patch", "feed": "a", "set": {"url": stack.url("b")}}), "command.rejected");
    assert!(refused.to_string().contains("an environment variable"), "{refused}");
}

#[test]
fn a_feed_is_found_by_its_address_after_a_variable_in_it_has_changed() {
    let stack = Stack::new();
    stack.serve("a", prices(2, "1"));
    stack.config(&feed_table("a", &stack.url("a?token=${URL_TOKEN}"), ""));
    Ran::of(stack.site.command(&["run", "--burst"]).envs(VARIABLES)).exits(0);
    let mut command = stack.site.command(&["run"]);
    command.env("URL_TOKEN", "rotated");
    let _daemon = stack.site.spawn(command);
    assert_eq!(
        stack.ask(json!({"op": "scan", "url": stack.url("a?token=rotated")}), "scan.finished")["feed"],
        "a"
    );
}

#[test]
fn nothing_that_is_stored_depends_on_the_value_of_a_password() {
    let (site, server) = (Site::new(), Server::http());
    server.put("/f", prices(2, "1"));
    site.config(format!("database = 'state.db'\n{}{}", fetch_table(&server), feeds(&server)));
    let fingerprint_with = |password: &str| {
        Ran::of(site.command(&["scan", "a"]).envs(VARIABLES).env("PASSWORD", password)).exits(0);
        site.with_store(async |store| {
            store.feeds().find("a").await.unwrap().unwrap().feed.state.cache.unwrap().fingerprint
        })
    };
    assert_eq!(fingerprint_with("one guess"), fingerprint_with("another"));
}
