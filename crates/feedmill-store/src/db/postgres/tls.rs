//! TLS to a server whose certificate must come from the URL's root file.
//!
//! sqlx always trusts the system's roots as well, and accepts neither a TLS configuration nor an open stream.
//! So the TLS connection is made here, and sqlx reaches it through a Unix socket that serves only this process.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs, io, process};

use feedmill_model::{Error, random};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Result, database_error};

/// The message that asks PostgreSQL to start TLS: its length, and the code 80877103.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

/// The task that carries a connection's traffic. Dropping it closes the connection.
pub type Tunnel = AbortOnDropHandle<()>;

/// What to accept from the server, and what to show it. Each text is a path, or else PEM itself.
pub struct Trust {
    pub roots: String,
    /// The client's certificate and key.
    pub identity: Option<(String, String)>,
    pub checks_name: bool,
}

impl Trust {
    /// Reads the files.
    pub fn connector(&self) -> Result<TlsConnector> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let listed = certificates("sslrootcert", &self.roots)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, listed, checks_name: self.checks_name, algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(database_error)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(&read("sslkey", key)?);
                let key = key.map_err(|_| unusable("sslkey", "it holds no unencrypted key"))?;
                let config = builder.with_client_auth_cert(certificates("sslcert", chain)?, key);
                config.map_err(|error| unusable("sslkey", error))?
            }
        };
        Ok(Arc::new(config).into())
    }
}

/// Whether a parameter holds PEM instead of a path, which sqlx allows in the environment.
pub fn is_pem(text: &str) -> bool {
    text.trim_start().starts_with("-----BEGIN")
}

fn read(parameter: &str, source: &str) -> Result<Vec<u8>> {
    if is_pem(source) {
        return Ok(source.into());
    }
    fs::read(source).map_err(|error| unusable(parameter, format!("{source}: {error}")))
}

fn certificates(parameter: &str, source: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(&read(parameter, source)?).map(|it| it.ok()).collect();
    found
        .filter(|found| !found.is_empty())
        .ok_or_else(|| unusable(parameter, "it holds no valid certificate"))
}

fn unusable(parameter: &str, cause: impl std::fmt::Display) -> Error {
    database_error(format!("`{parameter}` cannot be used: {cause}"))
        .hint("name a PEM file that this user may read")
}

/// Connects and logs in over TLS. The connection works for as long as the tunnel is kept.
pub async fn connect(
    connector: &TlsConnector,
    options: &PgConnectOptions,
    address: Option<IpAddr>,
) -> sqlx::Result<(PgConnection, Tunnel)> {
    let host = options.get_host().trim_matches(['[', ']']);
    let port = options.get_port();
    let name = ServerName::try_from(host.to_owned()).map_err(|error| sqlx::Error::Tls(error.into()))?;
    let mut stream = match address {
        Some(address) => TcpStream::connect((address, port)).await?,
        None => TcpStream::connect((host, port)).await?,
    };
    stream.set_nodelay(true)?;
    stream.write_all(&SSL_REQUEST).await?;
    if stream.read_u8().await? != b'S' {
        return Err(sqlx::Error::Tls("server does not support TLS".into()));
    }
    let mut server = connector.connect(name, stream).await?;

    let folder = SocketFolder::new()?;
    let listener = UnixListener::bind(folder.0.join(format!(".s.PGSQL.{port}")))?;
    let tunnel = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            // Another process must not get a connection that the client certificate has authenticated.
            if client.peer_cred().is_ok_and(|peer| peer.pid() == Some(process::id().cast_signed())) {
                drop(listener);
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
                return;
            }
        }
    }));
    Ok((options.clone().socket(&folder.0).connect().await?, tunnel))
}

/// Where a tunnel's socket is while sqlx connects. On Linux it is an abstract name, which needs no writable disk.
struct SocketFolder(PathBuf);

impl SocketFolder {
    fn new() -> io::Result<SocketFolder> {
        let name = format!("feedmill-{:016x}", random() as u64);
        if cfg!(target_os = "linux") {
            return Ok(SocketFolder(format!("\0{name}").into()));
        }
        let path = env::temp_dir().join(name);
        fs::create_dir(&path).map(|()| SocketFolder(path))
    }
}

impl Drop for SocketFolder {
    fn drop(&mut self) {
        if self.0.is_absolute() {
            let _ = fs::remove_dir_all(&self.0);
        }
    }
}

/// Combines rustls's own checks in the way that `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// The certificates in the root file.
    listed: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verified<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // libpq accepts a self-signed certificate that is its own root. rustls objects to an authority's
            // certificate on a server with this error, after it has checked the dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.listed.iter().any(|root| root == certificate) => {}
            result => result?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
