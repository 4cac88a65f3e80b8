//! The members of an etcd cluster. All calls go to one of them until it fails, and then to the next.

use std::error::Error;
use std::time::Duration;
use std::{fmt, iter};

use coracle_grpc::{Channel, Code, Message, Method, Status};
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::EtcdConfig;
use super::messages::STATUS;
use crate::OpenError;

/// Earlier ones can drop the events of a watch that is not read quickly.
const OLDEST_VERSION: [u32; 3] = [3, 5, 13];
/// A call that may be repeated waits this long for the first member, and this much longer for each next one.
const ATTEMPT: Duration = Duration::from_secs(1);
/// Long enough for etcd to elect a leader. No further attempt begins after it.
const PATIENCE: Duration = Duration::from_secs(6);
pub const PAUSE: Duration = Duration::from_millis(200);

pub struct Members {
    all: Vec<Member>,
    /// Counts the changes of member, which also says who is the current one.
    turn: watch::Sender<usize>,
}

pub struct Member {
    pub url: String,
    pub channel: Channel,
}

/// Why a call failed.
#[derive(Clone, Debug)]
pub struct Fault {
    pub code: Code,
    message: String,
}

impl Fault {
    pub fn new(member: &Member, status: &Status) -> Self {
        let deepest = iter::successors(status.source(), |&cause| cause.source()).last();
        let cause = deepest.map_or_else(|| status.message().to_owned(), ToString::to_string);
        Self { code: status.code(), message: format!("{}: {cause}", member.url) }
    }

    /// Whether etcd has turned the request down, as any member would. Otherwise it may have been carried out.
    pub fn is_refusal(&self) -> bool {
        !matches!(
            self.code,
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled | Code::Unknown | Code::Internal
        )
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Fault> for OpenError {
    fn from(fault: Fault) -> Self {
        Self::Etcd(fault.message)
    }
}

impl Members {
    /// Waits for a member to answer, and checks all that do.
    pub async fn connect(config: &EtcdConfig) -> Result<Self, OpenError> {
        let member = |url: &String| Ok::<_, OpenError>(Member { url: url.clone(), channel: config.channel(url)? });
        let all: Vec<_> = config.urls.iter().map(member).collect::<Result<_, _>>()?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answers = join_all(all.iter().map(|member| member.channel.call(&STATUS, (), 2 * ATTEMPT))).await;
            let (mut first, mut faults) = (None, Vec::new());
            for (index, (member, answer)) in all.iter().zip(answers).enumerate() {
                let Ok(status) = answer.map_err(|status| faults.push(Fault::new(member, &status).message)) else {
                    continue;
                };
                check_version(&status.version).map_err(|cause| OpenError::Etcd(format!("{} {cause}", member.url)))?;
                let &mut (other, cluster) = first.get_or_insert((index, status.header.cluster_id));
                if cluster != status.header.cluster_id {
                    let (one, other) = (&all[other].url, &member.url);
                    return Err(OpenError::Etcd(format!("{one} and {other} are members of different etcd clusters")));
                }
            }
            if let Some((index, _)) = first {
                faults.iter().for_each(|fault| tracing::warn!("a member of etcd does not answer: {fault}"));
                return Ok(Self { all, turn: watch::Sender::new(index) });
            }
            if Instant::now() > deadline {
                return Err(OpenError::Etcd(format!("no member answers ({})", faults.join("; "))));
            }
            sleep(PAUSE).await;
        }
    }

    pub fn current(&self) -> (usize, &Member) {
        let turn = *self.turn.borrow();
        (turn, &self.all[turn % self.all.len()])
    }

    /// Goes on to the next member, unless another caller has already.
    pub fn abandon(&self, failed: usize) {
        self.turn.send_if_modified(|turn| {
            let is_current = *turn == failed;
            *turn += usize::from(is_current);
            is_current
        });
    }

    pub async fn abandoned(&self, turn: usize) {
        _ = self.turn.subscribe().wait_for(|current| *current != turn).await;
    }

    pub async fn call_once<Q: Message, R: Message>(
        &self,
        method: &Method<Q, R>,
        request: Q,
        timeout: Duration,
    ) -> Result<R, Fault> {
        let (turn, member) = self.current();
        let answer = member.channel.call(method, request, timeout).await.map_err(|it| Fault::new(member, &it));
        if answer.as_ref().is_err_and(|fault| !fault.is_refusal()) {
            self.abandon(turn);
        }
        answer
    }

    /// Makes a call that does no harm if it is carried out twice.
    pub async fn call<Q: Message + Clone, R: Message>(&self, method: &Method<Q, R>, request: Q) -> Result<R, Fault> {
        let (deadline, mut timeout) = (Instant::now() + PATIENCE, ATTEMPT);
        loop {
            let began = Instant::now();
            match self.call_once(method, request.clone(), timeout).await {
                Err(fault) if !fault.is_refusal() && Instant::now() < deadline => tracing::debug!("{fault}"),
                answer => return answer,
            }
            if began.elapsed() < timeout { sleep(PAUSE).await } else { timeout += ATTEMPT }
        }
    }
}

fn check_version(version: &str) -> Result<(), String> {
    let numbers = Vec::from_iter(version.split(['.', '-', '+']).take(3).map_while(|part| part.parse::<u32>().ok()));
    if numbers.len() == 3 && numbers[..] >= OLDEST_VERSION[..] {
        return Ok(());
    }
    let [major, minor, patch] = OLDEST_VERSION;
    Err(format!("runs etcd {version:?}, and Coracle needs {major}.{minor}.{patch} or newer"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn old_versions_are_refused() {
        let cases = [("3.4.23", false), ("3.5.9", false), ("3.5.13", true), ("3.6.0-rc.1", true), ("3.10.0", true)];
        for (version, is_good) in cases.into_iter().chain([("4", false), ("", false)]) {
            assert_eq!(super::check_version(version).is_ok(), is_good, "{version}");
        }
    }
}
