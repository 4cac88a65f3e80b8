//! The lives of pods, as scripts. `world` explains the notation.

mod world;

use world::check;

const ALWAYS: &str = "restartPolicy: Always, containers: [{name: a, image: one}]";

#[test]
fn restarts_back_off_also_across_a_restart_of_the_node_until_a_run_is_long() {
    check(
        ALWAYS,
        "create             | mount, sandbox, connect, start a#0 | Running Initialized Ready a:running
         exit a 0           | start a#1                 | Running Initialized Ready a:running<0#1
         exit a 1           | event                     | Running Initialized a:CrashLoopBackOff<1#1
         wake 10            | start a#2, remove a#0     | Running Initialized Ready a:running<1#2
         exit a 2           | event                     |
         node-restarts      | mount, connect, event     | Running Initialized a:CrashLoopBackOff<2#2
         wake 20            | start a#3, remove a#1     |
         wait 600, exit a 3 | start a#4, remove a#2     |
         exit a 3           | event                     |
         wake 10            | start a#5, remove a#3     |",
    );
}

#[test]
fn a_clock_that_is_set_back_ends_a_back_off() {
    check(
        ALWAYS,
        "create            | mount, sandbox, connect, start a#0 |
         exit a 1          | start a#1             |
         exit a 1          | event                 |
         clock-back 900000 | start a#2, remove a#0 |",
    );
}

#[test]
fn no_restart_waits_longer_than_the_ceiling() {
    check(
        ALWAYS,
        "ceiling 12, create | mount, sandbox, connect, start a#0 |
         exit a 1           | start a#1             |
         exit a 1           | event                 |
         wake 10            | start a#2, remove a#0 |
         exit a 1           | event                 |
         wake 12            | start a#3, remove a#1 |",
    );
}

#[test]
fn on_failure_restarts_only_what_failed_and_then_succeeds() {
    check(
        "restartPolicy: OnFailure, containers: [{name: b}, {name: a}]",
        "create        | mount, sandbox, connect, start b#0, start a#0 |
         exit a 0      |           | Running Initialized a:0 b:running
         exit b 1      | start b#1 |
         exit b 0      | release   | Succeeded Initialized a:0 b:0<1#1
         node-restarts | release   | Succeeded Initialized a:0 b:0<1#1
         runtime-wiped |           | Succeeded Initialized a:0 b:0<1#1",
    );
}

#[test]
fn init_containers_run_in_turn_and_again_in_a_new_sandbox() {
    check(
        "restartPolicy: Always, initContainers: [{name: i}, {name: j}], containers: [{name: a}]",
        "create       | mount, sandbox, connect, start i#0 | Pending i:running j:PodInitializing a:PodInitializing
         exit i 0     | start j#0 |
         exit j 1     | start j#1 | Pending i:0 j:running<1#1 a:PodInitializing
         exit j 0     | start a#0 | Running Initialized Ready i:0 j:0<1#1 a:running
         sandbox-dies | sandbox, connect, start i#1 | Running Initialized i:running<0#1 j:0<1#1 a:137
         exit i 0     | start j#2, remove j#0 |
         exit j 0     | start a#1 | Running Initialized Ready i:0<0#1 j:0<0#2 a:running<137#1",
    );
}

#[test]
fn a_failed_init_container_fails_a_pod_that_never_restarts() {
    check(
        "restartPolicy: Never, initContainers: [{name: s, restartPolicy: Always}, {name: i}], containers: [{name: a}]",
        "create   | mount, sandbox, connect, start s#0, start i#0 |
         exit i 3 | stop s in 30 | Pending s:running i:3 a:PodInitializing
         exit s 0 | release      | Failed s:0 i:3 a:PodInitializing",
    );
}

#[test]
fn sidecars_start_first_restart_whatever_the_policy_and_do_not_decide_the_outcome() {
    check(
        "restartPolicy: Never, containers: [{name: a}],
         initContainers: [{name: s, restartPolicy: Always, startupProbe: {}}]",
        "create         | mount, sandbox, connect, start s#0, probe s | Pending s:running a:PodInitializing
         probed s ready | start a#0          | Running Initialized Ready s:running a:running
         exit s 0       | start s#1, probe s | Running Initialized s:running<0#1 a:running
         exit a 0       | stop s in 30       |
         exit s 143     | release            | Succeeded Initialized s:143<0#1 a:0",
    );
}

#[test]
fn sidecars_stop_last_and_in_reverse_within_one_grace_period() {
    check(
        "restartPolicy: Always, containers: [{name: a}, {name: b}],
         initContainers: [{name: s, restartPolicy: Always}, {name: t, restartPolicy: Always}]",
        "create              | mount, sandbox, connect, start s#0, start t#0, start a#0, start b#0 |
         delete 20           | stop a in 20, stop b in 20 |
         wait 5, exit a 0    |              |
         exit b 0            | stop t in 15 |
         wait 15, exit t 137 | stop s in 2  |
         exit s 0            | release      | Succeeded Initialized s:0 t:137 a:0 b:0",
    );
}

#[test]
fn a_second_deletion_can_shorten_the_grace_period() {
    check(
        ALWAYS,
        "create           | mount, sandbox, connect, start a#0 |
         delete 30        | stop a in 30 | Running Initialized Ready a:running
         wait 1, delete 5 | stop a in 5  |
         exit a 137       | release      | Failed Initialized a:137",
    );
}

#[test]
fn a_pod_that_is_deleted_before_it_starts_starts_nothing() {
    check(ALWAYS, "delete 30 | release | Failed Initialized a:137");
}

#[test]
fn a_failed_pull_backs_off_holds_up_no_other_container_and_ends_with_a_new_image() {
    check(
        "restartPolicy: Always, containers: [{name: a, image: bad}, {name: b}]",
        "unpullable bad | mount, sandbox, connect, fail a, start b#0 | Pending Initialized a:ErrImagePull b:running
         wake 3         |           | Pending Initialized a:ImagePullBackOff b:running
         wake 7         | fail a    |
         wait 19        |           |
         wake 1         | fail a    |
         image good     | start a#0 | Running Initialized Ready a:running b:running",
    );
}

#[test]
fn a_missing_setting_is_tried_again_soon() {
    check(
        ALWAYS,
        "misconfigured one | mount, sandbox, connect, fail a | Pending Initialized a:CreateContainerConfigError
         mended, wake 0.5  | start a#0 | Running Initialized Ready a:running",
    );
}

#[test]
fn a_new_image_replaces_the_container_whatever_the_policy() {
    check(
        "restartPolicy: Never, containers: [{name: a, image: one}]",
        "create    | mount, sandbox, connect, start a#0 |
         image two | stop a in 30 |
         exit a 0  | start a#1    | Running Initialized Ready a:running<0#1",
    );
}

#[test]
fn the_active_deadline_fails_the_pod_even_if_its_containers_end_well() {
    check(
        "restartPolicy: Never, activeDeadlineSeconds: 60, containers: [{name: a}]",
        "create                 | mount, sandbox, connect, start a#0 |
         wait 20, node-restarts | mount, connect      |
         wake 40                | event, stop a in 30 |
         exit a 0               | release             | Failed DeadlineExceeded Initialized a:0",
    );
}

#[test]
fn a_pod_that_finished_in_time_is_not_failed_by_a_node_that_was_away() {
    check(
        "restartPolicy: Never, activeDeadlineSeconds: 60, containers: [{name: a}]",
        "create                            | mount, sandbox, connect, start a#0 |
         exit a 0, wait 100, node-restarts | release | Succeeded Initialized a:0",
    );
}

#[test]
fn probes_gate_readiness_survive_adoption_and_restart_a_dead_container() {
    check(
        "restartPolicy: OnFailure,
         containers: [{name: a, readinessProbe: {}, livenessProbe: {terminationGracePeriodSeconds: 7}}]",
        "create         | mount, sandbox, connect, start a#0, probe a | Running Initialized a:running
         probed a ready |                         | Running Initialized Ready a:running
         node-restarts  | mount, connect, probe a | Running Initialized Ready a:running
         probed a dead  | stop a in 7             |
         exit a 0       | start a#1, probe a      | Running Initialized a:running<0#1",
    );
}

#[test]
fn readiness_waits_for_its_gates() {
    check(
        &format!("{ALWAYS}, readinessGates: [{{conditionType: open}}]"),
        "create    | mount, sandbox, connect, start a#0 | Running Initialized a:running
         gate open |                                    | Running Initialized Ready a:running",
    );
}

#[test]
fn a_container_that_the_runtime_has_forgotten_counts_as_killed() {
    let script = "create | mount, sandbox, connect, start a#0 | \n runtime-wiped, node-restarts";
    check(
        ALWAYS,
        &format!("{script} | mount, sandbox, connect, start a#1 | Running Initialized Ready a:running<137#1"),
    );
    check("restartPolicy: Never, containers: [{name: a}]", &format!("{script} | release | Failed Initialized a:137"));
}

#[test]
fn a_lost_sandbox_is_removed_with_its_last_container() {
    check(
        ALWAYS,
        "create       | mount, sandbox, connect, start a#0    |
         sandbox-dies | sandbox, connect, start a#1           |
         exit a 1     | start a#2, remove a#0, remove sandbox |",
    );
}

#[test]
fn a_rejected_pod_gets_its_event_at_once_and_fails_when_due() {
    check(ALWAYS, "reject 0 | event, release | Failed OutOfcpu");
    check(ALWAYS, "reject 8 | event, release | OutOfcpu \n wake 8 | | Failed OutOfcpu");
}

#[test]
fn a_resize_is_made_in_place_or_by_a_restart_as_its_policy_says() {
    check(
        "restartPolicy: OnFailure, containers: [{name: a, resources: {limits: {cpu: '1', memory: 1Gi}},
            resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]",
        "create            | mount, sandbox, connect, start a#0 |
         resize cpu 2      | resize 1            | Running Initialized Ready a:running
         node-restarts     | mount, connect      |
         resize memory 2Gi | stop a in 30        | Running PodResizeInProgress Initialized Ready a:running
         exit a 0          | resize 0, start a#1 | Running Initialized Ready a:running<0#1",
    );
}

#[test]
fn a_resize_that_fails_stays_in_progress_and_is_tried_again() {
    check(
        ALWAYS,
        "create                           | mount, sandbox, connect, start a#0 |
         memory-in-use, resize memory 1Mi | fail resize | Running PodResizeInProgress Initialized Ready a:running
         mended, wake 0.5                 | resize 1    | Running Initialized Ready a:running",
    );
}

#[test]
fn an_ephemeral_container_runs_once() {
    check(
        ALWAYS,
        "create   | mount, sandbox, connect, start a#0 |
         debug d  | start d#0 | Running Initialized Ready a:running d:running
         exit d 1 |           | Running Initialized Ready a:running d:1",
    );
}

#[test]
fn an_evicted_pod_fails_however_it_ends_and_gives_back_its_disk() {
    let start = "create | mount, sandbox, connect, start a#0 |
                 evict  | stop a in 2 | Running Evicted DisruptionTarget Initialized Ready a:running";
    let end = "exit a 0 | release, remove a#0, remove sandbox | Failed Evicted DisruptionTarget Initialized a:0";
    check(ALWAYS, &format!("{start} \n {end}"));
    check(ALWAYS, &format!("{start} \n node-restarts | stop a in 30 | \n {end}"));
}

#[test]
fn a_pod_that_has_ended_loses_only_its_containers_to_an_eviction() {
    check(
        "restartPolicy: Never, containers: [{name: a}]",
        "create   | mount, sandbox, connect, start a#0 |
         exit a 0 | release                    |
         evict    | remove a#0, remove sandbox | Succeeded Initialized a:0",
    );
}

#[test]
fn a_shutdown_stops_a_pod_in_order_and_in_its_time_and_the_pod_returns() {
    check(
        "restartPolicy: Always, containers: [{name: a}], initContainers: [{name: s, restartPolicy: Always}]",
        "create                      | mount, sandbox, connect, start s#0, start a#0 |
         host-down 20                | stop a in 20 |
         wait 5, exit a 0            | stop s in 15 |
         exit s 0, sandbox-dies      |              | Running Initialized s:0 a:0
         address none, node-restarts | mount, sandbox, connect, start s#1, start a#1 |",
    );
    check(ALWAYS, "create | mount, sandbox, connect, start a#0 | \n host-down 60 | stop a in 30 |");
    check(ALWAYS, "host-down 60 | | Pending Initialized a:ContainerCreating");
}

#[test]
fn the_exit_code_decides_what_a_shutdown_does_to_a_pod_that_is_meant_to_end() {
    for (policy, end) in [
        ("Never", "exit a 143 | release | Failed Terminated DisruptionTarget Initialized a:143"),
        ("Never", "exit a 0 | release | Succeeded Initialized a:0"),
        ("OnFailure", "exit a 143 | | \n sandbox-dies, node-restarts | mount, sandbox, connect, start a#1 |"),
    ] {
        check(
            &format!("restartPolicy: {policy}, containers: [{{name: a}}]"),
            &format!("create | mount, sandbox, connect, start a#0 | \n host-down 60 | stop a in 30 | \n {end}"),
        );
    }
}

#[test]
fn a_pod_shows_no_address_that_a_reboot_has_taken_from_it() {
    check(
        ALWAYS,
        "create                                  | mount, sandbox, connect, start a#0 |
         no-network, node-restarts               | mount, fail connect                |
         address 10.244.0.2, sandbox-dies, node-restarts | mount, sandbox, fail connect |
         address none, mended, wake 0.5          | connect, start a#1                 |
         address 10.244.0.2                      |                                    |",
    );
}
