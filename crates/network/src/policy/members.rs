//! Which pod is behind each address. No I/O.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use super::summary::Pod;

pub struct Member {
    pub address: IpAddr,
    pub pod: Arc<Pod>,
    pub is_local: bool,
}

/// What there is to go by.
pub struct Evidence<'a> {
    pub this_node: &'a str,
    /// The uid and addresses of each pod that is connected here. A pod's status lags behind this at both ends of its life.
    pub attached: Vec<(String, Vec<IpAddr>)>,
    pub listed: Vec<Arc<Pod>>,
    /// Pods as the node described them when it started their containers, by uid.
    pub described: HashMap<String, Arc<Pod>>,
}

impl Evidence<'_> {
    pub fn members(mut self) -> Vec<Member> {
        // Of two pods that claim an address, the older is on its way out.
        self.listed.sort_by_key(|pod| pod.created);
        let (here, elsewhere): (Vec<_>, Vec<_>) = self.listed.iter().partition(|pod| pod.node == self.this_node);
        let mut owners = BTreeMap::new();
        for pod in elsewhere {
            owners.extend(pod.addresses.iter().map(|&address| (address, (pod, false))));
        }
        for (uid, addresses) in &self.attached {
            let by_uid = here.iter().copied().find(|pod| pod.uid == *uid).or(self.described.get(uid));
            // The mirror of a static pod has a uid of its own.
            let by_address = || here.iter().copied().rfind(|pod| pod.addresses.iter().any(|it| addresses.contains(it)));
            if let Some(pod) = by_uid.or_else(by_address) {
                owners.extend(addresses.iter().map(|&address| (address, (pod, true))));
            }
        }
        owners.into_iter().map(|(address, (pod, is_local))| Member { address, pod: pod.clone(), is_local }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(uid: &str, node: &str, last: &[u8]) -> Arc<Pod> {
        Arc::new(Pod { uid: uid.into(), node: node.into(), addresses: addresses(last), ..Pod::default() })
    }

    fn addresses(last: &[u8]) -> Vec<IpAddr> {
        last.iter().map(|&last| [10, 0, 0, last].into()).collect()
    }

    #[test]
    fn what_is_connected_here_counts_for_more_than_a_status() {
        let attached = [("reusing", 1), ("unlisted", 2), ("static", 3), ("unknown", 4)];
        let evidence = Evidence {
            this_node: "here",
            attached: attached.map(|(uid, last)| (uid.into(), addresses(&[last]))).into(),
            listed: vec![
                pod("reusing", "here", &[]),
                pod("gone", "here", &[1]),
                pod("mirror", "here", &[3]),
                pod("detached", "here", &[5]),
                pod("remote", "there", &[6]),
                pod("pretender", "there", &[2]),
            ],
            described: [("unlisted".into(), pod("unlisted", "here", &[]))].into(),
        };
        let found = evidence.members().into_iter().map(|it| format!("{} {} {}", it.address, it.pod.uid, it.is_local));
        let expected =
            ["10.0.0.1 reusing true", "10.0.0.2 unlisted true", "10.0.0.3 mirror true", "10.0.0.6 remote false"];
        assert_eq!(Vec::from_iter(found), expected);
    }
}
