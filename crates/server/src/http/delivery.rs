//! Sends a long body at its client's pace, with one piece in memory and without crowding out other requests.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, oneshot},
    task::{JoinHandle, yield_now},
    time::Instant,
};

use super::{
    response::{Body, CHUNK_BYTES},
    stall,
};

/// How long a client may leave a piece unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// After so many bytes, no more are made until they have been written.
const WINDOW_BYTES: usize = CHUNK_BYTES / 2;
/// A piece is made until it exceeds the size of a chunk, so only one much larger is worth cutting.
pub const MAX_PIECE_BYTES: usize = 2 * CHUNK_BYTES;

/// Lets only as many heavy steps be runnable as there are threads, however many requests have one to do.
#[derive(Clone)]
pub struct Turns(Arc<Semaphore>);

impl Turns {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(Handle::current().metrics().num_workers())))
    }

    /// Await it just before the step. Yielding lets every task that is ready go first, and the sockets be looked at.
    /// It needs a task of its own, because a connection that polls its body twice in a row would undo the yield.
    pub fn take(&self) -> JoinHandle<()> {
        let turns = self.0.clone();
        tokio::spawn(async move {
            let _turn = turns.acquire().await;
            yield_now().await;
        })
    }
}

/// Lives until a body has been sent or given up.
pub trait Escort: Send + Unpin {
    fn sent(&mut self, bytes: usize);
    /// The client was too slow.
    fn cut_off(&mut self);
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// Every piece is heavy work, and all must be sent by then.
    Until(Instant),
    /// Only a burst of events is heavy work.
    Watch,
    /// The output of a container, which a person may leave unread in a pager.
    Stream,
}

pub struct Delivery<E: Escort> {
    body: Body,
    /// What is left of a frame that was too large.
    rest: Bytes,
    pace: Pace,
    turns: Turns,
    unconfirmed: usize,
    /// Ends when the connection has written the last piece, and dropped it.
    written: Option<oneshot::Receiver<()>>,
    turn: Option<JoinHandle<()>>,
    escort: E,
}

struct Piece {
    bytes: Bytes,
    _written: oneshot::Sender<()>,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<E: Escort> Delivery<E> {
    pub fn new(body: Body, pace: Pace, turns: Turns, escort: E) -> Self {
        let delivery =
            Self { body, rest: Bytes::new(), pace, turns, unconfirmed: 0, written: None, turn: None, escort };
        // A connection that is clogged already does not even ask for the first piece.
        delivery.set_deadline(true);
        delivery
    }

    fn set_deadline(&self, awaits_client: bool) {
        let stall = || Instant::now() + STALL_TIMEOUT;
        stall::set_deadline(match self.pace {
            Pace::Until(end) => Some(if awaits_client { end.min(stall()) } else { end }),
            Pace::Watch => awaits_client.then(stall),
            Pace::Stream => None,
        });
    }

    fn next_piece(&mut self) -> Bytes {
        let mut bytes = self.rest.split_to(self.rest.len().min(MAX_PIECE_BYTES));
        self.escort.sent(bytes.len());
        self.set_deadline(true);
        self.unconfirmed += bytes.len();
        // A compressed piece is small, but no less work.
        if matches!(self.pace, Pace::Until(_)) || bytes.len() >= WINDOW_BYTES {
            self.turn = Some(self.turns.take());
        }
        if self.unconfirmed >= WINDOW_BYTES {
            let (sender, written) = oneshot::channel();
            (self.written, self.unconfirmed) = (Some(written), 0);
            bytes = Bytes::from_owner(Piece { bytes, _written: sender });
        }
        bytes
    }
}

impl<E: Escort> hyper::body::Body for Delivery<E> {
    type Data = Bytes;
    type Error = <Body as hyper::body::Body>::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let this = self.get_mut();
        if let Some(written) = &mut this.written {
            _ = ready!(Pin::new(written).poll(context));
            this.written = None;
        }
        this.set_deadline(false);
        if let Some(turn) = &mut this.turn {
            _ = ready!(Pin::new(turn).poll(context));
            this.turn = None;
        }
        if this.rest.is_empty() {
            match ready!(Pin::new(&mut this.body).poll_frame(context)).map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => this.rest = data,
                Some(Ok(Err(trailers))) => return Poll::Ready(Some(Ok(trailers))),
                Some(Err(cause)) => return Poll::Ready(Some(Err(cause))),
                None => return Poll::Ready(None),
            }
        }
        Poll::Ready(Some(Ok(Frame::data(this.next_piece()))))
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map_or_else(SizeHint::new, |length| SizeHint::with_exact(length + self.rest.len() as u64))
    }
}

impl<E: Escort> Drop for Delivery<E> {
    fn drop(&mut self) {
        if stall::set_deadline(None).is_some_and(|deadline| deadline <= Instant::now()) {
            self.escort.cut_off();
        }
    }
}

#[cfg(test)]
mod tests {
    //! A real connection in memory, on a paused clock.

    use std::convert::Infallible;

    use futures_util::{FutureExt, StreamExt, stream};
    use http_body_util::{BodyExt, Empty};
    use hyper::{body::Incoming, client, server, service::service_fn};
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use tokio::{io::duplex, sync::mpsc, time::sleep};

    use super::{
        super::{response, stall::Streams},
        *,
    };

    const HOUR: Duration = Duration::from_secs(3600);
    const CLIENT_WINDOW: usize = 64 << 10;

    /// Reports the bytes that were made and whether the client was cut off.
    struct Tally(usize, bool, mpsc::UnboundedSender<(usize, bool)>);

    impl Escort for Tally {
        fn sent(&mut self, bytes: usize) {
            self.0 += bytes;
        }

        fn cut_off(&mut self) {
            self.1 = true;
        }
    }

    impl Drop for Tally {
        fn drop(&mut self) {
            _ = self.2.send((self.0, self.1));
        }
    }

    async fn fetch(is_http2: bool, pace: Pace, body: Body) -> (Incoming, mpsc::UnboundedReceiver<(usize, bool)>) {
        let ((near, far), (sender, tally)) = (duplex(CLIENT_WINDOW), mpsc::unbounded_channel());
        let delivery = parking_lot::Mutex::new(Some(Delivery::new(body, pace, Turns::new(), Tally(0, false, sender))));
        let service = service_fn(move |_| {
            std::future::ready(Ok::<_, Infallible>(http::Response::new(delivery.lock().take().unwrap())))
        });
        let (near, far) = (TokioIo::new(near), TokioIo::new(far));
        let request = http::Request::get("https://server/").body(Empty::<Bytes>::new()).unwrap();
        let response = if is_http2 {
            tokio::spawn(server::conn::http2::Builder::new(Streams::default()).serve_connection(far, service));
            let mut builder = client::conn::http2::Builder::new(TokioExecutor::new());
            builder.initial_stream_window_size(CLIENT_WINDOW as u32);
            let (mut sender, connection) = builder.handshake(near).await.unwrap();
            tokio::spawn(connection);
            sender.send_request(request).await
        } else {
            tokio::spawn(stall::guard(server::conn::http1::Builder::new().serve_connection(far, service)));
            let (mut sender, connection) = client::conn::http1::handshake(near).await.unwrap();
            tokio::spawn(connection);
            sender.send_request(request).await
        };
        (response.unwrap().into_body(), tally)
    }

    fn endless(piece: usize) -> Body {
        response::streamed("text/plain", stream::repeat(vec![0; piece])).into_body()
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stops_reading_is_cut_off_having_cost_a_few_pieces() {
        for (is_http2, piece) in [(false, 100), (false, CHUNK_BYTES), (true, 1000), (true, CHUNK_BYTES)] {
            let start = Instant::now();
            let (body, mut tally) = fetch(is_http2, Pace::Watch, endless(piece)).await;
            let (bytes, is_cut_off) = tally.recv().await.unwrap();
            assert!(is_cut_off && bytes <= 3 * CHUNK_BYTES, "{bytes} bytes in pieces of {piece}");
            assert_eq!(start.elapsed(), STALL_TIMEOUT);
            assert!(body.collect().await.is_err(), "a body that was cut must not look whole");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_quiet_watch_and_an_unread_stream_stay_open() {
        for is_http2 in [false, true] {
            let quiet = response::streamed("text/plain", stream::iter([vec![0]]).chain(stream::pending())).into_body();
            for (pace, body) in [(Pace::Watch, quiet), (Pace::Stream, endless(CHUNK_BYTES))] {
                let (_body, tally) = fetch(is_http2, pace, body).await;
                sleep(HOUR).await;
                assert!(tally.is_empty());
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_keeps_reading_slowly_has_only_until_the_deadline() {
        let end = Instant::now() + HOUR / 60;
        let (mut body, mut tally) = fetch(true, Pace::Until(end), endless(CHUNK_BYTES)).await;
        tokio::spawn(async move {
            while let Some(Ok(_)) = body.frame().await {
                sleep(Duration::from_secs(1)).await;
            }
        });
        assert!(tally.recv().await.unwrap().1);
        assert_eq!(Instant::now(), end);
    }

    #[tokio::test(start_paused = true)]
    async fn polling_again_does_not_get_a_list_its_next_piece_before_other_tasks_have_run() {
        let (pace, tally) = (Pace::Until(Instant::now() + HOUR), Tally(0, false, mpsc::unbounded_channel().0));
        let mut delivery = Delivery::new(endless(100), pace, Turns::new(), tally);
        assert_eq!((0..10).filter_map(|_| delivery.frame().now_or_never()).count(), 1);
        assert!(delivery.frame().await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_whole_body_arrives_unchanged_with_its_length() {
        let bytes = Vec::from_iter((0..3 * MAX_PIECE_BYTES + 1).map(|index| (index % 251) as u8));
        for is_http2 in [false, true] {
            let whole = response::whole("text/plain", bytes.clone()).into_body();
            let (body, mut tally) = fetch(is_http2, Pace::Until(Instant::now() + HOUR), whole).await;
            assert_eq!(hyper::body::Body::size_hint(&body).exact(), Some(bytes.len() as u64));
            assert!(body.collect().await.unwrap().to_bytes() == bytes);
            assert_eq!(tally.recv().await, Some((bytes.len(), false)));
        }
    }
}
