use std::num::NonZeroU64;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::query::Query;
use crate::api::reply::Failure;

pub struct Options {
    pub follow: bool,
    pub previous: bool,
    pub timestamps: bool,
    pub since: Option<Timestamp>,
    pub tail_lines: Option<u64>,
    pub limit_bytes: Option<NonZeroU64>,
}

impl Options {
    pub fn parse(query: &Query, now: Timestamp) -> Result<Self, Failure> {
        if query.get("stream").is_some_and(|stream| stream != "All") {
            return Err(Failure::bad_request("stream must be All: a log's streams cannot be read apart"));
        }
        let since_seconds = query.parsed::<NonZeroU64>("sinceSeconds", "a number above 0")?;
        let since = match (since_seconds, query.parsed("sinceTime", "a time in RFC 3339 form")?) {
            (Some(_), Some(_)) => return Err(Failure::bad_request("give sinceSeconds or sinceTime, not both")),
            (Some(seconds), None) => now.checked_sub(Duration::from_secs(seconds.get())).ok(),
            (None, time) => time,
        };
        Ok(Self {
            follow: query.flag("follow"),
            previous: query.flag("previous"),
            timestamps: query.flag("timestamps"),
            since,
            tail_lines: query.parsed("tailLines", "0 or more")?,
            limit_bytes: query.parsed("limitBytes", "a number above 0")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_options_are_refused() {
        let both = "sinceSeconds=1&sinceTime=2030-01-01T00:00:00Z";
        for query in ["tailLines=-1", "limitBytes=0", "sinceSeconds=0", "sinceTime=today", "stream=Stderr", both] {
            assert!(Options::parse(&Query::parse(query), Timestamp::UNIX_EPOCH).is_err(), "{query}");
        }
    }

    #[test]
    fn more_seconds_than_there_have_been_mean_everything() {
        let options = Options::parse(&Query::parse("sinceSeconds=9223372036854775807"), Timestamp::UNIX_EPOCH);
        assert_eq!(options.unwrap().since, None);
    }
}
