use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use super::plan::{petition, plan};
use super::*;
use crate::testing::{NOW, World, ago, outline};

const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
const NODE_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const NODE_SERVER: &str = "kubernetes.io/kubelet-serving";
const NODE: &str = "system:nodes/system:node:a";
const NODE_USAGES: &str = "client auth,digital signature";
const SERVER_USAGES: &str = "server auth,digital signature";

/// The request `r`. Its subject is written as `organization/common name/host/host`.
fn world(signer: &str, subject: &str, usages: &str, conditions: Value) -> World {
    let parts = Vec::from_iter(subject.split('/').map(String::from));
    let mut params = CertificateParams::new(&parts[2..]).unwrap();
    params.distinguished_name.push(DnType::OrganizationName, &parts[0]);
    params.distinguished_name.push(DnType::CommonName, &parts[1]);
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let mut world = World::default();
    world.add::<Request>(json!({
        "metadata": {"name": "r", "creationTimestamp": ago(100)},
        "spec": {"signerName": signer, "usages": Vec::from_iter(usages.split(',')), "username": "system:node:a"},
        "status": {"conditions": conditions},
    }));
    world.edit("r", |request: &mut Request| request.spec.request = pem.into());
    world
}

fn condition(r#type: &str, age: i64) -> Value {
    json!([{"type": r#type, "status": "True", "lastUpdateTime": ago(age)}])
}

/// Settles it for a requester who has every permission.
fn settle(world: &mut World) -> Vec<String> {
    let authority = Authority::generate().unwrap();
    world.settle(|world| {
        plan(world.get("r"), petition(&world.get("r")).map(|_| Verdict::Approved("yes")), &authority, *NOW)
    })
}

#[test]
fn a_signer_signs_what_it_is_for_and_fails_the_rest() {
    for (signer, subject, usages, fault) in [
        (CLIENT, "team/ann/a.example", "client auth,key encipherment", ""),
        (CLIENT, "team/ann", "digital signature", "missing required usage"),
        (CLIENT, "team/ann", "client auth,cert sign", "invalid usage"),
        (CLIENT, "team/ann", "client auth,server auth", "invalid usage"),
        (NODE_CLIENT, NODE, NODE_USAGES, ""),
        (NODE_CLIENT, NODE, "client auth", "missing required usage"),
        (NODE_CLIENT, "system:masters/system:node:a", NODE_USAGES, "organization"),
        (NODE_CLIENT, "system:nodes/admin", NODE_USAGES, "common name"),
        (NODE_CLIENT, "system:nodes/system:node:a/10.0.0.1", NODE_USAGES, "not allowed"),
        (NODE_SERVER, "system:nodes/system:node:a/10.0.0.1", SERVER_USAGES, ""),
        (NODE_SERVER, "system:nodes/system:node:a/a", NODE_USAGES, "invalid usage"),
        (NODE_SERVER, NODE, SERVER_USAGES, "is required"),
    ] {
        let mut world = world(signer, subject, usages, condition("Approved", 0));
        assert_eq!(settle(&mut world), ["update certificatesigningrequests/r/status"]);
        let status = world.get::<Request>("r").status;
        assert_eq!(status.certificate.is_empty(), !fault.is_empty(), "{signer} {subject} {usages}");
        assert!(status.conditions.last().unwrap().message.contains(fault), "{:?}", status.conditions);
    }
}

#[test]
fn a_certificate_lives_as_long_as_was_asked_up_to_a_year() {
    const YEAR: i64 = 365 * 24 * 3600;
    for (asked, given) in [(None, YEAR - 300), (Some(i32::MAX), YEAR - 300), (Some(600), 600)] {
        let mut world = world(CLIENT, "team/ann", "client auth", condition("Approved", 0));
        world.edit("r", |request: &mut Request| request.spec.expiration_seconds = asked);
        settle(&mut world);
        let request: Request = world.get("r");
        assert_eq!(coracle_pki::expiry(&request.status.certificate), Some(NOW.seconds() + given));
        let deleted = plan(request, None, &Authority::generate().unwrap(), *NOW).wake_at;
        assert_eq!(deleted, Some(NOW.plus_seconds(given.min(3600))));
    }
}

#[test]
fn only_a_well_formed_request_for_a_nodes_certificate_is_approved_unasked() {
    for (signer, subject, usages, expected) in [
        (NODE_CLIENT, NODE, NODE_USAGES, "renewal"),
        (NODE_CLIENT, "system:nodes/system:node:b", NODE_USAGES, "joining b"),
        (NODE_CLIENT, "system:masters/system:node:a", NODE_USAGES, ""),
        (CLIENT, NODE, NODE_USAGES, ""),
        (NODE_SERVER, "system:nodes/system:node:a/a", SERVER_USAGES, "serving"),
        (NODE_SERVER, "system:nodes/system:node:b/b", SERVER_USAGES, ""),
    ] {
        let mut world = world(signer, subject, usages, json!([]));
        let found = petition(&world.get("r")).map(|petition| match petition {
            Petition::Renewal => "renewal".into(),
            Petition::Joining(name) => format!("joining {name}"),
            Petition::Serving(_) => "serving".into(),
        });
        assert_eq!(found.unwrap_or_default(), expected, "{signer} {subject}");
        settle(&mut world);
        assert_eq!(world.get::<Request>("r").status.certificate.is_empty(), expected.is_empty());
    }
}

#[test]
fn a_request_waits_and_is_deleted_when_its_time_is_up() {
    const DELETE: &str = "delete certificatesigningrequests/r";
    for (signer, conditions, actions, wait) in [
        (CLIENT, json!([]), "", Some(24 * 3600 - 100)),
        (NODE_CLIENT, json!([]), "", Some(100)),
        (NODE_CLIENT, condition("Denied", 600), "", Some(3000)),
        (CLIENT, condition("Denied", 3600), DELETE, None),
        (CLIENT, condition("Failed", 3600), DELETE, None),
        ("example.com/other", condition("Approved", 99_999), "", None),
    ] {
        let request = world(signer, NODE, NODE_USAGES, conditions.clone()).get("r");
        let plan = plan(request, None, &Authority::generate().unwrap(), *NOW);
        let wake_at = wait.map(|seconds| NOW.plus_seconds(seconds));
        assert_eq!((&*outline(&plan), plan.wake_at), (actions, wake_at), "{signer} {conditions}");
    }
}
