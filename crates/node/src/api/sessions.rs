//! Exec, attach and port-forward: the runtime's streams joined to a client's.

use std::num::NonZeroU16;
use std::sync::Arc;

use coracle_runtime::{ExecConfig, Session, TerminalSize};
use coracle_streams::shares::Share;
use coracle_streams::{Connect, Process, Reader, Resize, Streams, Writer, serve_command, serve_port_forward};
use futures_util::FutureExt;
use http::request::Parts;

use super::query::{self, Query};
use super::reply::{self, Failure, Reply};
use super::target::Target;

pub fn exec(
    target: &Target,
    container: &str,
    query: &Query,
    request: &mut Parts,
    share: Share,
) -> Result<Reply, Failure> {
    let streams = streams(query)?;
    let command: Vec<_> = query.all("command").map(str::to_owned).collect();
    if command.is_empty() {
        return Err(Failure::bad_request("exec needs a command"));
    }
    let config = ExecConfig { command, streams: runtime_streams(streams), tty: streams.tty };
    let (runtime, container) = (target.runtime.clone(), target.running_container(container)?);
    let start = async move {
        let failed = |error| format!("error executing command in container: {error}");
        let mut process = process(runtime.exec(&container, config).await.map_err(failed)?);
        // A command outlives its client. Before version 5, leaving is the only way to end its input.
        let exit = tokio::spawn(process.exit.inspect(|_| drop(share)));
        process.exit = exit.map(|joined| joined.map_err(|error| error.to_string())?).boxed();
        Ok(process)
    };
    Ok(serve_command(request, streams, start.boxed()).map(reply::whole))
}

pub fn attach(target: &Target, container: &str, query: &Query, request: &mut Parts) -> Result<Reply, Failure> {
    let streams = streams(query)?;
    let (runtime, container) = (target.runtime.clone(), target.running_container(container)?);
    let start = async move {
        let failed = |error| format!("error attaching to container: {error}");
        let mut process = process(runtime.attach(&container, runtime_streams(streams)).await.map_err(failed)?);
        // Clients read the container's exit code from the pod's status.
        process.exit = process.exit.map(|exit| exit.map(|_| 0)).boxed();
        Ok(process)
    };
    Ok(serve_command(request, streams, start.boxed()).map(reply::whole))
}

/// `admit` gives each connection its place.
pub fn port_forward(
    target: &Target,
    query: &Query,
    request: &mut Parts,
    admit: impl Fn() -> Result<Share, String> + Send + Sync + 'static,
) -> Result<Reply, Failure> {
    let ports = query.all("port").flat_map(|list| list.split(','));
    let ports = ports.map(|port| query::parse("port", port, "from 1 to 65535").map(NonZeroU16::get));
    let ports = ports.collect::<Result<_, _>>()?;
    let (runtime, sandbox) = (target.runtime.clone(), target.ready_sandbox()?);
    let connect: Connect = Arc::new(move |port| {
        let (runtime, sandbox, share) = (runtime.clone(), sandbox.clone(), admit());
        Box::pin(async move {
            let connection = share?.of(runtime.connect(&sandbox, port).await.map_err(|error| error.to_string())?);
            let (reader, writer) = tokio::io::split(connection);
            Ok((Box::new(reader) as Reader, Box::new(writer) as Writer))
        })
    });
    Ok(serve_port_forward(request, ports, connect).map(reply::whole))
}

fn streams(query: &Query) -> Result<Streams, Failure> {
    let tty = query.flag("tty");
    // A terminal has one output.
    let stderr = query.flag("error") && !tty;
    let streams = Streams { stdin: query.flag("input"), stdout: query.flag("output"), stderr, tty };
    if !(streams.stdin || streams.stdout || streams.stderr) {
        return Err(Failure::bad_request("you must specify at least 1 of stdin, stdout, stderr"));
    }
    Ok(streams)
}

fn runtime_streams(Streams { stdin, stdout, stderr, .. }: Streams) -> coracle_runtime::Streams {
    coracle_runtime::Streams { stdin, stdout, stderr }
}

fn process(Session { stdin, stdout, stderr, terminal, exit }: Session) -> Process {
    let resize = terminal.map(|terminal| -> Resize {
        Box::new(move |size| {
            if let Err(error) = terminal.resize(TerminalSize { columns: size.width, rows: size.height }) {
                tracing::debug!(%error, "a terminal kept its size");
            }
        })
    });
    Process { stdin, stdout, stderr, resize, exit: exit.map(|exit| exit.map_err(|error| error.to_string())).boxed() }
}
