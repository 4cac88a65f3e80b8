use coracle_api::{ApiError, core::Namespace, meta::ObjectMeta};
use coracle_client::Client;
use futures_util::future::try_join_all;

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

pub async fn ensure(client: &Client) -> Result<(), ApiError> {
    let ensure = async |name: &str| {
        let metadata = ObjectMeta { name: name.into(), ..ObjectMeta::default() };
        match client.api::<Namespace>("").create(&Namespace { metadata, ..Namespace::default() }).await {
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Ok(()),
        }
    };
    try_join_all(SYSTEM_NAMESPACES.map(ensure)).await.map(drop)
}
