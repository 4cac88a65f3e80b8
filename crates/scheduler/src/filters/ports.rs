//! The pod's host ports must be free on the node.

use super::{Demands, Host, Reason};

pub fn check<'a>(pod: &'a Demands, host: &'a Host, reasons: &mut Vec<Reason<'a>>) {
    if pod.footprint.ports.iter().any(|wanted| host.used.ports.iter().any(|taken| wanted.conflicts_with(taken))) {
        reasons.push(Reason::Phrase("node(s) didn't have free ports for the requested pod ports"));
    }
}
