//! The one way in which every kind is read and written, from outside the process and from inside.

mod abandon;
mod call;
mod create;
pub mod decode;
mod delete;
mod list;
pub mod options;
mod overflow;
mod ownership;
mod patch;
mod selection;
mod turns;
mod update;
mod watch;

use std::sync::Arc;

use coracle_api::{
    ApiError, Kind, Message, Object,
    core::Service,
    meta::{DeleteOptions, Status},
    request::{Action, Body, Page, Request, Target, WriteOptions},
};
use coracle_pki::Keys;
use coracle_store::Store;
use futures_util::future::BoxFuture;
use tokio_util::sync::DropGuard;
use tracing::Instrument;

pub use self::{
    call::{Call, Commit, Warnings},
    create::generate_name,
    update::Edit,
    watch::{Notice, Watcher},
};
use crate::{
    Caller, Config,
    access::{Access, Attributes, Policy},
    admission::{Accounts, Policies, Webhooks},
    aggregation::Aggregator,
    allocation::Ledger,
    apart::apart,
    audit::{self, Auditor, Witness},
    catalog::{Catalog, Served},
    flow::FlowControl,
    metrics::Metrics,
    operations,
    services::Services,
    usage::Scraper,
};

pub const MAX_BODY_BYTES: usize = 3 << 20;

pub struct Pipeline {
    pub config: Config,
    pub store: Store,
    pub catalog: Catalog,
    pub keys: Keys,
    pub access: Access,
    pub ledger: Ledger,
    pub flow: Arc<FlowControl>,
    pub auditor: Option<Arc<Auditor>>,
    pub metrics: Metrics,
    pub accounts: Accounts,
    pub services: Services,
    pub webhooks: Webhooks,
    pub policies: Policies,
    pub aggregator: Aggregator,
    pub scraper: Scraper,
    /// The server as a user.
    itself: Caller,
}

pub enum Outcome {
    Object(Object),
    Created(Object),
    /// The last state of an object that is gone.
    Removed(Object),
    Status(Box<Status>),
    Page(Page),
    Watch(Watcher),
}

pub struct Answer {
    pub outcome: Result<Outcome, ApiError>,
    pub warnings: Vec<String>,
}

impl Pipeline {
    pub fn new(config: Config, store: Store, keys: Keys, policy: Policy, itself: Caller) -> Result<Self, crate::Error> {
        let auditor = config.audit.as_ref().map(Auditor::open).transpose()?;
        let (flow, metrics) = (Arc::new(FlowControl::new(config.seats)), Metrics::default());
        let catalog = Catalog::new(&store);
        let access = Access::new(policy, &catalog);
        let (services, webhooks) = (Services::new(&store), Webhooks::default());
        Ok(Self {
            access,
            policies: Policies::default(),
            services,
            webhooks,
            aggregator: Aggregator::default(),
            scraper: Scraper::default(),
            accounts: Accounts::default(),
            ledger: Ledger::new(catalog.of(Service::RESOURCE).collection.clone()),
            config,
            store,
            catalog,
            keys,
            flow,
            auditor,
            metrics,
            itself,
        })
    }

    pub fn is_itself(&self, caller: &Caller) -> bool {
        std::ptr::eq(caller, &self.itself)
    }

    /// Carries out a request of the server's own, which may be a step of another request.
    pub fn act(&self, target: Target, action: Action) -> BoxFuture<'_, Result<Outcome, ApiError>> {
        Box::pin(async { self.answer(&self.itself, Request { target, action }).await.outcome })
    }

    /// Deletes an object whose definition is going, without asking admission, whose webhooks may be gone already.
    pub async fn purge(&self, served: &Arc<Served>, object: Object) -> Result<(), ApiError> {
        let (namespace, name, endpoint) = (object.namespace(), object.name(), served.main());
        let (options, warnings) = (&WriteOptions::default(), &Warnings::default());
        let call = Call { pipeline: self, endpoint, caller: &self.itself, namespace, name, options, warnings };
        call.delete_admitted(&DeleteOptions::default()).await.map(drop)
    }

    /// Asks admission about a request that opens a stream, and gives the warnings for its client.
    pub async fn connect(
        &self,
        caller: &Caller,
        target: &Target,
        options: &mut dyn Message,
    ) -> Result<Vec<String>, ApiError> {
        let served = self.catalog.find(&target.resource)?;
        let (endpoint, namespace, name) = (served.endpoint(target)?, &*target.namespace, &*target.name);
        let warnings = Warnings::default();
        let call = Call {
            pipeline: self,
            endpoint,
            caller,
            namespace,
            name,
            options: &WriteOptions::default(),
            warnings: &warnings,
        };
        call.admit_connect(options).await?;
        Ok(warnings.into_vec())
    }

    /// A write may have several steps. In a task of its own it finishes them whatever becomes of its caller.
    pub async fn handle(self: &Arc<Self>, caller: &Arc<Caller>, request: Request) -> Answer {
        if is_read(&request.action) {
            return self.answer_on_record(caller, request).await;
        }
        let (_waiting, write) = self.write(caller, request);
        let write = tokio::spawn(write.in_current_span());
        write.await.unwrap_or_else(|cause| Answer { outcome: Err(ApiError::internal(cause)), warnings: Vec::new() })
    }

    /// For a caller that does nothing else meanwhile. A write gets its own task only if the caller gives up.
    pub async fn handle_here(self: &Arc<Self>, caller: &Arc<Caller>, request: Request) -> Answer {
        if is_read(&request.action) {
            return self.answer_on_record(caller, request).await;
        }
        let (_waiting, write) = self.write(caller, request);
        abandon::Finishing::new(write).await
    }

    fn write(self: &Arc<Self>, caller: &Arc<Caller>, request: Request) -> (DropGuard, BoxFuture<'static, Answer>) {
        let (pipeline, caller) = (self.clone(), caller.clone());
        let (waiting, write) = abandon::attended(async move { pipeline.answer_on_record(&caller, request).await });
        (waiting, Box::pin(audit::carry(write)))
    }

    async fn answer_on_record(&self, caller: &Caller, request: Request) -> Answer {
        let witness = Witness::of(self, &request);
        let answer = self.answer(caller, request).await;
        witness.into_iter().for_each(|witness| witness.saw(&answer.outcome));
        answer
    }

    async fn answer(&self, caller: &Caller, request: Request) -> Answer {
        let warnings = Warnings::default();
        Answer { outcome: self.dispatch(caller, request, &warnings).await, warnings: warnings.into_vec() }
    }

    async fn dispatch(&self, caller: &Caller, request: Request, warnings: &Warnings) -> Result<Outcome, ApiError> {
        self.authorize(&caller.user, &Attributes::of_request(&request)).await?;
        let Request { target, action } = request;
        let served = self.catalog.find(&target.resource)?;
        let endpoint = served.endpoint(&target)?;
        if !endpoint.allows(action.verb()) || !fits(&action, &target, endpoint.served.resource.namespaced) {
            return Err(ApiError::method_not_allowed(
                "the server does not allow this method on the requested resource",
            ));
        }
        if matches!(&*target.name, "." | "..") || target.name.contains(['/', '%']) {
            return Err(ApiError::bad_request(format!(
                "Name parameter invalid: {:?} is not a path segment",
                target.name
            )));
        }
        warnings.extend(served.strategy.deprecation().map(str::to_owned));
        let (namespace, name) = (&*target.namespace, &*target.name);
        let call =
            Call { pipeline: self, endpoint, caller, namespace, name, options: &WriteOptions::default(), warnings };

        match action {
            Action::Get if let Some(objects) = operations::computed(&call) => call.pick(objects).map(Outcome::Object),
            Action::List(options) if let Some(objects) = operations::computed(&call) => {
                call.select(objects, &options).map(Outcome::Page)
            }
            Action::Get => call.get().await.map(Outcome::Object),
            Action::List(options) => apart(call.list(&options)).await.map(Outcome::Page),
            Action::Watch(options) => apart(call.watch(&options)).await.map(Outcome::Watch),
            Action::Create(body, options) => {
                let call = Call { options: &options, ..call };
                let json = if let Body::Json(json) = &body { json.clone() } else { Default::default() };
                let object = call.decode(body)?;
                match operations::find(endpoint.message()) {
                    Some(operation) => apart(call.perform(operation, object)).await,
                    None => apart(call.create(object, &json)).await.map(Outcome::Created),
                }
            }
            Action::Update(body, options) => {
                let call = Call { options: &options, ..call };
                apart(call.update(&Edit::Replace(call.decode(body)?))).await
            }
            Action::Patch(style, body, options) => {
                let call = Call { options: &options, ..call };
                apart(call.update_by_patch(call.parse_patch(style, &body)?)).await
            }
            Action::Delete(options) => apart(call.delete(&options)).await,
            Action::DeleteCollection(options, selection) => {
                apart(call.delete_collection(&options, &selection)).await.map(Outcome::Page)
            }
        }
    }
}

/// Other managers know the server's own fields by upstream's name for it.
pub fn own_options() -> WriteOptions {
    WriteOptions { field_manager: "kube-apiserver".into(), ..WriteOptions::default() }
}

fn is_read(action: &Action) -> bool {
    matches!(action, Action::Get | Action::List(_) | Action::Watch(_))
}

/// Whether the target has the parts that the action needs.
fn fits(action: &Action, target: &Target, namespaced: bool) -> bool {
    let (has_name, has_scope) = (!target.name.is_empty(), !namespaced || !target.namespace.is_empty());
    match action {
        Action::Get | Action::Update(..) | Action::Patch(..) | Action::Delete(_) => has_name,
        Action::Create(..) => has_scope && has_name != target.subresource.is_empty(),
        Action::DeleteCollection(..) => has_scope && !has_name,
        Action::List(_) => !has_name,
        Action::Watch(_) => true,
    }
}
