//! TLS for probes.

use std::sync::{Arc, LazyLock};

use tokio_rustls::TlsConnector;

/// A probe asks whether a server answers, not who it is. Pods' certificates rarely name their addresses.
pub static TRUSTING: LazyLock<TlsConnector> = LazyLock::new(|| {
    Arc::new(coracle_pki::tls::unverified_client_config(None).expect("only a credential can be unusable")).into()
});
