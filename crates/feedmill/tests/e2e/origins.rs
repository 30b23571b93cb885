//! A credential goes only to the origin or the hosts that it was given for.

use feedmill_testkit::Server;
use serde_json::json;

use crate::harness::{Ran, Site, fetch_table, prices};
use crate::stack::Stack;
use crate::web::Admin;

fn shop() -> Server {
    let server = Server::http();
    server.put("/f", prices(2, "1"));
    server
}

/// The URL of the shop's feed under one of this machine's two names.
fn at(host: &str, server: &Server) -> String {
    format!("http://{host}:{}/f", server.port())
}

fn last_header(server: &Server, name: &str) -> Option<String> {
    server.requests().last().unwrap().header(name).map(str::to_owned)
}

#[test]
fn a_command_inherits_credentials_only_for_the_listed_hosts() {
    let (stack, server) = (Stack::new(), shop());
    stack.config(
        "[profiles.p]\nusername = 'u'\npassword = 'hunter2'\nheaders = { Accept = 'text/csv', X-Key = 'k' }\n\
         credential_hosts = ['localhost']",
    );
    let _daemon = stack.site.daemon();
    for (host, inherits) in [("127.0.0.1", false), ("localhost", true)] {
        let url = at(host, &server);
        let feed = json!({"id": host, "url": url, "profile": "p"});
        let ways: [&dyn Fn(); 5] = [
            &|| drop(stack.ask(json!({"op": "inspect", "feed": feed}), "feed.inspected")),
            &|| {
                stack.send(json!({"op": "put", "feed": feed}));
                stack.scan(host);
            },
            &|| drop(stack.site.ok(&["inspect", &url, "--profile", "p"])),
            &|| drop(stack.site.ok(&["scan", &url, "--profile", "p"])),
            &|| drop(stack.site.ok(&["diff", &url, &url, "--profile", "p"])),
        ];
        for way in ways {
            let earlier = server.requests().len();
            way();
            assert!(server.requests().len() > earlier);
            assert_eq!(last_header(&server, "accept").as_deref(), Some("text/csv"));
            assert_eq!(
                ["authorization", "x-key"].map(|name| last_header(&server, name).is_some()),
                [inherits; 2]
            );
        }
    }
    let granting =
        json!({"id": "a", "url": at("127.0.0.1", &server), "profile": "p", "credential_hosts": "*"});
    stack.ask(json!({"op": "put", "feed": granting}), "command.rejected");
}

#[test]
fn stored_feeds_do_not_lose_their_credentials_unasked() {
    let (site, server) = (Site::new(), shop());
    let config = |hosts: &str| {
        site.config(format!(
            "database = 'state.db'\n{}[defaults]\nheaders = {{ X-Key = 'k' }}\n{hosts}",
            fetch_table(&server)
        ));
    };
    config("credential_hosts = '*'");
    site.ok(&["feeds", "add", "a", &at("localhost", &server)]);
    // This is how a release from before `credential_hosts` has left the defaults.
    site.sql(r#"UPDATE meta SET defaults = '{"headers":{"X-Key":"k"}}', open_credentials = 1"#);
    for (hosts, line) in
        [("", r#"["localhost"]"#), ("credential_hosts = 'a.example'", r#"["a.example", "localhost"]"#)]
    {
        config(hosts);
        for command in [&["run"][..], &["check", "--connect"], &["scan", "a"]] {
            let refused = site.run(command).fails("bad_config");
            assert!(
                refused.stderr.contains(&format!("`credential_hosts = {line}` under [defaults]")),
                "{refused:?}"
            );
        }
    }
    let without_file =
        Ran::of(site.command(&["scan", "a", "--db", "state.db"]).env_remove("FEEDMILL_CONFIG"));
    without_file.fails("bad_config");
    assert!(server.requests().is_empty());

    config("credential_hosts = 'localhost'");
    site.ok(&["feeds", "add", "b", &at("127.0.0.1", &server), "--every", "never"]);
    site.ok(&["scan", "a"]);
    assert!(last_header(&server, "x-key").is_some());
    config("credential_hosts = ['a.example', '!*']");
    site.ok(&["scan", "a"]);
    assert_eq!(last_header(&server, "x-key"), None);
}

#[test]
fn a_scan_does_not_lose_the_credentials_of_its_variables_unasked() {
    let (site, server) = (Site::new(), shop());
    let scan = |hosts: &str| {
        let variables =
            [("FEEDMILL_DEFAULTS_PASSWORD", "hunter2"), ("FEEDMILL_DEFAULTS_CREDENTIAL_HOSTS", hosts)];
        Ran::of(site.command(&["scan", &at("localhost", &server)]).envs(variables))
    };
    scan("localhost").exits(0);
    assert!(last_header(&server, "authorization").is_some());
    assert!(scan("").fails("bad_config").stderr.contains("FEEDMILL_DEFAULTS_CREDENTIAL_HOSTS=localhost"));
}

#[test]
fn neither_a_patch_nor_an_inspection_takes_a_stored_secret_to_another_origin() {
    let (stack, other) = (Stack::new(), shop());
    stack.serve("a", prices(2, "1"));
    let admin = Admin::start(&stack.site);
    let oauth2 = json!({"token_url": stack.url("token"), "client_id": "i", "client_secret": "s"});
    let feed = json!({"url": stack.url("a"), "username": "u", "password": "p", "headers": {"X-Key": "k"}});
    admin.call("PUT", "/feeds/a", &feed.to_string()).is(200);
    admin.call("PUT", "/feeds/o", &json!({"url": stack.url("a"), "oauth2": oauth2}).to_string()).is(200);

    let url = other.url("/f");
    for (id, patch) in
        [("a", json!({"url": url})), ("o", json!({"url": url})), ("o", json!({"oauth2": {"token_url": url}}))]
    {
        admin.call("POST", &format!("/feeds/{id}/inspect"), &patch.to_string()).fails(403, "not_allowed");
        admin.call("PATCH", &format!("/feeds/{id}"), &patch.to_string()).fails(403, "not_allowed");
        stack.ask(json!({"op": "patch", "feed": id, "set": patch}), "command.rejected");
    }
    stack
        .ask(json!({"op": "inspect", "feed": {"id": "o", "oauth2": {"token_url": url}}}), "command.rejected");
    for command in [
        &["feeds", "set", "a", "--url", &url][..],
        &["inspect", "a", "--url", &url],
        &["inspect", &url, "--id", "a"],
        &["scan", "a", "--dry-run", "--url", &url, "--password", "new"],
    ] {
        stack.site.run(command).fails("not_allowed");
    }
    assert!(other.requests().is_empty());

    let patch = json!({"url": url, "username": null, "password": null, "headers": {"X-Key": "new"}});
    admin.call("PATCH", "/feeds/a", &patch.to_string()).is(200);
    stack.scan("a");
    assert_eq!(
        (last_header(&other, "x-key").as_deref(), last_header(&other, "authorization")),
        (Some("new"), None)
    );
}
