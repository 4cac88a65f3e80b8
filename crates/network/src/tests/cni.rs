//! With the reference plugins, from where Debian installs them.

use std::fs;

use coracle_testkit::isolated;

use super::api::slice_to;
use super::services::WEB;
use super::*;
use crate::{CniConfig, detach_from_cni};

const NETWORK: &str = r#"{"cniVersion": "1.0.0", "name": "pods", "plugins": [
    {"type": "ptp", "ipMasq": true, "capabilities": {"ipRanges": true},
     "ipam": {"type": "host-local", "routes": [{"dst": "0.0.0.0/0"}]}},
    {"type": "tuning", "mtu": 1400}]}"#;

fn leases() -> usize {
    let files = fs::read_dir("/var/lib/cni/networks/pods").unwrap();
    files.filter(|file| file.as_ref().unwrap().file_name().to_string_lossy().starts_with("10.")).count()
}

#[test]
fn plugins_connect_pods_and_services_work_on_top_of_them() {
    isolated(|machine| {
        let (folder, state_folder) = (machine.scratch(), machine.scratch().join("state"));
        let plugin_folders = vec!["/opt/cni/bin".into(), "/usr/lib/cni".into()];
        let cni = CniConfig { config_folder: folder.into(), plugin_folders, state_folder: state_folder.clone() };
        let config = Config { options: Options { without: Vec::new(), cni: Some(cni) }, ..config() };
        let api = Arc::<FakeApi>::default();
        api.put(&service("web", &format!("clusterIP: {}, ports: [{{name: tcp, protocol: TCP, port: 80}}]", WEB.ip())));
        let node = Node::serving_with(config.clone(), &api);
        for (network, complaint) in [
            (None, "no CNI configuration"),
            (Some(NETWORK.replace("tuning", "absent")), "\"absent\" is not in /opt/cni/bin or"),
            (Some(NETWORK.replace("1400", "\"wide\"")), "\"tuning\" failed to ADD"),
        ] {
            network.inspect(|network| fs::write(folder.join("10.conflist"), network).unwrap());
            let error = node.try_attach("early", &NetworkNamespace::empty()).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
        assert_eq!((leases(), node.network.attached().len()), (0, 0));

        fs::write(folder.join("10.conflist"), NETWORK).unwrap();
        let (client, server) = (node.pod("client"), node.pod("server"));
        api.put(&slice_to("web-1", server.serve(8080)));
        eventually(|| client.call(WEB).is_ok_and(|call| call.client == client.address));
        call(WEB).and(server.call(WEB)).unwrap();
        client.namespace.enter(|| TcpStream::connect((config.dns_address, 53))).unwrap();
        assert!(is_refused(client.call(at("10.96.9.9:80"))));
        drop(node);

        fs::remove_file(folder.join("10.conflist")).unwrap();
        let node = Node::start_with(config);
        node.detach("client");
        assert_eq!((leases(), node.network.attached()), (1, vec![("server".into(), vec![server.address])]));
        node.runtime.block_on(detach_from_cni(&state_folder)).unwrap();
        assert_eq!((leases(), fs::read_dir("/run/netns").unwrap().count()), (0, 0));
    });
}
