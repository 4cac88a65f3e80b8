//! Processes are killed at random while workloads roll and Jobs run.

use std::{collections::BTreeSet, fs::File, os::fd::AsFd, thread};

use anyhow::{Result, ensure};
use coracle_api::{
    Kind,
    apps::DaemonSet,
    batch::Job,
    core::{PersistentVolume, PersistentVolumeClaim},
    meta::DeleteOptions,
};
use coracle_client::Patch;
use coracle_rules::{has_ended, is_pod_ready};
use coracle_testkit::{Machine, isolated_within};
use rand::{RngExt, seq::IndexedRandom};
use rustix::{
    process::{Pid, Signal, kill_process},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};
use serde_json::json;

use super::*;
use crate::{
    cluster::block_on,
    node::{IDLE, traces_of_pods},
};

const FLAGS: &[&str] = &["--max-container-restart-period=1", "--pod-cidr=10.244.0.0/27"];
/// A shell that has only just started misses its stop signal.
const SHORT_GRACE: &str = "terminationGracePeriodSeconds: 2";
const SUPERVISOR: &str = "pod-supervisor";
/// Each workload, with the number of its pods, and of the supervisors and the containers of each.
const SHAPES: [(&str, usize, [usize; 2]); 3] = [("web", 3, [1, 2]), ("db", 1, [1, 1]), ("agent", 1, [2, 1])];

struct Storm {
    bench: Bench,
    random: StdRng,
    /// The version of each workload's template.
    versions: BTreeMap<&'static str, String>,
    /// The pods that have lost a process since the last calm.
    hit: BTreeSet<String>,
    tally: BTreeMap<&'static str, usize>,
}

/// The host name of a process, which is the name of its pod.
fn pod_of(pid: Pid) -> Option<String> {
    let namespace = File::open(format!("/proc/{pid}/ns/uts")).ok()?;
    let read = move || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::HostNameAndNISDomainName)).ok()?;
        Some(rustix::system::uname().nodename().to_string_lossy().into_owned())
    };
    thread::spawn(read).join().expect("the thread ends")
}

impl Storm {
    async fn create_workloads(&self) {
        let probe = "readinessProbe: {exec: {command: [cat, /etc/hosts]}, periodSeconds: 3}";
        let main = container("main", IDLE, "{name: m, mountPath: /m}", probe);
        let sidecar = container("side", IDLE, "", "restartPolicy: Always");
        let more = format!("{SHORT_GRACE}, initContainers: [{sidecar}]");
        create_deployment(&self.bench, "web", &pod_spec(&main, "{name: m, emptyDir: {medium: Memory}}", &more), 3)
            .await;
        // Only 1 means that the lock is held. The victim may be flock itself, which starts as a copy of the shell.
        let alone = format!("exec 9>/data/lock; flock -n 9; [ $? = 1 ] && echo $HOSTNAME >>/notes/twins; {IDLE}");
        create_database(&self.bench, &alone, SHORT_GRACE).await;
        let agent =
            pod_spec(&container("main", IDLE, "", ""), "", &format!("{SHORT_GRACE}, shareProcessNamespace: true"));
        self.bench.create::<DaemonSet>(&workload("agent", &agent, "")).await;
    }

    async fn roll<K: Kind>(&mut self, name: &'static str, version: String) {
        let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"labels": {"version": version}}}}}));
        self.bench.api::<K>().patch(name, patch).await.expect("the workload exists");
        self.versions.insert(name, version);
        self.count("rollouts");
    }

    async fn give_work(&mut self, step: u32) {
        match self.random.random_range(0..8) {
            0 => self.roll::<Deployment>("web", step.to_string()).await,
            1 => self.roll::<StatefulSet>("db", step.to_string()).await,
            2 => self.roll::<DaemonSet>("agent", step.to_string()).await,
            _ => {
                let main = container("main", &format!("echo $HOSTNAME >>/notes/job-{step}; sleep 0.2"), "", "");
                let spec = pod_spec(&main, "", "restartPolicy: Never");
                let job =
                    format!("metadata: {{name: job-{step}}}, spec: {{backoffLimit: 99, template: {{spec: {spec}}}}}");
                self.bench.create::<Job>(&job).await;
                self.count("jobs");
            }
        }
    }

    async fn pause(&mut self, most_millis: u64) {
        sleep(Duration::from_millis(self.random.random_range(0..=most_millis))).await;
    }

    async fn strike(&mut self) {
        if self.random.random_ratio(2, 3) {
            return self.kill_in_pod();
        }
        self.bench.cluster.stop(Signal::KILL);
        self.count("servers");
        self.pause(300).await;
        if self.random.random() {
            self.kill_in_pod();
        }
        self.bench.restart(FLAGS);
    }

    fn kill_in_pod(&mut self) {
        let (sort, programs) = if self.random.random() {
            ("supervisors", &[SUPERVISOR][..])
        } else {
            ("containers", &["sh", "sleep"][..])
        };
        // The youngest are those that are still starting something.
        let mut all = processes_of(programs);
        all.sort_by_key(|pid| pid.as_raw_pid());
        let first = if self.random.random() { all.len().saturating_sub(2) } else { 0 };
        // It draws once, however many processes there are.
        let Some(&victim) = all[first..].choose(&mut StdRng::from_rng(&mut self.random)) else { return };
        _ = kill_process(victim, Signal::STOP);
        self.hit.extend(pod_of(victim));
        _ = kill_process(victim, Signal::KILL);
        self.count(sort);
    }

    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    /// Every Job is complete, every workload is at its version, and the processes are just those of their pods.
    async fn has_converged(&self) -> Result<()> {
        for job in self.bench.api::<Job>().list(&Selection::all()).await? {
            ensure!(job.status.completion_time.is_some(), "{} is not complete: {:#?}", job.metadata.name, job.status);
        }
        let (pods, mut expected) = (pods(&self.bench).await, BTreeMap::new());
        for (app, count, shape) in SHAPES {
            let own =
                Vec::from_iter(pods.iter().filter(|pod| pod.metadata.labels.get("app").is_some_and(|it| it == app)));
            for Pod { metadata, status, .. } in &own {
                let is_current = metadata.labels.get("version") == self.versions.get(app);
                ensure!(is_current && metadata.deletion_timestamp.is_none(), "{} stays: {status:#?}", metadata.name);
                expected.insert(metadata.name.clone(), shape);
            }
            let ready = own.iter().filter(|pod| is_pod_ready(pod)).count();
            ensure!((own.len(), ready) == (count, count), "{app} has these pods: {own:#?}");
        }
        let mut found = BTreeMap::<_, [usize; 2]>::new();
        for (column, program) in [SUPERVISOR, "sleep"].into_iter().enumerate() {
            processes_of(&[program])
                .into_iter()
                .filter_map(pod_of)
                .for_each(|pod| found.entry(pod).or_default()[column] += 1);
        }
        // The process that supervisors are forked from.
        found.retain(|pod, counts| pod != Machine::HOST_NAME || *counts != [1, 0]);
        ensure!(found == expected, "the processes are {found:?}, and not {expected:?}");
        Ok(())
    }

    /// A Job has one pod that succeeds, and another only in the place of one that was hit. No pod runs twice.
    async fn check_and_delete_jobs(&mut self) {
        let pods = pods(&self.bench).await;
        for job in self.bench.api::<Job>().list(&Selection::all()).await.expect("the server answers") {
            let (name, runs) = (&job.metadata.name, notes(&job.metadata.name));
            let own = Vec::from_iter(pods.iter().filter(|pod| pod.metadata.labels.get("job-name") == Some(name)));
            let (succeeded, failed): (Vec<&Pod>, Vec<&Pod>) = own.iter().partition(|it| it.status.phase == "Succeeded");
            let runs_of = |pod: &Pod| runs.iter().filter(|run| **run == pod.metadata.name).count();
            let is_excused = |pod: &&Pod| has_ended(pod) && self.hit.contains(&pod.metadata.name) && runs_of(pod) <= 1;
            let is_right = matches!(succeeded[..], [pod] if runs_of(pod) == 1)
                && failed.iter().all(is_excused)
                && own.iter().map(|pod| runs_of(pod)).sum::<usize>() == runs.len()
                && (job.status.succeeded, job.status.failed as usize) == (1, failed.len());
            assert!(is_right, "{name} ran as {runs:?}, with {:#?} and the pods {own:#?}", job.status);
            *self.tally.entry("pods of jobs that were hit").or_default() += failed.len();
            self.delete::<Job>(name).await;
        }
        self.hit.clear();
    }

    async fn delete<K: Kind>(&self, name: &str) {
        let options = DeleteOptions { propagation_policy: Some("Background".into()), ..Default::default() };
        self.bench.api::<K>().delete(name, options).await.expect("the object exists");
    }

    async fn delete_workloads(&self) {
        self.delete::<Deployment>("web").await;
        self.delete::<StatefulSet>("db").await;
        self.delete::<DaemonSet>("agent").await;
        self.delete::<PersistentVolumeClaim>("data-db-0").await;
        settled(async || {
            let (pods, volumes) =
                (pods(&self.bench).await, self.bench.api::<PersistentVolume>().list(&Selection::all()).await?);
            ensure!(pods.is_empty() && volumes.is_empty(), "these are left: {pods:#?} {volumes:#?}");
            Ok(())
        })
        .await;
        settled(async || {
            let left = traces_of_pods();
            left.is_empty().then_some(()).ok_or_else(|| format!("the pods have left these: {left:#?}"))
        })
        .await;
    }
}

#[test]
fn the_cluster_converges_and_runs_no_job_twice_and_orphans_no_container() {
    isolated_within(Duration::from_mins(soak(5, 45)), |_| {
        block_on(async {
            let (versions, hit, tally) = Default::default();
            let mut storm = Storm { bench: start(FLAGS), random: seeded(), versions, hit, tally };
            // A first life makes all that the node keeps for good.
            storm.create_workloads().await;
            settled(async || storm.has_converged().await).await;
            storm.delete_workloads().await;
            let before = Census::take(&storm.bench);

            storm.create_workloads().await;
            let (began, mut steps) = (Instant::now(), 1..);
            loop {
                for step in steps.by_ref().take(soak(12, 50)) {
                    storm.give_work(step).await;
                    storm.pause(250).await;
                    storm.strike().await;
                    storm.pause(soak(100, 4000)).await;
                }
                settled(async || storm.has_converged().await).await;
                storm.check_and_delete_jobs().await;
                assert_eq!(notes("twins"), [""; 0], "two containers had one volume at once");
                println!("it has converged after {:.0?}: {:?}", began.elapsed(), storm.tally);
                if began.elapsed() >= Duration::from_mins(soak(0, 30)) {
                    break;
                }
            }
            storm.delete_workloads().await;
            before.until_nothing_is_added(&storm.bench).await;
        });
    });
}
