//! Two machines that hold a certificate for the same node's name.

use coracle_api::core::{Node, Service};
use coracle_client::Client;
use coracle_membership::pin_of;
use coracle_pki::{Identity, Keys, Kubeconfig};
use coracle_rules::membership::{KEY_ANNOTATION, NODES_GROUP};

use crate::cluster::{Cluster, SERVER_ONLY, unprivileged};

#[test]
fn only_the_machine_whose_key_the_node_names_acts_as_it() {
    unprivileged(async {
        let cluster = Cluster::start(SERVER_ONLY);
        let authority = Keys::open(&cluster.data_dir().join("keys")).unwrap().authority;
        let [(key, owner), (_, namesake)] = [(); 2].map(|()| {
            let issued = authority.issue_client(&Identity::new("system:node:a", &[NODES_GROUP])).unwrap();
            let key = pin_of(&issued.certificate_pem).unwrap();
            (key, Client::https(&Kubeconfig { credential: Some(issued), ..cluster.kubeconfig() }).unwrap())
        });
        let service = async |client: &Client| client.api::<Service>("default").get("kubernetes").await;
        service(&namesake).await.unwrap();

        let mut node = Node::default();
        (node.metadata.name, node.metadata.annotations) = ("a".into(), [(KEY_ANNOTATION.into(), key)].into());
        owner.api("").create(&node).await.unwrap();
        service(&owner).await.unwrap();
        assert!(service(&namesake).await.unwrap_err().to_string().contains("another machine"));
        let mut seen: Node = namesake.api("").get("a").await.unwrap();
        seen.metadata.annotations.clear();
        assert_eq!(namesake.api("").update(&seen).await.unwrap_err().code(), 403);
    });
}
