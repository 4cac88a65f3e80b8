//! Flow control with the default configuration, on a paused clock.

use std::iter::repeat_with;

use futures_util::FutureExt;
use tokio::time::advance;

use super::*;
use crate::metrics::Report;

const PATIENCE: Duration = Duration::from_secs(15);

fn control() -> Arc<FlowControl> {
    let control = FlowControl::new(DEFAULT_SEATS);
    let mut schemas = Vec::from_iter(defaults::schemas());
    schemas.iter_mut().for_each(|schema| schema.metadata.uid = schema.metadata.name.clone());
    control.configure(schemas, defaults::levels().collect());
    Arc::new(control)
}

/// `who` is a user and a group; `what` a verb and a path, or a verb, a group, a resource and a namespace.
fn enter(control: &Arc<FlowControl>, who: &str, what: &str, width: u32) -> Ticket {
    let (name, group) = who.split_once(' ').unwrap_or((who, "system:authenticated"));
    let user = UserInfo { username: name.into(), groups: vec![group.into()], ..UserInfo::default() };
    let request = match Vec::from_iter(what.split(' '))[..] {
        [verb, group, resource, namespace] => {
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            Attributes { verb, group, resource, subresource, namespace, ..Attributes::default() }
        }
        [verb, path] => Attributes { verb, path: Some(path), ..Attributes::default() },
        _ => panic!("{what:?} is no request"),
    };
    control.enter(&user, &request, width)
}

fn lists(control: &Arc<FlowControl>, count: usize) -> Vec<Ticket> {
    repeat_with(|| enter(control, "greedy", "list  pods ", 10)).take(count).collect()
}

fn runs(ticket: &mut Ticket) -> bool {
    ticket.seated(PATIENCE).now_or_never().is_some_and(|outcome| outcome.is_ok())
}

fn running(tickets: &mut [Ticket]) -> usize {
    tickets.iter_mut().map(runs).filter(|runs| *runs).count()
}

fn figure(control: &FlowControl, name: &str, label: &str) -> f64 {
    let mut report = Report::default();
    control.report(&mut report);
    let (text, name) = (report.text(), format!("apiserver_flowcontrol_{name}{{"));
    let rows = text.lines().filter(|line| line.starts_with(&name) && line.contains(&format!("=\"{label}\"")));
    rows.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[tokio::test(start_paused = true)]
async fn the_first_matching_schema_takes_a_request() {
    let cases = [
        ("root system:masters", "list  pods ", "exempt"),
        ("nobody system:unauthenticated", "get /readyz", "probes"),
        ("ann", "get /readyz/store", "probes"),
        ("ann", "get /readyzz", "global-default"),
        ("ann", "post /readyz", "global-default"),
        ("n system:nodes", "patch  nodes/status ", "system-node-high"),
        ("n system:nodes", "get  nodes/proxy ", "system-nodes"),
        ("n system:nodes", "list coordination.k8s.io leases ", "system-nodes"),
        ("system:kube-scheduler", "update coordination.k8s.io leases a", "system-leader-election"),
        ("system:kube-scheduler", "delete coordination.k8s.io leases a", "kube-scheduler"),
        ("system:serviceaccount:kube-system:a", "get  pods a", "kube-system-service-accounts"),
        ("system:serviceaccount:kube-systemd:a system:serviceaccounts", "get  pods a", "service-accounts"),
        ("ann no-usual-group", "get  pods a", "catch-all"),
    ];
    let control = control();
    for (who, what, expected) in cases {
        let mut headers = http::HeaderMap::new();
        enter(&control, who, what, 1).sign(&mut headers);
        assert_eq!(headers["x-kubernetes-pf-flowschema-uid"], expected, "{who}: {what}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_lists_holds_up_neither_probes_nor_other_users() {
    let control = control();
    let mut flood = lists(&control, 400);
    assert!((1..10).contains(&running(&mut flood)));
    let refusal = flood[399].seated(PATIENCE).await.unwrap_err();
    assert_eq!((refusal.code(), refusal.0.details.unwrap().retry_after_seconds), (429, 1));
    assert!(runs(&mut enter(&control, "greedy", "get /livez", 1)));
    assert!(runs(&mut enter(&control, "ann", "get  pods a", 1)));
    assert!(runs(&mut enter(&control, "n system:nodes", "list  pods ", 10)));
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_no_longer_than_its_patience_and_those_that_leave_free_everything() {
    let (control, start) = (control(), Instant::now());
    let mut flood = lists(&control, 200);
    assert_eq!(flood[199].seated(PATIENCE).await.unwrap_err().code(), 429);
    assert_eq!(start.elapsed(), PATIENCE);
    drop(flood);
    assert_eq!(figure(&control, "rejected_requests_total", "time-out"), 1.0);
    assert_eq!(figure(&control, "current_inqueue_seats", "global-default"), 0.0);
    assert_eq!(figure(&control, "current_executing_seats", "global-default"), 0.0);
    assert!(control.current().0.levels.values().all(|level| level.queues.demand() == 0));
}

#[tokio::test(start_paused = true)]
async fn a_busy_level_borrows_and_gives_back() {
    let control = control();
    let limit = |level| figure(&control, "current_limit_seats", level);
    let mut flood = lists(&control, 20);
    assert!(!runs(&mut flood[19]));
    flood[19].seated(PATIENCE).await.unwrap();
    assert!(limit("global-default") > 200.0);
    assert_eq!(figure(&control, "demand_seats_high_watermark", "global-default"), 160.0);

    let _workloads = Vec::from_iter((0..300).map(|_| enter(&control, "a system:serviceaccounts", "get  pods a", 1)));
    advance(PERIOD).await;
    assert!(limit("workload-low") >= figure(&control, "nominal_limit_seats", "workload-low"));
    assert!(limit("global-default") < 150.0);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_level_finishes_its_requests_and_is_then_forgotten() {
    let control = control();
    let mut flood = lists(&control, 20);
    control.configure(defaults::schemas().collect(), Vec::new());
    while !flood.is_empty() {
        flood.retain_mut(|ticket| !runs(ticket));
    }
    drop(lists(&control, 1));
    assert_eq!(figure(&control, "dispatched_requests_total", "catch-all"), 1.0);
    advance(PERIOD).await;
    assert_eq!(Vec::from_iter(control.current().0.levels.keys()), ["catch-all", "exempt"]);
}

#[test]
fn a_list_takes_a_seat_for_each_hundred_kilobytes() {
    for (objects, limit, expected) in [(0, 0, 1), (25, 0, 1), (26, 0, 2), (4000, 0, 10), (4000, 100, 4), (26, 500, 2)] {
        assert_eq!(list_width(Usage { objects, bytes: 4000 * objects }, limit), expected, "{objects}, limit {limit}");
    }
}
