//! The descriptors of an exec or an attach as asynchronous streams.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::io::Errno;
use rustix::termios::{Winsize, tcsetwinsize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::link::{Link, unexpected};
use crate::protocol::Reply;
use crate::{Error, Input, Output, Result, Session, Streams, Terminal, TerminalSize, sys};

/// What a supervisor hands over for a session. None of the descriptors blocks.
pub struct Ends {
    stdin: Option<OwnedFd>,
    stdout: Option<OwnedFd>,
    stderr: Option<OwnedFd>,
    terminal: Option<OwnedFd>,
}

impl Ends {
    pub async fn receive(link: &Link) -> Result<Self> {
        let (reply, descriptors) = link.reply().await?;
        let Reply::Session { streams, terminal } = reply else { return Err(unexpected(&reply)) };
        let mut descriptors = descriptors.into_iter();
        let [stdin, stdout, stderr, terminal] =
            [streams.stdin, streams.stdout, streams.stderr, terminal].map(|sent| sent.then(|| descriptors.next())?);
        Ok(Self { stdin, stdout, stderr, terminal })
    }

    /// Reads and writes the terminal itself, if there is one.
    pub fn through_terminal(mut self, streams: Streams) -> io::Result<Self> {
        let Some(terminal) = &self.terminal else { return Ok(self) };
        self.stdin = streams.stdin.then(|| terminal.try_clone()).transpose()?;
        self.stdout = Some(terminal.try_clone()?);
        if let Some(unwanted) = self.stdout.take_if(|_| !streams.stdout) {
            let mut unwanted = Stream(sys::register(unwanted)?);
            tokio::spawn(async move { tokio::io::copy(&mut unwanted, &mut tokio::io::sink()).await });
        }
        Ok(self)
    }

    pub fn into_session(self, exit: impl Future<Output = Result<i32>> + Send + 'static) -> io::Result<Session> {
        let stream = |fd: Option<OwnedFd>| fd.map(|fd| sys::register(fd).map(|fd| Box::new(Stream(fd)))).transpose();
        Ok(Session {
            stdin: stream(self.stdin)?.map(|stream| stream as Input),
            stdout: stream(self.stdout)?.map(|stream| stream as Output),
            stderr: stream(self.stderr)?.map(|stream| stream as Output),
            terminal: self.terminal.map(|master| Box::new(Master(master)) as Box<dyn Terminal>),
            exit: Box::pin(exit),
        })
    }
}

struct Master(OwnedFd);

impl Terminal for Master {
    fn resize(&self, size: TerminalSize) -> Result<()> {
        tcsetwinsize(&self.0, Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 })
            .map_err(|error| Error::Failed(format!("cannot resize the terminal: {error}")))
    }
}

/// A pipe or a terminal.
struct Stream(AsyncFd<OwnedFd>);

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            let mut guard = ready!(self.0.poll_read_ready(context))?;
            let closed = guard.ready().is_read_closed();
            match rustix::io::read(&self.0, buffer.initialize_unfilled()) {
                Ok(count) => buffer.advance(count),
                Err(Errno::AGAIN) if !closed => {
                    guard.clear_ready();
                    continue;
                }
                // This is how a terminal ends.
                Err(Errno::IO | Errno::AGAIN) => {}
                Err(error) => return Poll::Ready(Err(error.into())),
            }
            return Poll::Ready(Ok(()));
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            let mut guard = ready!(self.0.poll_write_ready(context))?;
            match rustix::io::write(&self.0, bytes) {
                // A full terminal that nobody holds stays ready for ever.
                Err(Errno::AGAIN) if guard.ready().is_write_closed() => return Poll::Ready(Err(Errno::PIPE.into())),
                Err(Errno::AGAIN) => guard.clear_ready(),
                outcome => return Poll::Ready(Ok(outcome?)),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
