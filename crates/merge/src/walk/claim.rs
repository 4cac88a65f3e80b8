//! The fields that an applied configuration claims.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::parts::{Items, Parts};
use crate::Misfit;
use crate::fields::{FieldSet, Step};
use crate::schema::{Scalar, Schema, Shape, field_type};
use crate::tree::type_name;

/// Checks `value` against the schema, and gives the paths that it claims.
pub fn claim<'a>(schema: &dyn Schema, value: &'a Value) -> Result<FieldSet<'a>, Misfit> {
    let whole = FieldSet::new(true, Vec::new());
    match (schema.shape(), value) {
        (Shape::Object { atomic: true, .. }, Value::Object(fields)) => claim_fields(schema, fields).and(Ok(whole)),
        (Shape::Object { .. } | Shape::Deduced, Value::Object(fields)) => claim_fields(schema, fields),
        (Shape::List { items: item_schema, .. }, Value::Array(items)) => match Parts::of(schema) {
            Parts::Items(list) => claim_items(&list, items),
            _ => check_items(item_schema, items).and(Ok(whole)),
        },
        (Shape::Opaque | Shape::Deduced, _)
        | (_, Value::Null)
        | (Shape::Scalar(Scalar::String | Scalar::Any), Value::String(_))
        | (Shape::Scalar(Scalar::Number | Scalar::Any), Value::Number(_))
        | (Shape::Scalar(Scalar::Boolean | Scalar::Any), Value::Bool(_)) => Ok(whole),
        (shape, _) => Err(Misfit::new(format!("expected {}, got {}", expectation(shape), type_name(value)))),
    }
}

/// An object that is declared by name is claimed itself only when it is empty. Any other is claimed with its contents.
fn claim_fields<'a>(schema: &dyn Schema, fields: &'a Map<String, Value>) -> Result<FieldSet<'a>, Misfit> {
    let claim_field = |(name, value): (&'a String, &'a Value)| {
        let step = Step::field(name);
        let declared = schema.field(name);
        let field = declared.or_else(|| field_type(schema, name));
        let field = field.ok_or_else(|| Misfit::new("field not declared in schema".into()));
        let mut claimed = field.and_then(|field| claim(field, value)).map_err(|misfit| misfit.within(&step))?;
        claimed.member |= declared.is_none();
        Ok((step, claimed))
    };
    Ok(FieldSet::new(fields.is_empty(), fields.iter().map(claim_field).collect::<Result<_, _>>()?))
}

fn claim_items<'a>(list: &Items<'_>, items: &'a [Value]) -> Result<FieldSet<'a>, Misfit> {
    let mut seen = HashSet::new();
    let claim_item = |item| {
        let step = list.step(item)?;
        if !seen.insert(step.clone()) {
            return Err(Misfit::new(format!("duplicate entries for key {step}")));
        }
        let mut claimed = claim(list.schema, item).map_err(|misfit| misfit.within(&step))?;
        claimed.member = true;
        Ok((step, claimed))
    };
    Ok(FieldSet::new(false, items.iter().map(claim_item).collect::<Result<_, _>>()?))
}

fn check_items(schema: &dyn Schema, items: &[Value]) -> Result<(), Misfit> {
    for (index, item) in items.iter().enumerate() {
        claim(schema, item).map_err(|misfit| misfit.within(&Step::Index(index.to_string())))?;
    }
    Ok(())
}

fn expectation(shape: Shape<'_>) -> &'static str {
    match shape {
        Shape::Scalar(Scalar::String) => "string",
        Shape::Scalar(Scalar::Number) => "number",
        Shape::Scalar(Scalar::Boolean) => "boolean",
        Shape::Scalar(Scalar::Any) => "string, number or boolean",
        Shape::List { .. } => "list",
        Shape::Object { .. } | Shape::Opaque | Shape::Deduced => "map",
    }
}
