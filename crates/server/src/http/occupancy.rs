//! Bounds on what stays open and so holds no seat: connections, watches and streams.

use coracle_api::ApiError;
use coracle_streams::shares::{Share, Shares, descriptors};
use http::header;

use super::oversight::Head;

const MOST_CONNECTIONS: usize = 1 << 15;
const MOST_WATCHES: usize = 1 << 16;

pub struct Occupancy {
    /// By the client's address, since nobody is known before the handshake.
    pub connections: Shares,
    watches: Shares,
    streams: Shares,
}

impl Occupancy {
    pub fn new() -> Self {
        Self {
            connections: Shares::new("connections", MOST_CONNECTIONS.min(descriptors() / 4)),
            watches: Shares::new("watches", MOST_WATCHES),
            // One to a pod of this machine takes up to eight descriptors.
            streams: Shares::new("streams and proxied requests", descriptors() / 64),
        }
    }

    /// The place of a request that may stay open, for any user.
    pub fn admit(&self, user: &str, Head { parts, attributes, .. }: &Head) -> Result<Option<Share>, ApiError> {
        let shares = match attributes.verb {
            "watch" => &self.watches,
            // An aggregated server may upgrade any request.
            _ if attributes.is_long_running() || parts.headers.contains_key(header::UPGRADE) => &self.streams,
            _ => return Ok(None),
        };
        shares.take(user).map(Some).map_err(|refusal| ApiError::new(429, "TooManyRequests", refusal).retry_after(1))
    }
}
