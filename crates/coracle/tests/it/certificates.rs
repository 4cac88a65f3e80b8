//! CertificateSigningRequests, from the request to the use of the certificate.

use coracle_api::authentication::SelfSubjectReview;
use coracle_api::certificates::CertificateSigningRequest as Request;
use coracle_api::rbac::{ClusterRole, ClusterRoleBinding};
use coracle_api::{ApiError, Kind, json};
use coracle_client::{Client, Patch};
use coracle_pki::{Credential, Identity, Keys, Kubeconfig};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually, unprivileged};

const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
const NODE_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";

fn start() -> Cluster {
    Cluster::start(&["--without", "node,scheduler"])
}

fn object<K: Kind>(value: Value) -> K {
    json::from_value(&value).expect("the JSON fits the kind")
}

fn client_with(cluster: &Cluster, credential: Credential) -> Client {
    Client::https(&Kubeconfig { credential: Some(credential), ..cluster.kubeconfig() }).expect("a usable credential")
}

/// A client for `user`, who may do anything to requests themselves and has one more `rule`.
async fn user_with(cluster: &Cluster, user: &str, mut rule: Value) -> Client {
    let resources = ["", "/approval", "/status"].map(|part| format!("certificatesigningrequests{part}"));
    rule["apiGroups"] = json!(["certificates.k8s.io"]);
    let rules = json!([{"apiGroups": rule["apiGroups"], "resources": resources, "verbs": ["*"]}, rule]);
    let role: ClusterRole = object(json!({"metadata": {"name": user}, "rules": rules}));
    let (subjects, role_ref) = (json!([{"kind": "User", "name": user}]), json!({"kind": "ClusterRole", "name": user}));
    let binding: ClusterRoleBinding =
        object(json!({"metadata": {"name": user}, "subjects": subjects, "roleRef": role_ref}));
    cluster.client().api("").create(&role).await.expect("a valid role");
    cluster.client().api("").create(&binding).await.expect("a valid binding");
    let keys = Keys::open(&cluster.data_dir().join("keys")).expect("the cluster's keys");
    client_with(cluster, keys.authority.issue_client(&Identity::new(user, &[])).expect("a certificate"))
}

/// Makes a request that is named after its user, and gives its private key.
async fn ask(client: &Client, signer: &str, group: &str, user: &str) -> Result<String, ApiError> {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate_for(&rcgen::PKCS_ED25519).expect("a key"));
    params.distinguished_name.push(DnType::CommonName, user);
    params.distinguished_name.push(DnType::OrganizationName, group);
    let spec = json!({"signerName": signer, "usages": ["client auth", "digital signature"]});
    let mut request: Request = object(json!({"metadata": {"name": user}, "spec": spec}));
    request.spec.request = params.serialize_request(&key).and_then(|it| it.pem()).expect("a request").into();
    client.api("").create(&request).await.map(|_| key.serialize_pem())
}

async fn set_condition(client: &Client, name: &str, subresource: &'static str, r#type: &str) -> Result<(), ApiError> {
    let patch = Patch::Merge(json!({"status": {"conditions": [{"type": r#type, "status": "True"}]}}));
    client.collection(Request::RESOURCE, "").subresource(subresource).patch(name, patch).await.map(drop)
}

/// The user and the groups that the server sees in the holder of the request's certificate.
async fn holder(cluster: &Cluster, name: &str, key_pem: String) -> (String, Vec<String>) {
    let requests = cluster.client().api::<Request>("");
    let issued = async || Some(requests.get(name).await.ok()?.status.certificate).filter(|it| !it.is_empty());
    let certificate_pem = String::from_utf8(eventually("a certificate", issued).await).expect("PEM");
    let client = client_with(cluster, Credential { certificate_pem, key_pem });
    let review = client.api("").create(&SelfSubjectReview::default()).await.expect("the certificate is accepted");
    let user = review.decode::<SelfSubjectReview>().expect("a review").status.user_info;
    (user.username, user.groups)
}

#[test]
fn an_approved_request_becomes_a_certificate_that_logs_in() {
    unprivileged(async {
        let cluster = start();
        let refusal = ask(&cluster.client(), CLIENT, "system:masters", "ann").await.unwrap_err();
        assert!(refusal.to_string().contains("system:masters group is not allowed"), "{refusal}");
        let key = ask(&cluster.client(), CLIENT, "team", "ann").await.unwrap();
        set_condition(&cluster.client(), "ann", "approval", "Approved").await.unwrap();
        assert_eq!(
            holder(&cluster, "ann", key).await,
            ("ann".into(), vec!["team".into(), "system:authenticated".into()])
        );
    });
}

#[test]
fn certificates_of_one_name_keep_their_own_groups_on_later_connections() {
    unprivileged(async {
        let cluster = start();
        let keys = Keys::open(&cluster.data_dir().join("keys")).unwrap();
        let issue = |group| (group, keys.authority.issue_client(&Identity::new("ann", &[group])).unwrap());
        for (group, credential) in ["red", "blue"].map(issue).iter().cycle().take(4) {
            let review = client_with(&cluster, credential.clone()).api("").create(&SelfSubjectReview::default()).await;
            let user = review.unwrap().decode::<SelfSubjectReview>().unwrap().status.user_info;
            assert_eq!(user.groups, [group, "system:authenticated"]);
        }
    });
}

#[test]
fn approving_and_signing_each_take_a_right_over_the_signer() {
    unprivileged(async {
        let cluster = start();
        let right =
            |verb: &str, signer: &str| json!({"resources": ["signers"], "verbs": [verb], "resourceNames": [signer]});
        let approver = user_with(&cluster, "approver", right("approve", "example.com/*")).await;
        let signer = user_with(&cluster, "signer", right("sign", "example.com/a")).await;
        for (name, signer_name) in [("a", "example.com/a"), ("b", "example.com/b"), ("c", CLIENT)] {
            ask(&signer, signer_name, "team", name).await.unwrap();
        }
        for (client, name, subresource, condition, code) in [
            (&signer, "a", "approval", "Approved", Some(403)),
            (&approver, "c", "approval", "Approved", Some(403)),
            (&approver, "a", "status", "Failed", Some(403)),
            (&signer, "b", "status", "Failed", Some(403)),
            (&signer, "a", "status", "Failed", None),
            (&approver, "b", "approval", "Approved", None),
        ] {
            let refusal = set_condition(client, name, subresource, condition).await.err();
            assert_eq!(refusal.map(|error| error.code()), code, "{name} {subresource}");
        }
    });
}

#[test]
fn a_node_renews_only_its_own_certificate_unasked() {
    unprivileged(async {
        let cluster = start();
        let right = json!({"resources": ["certificatesigningrequests/selfnodeclient"], "verbs": ["create"]});
        let node = user_with(&cluster, "system:node:a", right).await;
        ask(&node, NODE_CLIENT, "system:nodes", "system:node:b").await.unwrap();
        let key = ask(&node, NODE_CLIENT, "system:nodes", "system:node:a").await.unwrap();
        assert_eq!(holder(&cluster, "system:node:a", key).await.0, "system:node:a");
        assert_eq!(node.api::<Request>("").get("system:node:b").await.unwrap().status.conditions, []);
    });
}
