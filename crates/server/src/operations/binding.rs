//! Assigns a pod to a node, once.

use coracle_api::{
    AnyKind, ApiError, Kind, Time,
    core::{Binding, Pod},
};

use super::{success, typed, validate};
use crate::pipeline::{Call, Edit, Outcome};

pub async fn bind(call: Call<'_>, body: Box<dyn AnyKind>) -> Result<Outcome, ApiError> {
    let binding: Box<Binding> = typed(body)?;
    let name = &binding.metadata.name;
    if !call.name.is_empty() && call.name != name {
        return Err(ApiError::bad_request("name in URL does not match name in Binding object"));
    }
    validate(&*binding)?;
    let assign = |pod: &mut dyn AnyKind| {
        pod.downcast_mut().map_or(Ok(()), |pod| coracle_kinds::core::bind(pod, &binding, Time::now()))
    };
    call.redirect(Pod::RESOURCE, call.namespace, name, "").update(&Edit::Direct(&assign)).await.map(|_| success())
}
