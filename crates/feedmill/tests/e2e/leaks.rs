//! A secret in every setting that can hold one, and servers that repeat all that they are sent.

use feedmill_testkit::{Ftp, Received, Reply, Server, Sftp};
use serde_json::json;

use crate::harness::{feed_table, prices};
use crate::stack::Stack;
use crate::traces::Collector;
use crate::web::Admin;

/// Every secret has this word in it. None looks like a token, so only its setting can give it away.
const PLANTED: &str = "planted";
/// The word as basic authentication encodes it, at each of its three alignments.
const ENCODED: [&str; 3] = ["cGxhbnRl", "sYW50ZW", "bGFudGVk"];

const VARIABLES: [&str; 15] = [
    "PATH_KEY",
    "QUERY",
    "LOGIN",
    "MORE",
    "HEADER",
    "ACCEPT",
    "USERNAME",
    "PASSWORD",
    "BODY",
    "INNER",
    "TOKEN_URL",
    "CLIENT_ID",
    "CLIENT_SECRET",
    "SCOPE",
    "PROXY",
];

fn value(variable: &str) -> String {
    format!("{PLANTED}-{}", variable.to_lowercase().replace('_', "-"))
}

/// Each part of a request in which a secret may be.
fn parts(request: &Received) -> Vec<String> {
    let headers =
        ["authorization", "proxy-authorization", "x-key", "accept"].map(|name| request.header(name));
    let body = request.posted.clone().unwrap_or_default();
    let parts = headers.into_iter().flatten().map(str::to_owned).chain([request.target.clone(), body]);
    parts.filter(|part| [PLANTED].iter().chain(&ENCODED).any(|word| part.contains(word))).collect()
}

/// Answers each request with the next of its parts, in the next of the forms in which servers report errors.
fn echo(server: &Server, path: &str) {
    let turn = std::sync::atomic::AtomicUsize::new(0);
    server.handle(path, move |request| {
        let (parts, turn) = (parts(request), turn.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        let part = &parts[turn / 4 % parts.len()];
        match turn % 4 {
            0 => Reply::ok(json!({"errors": [{"message": format!("bad: {part}")}]}).to_string()),
            1 => Reply::ok(format!("<html><head><title>{part}</title></head><body>no</body></html>")),
            2 => Reply::status(401).body(part.clone()),
            _ => Reply::redirect(302, &format!("/nothing{}", request.target)),
        }
    });
}

fn feeds(stack: &Stack, other: &Server, ftp: &Ftp, sftp: &Sftp) -> String {
    let url = |path: &str| stack.url(&format!("{path}/${{PATH_KEY}}/f?k=${{QUERY}}"));
    let login = "username = '${USERNAME}'\npassword = '${PASSWORD}'\n";
    let headers = "headers = { X-Key = 'Key ${HEADER}', Accept = '${ACCEPT}' }\n";
    let body = "body = { k = '${BODY}', filter = [{ text = 'has ${INNER} in it' }] }\n";
    let oauth2 = format!(
        "oauth2 = {{ token_url = '{}', client_id = '${{CLIENT_ID}}', client_secret = '${{CLIENT_SECRET}}', scope = '${{SCOPE}}' }}",
        stack.url("token/${TOKEN_URL}")
    );
    let proxy = format!("proxy = 'http://proxy:${{PROXY}}@127.0.0.1:{}'", stack.server.port());
    let more = format!("more_urls = ['{}']", stack.url("echo/${PATH_KEY}/f?m=${MORE}"));
    [
        feed_table("get", &url("echo"), &format!("{login}{headers}")),
        feed_table("post", &url("echo"), body),
        feed_table("login", &url("echo").replace("://", "://ann:${LOGIN}@"), ""),
        feed_table("more", &stack.url("good"), &more),
        feed_table("oauth2", &stack.url("bearer"), &oauth2),
        feed_table("proxy", &stack.url("proxied"), &proxy),
        feed_table("away", &url("away"), &format!("{login}{headers}{body}")),
        feed_table("podcast", &url("podcast"), ""),
        feed_table("partial", &url("partial"), ""),
        feed_table("ftp", &ftp.url("/${PATH_KEY}/f.csv"), login),
        feed_table("sftp", &sftp.url("/${PATH_KEY}/f.csv"), &format!("{login}ssh_key = '${{SSH_KEY}}'")),
        feed_table(
            "elsewhere",
            &url("podcast"),
            &format!("{login}{headers}more_urls = ['{}']", other.url("/f")),
        ),
    ]
    .concat()
}

fn serve(stack: &Stack, other: &Server) {
    let (server, path) = (&stack.server, |name: &str| format!("/{name}/{}/f", value("PATH_KEY")));
    for path in [path("echo"), "/bearer".to_owned(), "/proxied".to_owned(), stack.url("proxied")] {
        echo(server, &path);
    }
    stack.serve("good", prices(2, "1"));
    other.put("/f", prices(2, "1"));
    server.put(
        &format!("/token/{}", value("TOKEN_URL")),
        json!({"access_token": value("ACCESS_TOKEN")}).to_string(),
    );
    server.reply(&path("away"), Reply::redirect(307, &other.url("/f")));
    let base = server.url("");
    server.handle(&path("podcast"), move |request| {
        let own = format!("{base}{}", request.target);
        Reply::ok(format!(
            "<rss xmlns:atom='http://www.w3.org/2005/Atom' xmlns:itunes='http://www.itunes.com/dtds/podcast-1.0.dtd'>\
             <channel><title>A show</title><atom:link rel='self' href='{own}'/>\
             <itunes:new-feed-url>{own}&amp;new</itunes:new-feed-url><item><guid>1</guid><title>One</title></item></channel></rss>"
        ))
    });
    server.handle(&path("partial"), |request| {
        let next = format!("https://elsewhere.example{}", request.target);
        Reply::ok(json!({"total": 9, "next": next, "products": [{"id": 1}, {"id": 2}]}).to_string())
    });
}

#[test]
fn no_secret_reaches_the_database_a_log_a_message_a_trace_an_answer_or_another_origin() {
    let (stack, other, collector) = (Stack::new(), Server::http(), Collector::start());
    let (ftp, sftp) = (Ftp::start("ftp", ""), Sftp::start());
    serve(&stack, &other);
    let tables = format!("[log]\nlevel = 'debug'\n[trace]\nendpoint = '{}'\n", collector.url());
    stack.config(&(tables + &feeds(&stack, &other, &ftp, &sftp)));
    let ssh_key = sftp.user_key("ed25519");
    let command = |args: &[&str]| {
        let mut command = stack.site.command(args);
        command.envs(VARIABLES.map(|name| (name, value(name)))).env("SSH_KEY", &ssh_key);
        command
    };
    let mut admin = Admin::start_as(&stack.site, command(&["run"]));

    let mut seen = Vec::new();
    for feed in admin.get("/feeds")["feeds"].as_array().unwrap() {
        let id = feed["id"].as_str().unwrap();
        // Enough scans for each of a request's parts to come back in each form.
        for _ in 0..if id.ends_with("ftp") { 1 } else { 16 } {
            admin.scan(id);
            admin.wait_for(id, "/pending", 0);
        }
        for route in ["", "/settings", "/problems", "/history", "/changes"] {
            seen.push((format!("{id}{route}"), admin.get(&format!("/feeds/{id}{route}")).to_string()));
        }
        seen.push((format!("{id}/inspect"), admin.call("POST", &format!("/feeds/{id}/inspect"), "").body));
        for args in
            [&["inspect", id, "-o", "text"][..], &["feeds", "show", id], &["status", id, "-o", "text"]]
        {
            seen.push((args.join(" "), format!("{:?}", crate::harness::Ran::of(&mut command(args)))));
        }
    }
    for route in ["/status", "/settings", "/failures", "/feeds", "/audit"] {
        seen.push((route.to_owned(), admin.get(route).to_string()));
    }
    stack.settle();
    let database =
        |name: &str| String::from_utf8_lossy(&std::fs::read(stack.site.path(name)).unwrap()).into_owned();
    seen.push(("the database's log".to_owned(), database("state.db-wal")));
    admin.daemon.stop();
    collector.scan();
    let messages = json!(stack.messages()).to_string();
    assert!(
        messages.contains("/podcast/${PATH_KEY}/f?k=${QUERY}&new") && messages.contains("bad: ${ACCEPT}"),
        "{messages}"
    );
    assert!(!other.requests().is_empty());
    seen.extend([
        ("the database".to_owned(), database("state.db")),
        ("the log".to_owned(), admin.daemon.log()),
        ("the messages".to_owned(), messages),
        ("the traces".to_owned(), json!(collector.lines()).to_string()),
        (
            "another origin".to_owned(),
            format!("{:?}", other.requests().iter().map(parts).collect::<Vec<_>>()),
        ),
    ]);

    let sent = format!("{:?}", stack.server.requests().iter().map(parts).collect::<Vec<_>>());
    let in_basic = ["LOGIN", "USERNAME", "PASSWORD", "CLIENT_ID", "CLIENT_SECRET", "PROXY"];
    for name in VARIABLES.iter().filter(|name| !in_basic.contains(name)).chain(&["ACCESS_TOKEN"]) {
        assert!(sent.contains(&value(name)), "{name} was never sent");
    }
    let mut leaks = Vec::new();
    for word in [PLANTED, ssh_key.lines().nth(2).unwrap()].iter().chain(&ENCODED) {
        for (place, text) in &seen {
            let around = |at: usize| &text[text.floor_char_boundary(at.saturating_sub(80))..at + word.len()];
            leaks.extend(text.find(word).map(|at| format!("{place}: {}", around(at))));
        }
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
}
