//! `/livez`, `/readyz` and `/healthz`.

use std::fmt::Write;

use super::{
    Gateway,
    query::Query,
    response::{self, PLAIN_TEXT, Response},
};

struct Check {
    name: &'static str,
    /// A server that fails only such checks should be left alone, not restarted.
    is_for_readiness: bool,
    passes: fn(&Gateway) -> bool,
}

const CHECKS: [Check; 3] = [
    Check { name: "ping", is_for_readiness: false, passes: |_| true },
    Check { name: "store", is_for_readiness: false, passes: |gateway| gateway.pipeline.store.is_open() },
    Check { name: "shutdown", is_for_readiness: true, passes: |gateway| !gateway.shutdown.is_cancelled() },
];

impl Gateway {
    /// `None` if the path is not one of health.
    pub(super) fn health(&self, path: &str, query: &Query) -> Option<Response> {
        let path = path.trim_matches('/');
        let (probe, only) = path.split_once('/').map_or((path, None), |(probe, check)| (probe, Some(check)));
        let belongs = |check: &&Check| {
            (probe == "readyz" || !check.is_for_readiness) && only.is_none_or(|only| only == check.name)
        };
        if !["livez", "readyz", "healthz"].contains(&probe) || !CHECKS.iter().any(|check| belongs(&check)) {
            return None;
        }
        let (mut report, mut is_healthy) = (String::new(), true);
        for Check { name, passes, .. } in CHECKS.iter().filter(belongs) {
            _ = if query.all("exclude").any(|excluded| excluded == *name) {
                writeln!(report, "[+]{name} excluded: ok")
            } else if passes(self) {
                writeln!(report, "[+]{name} ok")
            } else {
                is_healthy = false;
                writeln!(report, "[-]{name} failed")
            };
        }
        Some(match (is_healthy, query.get("verbose")) {
            (true, None) => response::whole(PLAIN_TEXT, "ok"),
            (true, Some(_)) => response::whole(PLAIN_TEXT, format!("{report}{probe} check passed\n")),
            (false, _) => {
                response::with_status(500, response::whole(PLAIN_TEXT, format!("{report}{probe} check failed\n")))
            }
        })
    }
}
