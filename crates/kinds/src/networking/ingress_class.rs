//! IngressClass.

use coracle_api::Time;
use coracle_api::networking::{IngressClass, IngressClassParametersReference};

use super::ingress::check_reference;
use crate::check::Checker;
use crate::rules::names::{dns_label, domain_prefixed_path};
use crate::strategy::{Profile, Strategy};
use crate::table::{AGE, Column, NAME, NONE, Row, age, row};

impl Strategy for IngressClass {
    const PROFILE: Profile = Profile {
        counts_generations: true,
        columns: &[NAME, Column::text("Controller"), Column::text("Parameters"), AGE],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        if let Some(parameters) = &mut self.spec.parameters {
            parameters.scope.get_or_insert_with(|| "Cluster".into());
        }
    }

    fn same_spec(&self, old: &Self) -> bool {
        self.spec == old.spec
    }

    fn validate(&self, at: &Checker) {
        at.field("spec.controller").max_bytes(self.spec.controller.len(), 250);
        at.field("spec.controller").required(&self.spec.controller, domain_prefixed_path);
        at.field("spec.parameters").nested(&self.spec.parameters, check_parameters);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("spec.controller").immutable(&self.spec.controller, &old.spec.controller);
        self.validate(at);
    }

    fn row(&self, now: Time) -> Row {
        let parameters = self.spec.parameters.as_ref().map_or(NONE.into(), |it| match &it.api_group {
            Some(group) => format!("{}.{group}/{}", it.kind, it.name),
            None => format!("{}/{}", it.kind, it.name),
        });
        row![self.metadata.name, self.spec.controller, parameters, age(&self.metadata, now)]
    }
}

fn check_parameters(parameters: &IngressClassParametersReference, at: &Checker) {
    check_reference(&parameters.api_group, &parameters.kind, &parameters.name, at);
    match parameters.scope.as_deref().unwrap_or_default() {
        "Cluster" => at.field("namespace").absent(&parameters.namespace, "`parameters.scope` is set to 'Cluster'"),
        "Namespace" => {
            at.field("namespace").required(&parameters.namespace, dns_label);
        }
        other => at.field("scope").unsupported(other, &["Cluster", "Namespace"]),
    }
}
