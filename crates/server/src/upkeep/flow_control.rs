//! Keeps the default FlowSchemas and priority levels, and has flow control follow whatever is stored.

use coracle_api::{
    ApiError, Kind, Time,
    flowcontrol::{FlowSchema, FlowSchemaCondition, PriorityLevelConfiguration},
    meta::ObjectMeta,
    request::{Action, Body, Target, WriteOptions},
    table::Resource,
};
use coracle_store::{Filter, Start};
use futures_util::future::join_all;

use super::{fixtures::Fixtures, report};
use crate::{
    flow::defaults::{self, AUTO_UPDATE, MANDATORY},
    pipeline::Pipeline,
};

const DANGLING: &str = "Dangling";
/// Upstream's name for the manager of a schema's status.
const STATUS_MANAGER: &str = "api-priority-and-fairness-config-consumer-v1";

pub fn schemas() -> Fixtures {
    Fixtures::all_mended("flow-schemas", defaults::schemas(), |stored, wanted| {
        if claim(&mut stored.metadata) {
            stored.spec.clone_from(&wanted.spec);
        }
    })
}

pub fn levels() -> Fixtures {
    Fixtures::all_mended("priority-levels", defaults::levels(), |stored, wanted| {
        // All that can be changed of the exempt level is its shares, and those are the administrator's.
        if claim(&mut stored.metadata) && wanted.spec.exempt.is_none() {
            stored.spec.clone_from(&wanted.spec);
        }
    })
}

/// Whether the spec of a default object is the server's, which its annotation then says. Where the annotation does
/// not tell, the spec is the user's once it has been changed.
fn claim(metadata: &mut ObjectMeta) -> bool {
    let said = metadata.annotations.get(AUTO_UPDATE).and_then(|value| match &**value {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    });
    let is_ours = MANDATORY.contains(&&*metadata.name) || said.unwrap_or(metadata.generation == 1);
    if said != Some(is_ours) {
        metadata.annotations.insert(AUTO_UPDATE.into(), is_ours.to_string());
    }
    is_ours
}

/// Puts the stored objects in force, and returns the schemas whose status must change.
pub fn apply(pipeline: &Pipeline) -> Result<Vec<FlowSchema>, ApiError> {
    let schemas = pipeline.catalog.list::<FlowSchema>("")?;
    let levels = pipeline.catalog.list::<PriorityLevelConfiguration>("")?;
    let outdated = schemas.iter().filter_map(|schema| with_new_status(schema, &levels)).collect();
    pipeline.flow.configure(schemas, levels);
    Ok(outdated)
}

/// Runs until the store closes.
pub async fn follow(pipeline: &Pipeline) {
    let watch = |resource: &Resource| pipeline.catalog.of(resource).collection.watch(Start::Now, Filter::all());
    while pipeline.store.is_open()
        && let (Ok(mut schemas), Ok(mut levels)) =
            (watch(FlowSchema::RESOURCE), watch(PriorityLevelConfiguration::RESOURCE))
    {
        loop {
            report(reconcile(pipeline).await);
            let change = tokio::select! { change = schemas.next() => change, change = levels.next() => change };
            if change.is_err() {
                break;
            }
        }
    }
}

async fn reconcile(pipeline: &Pipeline) -> Result<(), ApiError> {
    let write = |schema: FlowSchema| {
        let target = Target::new(FlowSchema::RESOURCE, "", &schema.metadata.name).subresource("status");
        let options = WriteOptions { field_manager: STATUS_MANAGER.into(), ..WriteOptions::default() };
        pipeline.act(target, Action::Update(Body::Typed(Box::new(schema)), options))
    };
    // The change that a write lost to brings another round.
    let mut errors = join_all(apply(pipeline)?.into_iter().map(write)).await.into_iter().filter_map(Result::err);
    errors.find(|error| !error.is_conflict() && !error.is_not_found()).map_or(Ok(()), Err)
}

fn with_new_status(schema: &FlowSchema, levels: &[PriorityLevelConfiguration]) -> Option<FlowSchema> {
    let level = &schema.spec.priority_level_configuration.name;
    let (status, reason, verdict) = match levels.iter().any(|it| it.metadata.name == *level) {
        true => ("False", "Found", "exists"),
        false => ("True", "NotFound", "does not exist"),
    };
    let message = format!("The priority level {level:?} {verdict}");
    let is_current = |it: &FlowSchemaCondition| it.r#type == DANGLING && it.status == status && it.message == message;
    if schema.status.conditions.iter().any(is_current) {
        return None;
    }
    let mut schema = schema.clone();
    schema.status.conditions.retain(|condition| condition.r#type != DANGLING);
    schema.status.conditions.push(FlowSchemaCondition {
        r#type: DANGLING.into(),
        status: status.into(),
        last_transition_time: Some(Time::now()),
        reason: reason.into(),
        message,
    });
    Some(schema)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_annotation_decides_whose_a_spec_is_and_else_the_generation() {
        let cases = [
            ("probes", Some("true"), 7, true),
            ("probes", Some("false"), 1, false),
            ("probes", None, 1, true),
            ("probes", Some("perhaps"), 2, false),
            ("catch-all", Some("false"), 2, true),
        ];
        for (name, said, generation, expected) in cases {
            let annotations = said.map(|said| (AUTO_UPDATE.into(), said.into())).into_iter().collect();
            let mut metadata = ObjectMeta { name: name.into(), annotations, generation, ..ObjectMeta::default() };
            assert_eq!(claim(&mut metadata), expected, "{name} {said:?}");
            assert_eq!(metadata.annotations[AUTO_UPDATE], expected.to_string());
        }
    }
}
