//! Feeds of several files, and files on real FTP and SFTP servers.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

#[cfg(feature = "ftp")]
use feedmill_testkit::Ftp;
#[cfg(feature = "sftp")]
use feedmill_testkit::Sftp;
use feedmill_testkit::{Reply, Server};
use serde_json::json;

#[cfg(any(feature = "ftp", feature = "sftp"))]
use crate::harness::{Ran, eventually, prices};
use crate::harness::{Site, feed_table, fetch_table};

#[cfg(any(feature = "ftp", feature = "sftp"))]
const ALLOW: &str = "[fetch]\nallow_networks = ['127.0.0.0/8']\n";

/// Writes a file that was last changed this many hours ago.
fn put(path: impl AsRef<Path>, data: impl AsRef<[u8]>, hours: u64) {
    let mut file = File::create(path).unwrap();
    file.write_all(data.as_ref()).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
}

/// Files that differ in delimiter, encoding and column order, beside some that are no part of the feed.
const FILES: [(&str, &[u8], u64); 5] = [
    ("0-empty.csv", b"id,name\n", 9),
    ("a.csv", b"id,name\nA,Tea\n", 3),
    ("b c.CSV", b"name;id\r\nCaf\xe9 cr\xe8me;B\r\n", 5),
    (".c.csv", b"id,name\nC,Uploading\n", 0),
    ("readme.txt", b"Hello", 0),
];

fn fill(folder: &Path) {
    fs::create_dir_all(folder.join("old.csv")).unwrap();
    FILES.iter().for_each(|(name, data, hours)| put(folder.join(name), data, *hours));
}

/// Reads the folder at `url`, which is `folder`, in each way.
fn check_folder(config: &str, url: &str, login: &str, folder: &Path) {
    fill(folder);
    let site = Site::new();
    let feed = |id: &str, url: &str, more: &str| feed_table(id, url, &format!("{login}\n{more}"));
    let feeds = [
        feed("all", url, "files = '*.csv'"),
        feed("newest", url, "files = '*.csv'\nnewest = true"),
        feed("one", &format!("{url}/a.csv"), ""),
        feed("none", url, "files = '*.xml'"),
        feed("missing", &format!("{url}/missing.csv"), ""),
        feed("folder", url, ""),
    ];
    site.config(format!("{config}{}", feeds.concat()));
    assert_eq!(site.ok(&["scan", "all"]).len(), 2);
    assert_eq!(
        json!(site.export("all")),
        json!({"A": {"id": "A", "name": "Tea"}, "B": {"id": "B", "name": "Café crème"}})
    );
    for id in ["newest", "one"] {
        assert_eq!(site.ok(&["scan", id])[0]["key"], "A");
    }
    for id in ["all", "newest", "one"] {
        assert_eq!(site.run(&["scan", id]).exits(0).stdout, "");
        assert_eq!(
            site.status(id)["last"]["outcome"],
            if url.contains("://") { "not_modified" } else { "unchanged" }
        );
    }
    for id in ["none", "missing", "folder"] {
        site.run(&["scan", id]).fails("file");
    }
    put(folder.join("b c.CSV"), "id,name\nB,\"Cut", 1);
    assert!(site.run(&["scan", "all"]).fails("truncated").stderr.contains("b c.CSV"));
    put(folder.join("a.csv"), "id,name\nA,Tee\n", 0);
    assert_eq!(site.ok(&["scan", "one"])[0]["previous"], json!({"name": "Tea"}));
}

#[test]
fn a_local_folder_is_one_feed() {
    let site = Site::new();
    check_folder("", site.path("drop").to_str().unwrap(), "", &site.path("drop"));
}

#[cfg(feature = "ftp")]
#[test]
fn ftp_works_plain_and_with_both_kinds_of_tls() {
    // The last server knows no EPSV, and names an address for its data that it does not listen on.
    let old = "cmds_denied=EPSV\npasv_address=127.0.0.2\n";
    for (scheme, more) in [("ftp", ""), ("ftpes", ""), ("ftps", ""), ("ftp", old)] {
        let server = Ftp::start(scheme, more);
        check_folder(
            &format!("{ALLOW}ca_file = {:?}\n", server.ca_file()),
            &server.url("drop"),
            "",
            &server.folder().join("drop"),
        );
    }
}

#[cfg(feature = "sftp")]
#[test]
fn sftp_works_with_both_kinds_of_key() {
    let server = Sftp::start();
    let login = format!("ssh_key = {:?}", server.user_key("ed25519"));
    check_folder(ALLOW, &server.url("drop"), &login, &server.folder().join("drop"));
    fs::create_dir(server.folder().join("out")).unwrap();
    put(server.folder().join("out/stock-1.csv"), prices(3, "1"), 0);
    let origin = server.url("").replace("shop@", "").replace("~/", "");
    let ran = crate::paging::scan_documented(
        "wholesaler",
        &origin,
        ALLOW,
        &[("SHOP_KEY", &server.user_key("rsa"))],
    );
    assert_eq!(ran.exits(0).lines().len(), 3);
}

#[cfg(all(feature = "ftp", feature = "sftp"))]
#[test]
fn a_server_that_cannot_be_trusted_or_entered_is_refused() {
    let (plain, secure, site) = (Ftp::start("ftp", ""), Ftp::start("ftpes", ""), Site::new());
    let sftp = Sftp::start();
    let scan = |config: &str, url: &str, more: &str| {
        site.config(format!("{config}{}", feed_table("shop", url, more)));
        let ran = site.run(&["scan", "shop"]);
        assert!(!ran.stderr.contains("hush"), "{ran:?}");
        ran
    };
    let login = "username = 'shop'\npassword = 'hush-hush'";
    scan(ALLOW, &secure.url("a.csv"), "").fails("tls");
    scan(ALLOW, &plain.url("a.csv").replace("ftp:", "ftpes:"), "").fails("tls");
    for url in [plain.url("a.csv"), sftp.url("a.csv")] {
        scan(ALLOW, &url, login).fails("login");
        scan("", &url, login).fails("address_refused");
        scan("", &url.replace("127.0.0.1", "localhost"), login).fails("address_refused");
        scan(ALLOW, &format!("{url}%0D%0ADELE%20a.csv"), login).fails("bad_setting");
    }
    put(plain.folder().join("a\rDELE b.csv"), prices(3, "1"), 0);
    scan(ALLOW, &plain.url(""), "files = '*.csv'").fails("file");
}

#[cfg(feature = "sftp")]
#[test]
fn the_first_host_key_is_kept_and_another_is_refused() {
    let (mut server, site) = (Sftp::start(), Site::new());
    put(server.folder().join("a.csv"), prices(3, "1"), 0);
    let (url, key) = (server.url("a.csv"), server.user_key("ed25519"));
    let scan = |more: &str| {
        site.config(format!("{ALLOW}{}", feed_table("shop", &url, &format!("ssh_key = {key:?}\n{more}"))));
        site.run(&["scan", "shop"])
    };
    scan("").exits(0);
    // A server that gains a key of a preferred type is still the same.
    let added = server.set_host_key("ed25519");
    scan("").exits(0);
    let replaced = server.set_host_key("ecdsa");
    assert!(scan("").fails("host_key").stderr.contains(&format!("host_key = \"{added}\"")));
    scan(&format!("host_key = '{replaced}'")).exits(0);
    scan(&format!("host_key = 'SHA256:{}'", "A".repeat(43))).fails("host_key");
}

/// Starts a scan of a large file, lets `interfere` act once it is being downloaded, and expects it to fail.
#[cfg(any(feature = "ftp", feature = "sftp"))]
fn check_interference(config: &str, url: &str, login: &str, file: &Path, interfere: impl Fn()) {
    let site = Site::new();
    site.config(format!("{config}{}", feed_table("shop", url, login)));
    put(file, prices(30, "1"), 2);
    site.ok(&["scan", "shop"]);
    put(file, prices(30, "2"), 1);
    let large = File::options().write(true).open(file).unwrap();
    large.set_len(3 << 30).unwrap();
    large.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    let mut scan = site.spawn(site.command(&["scan", "shop"]));
    eventually("the download has begun", || {
        let open = fs::read_dir(format!("/proc/{}/fd", scan.pid())).unwrap().filter_map(|entry| entry.ok());
        open.filter_map(|entry| fs::metadata(entry.path()).ok()).any(|file| file.len() > 2 << 20)
    });
    interfere();
    assert_eq!(scan.exit_code(), Some(2));
    assert!(scan.log().contains("error: truncated") && scan.messages().is_empty(), "{}", scan.log());
    put(file, prices(30, "1"), 0);
    assert_eq!(Ran::of(&mut site.command(&["scan", "shop"])).exits(0).stdout, "");
}

#[cfg(feature = "ftp")]
#[test]
fn an_ftp_transfer_that_is_cut_or_whose_file_is_rewritten_changes_nothing() {
    let rewrite = |file: &Path| put(file, prices(20, "3"), 0);
    for scheme in ["ftp", "ftpes"] {
        let server = Ftp::start(scheme, "anon_max_rate=20000000\n");
        let (config, file) =
            (format!("{ALLOW}ca_file = {:?}\n", server.ca_file()), server.folder().join("a.csv"));
        check_interference(&config, &server.url("a.csv"), "", &file, || server.cut_sessions());
        check_interference(&config, &server.url("a.csv"), "", &file, || rewrite(&file));
    }
}

#[cfg(feature = "sftp")]
#[test]
fn an_sftp_transfer_that_is_cut_or_whose_file_is_rewritten_changes_nothing() {
    let rewrite = |file: &Path| put(file, prices(20, "3"), 0);
    let server = Sftp::start();
    let (login, file) =
        (format!("ssh_key = {:?}", server.user_key("ed25519")), server.folder().join("a.csv"));
    check_interference(ALLOW, &server.url("a.csv"), &login, &file, || server.cut_sessions());
    check_interference(ALLOW, &server.url("a.csv"), &login, &file, || rewrite(&file));
}

#[test]
fn more_urls_make_one_scan_and_get_credentials_only_on_the_same_origin() {
    let (server, other, site) = (Server::http(), Server::http(), Site::new());
    server.put("/a.csv", FILES[1].1);
    server.put("/b.csv", FILES[2].1);
    other.put("/c.csv", "id\tname\nC\tMilk\n");
    site.write("d.csv", "id,name\nD,Sugar\nA,Again\n");
    let more = format!(
        "more_urls = ['{}', '{}', 'd.csv']\nusername = 'shop'",
        server.url("/b.csv"),
        other.url("/c.csv")
    );
    site.config(fetch_table(&server) + &feed_table("shop", &server.url("/a.csv"), &more));
    assert_eq!(site.ok(&["scan", "shop"]).len(), 4);
    let problem = &site.ok(&["problems", "shop"])[0];
    assert_eq!(
        [&problem["code"], &problem["part"], &problem["line"]],
        [&json!("duplicate_key"), &json!("file 4"), &json!(3)]
    );
    let has_login = |server: &Server| {
        server.requests().iter().map(|it| it.header("authorization").is_some()).collect::<Vec<_>>()
    };
    assert_eq!((has_login(&server), has_login(&other)), (vec![true, true], vec![false]));
    other.reply("/c.csv", Reply::status(404));
    site.run(&["scan", "shop"]).fails("http_status");
    assert_eq!(site.export("shop").len(), 4);
}

#[test]
fn files_chooses_among_the_members_of_a_zip() {
    let site = Site::new();
    let mut zip = zip::ZipWriter::new(File::create(site.path("shop.zip")).unwrap());
    for (name, data, hours) in FILES {
        let time = zip::DateTime::from_date_and_time(2026, 1, 1, 12 - hours as u8, 0, 0).unwrap();
        zip.start_file(
            format!("export/{name}"),
            zip::write::SimpleFileOptions::default().last_modified_time(time),
        )
        .unwrap();
        zip.write_all(data).unwrap();
    }
    zip.finish().unwrap();
    let read = |flags: &[&str]| site.run(&[&["scan", "shop.zip", "--dry-run"], flags].concat());
    read(&[]).fails("ambiguous_archive");
    assert_eq!(read(&["--files", "*.csv"]).exits(0).lines().len(), 2);
    assert_eq!(read(&["--files", "export/*.csv", "--newest"]).exits(0).lines()[0]["key"], "A");
    read(&["--files", "*.xml"]).fails("file");
}
