//! Integers that are too large for their field, in an apply or a strategic patch.
//!
//! Upstream wraps them around, and so refuses most by the rules of their field and stores the rest as other numbers.
//! Here none is stored, and the refusal has upstream's causes where there are any.

use coracle_api::{
    ApiError,
    request::{PatchType, WriteOptions},
    table::{FieldType, MessageType, Shape},
};
use serde_json::Value;

use super::{Call, Edit, Outcome, patch::Patch};

impl Call<'_> {
    pub(super) async fn update_by_patch(&self, mut edit: Edit<'_>) -> Result<Outcome, ApiError> {
        let refusal = match self.update(&edit).await {
            Ok(outcome) => return Ok(outcome),
            Err(refusal) => refusal,
        };
        let (Edit::Apply(body) | Edit::Patch(Patch { style: PatchType::Strategic, body })) = &mut edit else {
            return Err(refusal);
        };
        if replace_overflows(body, self.endpoint.message()) == 0 {
            return Err(refusal);
        }
        let rehearsal = Call { options: &WriteOptions { dry_run: true, ..self.options.clone() }, ..*self };
        match Box::pin(rehearsal.update(&edit)).await {
            Err(mut by_field) if by_field.0.code == 422 => {
                by_field.0.message = format!("{}; {}", refusal.0.message, by_field.0.message);
                Err(by_field)
            }
            _ => Err(refusal),
        }
    }
}

/// Puts a number that any bound refuses in the place of each one that does not fit, and counts them.
fn replace_overflows(tree: &mut Value, r#type: &MessageType) -> usize {
    let members = tree.as_object_mut().into_iter().flatten();
    let known = members.filter_map(|(key, value)| Some((r#type.field(key)?, value)));
    known
        .map(|(field, value)| match (field.shape, value) {
            (Shape::List, Value::Array(items)) => items.iter_mut().map(|item| replace_in(item, field.r#type)).sum(),
            (Shape::Single, value) => replace_in(value, field.r#type),
            _ => 0,
        })
        .sum()
}

fn replace_in(value: &mut Value, r#type: FieldType) -> usize {
    match r#type {
        FieldType::Message(message) => replace_overflows(value, message),
        FieldType::Int32 if value.as_i64().is_some_and(|number| i32::try_from(number).is_err()) => {
            *value = i32::MIN.into();
            1
        }
        _ => 0,
    }
}
