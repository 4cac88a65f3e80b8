//! Collects the descriptions of types and fields, which the table does not hold, from `k8s-openapi`.

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use k8s_openapi::api::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::apimachinery::pkg::{apis::meta, version};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use k8s_openapi::schemars::SchemaGenerator;
use serde_json::{Map, Value};

/// The schemas of these types and of all that they refer to.
macro_rules! schemas {
    ($($($module:ident)::+ { $($name:ident $(<$argument:ty>)?),+ })+) => {{
        let mut generator = SchemaGenerator::default();
        $({
            use $($module)::+ as module;
            $(generator.subschema_for::<module::$name $(<$argument>)?>();)+
        })+
        generator.take_definitions(false)
    }};
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let schemas = schemas! {
        admissionregistration::v1 {
            MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
            ValidatingWebhookConfiguration
        }
        apiextensions::v1 { CustomResourceDefinition }
        apiregistration::v1 { APIService }
        apps::v1 { ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet }
        authentication::v1 { SelfSubjectReview, TokenRequest, TokenReview }
        authorization::v1 {
            LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview
        }
        autoscaling::v1 { HorizontalPodAutoscaler, Scale }
        autoscaling::v2 { HorizontalPodAutoscaler }
        batch::v1 { CronJob, Job }
        certificates::v1 { CertificateSigningRequest }
        coordination::v1 { Lease }
        self::core::v1 {
            Binding, ComponentStatus, ConfigMap, Endpoints, Event, LimitRange, Namespace, Node, PersistentVolume,
            PersistentVolumeClaim, Pod, PodTemplate, ReplicationController, ResourceQuota, Secret, Service,
            ServiceAccount
        }
        discovery::v1 { EndpointSlice }
        events::v1 { Event }
        flowcontrol::v1 { FlowSchema, PriorityLevelConfiguration }
        meta::v1 { APIGroupList, APIResourceList, APIVersions, DeleteOptions, Patch, Status, WatchEvent<()> }
        networking::v1 { IPAddress, Ingress, IngressClass, NetworkPolicy, ServiceCIDR }
        node::v1 { RuntimeClass }
        policy::v1 { Eviction, PodDisruptionBudget }
        rbac::v1 { ClusterRole, ClusterRoleBinding, Role, RoleBinding }
        resource::v1 { DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice }
        scheduling::v1 { PriorityClass }
        storage::v1 { CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment, VolumeAttributesClass }
        version { Info }
    };

    let mut descriptions = Map::new();
    for (name, schema) in &schemas {
        let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        for (key, schema) in
            fields.map(|(field, schema)| (format!("{name}/{field}"), schema)).chain([(name.clone(), schema)])
        {
            descriptions.extend(schema.get("description").map(|text| (key, text.clone())));
        }
    }
    let file = File::create(PathBuf::from(std::env::var("OUT_DIR")?).join("descriptions.deflate"))?;
    let mut encoder = DeflateEncoder::new(file, Compression::best());
    encoder.write_all(&serde_json::to_vec(&descriptions)?)?;
    encoder.finish()?;
    Ok(())
}
