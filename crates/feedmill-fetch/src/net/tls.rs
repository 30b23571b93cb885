//! The trust store, and the TLS settings that are built on it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedmill_model::{Code, Error};
use rustls::client::{Resumption, WantsClientCert};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::Verifier;

use crate::config::config_error;
use crate::errors;
use crate::net::self_signed::WithSelfSigned;

/// How many hosts' TLS sessions are kept for resumption. Each holds its certificate chain, a few KiB.
const TLS_HOSTS: usize = 2048;
/// rustls sizes its cache in tickets, and counts this many for a host.
const TICKETS_PER_HOST: usize = 8;

/// Settings that trust no one, for a client that makes no TLS connection.
pub fn without_trust() -> Result<ClientConfig, Error> {
    Ok(finish_tls(start_tls()?.with_root_certificates(RootCertStore::empty())))
}

/// Reads the system's roots and ours, which takes long enough to keep it off tokio's workers.
pub async fn load_trust(ca_file: Option<PathBuf>) -> Result<ClientConfig, Error> {
    let load = move || {
        let listed = ca_file.as_deref().map(read_roots).transpose()?.unwrap_or_default();
        let builder = start_tls()?;
        let verifier = Verifier::new_with_extra_roots(listed.clone(), builder.crypto_provider().clone())
            .map_err(|error| {
                Error::new(Code::Tls, format!("the trust store could not be loaded: {error}"))
                    .hint("install the package ca-certificates, or set `ca_file` under [fetch]")
            })?;
        let verifier = WithSelfSigned { verifier, listed };
        // The platform's verifier is a full one; `dangerous` is just how rustls accepts it.
        let mut config = finish_tls(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)));
        config.resumption = Resumption::in_memory_sessions(TLS_HOSTS * TICKETS_PER_HOST);
        Ok(config)
    };
    tokio::task::spawn_blocking(load).await.map_err(errors::internal)?
}

fn start_tls() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    // The first hello has a share for the first two groups. X25519 comes free as a part of the first, and nearly every
    // server takes it. rustls's own second choice, P-384, is slow to make, and often costs another round trip.
    let kx_groups =
        vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    let provider = CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider));
    builder.with_safe_default_protocol_versions().map_err(errors::internal)
}

fn finish_tls(builder: ConfigBuilder<ClientConfig, WantsClientCert>) -> ClientConfig {
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config
}

pub fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let wrong = |cause: &dyn Display| {
        config_error("ca_file", &format!("{}: {cause}", path.display()))
            .hint("name a readable file of PEM certificates (-----BEGIN CERTIFICATE-----)")
    };
    let pem = std::fs::read(path).map_err(|error| wrong(&error))?;
    let roots: Vec<_> =
        CertificateDer::pem_slice_iter(&pem).collect::<Result<_, _>>().map_err(|error| wrong(&error))?;
    match RootCertStore::empty().add_parsable_certificates(roots.iter().cloned()) {
        (0, 0) => Err(wrong(&"it holds no certificate")),
        (_, 0) => Ok(roots),
        _ => Err(wrong(&"a certificate in it is damaged")),
    }
}

#[cfg(test)]
mod tests {
    use rustls::NamedGroup;

    use super::*;

    #[test]
    fn the_first_hello_needs_only_one_key_exchange() {
        let config = without_trust().unwrap();
        let groups = &config.crypto_provider().kx_groups;
        assert_eq!(
            groups[0].start().unwrap().hybrid_component().map(|(name, _)| name),
            Some(groups[1].name())
        );
        assert_eq!([groups[0].name(), groups[1].name()], [NamedGroup::X25519MLKEM768, NamedGroup::X25519]);
    }
}
