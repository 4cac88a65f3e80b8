//! How long a request may take.

use std::{pin::pin, time::Duration};

use coracle_api::ApiError;
use futures_util::future::poll_immediate;

use super::query::Query;

const LONGEST: Duration = Duration::from_secs(60);

/// Gives up on `work` after the time that the query's `timeout` asks for, and after a minute at the latest.
pub async fn within<T>(query: &Query<'_>, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| ApiError::new(504, "Timeout", "Timeout: request did not complete within the allotted timeout");
    let (allotted, mut work) = (allotted(query.text("timeout"))?, pin!(work));
    // Most reads never wait, and need no timer.
    match poll_immediate(&mut work).await {
        Some(outcome) => outcome,
        None => tokio::time::timeout(allotted, work).await.map_err(late)?,
    }
}

fn allotted(asked: &str) -> Result<Duration, ApiError> {
    if matches!(asked, "" | "0") {
        return Ok(LONGEST);
    }
    let invalid = |cause| ApiError::bad_request(format!("invalid timeout specified in the request URL - {cause}"));
    let nanoseconds = asked.parse::<coracle_api::Duration>().map_err(invalid)?.0;
    Ok(u64::try_from(nanoseconds).ok().filter(|it| *it > 0).map_or(LONGEST, Duration::from_nanos).min(LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_can_shorten_the_time_but_not_lengthen_it() {
        let cases = [("1500ms", 1500), ("", 60_000), ("0s", 60_000), ("-1s", 60_000), ("1h", 60_000)];
        cases.into_iter().for_each(|(asked, ms)| assert_eq!(allotted(asked), Ok(Duration::from_millis(ms)), "{asked}"));
        assert_eq!(allotted("soon").unwrap_err().code(), 400);
    }
}
