//! Ending a connection that nothing has crossed for a long time, as when its client has vanished.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

const LONGEST_SILENCE: Duration = Duration::from_secs(4 * 3600);

pub struct Impatient<Io> {
    inner: Io,
    last_traffic: Instant,
    /// One for each direction, since a timer wakes only one task.
    alarms: [Pin<Box<Sleep>>; 2],
}

impl<Io> Impatient<Io> {
    pub fn new(inner: Io) -> Self {
        let alarms = [(); 2].map(|()| Box::pin(tokio::time::sleep(LONGEST_SILENCE)));
        Self { inner, last_traffic: Instant::now(), alarms }
    }

    fn watch<T>(&mut self, direction: usize, cx: &mut Context, polled: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if polled.is_ready() {
            self.last_traffic = Instant::now();
            return polled;
        }
        let (alarm, due) = (&mut self.alarms[direction], self.last_traffic + LONGEST_SILENCE);
        loop {
            ready!(alarm.as_mut().poll(cx));
            if alarm.deadline() >= due {
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the stream was idle for too long")));
            }
            alarm.as_mut().reset(due);
        }
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for Impatient<Io> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.inner).poll_read(cx, buffer);
        self.watch(0, cx, polled)
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Impatient<Io> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.inner).poll_write(cx, bytes);
        self.watch(1, cx, polled)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.inner).poll_flush(cx) {
            Poll::Pending => self.watch(1, cx, Poll::Pending),
            done => done,
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.inner).poll_shutdown(cx);
        self.watch(1, cx, polled)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn traffic_in_either_direction_puts_off_the_end() {
        let ((own, _client), began) = (tokio::io::duplex(8), Instant::now());
        let (mut reader, mut writer) = tokio::io::split(Impatient::new(own));
        let (read, written) = tokio::join!(reader.read_u8(), async {
            tokio::time::sleep(LONGEST_SILENCE / 2).await;
            writer.write_all(b"more than the client takes").await
        });
        assert_eq!([read.unwrap_err().kind(), written.unwrap_err().kind()], [io::ErrorKind::TimedOut; 2]);
        assert_eq!(began.elapsed(), LONGEST_SILENCE * 3 / 2);
    }
}
