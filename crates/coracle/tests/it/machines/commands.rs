//! The commands on a machine that has joined, which has no kubeconfig.

use super::site::{Site, in_suite, plug_in, run};
use crate::command_line::assert_says;

#[test]
fn commands_on_a_joined_machine_speak_of_its_node() {
    in_suite(async {
        let (site, machine) = (Site::start(&[]), plug_in(2));
        let _node = site.join(&machine, &site.invitation()).await;
        site.pod("near", "node-1").await;
        site.pod("far", "node-2").await;
        for line in ["Cluster: https://10.201.0.1:6443", "Node:    node-2", "1 of 1 ready", "Pods:    1 Running"] {
            assert_says(run(&machine, "status"), true, line);
        }
        assert_says(run(&machine, "why pod/far"), false, "Ask on a server");
        assert_says(run(&machine, "down"), true, "`coracle join` resumes it");
        assert_says(run(&machine, "status"), false, "`coracle join`");
    });
}
