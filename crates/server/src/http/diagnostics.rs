//! The paths at which an operator looks into the server: its metrics, and the levels of its log.

use coracle_api::ApiError;
use coracle_logs::Levels;
use http::{Method, request::Parts};
use hyper::body::Incoming;

use super::{
    Gateway, accept, action,
    response::{self, PLAIN_TEXT, Response},
};
use crate::metrics::{self, Report};

const METRICS: &str = "/metrics";
const LOG_LEVEL: &str = "/debug/flags/log-level";

pub fn handles(path: &str) -> bool {
    [METRICS, LOG_LEVEL].contains(&path)
}

impl Gateway {
    pub(super) async fn diagnose(&self, request: &Parts, body: &mut Incoming) -> Result<Response, ApiError> {
        match (&request.method, request.uri.path()) {
            (&Method::GET | &Method::HEAD, METRICS) => {
                _ = self.turns.take().await;
                let text = Box::new(std::iter::once(metrics::scrape(&self.pipeline).into_bytes()));
                return Ok(response::chunked(Report::MEDIA_TYPE, text, accept::takes_gzip(&request.headers)));
            }
            (&Method::GET, LOG_LEVEL) => {}
            (&Method::PUT, LOG_LEVEL) => {
                let text = action::read_body(body).await?;
                let levels: Levels = String::from_utf8_lossy(&text).parse().map_err(ApiError::bad_request)?;
                tracing::info!(%levels, "changing the levels of the log");
                coracle_logs::set_levels(levels);
            }
            _ => return Err(action::unsupported_method()),
        }
        let levels = coracle_logs::levels().ok_or_else(ApiError::no_such_path)?;
        Ok(response::whole(PLAIN_TEXT, format!("{levels}\n")))
    }
}
