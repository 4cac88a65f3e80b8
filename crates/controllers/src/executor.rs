//! Runs a controller: takes a key, has it planned and carries the plan out. It makes no choices of its own.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use coracle_api::core::{ObjectReference, Secret};
use coracle_api::meta::DeleteOptions;
use coracle_api::request::{self, Body, Reply, Request, ResourceName, Target};
use coracle_api::{ApiError, Kind, Object, Revision, json};
use coracle_client::{Client, Informers, Patch, Recorder, Selection, Work, WorkQueue, clock};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use crate::plan::{Action, Event, Failure, Note, Operation, Plan};

/// How many keys of one controller are worked on at once, and how many requests each may have under way.
const WORKERS: usize = 32;
const REQUESTS: usize = 16;
/// How many its keys may have under way together. That fills the store's commits, and more would only make every other
/// client of the server wait behind them.
const ALL_REQUESTS: usize = 32;
/// Work that takes this long waits for something outside, such as a webhook that hangs. It then makes room for the
/// work on other objects, up to `MOST_WORKERS` in all.
const STUCK: Duration = Duration::from_millis(500);
const MOST_WORKERS: usize = 512;

/// The part of a controller that gathers what its planner needs to see.
pub trait Controller: Send + Sync + Sized + 'static {
    type Key: Clone + Eq + Hash + Debug + Send + Sync;

    fn plan(&self, key: &Self::Key) -> impl Future<Output = Result<Plan, ApiError>> + Send;

    /// Plans how to show a failed action in the object's status.
    fn report(&self, _key: &Self::Key, _failure: &Failure) -> impl Future<Output = Result<Plan, ApiError>> + Send {
        async { Ok(Plan::default()) }
    }
}

/// Why a plan was not carried out to its end.
enum Halt {
    /// The server is ahead of the caches.
    Stale,
    /// Nothing can be created in the namespace, and all that is in it is about to go.
    NamespaceTerminating,
    Failed(Failure),
}

impl Halt {
    fn new(error: &ApiError, note: Option<Note>) -> Self {
        if error.is_conflict() || error.is_already_exists() || error.is_not_found() {
            Self::Stale
        } else if error.causes().iter().any(|cause| cause.reason == "NamespaceTerminating") {
            Self::NamespaceTerminating
        } else {
            Self::Failed(Failure { note, error: error.to_string() })
        }
    }
}

/// What one controller works with.
pub struct Executor {
    pub client: Client,
    pub informers: Informers,
    name: &'static str,
    recorder: Recorder,
    requests: Semaphore,
}

impl Executor {
    /// `name` is the source of the controller's events.
    pub fn new(name: &'static str, client: Client, informers: Informers) -> Self {
        let (recorder, requests) = (Recorder::new(client.clone(), name, ""), Semaphore::new(ALL_REQUESTS));
        Self { client, informers, name, recorder, requests }
    }

    /// Works on the queue until this future is dropped. A panic costs only one attempt at one key.
    pub async fn run<C: Controller>(self, controller: C, queue: WorkQueue<C::Key>) {
        queue.publish(self.name.trim_end_matches("-controller").replace('-', "_"));
        let (shared, mut workers) = (Arc::new((self, controller, queue)), JoinSet::new());
        let (mut jumps, mut room) = (clock::jumps(), WORKERS);
        loop {
            tokio::select! {
                Ok(()) = jumps.changed() => shared.2.end_delays(),
                Some(_) = workers.join_next() => room = if workers.len() < WORKERS { WORKERS } else { room },
                () = sleep(STUCK), if workers.len() >= room && room < MOST_WORKERS => room += WORKERS,
                work = shared.2.next(), if workers.len() < room => {
                    let shared = shared.clone();
                    workers.spawn(async move {
                        let (executor, controller, queue) = &*shared;
                        let span = tracing::error_span!("work", controller = executor.name, object = ?work.key());
                        executor.work(controller, queue, work).instrument(span).await;
                    });
                }
            }
        }
    }

    async fn work<C: Controller>(&self, controller: &C, queue: &WorkQueue<C::Key>, work: Work<C::Key>) {
        let (key, jumps) = (work.key(), clock::jumps());
        let outcome = match controller.plan(key).await {
            Ok(plan) => {
                tracing::debug!(actions = plan.stages.iter().map(Vec::len).sum::<usize>(), "planned");
                if let Some(time) = plan.wake_at {
                    let delay = Timestamp::now().duration_until(time.timestamp());
                    queue.add_after(key.clone(), delay.try_into().unwrap_or_default());
                    if jumps.has_changed().unwrap_or_default() {
                        queue.add(key.clone());
                    }
                }
                self.execute(plan).await
            }
            Err(error) => Err(Halt::new(&error, None)),
        };
        match outcome {
            Ok(()) | Err(Halt::NamespaceTerminating) => {}
            Err(Halt::Stale) => work.retry(),
            Err(Halt::Failed(failure)) => {
                // A failure with a note has become an event, where the owner of the object looks for it.
                if failure.note.is_none() {
                    tracing::warn!(error = failure.error, "will try again");
                }
                if let Ok(report) = controller.report(key, &failure).await {
                    // A report that fails is made again after the next attempt.
                    drop(self.execute(report).await);
                }
                work.retry();
            }
        }
    }

    /// Returns only when the caches show every write that was made, so that the next plan does not repeat one.
    async fn execute(&self, plan: Plan) -> Result<(), Halt> {
        if let Some(Note { reason, message }) = plan.warning {
            self.recorder.warning(plan.subject.clone(), reason, message);
        }
        if let Some(Note { reason, message }) = plan.notice {
            self.recorder.normal(plan.subject.clone(), reason, message);
        }
        self.record(plan.events, &plan.subject);
        let (mut written, mut halt) = (BTreeMap::<ResourceName, Revision>::new(), None);
        for stage in plan.stages {
            let mut results = stream::iter(stage).map(|it| self.perform(it, &plan.subject)).buffer_unordered(REQUESTS);
            while let Some(result) = results.next().await {
                match result {
                    Ok((resource, revision)) => {
                        let latest = written.entry(resource).or_default();
                        *latest = revision.max(*latest);
                    }
                    Err(_) if matches!(halt, Some(Halt::Failed(_))) => {}
                    Err(cause) => halt = Some(cause),
                }
            }
            if halt.is_some() {
                break;
            }
        }
        for (resource, revision) in written.into_iter().filter(|(_, revision)| *revision > Revision::default()) {
            self.informers.caught_up(resource, revision).await;
        }
        halt.map_or(Ok(()), Err)
    }

    async fn perform(&self, action: Action, subject: &ObjectReference) -> Result<(ResourceName, Revision), Halt> {
        let Action { target, operation, on_success, on_failure, events } = action;
        let written = self.in_turn(pin!(self.send(&target, operation))).await;
        let written = written.map_err(|error| Halt::new(&discreet(error, &target), on_failure));
        if let Err(Halt::Failed(Failure { note: Some(note), error })) = &written {
            self.recorder.warning(subject.clone(), note.reason, format!("{}{error}", note.message));
        }
        let written = written?;
        if let Some(Note { reason, message }) = on_success {
            let generated_name = written.as_ref().filter(|_| target.name.is_empty()).map_or("", Object::name);
            self.recorder.normal(subject.clone(), reason, message + generated_name);
        }
        self.record(events, subject);
        Ok((target.resource, written.map(|object| object.revision()).unwrap_or_default()))
    }

    async fn in_turn<F: Future + Unpin>(&self, mut request: F) -> F::Output {
        let turn = self.requests.acquire().await;
        let prompt = timeout(STUCK, &mut request).await;
        drop(turn);
        if let Ok(answer) = prompt { answer } else { request.await }
    }

    fn record(&self, events: Vec<Event>, subject: &ObjectReference) {
        for Event { subject: other, is_warning, reason, message } in events {
            let record = if is_warning { Recorder::warning } else { Recorder::normal };
            record(&self.recorder, other.map_or_else(|| subject.clone(), |other| *other), &reason, message);
        }
    }

    /// Returns the object as it was written, if the server tells.
    async fn send(&self, target: &Target, operation: Operation) -> Result<Option<Object>, ApiError> {
        let collection = self.client.collection(target.resource.clone(), &target.namespace);
        let (collection, name) = (collection.subresource(target.subresource.clone()), target.name.as_str());
        let set = |revision: Revision, field: &str, value: Value| {
            let patch = json!({"metadata": {"resourceVersion": revision.to_string(), field: value}});
            collection.patch(name, Patch::Merge(patch))
        };
        match operation {
            Operation::Create(new) => collection.create(new).await.map(Some),
            Operation::CreateJson(new) => {
                let action = request::Action::Create(Body::Json(new.to_string().into()), Default::default());
                let target = Target { name: String::new(), ..target.clone() };
                let reply = self.client.call(Request { target, action }).await?;
                Ok(if let Reply::Created(object) | Reply::Object(object) = reply { Some(object) } else { None })
            }
            Operation::Update(changed) => collection.update(changed).await.map(Some),
            Operation::Merge(patch) => collection.patch(name, Patch::Merge(patch)).await.map(Some),
            Operation::MergeStatus(changed) => {
                let (version, status) = (&changed.metadata().resource_version, &json::to_value(&*changed)?["status"]);
                let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
                collection.patch(name, Patch::Merge(patch)).await.map(Some)
            }
            Operation::SetOwners(revision, owners) => {
                let owners = owners.iter().map(|owner| json::to_value(owner)).collect::<Result<_, _>>()?;
                set(revision, "ownerReferences", list_or_null(owners)).await.map(Some)
            }
            Operation::SetFinalizers(revision, finalizers) => {
                let finalizers = finalizers.into_iter().map(Value::from).collect();
                set(revision, "finalizers", list_or_null(finalizers)).await.map(Some)
            }
            Operation::Delete(options) => collection.delete(name, options).await,
            Operation::DeleteAll => {
                let options = DeleteOptions { propagation_policy: Some("Background".into()), ..Default::default() };
                collection.delete_all(&Selection::all(), options).await.map(|()| None)
            }
            Operation::ConfirmAlive(uid) => match collection.get(name).await?.meta() {
                live if live.uid() == uid && live.deletion_timestamp().is_none() => Ok(None),
                _ => Err(ApiError::new(409, "Conflict", format_args!("{name:?} has been deleted"))),
            },
        }
    }
}

/// An error goes to logs and events, and one that a webhook has worded may quote the object.
fn discreet(mut error: ApiError, target: &Target) -> ApiError {
    if target.resource == Secret::RESOURCE.into() {
        error.0.message = format!("the write of a Secret was refused with {} {}", error.code(), error.reason());
    }
    error
}

fn list_or_null(items: Vec<Value>) -> Value {
    if items.is_empty() { Value::Null } else { items.into() }
}
