//! TLS, from TensorFlow Serving's `SSLConfig`.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use crate::config::read_file;
use crate::error::{Result, error};
use crate::proto::{self, SslConfig};

/// The ciphers, for the server and for its sources.
#[allow(deprecated)] // ring has no post-quantum key exchange, but the other provider is a long build
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// An acceptor for clients that speak `protocol`. No error quotes the file, which holds a key.
pub fn acceptor(path: &str, protocol: &str) -> Result<TlsAcceptor> {
    let given = proto::from_text(path, &read_file(path.as_ref())?).map_err(|error| {
        error!(InvalidArgument, "expected an SSLConfig in text format\n  --> {}", error.location)
    })?;
    let mut config =
        configure(&given).map_err(|cause| error!(InvalidArgument, "{path}: {cause}"))?;
    config.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(config).into())
}

fn configure(given: &SslConfig) -> Result<ServerConfig, Box<dyn std::error::Error>> {
    let provider = Arc::new(provider());
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = if given.client_verify {
        let mut roots = RootCertStore::empty();
        for authority in certificates(&given.custom_ca, "custom_ca")? {
            roots.add(authority)?;
        }
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?;
        builder.with_client_cert_verifier(verifier)
    } else {
        builder.with_no_client_auth()
    };
    let key = PrivateKeyDer::from_pem_slice(given.server_key.as_bytes())
        .or(Err("expected a private key in PEM format in server_key"))?;
    Ok(builder.with_single_cert(certificates(&given.server_cert, "server_cert")?, key)?)
}

fn certificates(pem: &str, field: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| format!("expected certificates in PEM format in {field}"))
}
