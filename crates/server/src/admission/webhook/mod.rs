//! Admission by servers that users run.

mod hook;
mod mutating;
mod review;
mod validating;

use std::sync::Arc;

use coracle_api::{
    Kind, Object,
    admissionregistration::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
};

use self::hook::Hook;
use crate::{compiled::Compiled, pipeline::Pipeline};

#[derive(Default)]
pub struct Webhooks {
    mutating: Compiled<Vec<Hook>>,
    validating: Compiled<Vec<Hook>>,
}

/// The webhooks of each configuration, in the order in which they are asked.
type Configurations = Arc<[Arc<Vec<Hook>>]>;

impl Pipeline {
    fn mutating_webhooks(&self) -> Configurations {
        self.configurations(&self.webhooks.mutating, |configuration: MutatingWebhookConfiguration| {
            let name = &configuration.metadata.name;
            configuration.webhooks.into_iter().map(|it| Hook::mutating(name, it, &self.services)).collect()
        })
    }

    fn validating_webhooks(&self) -> Configurations {
        self.configurations(&self.webhooks.validating, |configuration: ValidatingWebhookConfiguration| {
            let name = &configuration.metadata.name;
            configuration.webhooks.into_iter().map(|it| Hook::new(name, it, &self.services)).collect()
        })
    }

    fn configurations<K: Kind>(
        &self,
        compiled: &Compiled<Vec<Hook>>,
        hooks: impl Fn(K) -> Vec<Hook>,
    ) -> Configurations {
        let compile = |stored: &Object| stored.decode().map(&hooks).unwrap_or_default();
        compiled.current(&self.catalog.of(K::RESOURCE).collection, compile)
    }
}

fn hooks(configurations: &Configurations) -> Vec<&Hook> {
    configurations.iter().flat_map(|hooks| hooks.iter()).collect()
}
