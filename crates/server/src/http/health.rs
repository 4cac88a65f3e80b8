//! `/livez`, `/readyz` and `/healthz`.

use std::fmt::Write;

use super::{
    Gateway,
    query::Query,
    response::{self, PLAIN_TEXT, Response},
};

pub fn handles(path: &str) -> bool {
    matches!(path.split('/').nth(1), Some("livez" | "readyz" | "healthz"))
}

impl Gateway {
    /// The name of each check of this probe, and whether it passes. A server that is only unready should be left
    /// alone, not restarted.
    fn checks(&self, probe: &str) -> Vec<(&'static str, bool)> {
        let alive = || [("ping", true), ("store", self.pipeline.store.is_open())].into_iter();
        match probe {
            "livez" | "healthz" => alive().collect(),
            "readyz" => {
                let store = &self.pipeline.store;
                let etcd = store.is_shared().then(|| ("etcd", store.is_reachable()));
                let shutdown = [("shutdown", !self.shutdown.is_cancelled())];
                alive().chain(etcd).chain(self.upkeep.checks()).chain(shutdown).collect()
            }
            _ => Vec::new(),
        }
    }

    /// `None` if the path is not one of health.
    pub(super) fn health(&self, path: &str, query: &Query) -> Option<Response> {
        let path = path.trim_matches('/');
        let (probe, only) = path.split_once('/').map_or((path, None), |(probe, check)| (probe, Some(check)));
        let mut checks = self.checks(probe);
        checks.retain(|(name, _)| only.is_none_or(|only| only == *name));
        if checks.is_empty() {
            return None;
        }
        let (mut report, mut is_healthy) = (String::new(), true);
        for (name, passes) in checks {
            _ = if query.all("exclude").any(|excluded| excluded == name) {
                writeln!(report, "[+]{name} excluded: ok")
            } else if passes {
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
