//! The rules that keep a pod off a node. Each does its work once for the pod, and gives a cheap check for the nodes.

mod devices;
mod node_affinity;
mod pod_affinity;
mod ports;
mod resources;
mod spread;
mod taints;
mod unschedulable;
mod volume_binding;
mod volume_limits;
mod volume_restrictions;
mod volume_zone;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use crate::case::Case;
use crate::cluster::{Change, Host, Offer};
use crate::config::Profile;
use crate::kin::{Kin, Namespaces};
use crate::pod::{Demands, Footprint, Usage};

pub struct Filter {
    /// Its name in a configuration file.
    pub name: &'static str,
    /// Gives no check if the rule has nothing against the pod on any node.
    prepare: for<'a> fn(&Case<'a>) -> Option<Check<'a>>,
    /// Whether a change could let through a pod that this rule has stopped.
    could_help: fn(&Stopped, &Change) -> bool,
}

/// Adds the reasons, if any, for which the pod may not go to the host.
type Check<'a> = Box<dyn Fn(&Trial, &mut Vec<Reason<'a>>) + 'a>;

/// In upstream's order, which decides what a node is blamed for.
pub const FILTERS: [Filter; 12] = [
    unschedulable::FILTER,
    taints::FILTER,
    node_affinity::FILTER,
    ports::FILTER,
    resources::FILTER,
    volume_restrictions::FILTER,
    volume_limits::FILTER,
    volume_binding::FILTER,
    volume_zone::FILTER,
    spread::FILTER,
    pod_affinity::FILTER,
    devices::FILTER,
];

pub fn binds_volumes(profile: &Profile) -> bool {
    FILTERS.iter().zip(profile.filters).any(|(it, is_enabled)| is_enabled && it.name == volume_binding::FILTER.name)
}

/// A host as it is, or as it would be with some pods added (1) or taken away (-1).
pub struct Trial<'a> {
    pub host: &'a Host,
    pub used: &'a Usage,
    pub moves: &'a [(&'a Kin, i32)],
}

/// Why a rule keeps a pod off a node, in the words that clients look for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reason<'a> {
    /// It would hold without the node's pods too.
    Unsuitable(Cow<'static, str>),
    Crowded(&'static str),
    Insufficient {
        resource: &'a str,
        even_if_empty: bool,
    },
}

/// The first rule that a node fails.
pub struct Objection<'a> {
    filter: usize,
    pub reasons: Vec<Reason<'a>>,
}

/// The checks for one pod.
pub struct Fit<'a> {
    case: Case<'a>,
    checks: Vec<(usize, Check<'a>)>,
}

impl<'a> Fit<'a> {
    pub fn new(case: &Case<'a>) -> Self {
        let enabled = FILTERS.iter().enumerate().filter(|&(number, _)| case.pod.profile.filters[number]);
        Self { case: *case, checks: enabled.filter_map(|(number, it)| Some((number, (it.prepare)(case)?))).collect() }
    }

    pub fn admits(&self, host: &Host) -> bool {
        self.objection(host).is_none()
    }

    pub fn objection(&self, host: &Host) -> Option<Objection<'a>> {
        self.objection_in(&Trial { host, used: &host.used, moves: &[] })
    }

    /// The pod must fit with the nominees whose room it has to respect, and without them, since they may never come.
    pub fn objection_in(&self, trial: &Trial) -> Option<Objection<'a>> {
        let Case { cluster, key, pod, .. } = self.case;
        if !cluster.has_nominees() {
            return self.check(trial);
        }
        let (mut used, mut moves) = (Cow::Borrowed(trial.used), trial.moves.to_vec());
        for (_, nominee) in cluster
            .nominees(&trial.host.offer.name)
            .filter(|(other, it)| *other != key && it.priority >= pod.priority())
        {
            used.to_mut().add(&nominee.usage);
            moves.push((&nominee.kin, 1));
        }
        self.check(&Trial { host: trial.host, used: &used, moves: &moves }).or_else(|| self.check(trial))
    }

    fn check(&self, trial: &Trial) -> Option<Objection<'a>> {
        let mut reasons = Vec::new();
        let &(filter, _) = self.checks.iter().find(|(_, check)| {
            check(trial, &mut reasons);
            !reasons.is_empty()
        })?;
        Some(Objection { filter, reasons })
    }
}

impl Objection<'_> {
    pub fn yields_to_preemption(&self) -> bool {
        self.reasons
            .iter()
            .all(|it| matches!(it, Reason::Crowded(_) | Reason::Insufficient { even_if_empty: false, .. }))
    }
}

/// What has stopped a pod on any node.
#[derive(Default)]
pub struct Blame {
    filters: [bool; FILTERS.len()],
    short_of: Vec<String>,
}

/// What a rule is told when it is asked whether a change could help.
pub struct Stopped<'a> {
    pod: &'a Demands,
    blame: &'a Blame,
    namespaces: &'a Namespaces,
}

impl Blame {
    pub fn add(&mut self, objection: &Objection) {
        self.filters[objection.filter] = true;
        for reason in &objection.reasons {
            if let Reason::Insufficient { resource, .. } = reason
                && !self.short_of.iter().any(|known| known == resource)
            {
                self.short_of.push((*resource).into());
            }
        }
    }

    pub fn devices(&mut self) {
        self.rule(&devices::FILTER);
    }

    pub fn volumes(&mut self) {
        self.rule(&volume_binding::FILTER);
    }

    fn rule(&mut self, rule: &Filter) {
        FILTERS.iter().zip(&mut self.filters).for_each(|(it, blamed)| *blamed |= it.name == rule.name);
    }

    pub fn could_be_lifted_by(&self, change: &Change, pod: &Demands, namespaces: &Namespaces) -> bool {
        let stopped = Stopped { pod, blame: self, namespaces };
        matches!(change, Change::Node { before: None, .. })
            || FILTERS.iter().zip(self.filters).any(|(filter, blamed)| blamed && (filter.could_help)(&stopped, change))
    }
}

impl Change {
    fn alters_node(&self, matters: impl Fn(&Offer, &Offer) -> bool) -> bool {
        matches!(self, Self::Node { before: Some(before), after: Some(after), .. } if matters(before, after))
    }

    /// Whether a node has come or gone, or is labelled anew.
    fn alters_topology(&self) -> bool {
        matches!(self, Self::Node { before: None, .. } | Self::Node { after: None, .. })
            || self.alters_node(|before, after| before.labels != after.labels)
    }

    /// What other pods saw of a pod before and see after, if that differs.
    fn kin(&self) -> [Option<&Kin>; 2] {
        fn kin(pod: &Option<Arc<Footprint>>) -> Option<&Kin> {
            pod.as_ref().map(|pod| &*pod.kin)
        }
        match self {
            Self::Pod { before, after, .. } if kin(before) != kin(after) => [kin(before), kin(after)],
            _ => [None, None],
        }
    }
}

/// How many nodes were turned down for each reason.
#[derive(Default)]
pub struct Reasons<'a>(HashMap<Reason<'a>, usize>);

impl<'a> Reasons<'a> {
    pub fn add(&mut self, reasons: impl IntoIterator<Item = Reason<'a>>) {
        reasons.into_iter().for_each(|reason| self.add_many(reason, 1));
    }

    pub fn add_many(&mut self, reason: Reason<'a>, nodes: usize) {
        *self.0.entry(reason).or_default() += nodes;
    }

    pub fn explain(&self, nodes: usize) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        self.0.iter().for_each(|(reason, count)| *counts.entry(reason.to_string()).or_default() += count);
        let given = counts.iter().filter(|(_, count)| **count > 0);
        let mut parts: Vec<_> = given.map(|(reason, count)| format!("{count} {reason}")).collect();
        parts.sort();
        format!("0/{nodes} nodes are available: {}.", parts.join(", "))
    }
}

impl Reason<'_> {
    pub const fn unsuitable(phrase: &'static str) -> Self {
        Self::Unsuitable(Cow::Borrowed(phrase))
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsuitable(phrase) => f.write_str(phrase),
            Self::Crowded(phrase) => f.write_str(phrase),
            Self::Insufficient { resource: "pods", .. } => f.write_str("Too many pods"),
            Self::Insufficient { resource, .. } => write!(f, "Insufficient {resource}"),
        }
    }
}
