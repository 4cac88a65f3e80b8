//! The audit log: who asked for what, and what came of it.
//!
//! A request that the `policy` selects gets a [`Record`], which belongs to its task, so that any code on the way can
//! [`annotate`] it. The last line is written when the last holder drops it: a write whose client hangs up is still
//! recorded with its real outcome. Lines go straight to the `file`, so none waits in memory for a crash to lose it.

mod bodies;
mod event;
mod file;
mod policy;

use std::{
    fmt::Display,
    fs, io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU16, Ordering::Relaxed},
    },
    thread,
};

use coracle_api::{authentication::UserInfo, meta::Status};
use coracle_logs::About;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::task::futures::TaskLocalFuture;

pub use self::policy::holds_secrets;
pub use self::{bodies::Witness, event::Origin, file::Destination};
use self::{
    event::{Event, embedded},
    file::LogFile,
    policy::{Extent, Level, Policy, Stage},
};
use crate::{Caller, access::Attributes, metrics::Report};

const MAX_ANNOTATIONS: usize = 1000;

tokio::task_local! {
    static CURRENT: Option<Arc<Record>>;
}

#[derive(Clone, Debug)]
pub struct Config {
    pub policy_file: PathBuf,
    pub log: Destination,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the audit policy {}: {}", .0.display(), .1)]
    Policy(PathBuf, String),
    #[error("cannot open the audit log {}: {}", .0.display(), .1)]
    Log(PathBuf, io::Error),
}

pub struct Auditor {
    policy: Policy,
    file: Mutex<LogFile>,
    is_failing: AtomicBool,
    events: Counter,
    errors: Counter,
}

pub struct Record {
    auditor: Arc<Auditor>,
    extent: Extent,
    event: Mutex<Event>,
    /// That of the event's status, or zero while there is none.
    code: AtomicU16,
}

/// Adds to the record of the request that this task serves, if it has one. The first value of a key stays.
pub fn annotate(key: &str, value: impl Display) {
    _ = CURRENT.try_with(|record| {
        let Some(mut event) = record.as_ref().map(|record| record.event.lock()) else { return };
        if event.annotations.len() < MAX_ANNOTATIONS {
            event.annotations.entry(key.into()).or_insert_with(|| value.to_string());
        }
    });
}

/// The same for a value that shows part of the request's body, which only the higher levels may keep.
pub fn annotate_with_request(key: &str, value: impl Display) {
    if CURRENT.try_with(|record| record.as_ref().is_some_and(|it| it.extent.level >= Level::Request)) == Ok(true) {
        annotate(key, value);
    }
}

/// Runs `work` on behalf of the request that has this record.
pub fn within<F: Future>(record: Option<Arc<Record>>, work: F) -> TaskLocalFuture<Option<Arc<Record>>, F> {
    CURRENT.scope(record, work)
}

/// Gives work that is spawned the audit record and the log context of the request that this task serves.
pub fn carry<F: Future>(work: F) -> About<TaskLocalFuture<Option<Arc<Record>>, F>> {
    coracle_logs::about(coracle_logs::subject(), within(CURRENT.try_with(Clone::clone).ok().flatten(), work))
}

impl Auditor {
    pub fn open(Config { policy_file, log }: &Config) -> Result<Arc<Self>, Error> {
        let text = fs::read(policy_file).map_err(|cause| cause.to_string());
        let policy =
            text.and_then(|text| Policy::parse(&text)).map_err(|why| Error::Policy(policy_file.clone(), why))?;
        let file = LogFile::open(log.clone()).map_err(|cause| Error::Log(log.path.clone(), cause))?.into();
        let (events, errors) = Default::default();
        Ok(Arc::new(Self { policy, file, is_failing: AtomicBool::new(false), events, errors }))
    }

    /// `user` is who really asks, and is missing if authentication has failed.
    pub fn begin(
        self: &Arc<Self>,
        user: Option<&UserInfo>,
        request: &Attributes,
        origin: Origin,
    ) -> Option<Arc<Record>> {
        let nobody = UserInfo::default();
        let extent = self.policy.extent(user.unwrap_or(&nobody), request)?;
        let event = Event::new(extent.level, user.unwrap_or(&nobody), request, origin);
        let record = Record { auditor: self.clone(), extent, event: event.into(), code: AtomicU16::new(0) };
        record.write(Stage::RequestReceived);
        Some(Arc::new(record))
    }

    pub fn report(&self, report: &mut Report) {
        report.add("apiserver_audit_event", "Audit events", self.events.clone());
        let errors = [([("plugin", "log")], self.errors.clone())];
        report.rows("apiserver_audit_error", "Audit events that could not be written", errors.into_iter());
    }

    /// A log that fails does not stop the cluster, which may be needed to repair it.
    fn append(&self, line: &[u8]) {
        self.events.inc();
        let written = self.file.lock().append(line);
        let was_failing = self.is_failing.swap(written.is_err(), Relaxed);
        if let Err(cause) = written {
            self.errors.inc();
            if !was_failing {
                tracing::error!("audit events are being lost, since their log cannot be written: {cause}");
            }
        }
    }
}

impl Record {
    pub fn note_impersonation(&self, caller: &Caller) {
        self.event.lock().impersonated_user = caller.impersonator.as_ref().and_then(|_| embedded(&caller.user));
    }

    pub fn set_status(&self, status: &Status) {
        self.code.store(status.code.try_into().unwrap_or_default(), Relaxed);
        let wordless = || Status { message: String::new(), details: None, ..status.clone() };
        self.event.lock().response_status =
            if self.extent.omits_messages { embedded(&wordless()) } else { embedded(status) };
    }

    /// Keeps a fuller status that has the same code.
    pub fn set_code(&self, code: u16) {
        if self.code.load(Relaxed) != code {
            self.set_status(&Status { code: code.into(), ..Status::default() });
        }
    }

    /// For a response that stays open.
    pub fn response_started(&self) {
        self.write(Stage::ResponseStarted);
    }

    fn write(&self, stage: Stage) {
        if !self.extent.omitted_stages.contains(&stage) {
            let line = self.event.lock().line(stage);
            self.auditor.append(&line);
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let failure = |code, message: &str| Status {
            status: "Failure".into(),
            code,
            message: message.into(),
            ..Status::default()
        };
        if thread::panicking() {
            self.set_status(&failure(500, "the server panicked"));
            return self.write(Stage::Panic);
        }
        if self.code.load(Relaxed) == 0 {
            self.set_status(&failure(504, "the client left before it was answered"));
        }
        self.write(Stage::ResponseComplete);
    }
}
