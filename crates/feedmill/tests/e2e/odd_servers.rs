//! FTP and SFTP servers as hosters and mailboxes really set them up.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::thread;

use feedmill_testkit::{Ftp, Sftp, TlsFiles};

use crate::harness::{Ran, Site, feed_table, prices};

fn scan(fetch: &str, url: &str, more: &str) -> Ran {
    let site = Site::new();
    site.config(format!(
        "[fetch]\nallow_networks = ['127.0.0.0/8']\n{fetch}\n{}",
        feed_table("shop", url, more)
    ));
    site.run(&["scan", "shop"])
}

#[track_caller]
fn assert_reads(ran: Ran) {
    assert_eq!(ran.exits(0).lines().len(), 3);
}

/// Serves one session of `server` to `client`, which is given the URL, and lets `edit` change each line of its replies.
fn through_firewall(
    server: &Ftp,
    mut edit: impl FnMut(String) -> String + Send,
    client: impl FnOnce(&str) -> Ran,
) -> Ran {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, port) = (listener.local_addr().unwrap(), server.port());
    thread::scope(|scope| {
        scope.spawn(move || {
            let (near, far) =
                (&listener.accept().unwrap().0, &TcpStream::connect(("127.0.0.1", port)).unwrap());
            thread::scope(|scope| {
                scope.spawn(|| (std::io::copy(&mut &*near, &mut &*far), far.shutdown(Shutdown::Both)));
                for line in BufReader::new(far).lines().map_while(Result::ok) {
                    _ = (&*near).write_all(format!("{}\r\n", edit(line)).as_bytes());
                }
            });
        });
        let ran = client(&format!("ftp://{address}/a.csv"));
        // The thread still waits for a connection if the client never made one.
        drop(TcpStream::connect(address));
        ran
    })
}

#[test]
fn a_self_signed_certificate_is_trusted_only_if_ca_file_lists_it() {
    let server = Ftp::with_certificate("ftpes", "", TlsFiles::self_signed());
    fs::write(server.folder().join("a.csv"), prices(3, "1")).unwrap();
    let other = TlsFiles::self_signed();
    assert_reads(scan(&format!("ca_file = {:?}", server.ca_file()), &server.url("a.csv"), ""));
    scan(&format!("ca_file = {:?}", other.root), &server.url("a.csv"), "").fails("tls");
    scan("", &server.url("a.csv"), "").fails("tls");
}

#[test]
fn pasv_is_tried_if_the_port_of_epsv_cannot_be_reached() {
    let server = Ftp::start("ftp", "");
    fs::write(server.folder().join("a.csv"), prices(3, "1")).unwrap();
    // It is bound, so nobody else gets the port, but does not listen.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = closed.local_addr().unwrap().port();
    let edit =
        |line: String| if line.starts_with("229") { format!("229 Extended (|||{port}|)") } else { line };
    assert_reads(through_firewall(&server, edit, |url| scan("", url, "")));
}

#[test]
fn an_ftp_file_that_is_deleted_once_it_is_read_counts() {
    let server = Ftp::start("ftp", "");
    let file = server.folder().join("a.csv");
    fs::write(&file, prices(3, "1")).unwrap();
    let delete = |line: String| {
        if line.starts_with("226") {
            fs::remove_file(&file).unwrap();
        }
        line
    };
    assert_reads(through_firewall(&server, delete, |url| scan("", url, "")));
    assert!(!file.exists());
}

#[test]
fn a_name_that_is_not_utf_8_is_read_over_ftp_and_named_over_sftp() {
    let (ftp, sftp) = (Ftp::start("ftp", ""), Sftp::start());
    for folder in [ftp.folder(), sftp.folder()] {
        fs::write(folder.join(OsStr::from_bytes(b"Best\xe4nde.csv")), prices(3, "1")).unwrap();
    }
    assert_reads(scan("", &ftp.url(""), "files = '*.csv'"));
    assert_reads(scan("", &ftp.url("Best%E4nde.csv"), ""));
    let login = format!("ssh_key = {:?}\nfiles = '*.csv'", sftp.user_key("ed25519"));
    assert!(scan("", &sftp.url(""), &login).fails("file").stderr.contains("not UTF-8"));
}

#[test]
fn newest_is_not_guessed_from_the_names() {
    let server = Ftp::start("ftp", "cmds_denied=MDTM\n");
    fs::write(server.folder().join("stock-31.12.2026.csv"), prices(3, "1")).unwrap();
    assert_reads(scan("", &server.url(""), "newest = true"));
    fs::write(server.folder().join("stock-01.01.2027.csv"), prices(3, "2")).unwrap();
    assert!(scan("", &server.url(""), "newest = true").fails("file").stderr.contains("no times"));
}

#[test]
fn sftp_takes_what_other_clients_do_and_passes_over_a_dangling_link() {
    let mut server = Sftp::start();
    fs::write(server.folder().join("a.csv"), prices(3, "1")).unwrap();
    symlink("nowhere", server.folder().join("b.csv")).unwrap();
    let login = format!("ssh_key = {:?}\nfiles = '*.csv'", server.user_key("ed25519"));
    for only in [
        "KexAlgorithms ecdh-sha2-nistp256",
        "KexAlgorithms ecdh-sha2-nistp521",
        "KexAlgorithms diffie-hellman-group16-sha512",
        "Ciphers aes128-gcm@openssh.com",
    ] {
        server.configure(only);
        assert_reads(scan("", &server.url(""), &login));
    }
    assert_reads(scan("", server.folder().to_str().unwrap(), "files = '*.csv'"));
}
