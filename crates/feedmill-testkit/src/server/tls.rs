//! A certificate authority for this process, and the good and bad certificates it signs.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;

/// The kind of certificate that a test server presents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certificate {
    /// Valid for `127.0.0.1`, `localhost` and `*.feeds.test`.
    Valid,
    /// For the same names, but expired.
    Expired,
    /// Valid only for `other.example`.
    WrongName,
}

static ROOT: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Feedmill test root");
    CertifiedIssuer::self_signed(params, KeyPair::generate().expect("a key")).expect("a root certificate")
});

pub fn root_pem() -> String {
    ROOT.pem()
}

/// PEM files for another program, such as Redis. They are deleted when this is dropped.
pub struct TlsFiles {
    /// The root certificate.
    pub root: PathBuf,
    /// A valid certificate signed by the root.
    pub cert: PathBuf,
    /// The private key of `cert`.
    pub key: PathBuf,
    _dir: TempDir,
}

impl TlsFiles {
    /// Writes the files to a temporary folder.
    pub fn create() -> Self {
        let (signed, key) = sign(Certificate::Valid);
        Self::write(root_pem(), signed.pem(), &key)
    }

    /// Like [`create`](Self::create), for a new certificate for `127.0.0.1` that is its own root.
    pub fn self_signed() -> Self {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).expect("a valid name");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().expect("a key");
        let pem = params.self_signed(&key).expect("a certificate").pem();
        Self::write(pem.clone(), pem, &key)
    }

    fn write(root: String, cert: String, key: &KeyPair) -> Self {
        let dir = tempfile::tempdir().expect("a scratch folder");
        let files = [("root.pem", root), ("cert.pem", cert), ("key.pem", key.serialize_pem())];
        let [root, cert, key] = files.map(|(name, pem)| {
            let path = dir.path().join(name);
            fs::write(&path, pem).expect("a PEM file");
            path
        });
        Self { root, cert, key, _dir: dir }
    }
}

fn sign(certificate: Certificate) -> (rcgen::Certificate, KeyPair) {
    let names = match certificate {
        Certificate::WrongName => vec!["other.example".to_owned()],
        _ => vec!["localhost".to_owned(), "127.0.0.1".to_owned(), "*.feeds.test".to_owned()],
    };
    let mut params = CertificateParams::new(names).expect("valid names");
    if certificate == Certificate::Expired {
        params.not_after = date_time_ymd(2020, 1, 1);
    }
    let key = KeyPair::generate().expect("a key");
    (params.signed_by(&key, &ROOT).expect("a certificate"), key)
}

pub fn acceptor(certificate: Certificate, protocols: &[&str]) -> TlsAcceptor {
    let (signed, key) = sign(certificate);
    let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_no_client_auth()
        .with_single_cert(vec![signed.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .expect("a matching key");
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
    Arc::new(config).into()
}
