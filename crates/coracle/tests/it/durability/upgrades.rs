//! A newer program takes over from an older one.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use coracle_api::{
    core::{ConfigMap, Secret},
    meta::ObjectMeta,
};
use coracle_client::Client;
use coracle_pki::Kubeconfig;
use http::Request;
use rustix::{mount::mount_bind, process::Signal};
use serde_json::Value;

use super::{assert_undisturbed, map, run};
use crate::{
    cluster::{Cluster, PROGRAM, SERVER_ONLY, privileged, send, unprivileged},
    command_line::assert_says,
    node::{Bench, IDLE, until_no_trace_is_left},
};

/// Names the build to upgrade from. Without it, that is a copy of this one.
const OLDER_PROGRAM: &str = "CORACLE_OLDER_PROGRAM";

#[test]
fn pods_keep_running_while_the_program_is_replaced() {
    privileged(async {
        // On this machine alone, the program's folder is one of the test's own.
        let (folder, program) = (env::temp_dir().join("bin"), Path::new(PROGRAM));
        fs::create_dir(&folder).unwrap();
        fs::copy(env::var_os(OLDER_PROGRAM).map_or(program.into(), PathBuf::from), folder.join("coracle")).unwrap();
        fs::copy(program, folder.join("coracle.new")).unwrap();
        mount_bind(&folder, program.parent().unwrap()).unwrap();

        let mut bench = Bench::start();
        bench.create::<Secret>("metadata: {name: login}, stringData: {key: hunter2}").await;
        bench.api().create(&map("settings", 1)).await.unwrap();
        let script =
            format!("echo before; while [ $(cat /c/k) = x ]; do sleep 0.05; done; cat /c/k /s/key; echo; {IDLE}");
        let mounts = "volumeMounts: [{name: c, mountPath: /c}, {name: s, mountPath: /s}]";
        let volumes = "volumes: [{name: c, configMap: {name: settings}}, {name: s, secret: {secretName: login}}]";
        bench.run("old", &script, mounts, volumes).await;
        let old = bench.until_phase("old", "Running").await;

        fs::rename(program.with_extension("new"), program).unwrap();
        bench.run("between", IDLE, "", "").await;
        let between = bench.until_phase("between", "Running").await;
        assert!(bench.cluster.stop(Signal::TERM).success());
        bench.restart(&[]);

        bench.api::<ConfigMap>().update(&map("settings", 2)).await.unwrap();
        assert_eq!(bench.until_logged("old", "hunter2").await, "before\nxxhunter2\n");
        bench.run("new", IDLE, "", "").await;
        bench.until_phase("new", "Running").await;
        for pod in [&old, &between] {
            assert_undisturbed(&bench, pod).await;
        }
        for name in ["old", "between", "new"] {
            bench.delete(name, Some(1)).await;
        }
        until_no_trace_is_left().await;
    });
}

/// The fixtures are described in their folder.
#[test]
fn a_data_folder_of_each_format_opens_whole() {
    unprivileged(async {
        let mut cluster = Cluster::start(SERVER_ONLY);
        let (data, fixtures) = (cluster.data_dir(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats"));
        cluster.stop(Signal::TERM);
        // SQLite's `user_version`. A new format needs a new fixture.
        let newest = fs::read(data.join("store/store.db")).unwrap()[63];
        for format in 1..=newest {
            fs::remove_dir_all(&data).unwrap();
            fs::create_dir(&data).unwrap();
            run(Command::new("tar").arg("-xof").arg(fixtures.join(format!("{format}.tar.gz"))).current_dir(&data));
            let expected: Value = serde_json::from_slice(&fs::read(data.join("expected.json")).unwrap()).unwrap();
            let owner = Kubeconfig::read(&data.join("kubeconfig")).unwrap();

            // The first start may change the format, and the second reads the result.
            for start in ["first", "second"] {
                cluster.restart();
                let client = cluster.kube().await;
                for (path, object) in expected.as_object().unwrap() {
                    let found = send(&client, Request::get(path).body(Vec::new()).unwrap()).await.body;
                    assert_eq!(&found, object, "{path} in format {format}");
                }
                // The former certificate expires, but the authority that clients trust must stay.
                let trusting = Kubeconfig { authority_pem: owner.authority_pem.clone(), ..cluster.kubeconfig() };
                let new =
                    Secret { metadata: ObjectMeta { name: start.into(), ..Default::default() }, ..Default::default() };
                Client::https(&trusting).unwrap().api("default").create(&new).await.unwrap();
                cluster.stop(Signal::KILL);
            }
            assert_eq!(data.join(format!("store/format-{format}.backup")).exists(), format < newest);
            if format > 1 {
                assert_says(cluster.command(&["image", "list"]), true, "example.test/fixture:1");
            }
        }
    });
}
