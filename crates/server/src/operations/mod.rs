//! Creates that store no object of their own, but do something or answer a question.

mod binding;

use coracle_api::{AnyKind, ApiError, Described, core::Binding, meta::Status, table::MessageType};
use futures_util::future::BoxFuture;

use crate::pipeline::{Call, Outcome};

/// Takes a body that has its defaults and has been admitted.
pub type Operation = for<'a> fn(Call<'a>, Box<dyn AnyKind>) -> BoxFuture<'a, Result<Outcome, ApiError>>;

/// The operation that a body of this type asks for.
pub fn find(body: &MessageType) -> Option<Operation> {
    static OPERATIONS: &[(&MessageType, Operation)] =
        &[(Binding::TYPE, |call, body| Box::pin(binding::bind(call, body)))];
    OPERATIONS.iter().find(|(r#type, _)| *r#type == body).map(|(_, operation)| *operation)
}

fn typed<K: AnyKind>(body: Box<dyn AnyKind>) -> Result<Box<K>, ApiError> {
    body.downcast().ok_or_else(|| ApiError::internal("an operation was given a body of another type"))
}

fn success() -> Outcome {
    Outcome::Status(Status { status: "Success".into(), code: 201, ..Status::default() }.into())
}
