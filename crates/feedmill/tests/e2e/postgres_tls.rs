//! The TLS parameters of a PostgreSQL URL protect as much as they do in libpq.

use std::path::Path;

use feedmill_testkit::{Postgres, TlsFiles};

use crate::harness::{Ran, Site};

/// Opens the database on a machine whose own roots are those in `system_roots`.
fn open(site: &Site, url: &str, system_roots: &Path) -> Ran {
    Ran::of(site.command(&["status", "--db", url]).env("SSL_CERT_FILE", system_roots))
}

#[test]
fn a_root_file_replaces_the_systems_roots() {
    let (site, postgres, ours, other) =
        (Site::new(), Postgres::start(), TlsFiles::create(), TlsFiles::self_signed());
    let url = postgres.create_database();
    let (root, other_root) = (ours.root.display(), other.root.display());
    let with = |query: &str| open(&site, &format!("{url}?{query}"), &ours.root);
    with(&format!("sslmode=require&sslrootcert={root}")).fails("database");

    postgres.offer_tls(&ours);
    for mode in ["require", "verify-ca", "verify-full"] {
        with(&format!("sslmode={mode}&sslrootcert={root}")).exits(0);
        let refused = with(&format!("sslmode={mode}&sslrootcert={other_root}")).fails("database");
        assert!(refused.stderr.contains("server's certificate"), "{}", refused.stderr);
    }
    let misnamed = format!("host=other.example&hostaddr=127.0.0.1&sslrootcert={root}");
    with(&format!("{misnamed}&sslmode=verify-ca")).exits(0);
    with(&format!("{misnamed}&sslmode=verify-full")).fails("database");
    with("sslmode=require&sslrootcert=missing.pem").fails("database");
    let identity = format!("sslcert={}&sslkey={}", ours.cert.display(), ours.key.display());
    with(&format!("sslmode=verify-full&sslrootcert={root}&{identity}")).exits(0);

    for query in ["sslmode=require", "sslmode=verify-full", "sslrootcert=system"] {
        with(query).exits(0);
    }
    open(&site, &format!("{url}?sslrootcert=system"), &other.root).fails("database");
    with("sslmode=verify-ca").fails("bad_config");
    Ran::of(site.command(&["status", "--db", &url]).env("PGSSLMODE", "verify_full")).fails("bad_config");

    std::fs::create_dir(site.path(".postgresql")).unwrap();
    std::fs::copy(&other.root, site.path(".postgresql/root.crt")).unwrap();
    with("sslmode=require").fails("database");
}

#[test]
fn a_self_signed_certificate_can_be_its_own_root() {
    let (site, postgres, files) = (Site::new(), Postgres::start(), TlsFiles::self_signed());
    postgres.offer_tls(&files);
    let url = format!("{}?sslmode=verify-full&sslrootcert=", postgres.create_database());
    open(&site, &format!("{url}{}", files.root.display()), &files.root).exits(0);
    open(&site, &format!("{url}{}", TlsFiles::self_signed().root.display()), &files.root).fails("database");
}
