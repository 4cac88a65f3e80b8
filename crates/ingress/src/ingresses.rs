//! Follows Ingresses and their classes.

use std::sync::Arc;

use coracle_api::networking::{Ingress, IngressClass};
use coracle_client::{Cache, Entry, Informers, Selection};
use tokio::sync::Notify;

use crate::{class, notify_of};

/// The older way to name a class. Where both are used, it wins.
const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub type Served = Arc<Entry<Ingress>>;

pub struct Ingresses {
    pub all: Cache<Ingress>,
    pub classes: Cache<IngressClass>,
}

impl Ingresses {
    /// Returns once both are listed.
    pub async fn follow(informers: &Informers, changed: &Arc<Notify>) -> Self {
        let all = informers.cache(Selection::all(), |ingress: &Ingress| {
            let mut ingress = ingress.clone();
            // These are the bulk of an object.
            ingress.metadata.managed_fields = Vec::new();
            ingress.metadata.annotations.retain(|key, _| key == CLASS_ANNOTATION);
            Some(ingress)
        });
        let classes = informers.cache(Selection::all(), |class: &IngressClass| Some(class.clone()));
        notify_of(&all, changed);
        notify_of(&classes, changed);
        tokio::join!(all.synced(), classes.synced());
        Self { all, classes }
    }

    pub fn classes(&self) -> Vec<IngressClass> {
        self.classes.list().iter().map(|class| class.summary.clone()).collect()
    }

    /// The oldest comes first, and wins a conflict: a newcomer cannot take over a path or a host's certificate.
    pub fn served(&self) -> Vec<Served> {
        let (classes, mut served) = (self.classes(), self.all.list());
        served.retain(|entry| {
            let Ingress { metadata, spec, .. } = &entry.summary;
            let wanted = metadata.annotations.get(CLASS_ANNOTATION).or(spec.ingress_class_name.as_ref());
            class::serves(&classes, wanted.map(String::as_str))
        });
        served.sort_by_key(|entry| entry.summary.metadata.creation_timestamp);
        served
    }
}
