//! The process that holds one pod's namespaces and is the parent of its containers.
//!
//! It has one thread, which waits only in `poll`, and sets a timer only to pace a flood of output. Whatever can hang,
//! such as mounting a volume, happens in a child.

mod child;
mod container;
mod exec;
mod log;
mod namespaces;
mod output;
mod pod;
mod sysctl;
mod waiting;
pub mod zygote;

use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::Context;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use self::container::Container;
use self::exec::Exec;
use self::output::Outlet;
use self::pod::Pod;
use self::waiting::{Interests, Ready};
use crate::channel::{Channel, wait_readable};
use crate::folder::SandboxFolder;
use crate::protocol::{Reply, Request, VERSION, Versioned};
use crate::sys::{self, SingleThreaded};
use crate::{ContainerId, Error, Result};

fn run(process: SingleThreaded, folder: SandboxFolder, listener: BorrowedFd<'_>) {
    sys::reset_signals();
    sys::ignore_signal(libc::SIGPIPE);
    match Pod::create(process, folder) {
        Ok(pod) => Supervisor::new(pod).serve(listener),
        Err(error) => {
            if let Ok(client) = wait_readable(listener).and_then(|()| Channel::accept(listener)) {
                // Closing with the request unread would reset the connection, and lose the answer.
                let _ = client.receive_blocking::<Versioned<Request>>();
                answer(&client, &Reply::Refused(error.into()), &[]);
            }
        }
    }
}

/// A client that has gone away needs no answer.
fn answer(client: &Channel, reply: &Reply, descriptors: &[BorrowedFd<'_>]) {
    let _ = client.send(reply, descriptors);
}

struct Supervisor {
    pod: Pod,
    /// Connections whose request has not been read, the oldest first.
    callers: Vec<Channel>,
    subscriber: Option<Channel>,
    containers: Vec<Container>,
    execs: Vec<Exec>,
    /// Sessions that have yet to take the last output of a container that has ended.
    draining: Vec<Outlet>,
    stopping: bool,
}

impl Supervisor {
    fn new(pod: Pod) -> Self {
        Self {
            pod,
            callers: Vec::new(),
            subscriber: None,
            containers: Vec::new(),
            execs: Vec::new(),
            draining: Vec::new(),
            stopping: false,
        }
    }

    fn serve(mut self, listener: BorrowedFd<'_>) {
        while !(self.stopping && self.containers.is_empty() && self.execs.is_empty()) {
            let ready = self.wait(listener);
            self.execs.retain_mut(|exec| exec.advance(&ready));
            self.advance_containers(&ready);
            self.draining.retain_mut(|outlet| outlet.advance(&ready) && outlet.is_behind());
            if self.pod.reaper().is_some_and(|reaper| ready.has(reaper)) {
                self.shut_down();
            }
            if ready.has(listener) {
                self.callers.extend(Channel::accept(listener));
            }
            for caller in std::mem::take(&mut self.callers) {
                self.hear(caller);
            }
        }
        self.pod.finish();
    }

    fn wait(&self, listener: BorrowedFd<'_>) -> Ready {
        let mut interests = Interests::default();
        interests.read(listener);
        self.pod.reaper().filter(|_| !self.stopping).into_iter().for_each(|reaper| interests.read(reaper));
        self.callers.iter().for_each(|caller| interests.read(caller.as_fd()));
        self.containers.iter().for_each(|container| container.register(&mut interests));
        self.execs.iter().for_each(|exec| exec.register(&mut interests));
        self.draining.iter().for_each(|outlet| outlet.register(&mut interests));
        interests.wait()
    }

    fn advance_containers(&mut self, ready: &Ready) {
        for mut container in std::mem::take(&mut self.containers) {
            let Some(code) = container.advance(ready) else {
                self.containers.push(container);
                continue;
            };
            let ended = container.finish(code, &self.pod, &mut self.draining);
            // A subscriber that cannot be told is hung up on. It then subscribes again and reads the files.
            self.subscriber.take_if(|subscriber| subscriber.send(&ended, &[]).is_err());
        }
    }

    fn hear(&mut self, caller: Channel) {
        let refusal = match caller.receive::<Versioned<Request>>() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return self.callers.push(caller),
            Ok(None) => return,
            Ok(Some((Versioned { version: VERSION, body }, descriptors))) => {
                self.handle(body, &descriptors, &caller).err()
            }
            Ok(Some((Versioned { version, .. }, _))) => {
                Some(Error::Failed(format!("the pod's supervisor speaks version {VERSION}, not {version}")))
            }
            Err(error) => Some(Error::Failed(format!("the pod's supervisor cannot read the request: {error}"))),
        };
        if let Some(error) = refusal {
            answer(&caller, &Reply::Refused(error), &[]);
        }
    }

    fn handle(&mut self, request: Request, descriptors: &[OwnedFd], caller: &Channel) -> Result<()> {
        let keep_caller = || caller.0.try_clone().map(Channel).context("cannot keep a connection");
        let parcel = || descriptors.first().context("the request came without its parcel");
        match request {
            Request::Subscribe => {
                self.subscriber = Some(keep_caller()?);
                answer(caller, &Reply::Running(self.containers.iter().map(|one| one.id().clone()).collect()), &[]);
            }
            Request::Shutdown => {
                self.shut_down();
                answer(caller, &Reply::Done, &[]);
            }
            Request::NetworkNamespace => {
                let namespace =
                    std::fs::File::open("/proc/self/ns/net").context("cannot open the network namespace")?;
                answer(caller, &Reply::Done, &[namespace.as_fd()]);
            }
            Request::Socket { ipv6 } => {
                let family = if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
                let socket = rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None);
                answer(caller, &Reply::Done, &[socket.context("cannot make a socket")?.as_fd()]);
            }
            Request::Start(_) if self.stopping => return Err(Error::NotRunning("the sandbox".into())),
            Request::Start(supervision) => {
                let beside = supervision.beside.as_ref().map(|id| find(&mut self.containers, id)).transpose()?;
                let (beside, gate) = (beside.map(|it| it.first_process()), descriptors.get(1).map(AsFd::as_fd));
                let container = Container::start(&self.pod, supervision, parcel()?, gate, beside, keep_caller()?)?;
                self.containers.push(container);
            }
            Request::Stop { id, force } => {
                find(&mut self.containers, &id)?.stop(force);
                answer(caller, &Reply::Done, &[]);
            }
            Request::Exec { id, streams, tty } => {
                let container = find(&mut self.containers, &id)?;
                self.execs.push(Exec::start(&self.pod, container, parcel()?, streams, tty, keep_caller()?)?);
            }
            Request::Attach { id, streams } => find(&mut self.containers, &id)?.attach(streams, caller)?,
        }
        Ok(())
    }

    fn shut_down(&mut self) {
        self.stopping = true;
        self.containers.iter().for_each(|container| container.stop(true));
        self.execs.iter_mut().for_each(Exec::kill);
    }
}

fn find<'a>(containers: &'a mut [Container], id: &ContainerId) -> Result<&'a mut Container> {
    containers.iter_mut().find(|one| one.id() == id).ok_or_else(|| Error::NotRunning(format!("container {id}")))
}

/// The descriptors of a session, on their way to the main process.
#[derive(Default)]
struct SessionEnds {
    /// Input, output and error.
    streams: [Option<OwnedFd>; 3],
    terminal: Option<OwnedFd>,
}

impl SessionEnds {
    fn send(self, client: &Channel) {
        let [stdin, stdout, stderr] = self.streams.each_ref().map(Option::is_some);
        let reply =
            Reply::Session { streams: crate::Streams { stdin, stdout, stderr }, terminal: self.terminal.is_some() };
        let descriptors: Vec<_> = self.streams.iter().chain([&self.terminal]).flatten().map(AsFd::as_fd).collect();
        answer(client, &reply, &descriptors);
    }
}
