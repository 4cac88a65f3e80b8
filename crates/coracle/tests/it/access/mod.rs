//! Who gets in, and how far. The rules of RBAC and of nodes are in the scenarios.

mod providers;
mod routes;
mod tokens;

use coracle_pki::{Credential, Kubeconfig};
use serde_json::{Value, json};

use crate::{cluster::Cluster, outside::Api};

impl Api {
    /// With an empty token it is anonymous.
    async fn bearing(cluster: &Cluster, token: &str) -> Self {
        Self::showing(cluster, None, Some(token).filter(|token| !token.is_empty())).await
    }

    async fn showing(cluster: &Cluster, credential: Option<Credential>, token: Option<&str>) -> Self {
        let file = tempfile::NamedTempFile::new().expect("a scratch file");
        let config = Kubeconfig { credential, token: token.map(Into::into), ..cluster.kubeconfig() };
        config.write(file.path()).expect("a written kubeconfig");
        let file = kube::config::Kubeconfig::read_from(file.path()).expect("a kubeconfig");
        let config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.expect("a usable one");
        Self(config.try_into().expect("a client"))
    }

    async fn code_of(&self, line: &str) -> u16 {
        self.ask(line, Value::Null).await.code
    }

    async fn identity(&self) -> Value {
        self.ok("POST /apis/authentication.k8s.io/v1/selfsubjectreviews", json!({})).await["status"]["userInfo"].take()
    }
}
