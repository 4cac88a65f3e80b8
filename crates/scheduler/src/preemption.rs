//! Finds the node on which a pod would fit at the least cost in pods of a lower priority.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use coracle_api::policy::PodDisruptionBudget;
use coracle_api::selector::Selector;
use coracle_api::{Object, Time};
use coracle_client::Key;

use crate::case::Case;
use crate::cluster::{Host, Tenant};
use crate::filters::{Fit, Objection, Reason, Reasons, Trial};
use crate::kin;
use crate::pod::Usage;

/// The search ends once it has this many nodes on which no budget is broken.
const ENOUGH_CANDIDATES: usize = 100;

pub struct Budget {
    selector: Selector,
    allowed: i32,
    /// Pods whose eviction is in `allowed` already.
    disrupted: BTreeSet<String>,
}

impl Budget {
    pub fn of(budget: &PodDisruptionBudget) -> Option<Arc<Self>> {
        let (status, selector) = (&budget.status, kin::selector(&budget.spec.selector)?);
        let disrupted = status.disrupted_pods.keys().cloned().collect();
        Some(Arc::new(Self { selector, allowed: status.disruptions_allowed, disrupted }))
    }
}

/// What preemption must know beyond where the pods are.
#[derive(Default)]
pub struct Budgets {
    budgets: BTreeMap<Key, Arc<Budget>>,
    /// The pods that have been chosen to go and are still there, whether or not the API shows that yet.
    pub victims: BTreeSet<Key>,
}

impl Budgets {
    pub fn set(&mut self, key: &Key, budget: Option<&Arc<Budget>>) {
        match budget {
            Some(budget) => self.budgets.insert(key.clone(), budget.clone()),
            None => self.budgets.remove(key),
        };
    }
}

pub enum Outcome {
    Nominate { node: Arc<str>, victims: Vec<Object> },
    Futile(String),
}

struct Candidate<'a> {
    host: &'a Host,
    victims: Vec<&'a Tenant>,
    broken_budgets: usize,
}

/// `crowded` are the hosts whose pods are all that is in the way.
pub fn plan<'a>(case: &Case<'a>, fit: &Fit<'a>, crowded: &[&'a Host]) -> Outcome {
    if !case.pod.may_preempt {
        return Outcome::Futile("not eligible due to preemptionPolicy=Never.".into());
    }
    if let Some(node) = case.cluster.nomination(case.key)
        && crowded.iter().any(|host| host.offer.name == *node && is_being_cleared(case, fit, host))
    {
        return Outcome::Nominate { node: node.clone(), victims: Vec::new() };
    }
    let (mut reasons, mut candidates, mut harmless) = (Reasons::default(), Vec::new(), 0);
    let (nodes, populated) = (case.cluster.hosts().len(), |host: &&&Host| host.lowest_priority < case.pod.priority());
    let barren = crowded.len() - crowded.iter().filter(populated).count();
    reasons.add_many(Reason::unsuitable("Preemption is not helpful for scheduling"), nodes - crowded.len());
    reasons.add_many(Reason::unsuitable("No preemption victims found for incoming pod"), barren);
    for host in crowded.iter().filter(populated) {
        match choose_victims(case, fit, host) {
            Ok(candidate) => {
                harmless += usize::from(candidate.broken_budgets == 0);
                candidates.push(candidate);
            }
            Err(objection) => reasons.add(objection.reasons),
        }
        if harmless >= ENOUGH_CANDIDATES {
            break;
        }
    }
    match candidates.iter().min_by_key(|candidate| candidate.cost()) {
        Some(Candidate { host, victims, .. }) => {
            let victims = victims.iter().map(|victim| victim.object.clone()).collect();
            Outcome::Nominate { node: host.offer.name.clone(), victims }
        }
        None => Outcome::Futile(reasons.explain(nodes)),
    }
}

/// Whether the pod will fit once the victims on the host are gone.
fn is_being_cleared(case: &Case, fit: &Fit, host: &Host) -> bool {
    let tenants = case.cluster.tenants(&host.offer.name);
    let leaving = tenants.filter(|(key, tenant)| tenant.tenancy.is_preempted || case.budgets.victims.contains(key));
    objection_without(case, fit, host, &leaving.map(|(_, tenant)| tenant).collect::<Vec<_>>()).is_none()
}

/// Takes away every pod of a lower priority, and puts back as many as fit: first those that a budget protects, and
/// among them and among the rest the most important first.
fn choose_victims<'a>(case: &Case<'a>, fit: &Fit<'a>, host: &'a Host) -> Result<Candidate<'a>, Objection<'a>> {
    let tenants = case.cluster.tenants(&host.offer.name).map(|(_, tenant)| tenant);
    let mut victims: Vec<_> = tenants.filter(|it| it.tenancy.footprint.priority < case.pod.priority()).collect();
    if let Some(objection) = objection_without(case, fit, host, &victims) {
        return Err(objection);
    }
    victims.sort_by_key(|victim| (victim.tenancy.footprint.kin.is_terminating, importance(victim)));
    let mut ledger = Ledger { budgets: &case.budgets.budgets, spent: HashMap::new() };
    let (protected, others): (Vec<&Tenant>, Vec<_>) =
        victims.iter().copied().rev().partition(|victim| ledger.overdraws(victim));
    for tenant in protected.into_iter().rev().chain(others.into_iter().rev()) {
        let rest: Vec<_> = victims.iter().copied().filter(|victim| !std::ptr::eq(*victim, tenant)).collect();
        if objection_without(case, fit, host, &rest).is_none() {
            victims = rest;
        }
    }
    ledger.spent.clear();
    let broken_budgets = victims.iter().filter(|victim| ledger.overdraws(victim)).count();
    Ok(Candidate { host, victims, broken_budgets })
}

fn objection_without<'a>(case: &Case, fit: &Fit<'a>, host: &Host, gone: &[&Tenant]) -> Option<Objection<'a>> {
    let tenants = case.cluster.tenants(&host.offer.name).map(|(_, tenant)| tenant);
    let staying = tenants.filter(|tenant| !gone.iter().any(|gone| std::ptr::eq(*gone, *tenant)));
    let used = Usage::of(staying.map(|tenant| &tenant.tenancy.footprint));
    let moves: Vec<_> = gone.iter().map(|tenant| (&*tenant.tenancy.footprint.kin, -1)).collect();
    fit.objection_in(&Trial { host, used: &used, moves: &moves })
}

/// Sorts a higher priority first, and then a pod that has run for longer.
fn importance(tenant: &Tenant) -> (Reverse<i32>, i64) {
    (Reverse(tenant.tenancy.footprint.priority), tenant.tenancy.started.map_or(i64::MAX, Time::seconds))
}

impl Candidate<'_> {
    /// In order: broken budgets, the highest priority, the sum of priorities, the number of victims, and their age.
    fn cost(&self) -> impl Ord + use<> {
        let dearest = self.victims.iter().map(|victim| importance(victim)).min();
        // Raised above zero, so that one more victim never makes the sum smaller.
        let priorities = self.victims.iter().map(|it| i64::from(it.tenancy.footprint.priority) - i64::from(i32::MIN));
        let (priority, started) = dearest.map(|(Reverse(priority), started)| (priority, Reverse(started))).unzip();
        (self.broken_budgets, priority, priorities.sum::<i64>(), self.victims.len(), started)
    }
}

/// How much of each budget the victims on one node use.
struct Ledger<'a> {
    budgets: &'a BTreeMap<Key, Arc<Budget>>,
    spent: HashMap<&'a Key, i32>,
}

impl Ledger<'_> {
    fn overdraws(&mut self, victim: &Tenant) -> bool {
        let (kin, mut is_overdrawn) = (&victim.tenancy.footprint.kin, false);
        let onwards = self.budgets.range(Key::new(&kin.namespace, "")..);
        for (key, budget) in onwards.take_while(|(key, _)| key.namespace() == kin.namespace) {
            if !kin.is_terminating
                && budget.selector.matches(&kin.labels)
                && !budget.disrupted.contains(victim.object.name())
            {
                let spent = self.spent.entry(key).or_default();
                *spent += 1;
                is_overdrawn |= *spent > budget.allowed;
            }
        }
        is_overdrawn
    }
}
