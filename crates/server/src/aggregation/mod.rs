//! API groups that other servers serve, each announced by an APIService.
//!
//! `backend` passes requests on, `availability` keeps asking each server what it has, and `listing` adds the answers to
//! this server's own discovery.

pub mod availability;
mod backend;
mod in_process;
mod listing;

use std::{collections::BTreeMap, sync::Arc};

use coracle_api::{Kind, Object, apiregistration::APIService, table::RESOURCES};
use parking_lot::Mutex;

use self::listing::Offer;
pub use self::{
    backend::{Backend, authentication_settings},
    listing::Listing,
};
use crate::{compiled::Compiled, pipeline::Pipeline, usage};

const AVAILABLE: &str = "Available";

#[derive(Default)]
pub struct Aggregator {
    registrations: Compiled<Registration>,
    /// What each server has last said, by the name of its APIService.
    offers: Mutex<BTreeMap<String, Arc<Offer>>>,
}

/// An APIService.
struct Registration {
    stored: Object,
    name: String,
    group: String,
    version: String,
    group_priority: i32,
    version_priority: i32,
    is_available: bool,
    /// Missing if this server serves the version itself, as it always does those of its table.
    backend: Option<Arc<Backend>>,
}

impl Registration {
    fn of(stored: &Object) -> Self {
        let APIService { metadata, spec, status } = stored.decode().unwrap_or_default();
        let is_available = status.conditions.iter().any(|it| it.r#type == AVAILABLE && it.status == "True");
        let is_built_in = RESOURCES.iter().any(|it| it.group == spec.group && it.version == spec.version);
        Self {
            stored: stored.clone(),
            backend: Backend::of(&spec, is_available).filter(|_| !is_built_in).map(Arc::new),
            name: metadata.name,
            group: spec.group,
            version: spec.version,
            group_priority: spec.group_priority_minimum,
            version_priority: spec.version_priority,
            is_available,
        }
    }
}

impl Pipeline {
    /// The other server that serves this version of a group, if there is one.
    pub fn backend(&self, group: &str, version: &str) -> Option<Arc<Backend>> {
        if group.is_empty() {
            return None;
        }
        self.registrations().iter().find(|it| it.group == group && it.version == version)?.backend.clone()
    }

    /// Whether `metrics.k8s.io` is this server's own.
    pub fn serves_usage(&self) -> bool {
        !self.config.runs_alone()
            && !self.registrations().iter().any(|it| it.group == usage::GROUP && it.version == usage::VERSION)
    }

    fn registrations(&self) -> Arc<[Arc<Registration>]> {
        self.aggregator.registrations.current(&self.catalog.of(APIService::RESOURCE).collection, Registration::of)
    }
}
