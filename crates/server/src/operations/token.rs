//! Issues the tokens of service accounts, and tells others whose a token is.

use coracle_api::{
    ApiError, Kind, Object, Time,
    authentication::{BoundObjectReference, TokenRequest, TokenRequestStatus, TokenReview, TokenReviewStatus},
    core::{Node, Pod, Secret},
};

use super::validate;
use crate::{
    pipeline::Call,
    tokens::{self, Claims, ISSUER, Tie, Ties},
};

pub fn issue(call: &Call, request: &mut TokenRequest) -> Result<(), ApiError> {
    let (name, now) = (&request.metadata.name, Time::now());
    coracle_kinds::judge(request, |at| {
        if !name.is_empty() && name != call.name {
            at.field("metadata.name").invalid(name, "must match the service account name if specified");
        }
    })?;
    let account = Tie::to(&call.stored()?);
    let meta = &mut request.metadata;
    call.check_precondition("UID", Some(&meta.uid).filter(|uid| !uid.is_empty()), &account.uid)?;
    (meta.name, meta.uid, meta.creation_timestamp) = (account.name.clone(), account.uid.clone(), Some(now));
    if request.spec.audiences.is_empty() {
        request.spec.audiences.push(ISSUER.into());
    }
    validate(request)?;

    let mut ties = Ties { namespace: call.namespace.into(), serviceaccount: account, ..Ties::default() };
    if let Some(bound) = &request.spec.bound_object_ref {
        bind(call, bound, &mut ties)?;
    }
    let seconds = request.spec.expiration_seconds.unwrap_or_default();
    let claims = Claims::new(ties, &request.spec.audiences, now, seconds);
    let token = call.pipeline.keys.tokens.sign(&claims).map_err(ApiError::internal)?;
    request.status = TokenRequestStatus { token, expiration_timestamp: Some(now.plus_seconds(seconds)) };
    Ok(())
}

fn bind(call: &Call, bound: &BoundObjectReference, ties: &mut Ties) -> Result<(), ApiError> {
    let is_core = bound.api_version.split_once('/').is_none_or(|(group, _)| group.is_empty());
    match &*bound.kind {
        "Secret" if is_core => ties.secret = Some(Tie::to(&find::<Secret>(call, call.namespace, bound)?)),
        "Node" if is_core => ties.node = Some(Tie::to(&find::<Node>(call, "", bound)?)),
        "Pod" if is_core => {
            let stored = find::<Pod>(call, call.namespace, bound)?;
            let spec = stored.decode::<Pod>()?.spec;
            if spec.service_account_name != call.name {
                return Err(ApiError::bad_request(format_args!(
                    "cannot bind token for serviceaccount {:?} to pod running with different serviceaccount name.",
                    call.name
                )));
            }
            ties.pod = Some(Tie::to(&stored));
            ties.node = Some(spec.node_name).filter(|name| !name.is_empty()).map(|name| {
                let node = call.pipeline.catalog.stored::<Node>("", &name);
                node.as_ref().map_or(Tie { name, uid: String::new() }, Tie::to)
            });
        }
        kind => {
            let version = &bound.api_version;
            return Err(ApiError::bad_request(format_args!(
                "cannot bind token to object of type {version}, Kind={kind}"
            )));
        }
    }
    Ok(())
}

fn find<K: Kind>(call: &Call, namespace: &str, bound: &BoundObjectReference) -> Result<Object, ApiError> {
    let call = call.redirect(K::RESOURCE, namespace, &bound.name, "");
    let stored = call.stored()?;
    call.check_precondition("UID", Some(&bound.uid).filter(|uid| !uid.is_empty()), stored.meta().uid())?;
    Ok(stored)
}

pub fn review(call: &Call, review: &mut TokenReview) -> Result<(), ApiError> {
    let (token, own) = (&review.spec.token, [ISSUER.to_owned()]);
    if token.is_empty() {
        return Err(ApiError::bad_request("token is required for TokenReview in authentication"));
    }
    let audiences = if review.spec.audiences.is_empty() { &own[..] } else { &review.spec.audiences };
    review.status = match tokens::authenticate(call.pipeline, token, audiences, Time::now()) {
        Ok((holder, audiences)) => {
            TokenReviewStatus { authenticated: true, user: holder.user, audiences, error: String::new() }
        }
        Err(cause) => TokenReviewStatus { error: format!("[invalid bearer token, {cause}]"), ..Default::default() },
    };
    Ok(())
}
