//! The pod's host ports must be free on the node.

use super::{Case, Change, Check, Demands, Filter, Reason, Stopped, Usage};

pub const FILTER: Filter = Filter { name: "NodePorts", prepare, could_help };

fn prepare<'a>(&Case { pod, .. }: &Case<'a>) -> Option<Check<'a>> {
    if pod.footprint.usage.ports.is_empty() {
        return None;
    }
    Some(Box::new(move |trial, reasons| {
        if clashes(pod, trial.used) {
            reasons.push(Reason::Crowded("node(s) didn't have free ports for the requested pod ports"));
        }
    }))
}

fn could_help(stopped: &Stopped, change: &Change) -> bool {
    matches!(change, Change::Pod { before: Some(gone), after: None, .. } if clashes(stopped.pod, &gone.usage))
}

fn clashes(pod: &Demands, used: &Usage) -> bool {
    pod.footprint.usage.ports.iter().any(|wanted| used.ports.iter().any(|taken| wanted.conflicts_with(taken)))
}
