//! Processes in containers, and connections to pods.

use std::io::Cursor;
use std::time::Duration;

use anyhow::Context;
use coracle_runtime::{
    Connection, ContainerId, Error, ExecConfig, Output, Result, SandboxId, Session, Streams, Terminal, TerminalSize,
};
use coracle_streams::{Process, join_command, join_port};

use crate::client::{ATTACH, Client, ENDLESS, EXEC, EXEC_SYNC, PATIENCE, PORT_FORWARD, seconds};
use crate::messages::{Attach, Exec, ExecSync, PortForward, Url};

const UNREACHABLE: &str = "cannot reach the runtime's streaming server";

pub async fn exec(
    client: &Client,
    id: &ContainerId,
    ExecConfig { command, streams, tty }: ExecConfig,
) -> Result<Session> {
    let streams @ coracle_streams::Streams { stdin, stdout, stderr, .. } = on_terminal(streams, tty);
    join(client.call(&EXEC, Exec { id: id.to_string(), command, tty, stdin, stdout, stderr }).await?, streams).await
}

pub async fn attach(client: &Client, id: &ContainerId, streams: Streams, tty: bool) -> Result<Session> {
    let streams @ coracle_streams::Streams { stdin, stdout, stderr, .. } = on_terminal(streams, tty);
    join(client.call(&ATTACH, Attach { id: id.to_string(), stdin, tty, stdout, stderr }).await?, streams).await
}

pub async fn connect(client: &Client, id: &SandboxId, port: u16) -> Result<Box<dyn Connection>> {
    let Url { url } =
        client.call(&PORT_FORWARD, PortForward { sandbox: id.to_string(), ports: vec![port.into()] }).await?;
    Ok(Box::new(join_port(&url, port).await.context(UNREACHABLE)?))
}

/// Unlike a streamed process, this one is killed by the runtime when its time is up.
pub async fn run(client: &Client, id: &ContainerId, command: Vec<String>, limit: Option<Duration>) -> Result<Session> {
    let request = ExecSync { id: id.to_string(), command, seconds: limit.map_or(0, seconds) };
    let ended = client.call_within(limit.map_or(ENDLESS, |limit| limit + PATIENCE), &EXEC_SYNC, request).await?;
    let output = |bytes| Some(Box::new(Cursor::new(bytes)) as Output);
    let exit = Box::pin(std::future::ready(Ok(ended.exit_code)));
    Ok(Session { stdin: None, stdout: output(ended.stdout), stderr: output(ended.stderr), terminal: None, exit })
}

/// A terminal has one output.
fn on_terminal(Streams { stdin, stdout, stderr }: Streams, tty: bool) -> coracle_streams::Streams {
    coracle_streams::Streams { stdin, stdout: stdout || tty && stderr, stderr: stderr && !tty, tty }
}

async fn join(Url { url }: Url, streams: coracle_streams::Streams) -> Result<Session> {
    let Process { stdin, stdout, stderr, resize, exit } = join_command(&url, streams).await.context(UNREACHABLE)?;
    let terminal = resize.map(|resize| Box::new(RemoteTerminal(resize)) as Box<dyn Terminal>);
    Ok(Session { stdin, stdout, stderr, terminal, exit: Box::pin(async { exit.await.map_err(Error::Failed) }) })
}

struct RemoteTerminal(coracle_streams::Resize);

impl Terminal for RemoteTerminal {
    fn resize(&self, TerminalSize { columns, rows }: TerminalSize) -> Result<()> {
        self.0(coracle_streams::TerminalSize { width: columns, height: rows });
        Ok(())
    }
}
