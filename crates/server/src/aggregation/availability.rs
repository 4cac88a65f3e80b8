//! Keeps the `Available` condition of each APIService true to the facts, and learns what its server offers.

use std::{collections::HashSet, sync::Arc, time::Duration};

use bytes::Bytes;
use coracle_api::{
    ApiError, Kind, Revision, Time,
    apiregistration::{APIService, APIServiceCondition},
    authentication::UserInfo,
    json,
    meta::APIResourceList,
    request::{Action, Body, Target},
};
use coracle_client::Backoff;
use coracle_store::{Collection, Delivery, Filter, Start, Watch};
use futures_util::{FutureExt, StreamExt, future::select_all, stream::FuturesUnordered};
use http::{Request, header};

use tokio::time::{sleep, timeout};

use super::{AVAILABLE, Backend, Offer, Registration};
use crate::{
    caller::MASTERS,
    pipeline::{Outcome, Pipeline, own_options},
    relay::{self, AnyError},
    services::{Address, Unreachable},
};

/// Another server cannot be watched for its health or its documents, so it is asked again after this time.
const RECHECK: Duration = Duration::from_secs(30);
const RETRIES: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(10) };
const PATIENCE: Duration = Duration::from_secs(5);
/// One bad endpoint among several, or one lost connection, should not take an API away.
const SECOND_CHANCES: usize = 2;
const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// Why an APIService is not available.
struct Fault {
    reason: &'static str,
    message: String,
}

/// Runs until the store closes. While every APIService is local, it only waits.
pub async fn keep(pipeline: &Pipeline) {
    let (mut followed, mut followers) = (HashSet::new(), FuturesUnordered::new());
    while pipeline.store.is_open()
        && let Ok(mut changes) = api_services(pipeline).watch(Start::Now, Filter::all())
    {
        for registration in pipeline.registrations().iter().filter(|it| it.needs_care()) {
            if followed.insert(registration.name.clone()) {
                followers.push(follow(pipeline, registration.name.clone()));
            }
        }
        tokio::select! {
            _ = changes.next() => {}
            Some(name) = followers.next() => {
                pipeline.aggregator.offers.lock().remove(&name);
                followed.remove(&name);
            }
        }
    }
}

impl Registration {
    fn needs_care(&self) -> bool {
        self.backend.is_some() || !self.is_available
    }
}

fn api_services(pipeline: &Pipeline) -> &Collection {
    &pipeline.catalog.of(APIService::RESOURCE).collection
}

/// Gives the name back once the APIService is gone or local.
async fn follow(pipeline: &Pipeline, name: String) -> String {
    let mut failures = 0_u32;
    while pipeline.store.is_open()
        && let Ok(own) = api_services(pipeline).watch(Start::Now, Filter::all().name(&name))
        && let Some(registration) = pipeline.registrations().iter().find(|it| it.name == name).cloned()
    {
        let backend = registration.backend.as_deref();
        let behind = Vec::from_iter(backend.into_iter().flat_map(|it| pipeline.services.watch(&it.service)));
        let verdict = match backend {
            Some(backend) => survey(pipeline, &registration, backend).await.map(|()| ("Passed", "all checks passed")),
            None => Ok(("Local", "Local APIServices are always available")),
        };
        let is_well = verdict.is_ok();
        let written = record(pipeline, &registration, verdict).await;
        if backend.is_none() && written.is_ok() {
            break;
        }
        let pause = if is_well && written.is_ok() { RECHECK } else { RETRIES.delay(failures) };
        failures = if pause == RECHECK { 0 } else { failures.saturating_add(1) };
        let changes = behind.into_iter().map(|watch| changed(watch, Revision::default()));
        let changes = select_all(changes.chain([changed(own, written.unwrap_or_default())]).map(FutureExt::boxed));
        tokio::select! {
            _ = changes => failures = 0,
            () = sleep(pause) => {}
        }
    }
    name
}

/// Passes over the events up to `known`, so that writing a condition does not start another check.
async fn changed(mut watch: Watch, known: Revision) {
    while let Ok(Delivery::Events(events)) = watch.next().await
        && events.iter().all(|event| event.object.revision() <= known)
    {}
}

/// What the server offers is noted before its condition changes, since that is when clients look.
async fn survey(pipeline: &Pipeline, registration: &Registration, backend: &Backend) -> Result<(), Fault> {
    let path = format!("apis/{}/{}", registration.group, registration.version);
    let mut asked = ask(pipeline, backend, &path).await;
    for _ in 0..SECOND_CHANCES {
        if asked.is_err() && registration.is_available {
            asked = ask(pipeline, backend, &path).await;
        }
    }
    let mut offers = pipeline.aggregator.offers.lock();
    let offer = offers.entry(registration.name.clone()).or_default();
    match asked {
        Ok(fresh) => *offer = fresh.into(),
        Err(fault) => {
            Arc::make_mut(offer).is_current = false;
            return Err(fault);
        }
    }
    Ok(())
}

async fn ask(pipeline: &Pipeline, backend: &Backend, path: &str) -> Result<Offer, Fault> {
    let address = pipeline.services.resolve(&backend.service).map_err(|cause| unreachable(backend, &cause))?;
    let get = |path| fetch(pipeline, backend, &address, path);
    let (list, v2, v3) = tokio::join!(get(path), get("openapi/v2"), get("openapi/v3"));
    let list = list.and_then(|list| Ok(json::from_slice::<APIResourceList>(&list)?)).map_err(|cause| Fault {
        reason: "FailedDiscoveryCheck",
        message: format!("failing or missing response from https://{address}/{path}: {cause}"),
    })?;
    let index = v3.ok().and_then(|index| json::parse(&index).ok()).unwrap_or_default();
    Ok(Offer::new(list, v2.unwrap_or_default(), index["paths"].get(path).is_some()))
}

fn unreachable(backend: &Backend, cause: &Unreachable) -> Fault {
    let reason = match cause {
        Unreachable::NoService(_) => "ServiceNotFound",
        Unreachable::NoPort(..) => "ServicePortError",
        Unreachable::NoSlices(_) => "EndpointsNotFound",
        Unreachable::NoneReady(_) => "MissingEndpoints",
    };
    Fault { reason, message: format!("{cause} in namespace {:?}", backend.service.namespace) }
}

async fn fetch(pipeline: &Pipeline, backend: &Backend, address: &Address, path: &str) -> Result<Bytes, AnyError> {
    let user =
        UserInfo { username: "system:kube-aggregator".into(), groups: vec![MASTERS.into()], ..UserInfo::default() };
    let exchange = async {
        let request = Request::get(format!("/{path}")).header(header::ACCEPT, json::MEDIA_TYPE);
        let answer = backend.send(pipeline, address, &user, request.body(relay::whole(Bytes::new()))?).await?;
        if !answer.status().is_success() {
            return Err(format!("the server answered {}", answer.status()).into());
        }
        crate::outbound::read_within(answer.into_body(), MAX_DOCUMENT_BYTES).await
    };
    timeout(PATIENCE, exchange).await.map_err(|_| format!("no answer within {PATIENCE:?}"))?
}

/// Gives the revision of its write, or zero if the condition was right already. The write is refused if the APIService
/// has changed since it was `judged`.
async fn record(
    pipeline: &Pipeline,
    judged: &Registration,
    verdict: Result<(&str, &str), Fault>,
) -> Result<Revision, ApiError> {
    let mut service: APIService = judged.stored.decode()?;
    let (status, reason, message) = match verdict {
        Ok((reason, message)) => ("True".into(), reason.into(), message.into()),
        Err(Fault { reason, message }) => ("False".into(), reason.into(), message),
    };
    let mut new = APIServiceCondition {
        r#type: AVAILABLE.into(),
        status,
        reason,
        message,
        last_transition_time: Some(Time::now()),
    };
    match service.status.conditions.iter_mut().find(|it| it.r#type == AVAILABLE) {
        Some(old) => {
            if old.status == new.status {
                new.last_transition_time = old.last_transition_time;
            }
            if *old == new {
                return Ok(Revision::default());
            }
            *old = new;
        }
        None => service.status.conditions.push(new),
    }
    let target = Target::new(APIService::RESOURCE, "", &judged.name).subresource("status");
    match pipeline.act(target, Action::Update(Body::Typed(Box::new(service)), own_options())).await? {
        Outcome::Object(written) => Ok(written.revision()),
        _ => Ok(Revision::default()),
    }
}
