//! Issues the tokens of service accounts, and tells others whose a token is.

use coracle_api::{
    ApiError, Kind, Object, Time,
    authentication::{BoundObjectReference, TokenRequest, TokenRequestStatus, TokenReview, TokenReviewStatus},
    core::{Node, Pod, Secret},
};

use super::{Filled, validate};
use crate::{
    access::node::{ACCOUNT_OF_POD, NODE_OF_POD},
    authentication::Holder,
    pipeline::Call,
    tokens::{Claims, ISSUER, Tie, Ties},
};

pub fn issue<'a>(call: &'a Call, request: &'a mut TokenRequest) -> Filled<'a> {
    Box::pin(async {
        let pod = request.spec.bound_object_ref.as_ref().map_or("", |bound| &bound.name);
        call.restrict_audiences(pod, &request.spec.audiences).await?;
        sign(call, request)
    })
}

fn sign(call: &Call, request: &mut TokenRequest) -> Result<(), ApiError> {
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
            if ACCOUNT_OF_POD.read(&stored) != call.name {
                return Err(ApiError::bad_request(format_args!(
                    "cannot bind token for serviceaccount {:?} to pod running with different serviceaccount name.",
                    call.name
                )));
            }
            ties.pod = Some(Tie::to(&stored));
            ties.node = Some(NODE_OF_POD.read(&stored).into_owned()).filter(|name| !name.is_empty()).map(|name| {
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

pub fn review<'a>(call: &'a Call, review: &'a mut TokenReview) -> Filled<'a> {
    Box::pin(async {
        if review.spec.token.is_empty() {
            return Err(ApiError::bad_request("token is required for TokenReview in authentication"));
        }
        let refusal = |error| TokenReviewStatus { error, ..TokenReviewStatus::default() };
        review.status = match call.pipeline.authenticate(&review.spec.token, &review.spec.audiences, Time::now()).await
        {
            Ok(Holder { caller, audiences }) => {
                TokenReviewStatus { authenticated: true, user: caller.user.clone(), audiences, error: String::new() }
            }
            Err(Some(cause)) => refusal(format!("[invalid bearer token, {cause}]")),
            Err(None) => refusal("invalid bearer token".into()),
        };
        Ok(())
    })
}
