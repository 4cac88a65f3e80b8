//! Moves the wall clock of a cluster, and not that of its owner.
//!
//! Linux has no namespace for that clock. So every program on the private machine gets `clock.c` preloaded, and the
//! test rings the timer that the kernel would cancel.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    process::Command,
};

use coracle_api::{
    Time,
    batch::{CronJob, Job},
    core::{Event, Pod},
};
use coracle_client::{Client, Selection};
use coracle_pki::Kubeconfig;
use rustix::{
    mount::{MountFlags, mount},
    process::{PidfdFlags, PidfdGetfdFlags, Signal, pidfd_getfd, pidfd_open},
    time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime},
};

use super::{assert_undisturbed, process_of, run};
use crate::{
    cluster::{Cluster, eventually, privileged},
    node::{Bench, IDLE, IMAGE},
};

/// It ends half way between two runs of a daily CronJob.
const OVER_A_YEAR: i64 = (366 * 24 + 12) * 3600;

struct Clock(File);

impl Clock {
    fn install() -> Self {
        let clock = Self(File::create("/run/clock").expect("a file"));
        clock.set(Time::now().seconds());
        ["/run/etc", "/run/etc-work"].into_iter().try_for_each(fs::create_dir).expect("folders");
        let (source, library) = ("/var/lib/clock.c", "/var/lib/clock.so");
        fs::write(source, include_str!("clock.c")).expect("the source");
        run(Command::new("cc").args(["-shared", "-fPIC", "-o", library, source]));
        // Unlike a variable, this reaches the pods' supervisors.
        fs::write("/run/etc/ld.so.preload", library).expect("the list");
        fs::copy("/etc/resolv.conf", "/run/etc/resolv.conf").expect("the machine's name server");
        let layers = c"lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work";
        mount("overlay", "/etc", "overlay", MountFlags::empty(), layers).expect("a private /etc");
        clock
    }

    fn set(&self, seconds: i64) {
        self.0.write_all_at(&(seconds - Time::now().seconds()).to_ne_bytes(), 0).expect("the offset");
    }

    fn jump(&self, seconds: i64, cluster: &Cluster) {
        self.set(seconds);
        let process = process_of(cluster);
        let wants_jumps = |info: String| info.contains("clockid: 0") && info.contains("settime flags: 03");
        let mut files = fs::read_dir(format!("/proc/{process}/fdinfo")).expect("a process").flatten();
        let timer = files.find(|it| fs::read_to_string(it.path()).is_ok_and(wants_jumps)).expect("a timer for jumps");
        let number = timer.file_name().to_string_lossy().parse().expect("a number");
        let timer =
            pidfd_open(process, PidfdFlags::empty()).and_then(|it| pidfd_getfd(it, number, PidfdGetfdFlags::empty()));
        let at_once = Itimerspec { it_interval: Timespec::default(), it_value: Timespec { tv_sec: 0, tv_nsec: 1 } };
        timer.and_then(|timer| timerfd_settime(timer, TimerfdTimerFlags::empty(), &at_once)).expect("the timer rings");
    }
}

/// The owner and the pod `steady` can use the API, that pod is as it was, and another one runs and goes.
async fn assert_works(cluster: Cluster, steady: &Pod) -> Bench {
    let is_known = async |config: Kubeconfig| {
        let outcome = Client::https(&config).ok()?.api::<Pod>("default").get("steady").await;
        outcome
            .map_or_else(|error| error.code() == 403 && error.to_string().contains("serviceaccount"), |_| true)
            .then_some(())
    };
    eventually("the kubeconfig works", async || is_known(cluster.kubeconfig()).await).await;
    eventually("the pod's token works", async || {
        is_known(Kubeconfig { credential: None, token: fs::read_to_string("/run/token").ok(), ..cluster.kubeconfig() })
            .await
    })
    .await;
    let bench = Bench::on(cluster);
    bench.run("brief", IDLE, "", "").await;
    bench.until_phase("brief", "Running").await;
    bench.delete("brief", Some(1)).await;
    assert_undisturbed(&bench, steady).await;
    bench
}

async fn start_steady_pod(bench: &Bench) -> Pod {
    let script =
        "while t=$(cat /var/run/secrets/kubernetes.io/serviceaccount/token); do printf $t >/v/token; sleep 0.1; done";
    let volume = "volumes: [{name: v, hostPath: {path: /run}}]";
    bench.run("steady", script, "volumeMounts: [{name: v, mountPath: /v}]", volume).await;
    bench.until_phase("steady", "Running").await
}

#[test]
fn a_running_cluster_follows_the_clock_a_year_ahead_and_to_1970() {
    privileged(async {
        let (clock, today, mut bench) = (Clock::install(), Time::now().seconds(), Bench::start());
        let steady = start_steady_pod(&bench).await;
        let pod = format!("{{restartPolicy: Never, containers: [{{name: a, image: {IMAGE}, command: [sh]}}]}}");
        let spec = format!("{{schedule: '@every 24h', jobTemplate: {{spec: {{template: {{spec: {pod}}}}}}}}}");
        bench.create::<CronJob>(&format!("metadata: {{name: daily}}, spec: {spec}")).await;
        bench.create::<Event>("metadata: {name: old}, involvedObject: {namespace: default}").await;

        // Runs that were missed are not made up for. The third jump corrects the first.
        for (seconds, runs) in [(today + OVER_A_YEAR, 1), (60, 1), (today, 1), (today + 25 * 3600, 2)] {
            clock.jump(seconds, &bench.cluster);
            bench = assert_works(bench.cluster, &steady).await;
            eventually("the CronJob has run as often as it should", async || {
                let jobs = bench.api::<Job>().list(&Selection::all()).await.ok()?;
                (jobs.len() == runs && jobs.iter().all(|job| job.status.succeeded == 1)).then_some(())
            })
            .await;
            eventually("the Event expires", async || bench.api::<Event>().get("old").await.err()).await;
        }
    });
}

#[test]
fn a_stopped_cluster_starts_a_year_ahead_and_in_1970() {
    privileged(async {
        let (clock, today, mut bench) = (Clock::install(), Time::now().seconds(), Bench::start());
        let steady = start_steady_pod(&bench).await;
        for seconds in [today + OVER_A_YEAR, 60] {
            bench.cluster.stop(Signal::TERM);
            clock.set(seconds);
            bench.cluster.restart();
            bench = assert_works(bench.cluster, &steady).await;
        }
        // As when a machine without a battery finds its time server.
        clock.jump(today, &bench.cluster);
        assert_works(bench.cluster, &steady).await;
    });
}
