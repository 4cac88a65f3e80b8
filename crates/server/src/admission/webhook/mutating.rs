//! Mutating webhooks, which are asked in turn, each about what those before it have left.

use std::{collections::BTreeSet, sync::Arc};

use coracle_api::{AnyKind, ApiError, Message, json};
use serde_json::{Value, json};

use super::{
    Configurations, Hook, hooks,
    review::{JSON_PATCH, Phase},
};
use crate::{
    admission::{Attempt, Change, View, attempt::convert},
    audit,
    catalog::Served,
    pipeline::Call,
};

const DAMAGED_OWNERS: &str = ".metadata.managedFields was in an invalid state after admission; this could be caused \
    by an outdated mutating admission controller; its changes to them were dropped";

/// Whose turn it is. A webhook is known by its place in `hooks`.
struct Turns<'a> {
    hooks: Vec<&'a Hook>,
    round: u8,
    next: usize,
    /// Those that want to hear of later changes, and have seen the object as it is.
    current: Vec<usize>,
    /// Those that get a turn in the second round.
    outdated: BTreeSet<usize>,
}

impl Call<'_> {
    pub(in crate::admission) async fn ask_mutating_webhooks(
        &self,
        change: Change<'_>,
        object: &mut Box<dyn AnyKind>,
    ) -> Result<(), ApiError> {
        let configurations = self.pipeline.mutating_webhooks();
        if configurations.is_empty() || Attempt::write(*self, change, &**object).is_exempt() {
            return Ok(());
        }
        Box::pin(self.two_rounds(Turns::new(&configurations), change, object)).await
    }

    /// For a request that has only options, such as an exec.
    pub(in crate::admission) async fn ask_mutating_webhooks_on(
        &self,
        options: &mut dyn Message,
    ) -> Result<(), ApiError> {
        let configurations = self.pipeline.mutating_webhooks();
        let mut turns = Turns::new(&configurations);
        for _ in 0..2 {
            while let Some((_, patched)) = turns.next_change(Attempt::connect(*self, options)).await? {
                for field in options.message_type().fields {
                    options.slot(field.number).iter_mut().for_each(|slot| slot.clear());
                }
                json::read_value_into(options, &patched)?;
            }
            turns.begin_second_round();
        }
        Ok(())
    }

    async fn two_rounds(
        &self,
        mut turns: Turns<'_>,
        change: Change<'_>,
        object: &mut Box<dyn AnyKind>,
    ) -> Result<(), ApiError> {
        let owners = object.metadata().managed_fields.clone();
        if !self.round(&mut turns, change, object).await? {
            return Ok(());
        }
        // The built-in plugins see the changes too: a container that was added needs the service account's token.
        let before = object.encode();
        self.mutate_built_in(change, &mut **object)?;
        if object.encode() != before {
            turns.note_change();
        }
        turns.begin_second_round();
        self.round(&mut turns, change, object).await?;

        let left = &mut object.metadata_mut().managed_fields;
        if *left != owners {
            *left = coracle_merge::accept_entries(std::mem::take(left)).unwrap_or_else(|| {
                self.warnings.extend([DAMAGED_OWNERS.into()]);
                owners
            });
        }
        self.place(&mut **object)
    }

    /// Gives whether the object has changed.
    async fn round(
        &self,
        turns: &mut Turns<'_>,
        change: Change<'_>,
        object: &mut Box<dyn AnyKind>,
    ) -> Result<bool, ApiError> {
        let mut has_changed = false;
        loop {
            let attempt = Attempt::write(*self, change, &**object);
            let Some((at, patched)) = turns.next_change(attempt).await? else { return Ok(has_changed) };
            (*object, has_changed) = (attempt.adopt(&at, &patched).await?, true);
        }
    }
}

impl Attempt<'_> {
    /// They may refuse a delete, though there is nothing for them to change.
    pub(in crate::admission) async fn ask_mutating_webhooks_on_delete(&self) -> Result<(), ApiError> {
        let configurations = self.call.pipeline.mutating_webhooks();
        if configurations.is_empty() {
            Ok(())
        } else {
            Box::pin(Turns::new(&configurations).next_change(*self)).await.map(drop)
        }
    }

    /// The object that a webhook has left, with its defaults and in the call's version.
    async fn adopt(&self, at: &Served, patched: &Value) -> Result<Box<dyn AnyKind>, ApiError> {
        let r#type = self.type_at(at);
        let strategy = if r#type == at.resource.message { at.strategy.clone() } else { self.call.endpoint.strategy() };
        let mut object = r#type.blank().ok_or_else(ApiError::no_such_path)?;
        let stated = json::read_value_into(&mut *object, patched)?;
        if !["", r#type.api_version].contains(&&*stated.api_version) || !["", r#type.kind].contains(&&*stated.kind) {
            return Err(ApiError::internal(
                "an admission webhook has changed the apiVersion or the kind of the object",
            ));
        }
        strategy.conform(&mut *object)?;
        strategy.set_defaults(&mut *object);
        if r#type == self.call.endpoint.message() { Ok(object) } else { convert(object, at, self.call.served()).await }
    }
}

impl<'a> Turns<'a> {
    fn new(configurations: &'a Configurations) -> Self {
        Self { hooks: hooks(configurations), round: 0, next: 0, current: Vec::new(), outdated: BTreeSet::new() }
    }

    fn begin_second_round(&mut self) {
        (self.round, self.next) = (1, 0);
    }

    fn note_change(&mut self) {
        self.outdated.extend(self.current.drain(..));
    }

    /// Asks on until one changes the object, and gives what that one left, with its version.
    async fn next_change(&mut self, attempt: Attempt<'_>) -> Result<Option<(Arc<Served>, Value)>, ApiError> {
        while let Some(&hook) = self.hooks.get(self.next) {
            let index = self.next;
            self.next += 1;
            if self.round > 0 && !self.outdated.contains(&index) {
                continue;
            }
            let Some((at, view)) = hook.concern(&attempt).await? else { continue };
            let place = format!("webhook.admission.k8s.io/round_{}_index_{index}", self.round);
            let patched = hook.mutate(&attempt.call, &view, &place).await;
            let mutated = matches!(patched, Ok(Some(_)));
            let summary = json!({"configuration": hook.configuration, "webhook": hook.name, "mutated": mutated});
            audit::annotate(&format!("mutation.{place}"), summary);
            if mutated {
                self.note_change();
            }
            self.current.extend(hook.is_reinvocable.then_some(index));
            if let Some(patched) = patched? {
                return Ok(Some((at, patched)));
            }
        }
        Ok(None)
    }
}

impl Hook {
    /// The patched object, if it differs.
    async fn mutate(&self, call: &Call<'_>, view: &View, place: &str) -> Result<Option<Value>, ApiError> {
        let fail = |cause: &str| self.fail(call, cause, &format!("mutation.{place}")).map(|()| None);
        let patch = match call.unless_abandoned(self.ask(Phase::Mutating, view)).await? {
            Ok(response) => self.heed(call, response)?,
            Err(cause) => return fail(&cause),
        };
        let steps = match serde_json::from_slice::<Option<Vec<Value>>>(&patch) {
            _ if patch.is_empty() => return Ok(None),
            Ok(Some(steps)) if !steps.is_empty() => Value::Array(steps),
            Ok(_) => return Ok(None),
            Err(cause) => return fail(&format!("received undecodable patch in webhook response: {cause}")),
        };
        let refuse = |cause: &dyn std::fmt::Display| {
            ApiError::internal(format_args!("admission webhook {:?} {cause}", self.name))
        };
        if view.object.is_null() {
            return Err(refuse(&"attempted to modify the object, which is not supported for this operation"));
        }
        let mut patched = view.object.clone();
        coracle_merge::json_patch(&mut patched, steps.clone())
            .map_err(|cause| refuse(&format_args!("returned a patch that does not apply: {cause}")))?;
        let record =
            json!({"configuration": self.configuration, "webhook": self.name, "patch": steps, "patchType": JSON_PATCH});
        audit::annotate_with_request(&format!("patch.{place}"), record);
        Ok((patched != view.object).then_some(patched))
    }
}
