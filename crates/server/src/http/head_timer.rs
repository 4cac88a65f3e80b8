//! Leaves the wait for each request of an HTTP/1.1 connection to the connection's [`stall::guard`].
//!
//! The runtime's timer would be set anew for each, and the guard's only when it has rung.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use hyper::rt::{Sleep, Timer};
use tokio::time;

use super::stall;

pub struct HeadTimer;

impl Timer for HeadTimer {
    fn now(&self) -> Instant {
        time::Instant::now().into_std()
    }

    fn sleep(&self, duration: Duration) -> Pin<Box<dyn Sleep>> {
        self.sleep_until(self.now() + duration)
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn Sleep>> {
        Box::pin(Wait(deadline.into()))
    }
}

/// It never ends, since its whole task is dropped in time.
struct Wait(time::Instant);

impl Sleep for Wait {}

impl Future for Wait {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<()> {
        stall::await_head_until(self.0);
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use hyper::{server::conn::http1, service::service_fn};
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    const HEAD: &str = "GET / HTTP/1.1\r\n\r\n";

    #[tokio::test(start_paused = true)]
    async fn only_the_wait_for_a_head_is_timed_and_each_anew() {
        // How long an answer takes, what is sent after which pause, and when the connection is closed.
        let cases: [(_, &[_], _); 5] = [
            (0, &[], 10),
            (0, &[(4, "GET"), (4, " /")], 10),
            (0, &[(8, HEAD), (1, HEAD), (9, HEAD)], 28),
            (25, &[(8, HEAD)], 43),
            (25, &[(8, HEAD), (33, HEAD), (30, "GET /")], 76),
        ];
        for (answer_seconds, sent, closed) in cases {
            let ((mut client, server), start) = (duplex(1024), time::Instant::now());
            let answer = service_fn(move |_| async move {
                time::sleep(Duration::from_secs(answer_seconds)).await;
                Ok::<_, Infallible>(http::Response::new(String::new()))
            });
            let mut http1 = http1::Builder::new();
            http1.timer(HeadTimer).header_read_timeout(Duration::from_secs(10));
            let connection = tokio::spawn(stall::guard(http1.serve_connection(TokioIo::new(server), answer)));
            for (pause, text) in sent {
                time::sleep(Duration::from_secs(*pause)).await;
                client.write_all(text.as_bytes()).await.unwrap();
            }
            assert!(connection.await.unwrap().is_none());
            assert_eq!(start.elapsed().as_secs(), closed, "{sent:?}");
        }
    }
}
