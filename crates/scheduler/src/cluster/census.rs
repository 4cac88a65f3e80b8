//! How many pods of some sort each domain of a topology holds.
//!
//! A tally is made when a rule first asks for it, and follows every pod from then on. Pods, terms and tallies find
//! one another on `shelves`, so a pod pays only for the workloads that concern it.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use coracle_api::core::Toleration;
use coracle_api::selector::Selector;
use coracle_rules::{NodeRequirement, untolerated};

use super::shelves::{Clue, Shelves, Tag, clues};
use super::{Cluster, Host, Offer, count};
use crate::filters::Trial;
use crate::kin::{Kin, Namespaces, Term};

/// Each may take room for every node. Past these bounds they are all dropped.
const MOST_TALLIES: usize = 512;
const MOST_LAYOUTS: usize = 32;

/// Which pods are counted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    /// Those of a namespace that are selected and are not terminating. An empty selector counts none.
    Peers { namespace: String, selector: Selector },
    /// Those that all these terms select.
    SelectedBy(Vec<Arc<Term>>),
    /// Those that have this term.
    Bearing(Arc<Term>),
}

/// The label whose values are the domains, and the nodes on which pods are counted.
#[derive(Default, PartialEq)]
pub struct Scope {
    pub topology_key: String,
    pub required_keys: Vec<String>,
    pub nodes: Option<NodeRequirement>,
    pub tolerations: Option<Vec<Toleration>>,
}

/// The hosts' domains, as numbers.
struct Layout {
    scope: Scope,
    /// By position. A host without the label has none.
    seats: Vec<Option<Seat>>,
    domains: usize,
    /// How many domains have a host in scope. They have the lowest numbers.
    domains_in_scope: usize,
}

#[derive(Clone, Copy)]
struct Seat {
    domain: u32,
    is_in_scope: bool,
}

#[derive(Clone)]
pub struct Tally {
    subject: Subject,
    layout: Arc<Layout>,
    counts: Vec<i32>,
    total: i32,
}

#[derive(Default)]
pub struct Census {
    /// How many pods of each kin each node has.
    pods: HashMap<Arc<Kin>, HashMap<Arc<str>, usize>>,
    /// Each under all its tags.
    kin_by_tag: Shelves<Arc<Kin>>,
    /// In how many kins each term is.
    terms: HashMap<Arc<Term>, usize>,
    /// Each under one of its clues.
    terms_by_tag: Shelves<Arc<Term>>,
    layouts: Vec<Arc<Layout>>,
    tallies: Tallies,
}

#[derive(Default)]
struct Tallies {
    all: Vec<Arc<Tally>>,
    /// Their places in `all`, by their subject and the number of their layout.
    places: HashMap<(Subject, usize), usize>,
    /// The same, each under one clue of its subject.
    by_tag: Shelves<usize>,
}

impl Census {
    pub fn terms_about(&self, pod: &Kin, namespaces: &Namespaces) -> Vec<Arc<Term>> {
        let candidates = if self.terms.is_empty() { Vec::new() } else { self.terms_by_tag.under(&Tag::all_of(pod)) };
        candidates.into_iter().filter(|term| term.matches(pod, namespaces)).cloned().collect()
    }

    /// For when hosts have moved or are labelled anew.
    pub fn forget_tallies(&mut self) {
        self.layouts.clear();
        self.tallies = Tallies::default();
    }

    pub fn count(&mut self, pod: &Arc<Kin>, node: &Arc<str>, position: Option<usize>, step: i32, labels: &Namespaces) {
        let nodes = self.pods.entry(pod.clone()).or_default();
        let is_first = nodes.is_empty();
        count(nodes, node, step);
        if nodes.is_empty() {
            self.pods.remove(pod);
            self.unshelve(pod);
        } else if is_first {
            self.shelve(pod);
        }
        let Some(position) = position.filter(|_| !self.tallies.all.is_empty()) else { return };
        for &place in self.tallies.by_tag.under(&Tag::all_of(pod)) {
            let tally = &mut self.tallies.all[place];
            if tally.subject.includes(pod, labels) {
                Arc::make_mut(tally).add(position, step);
            }
        }
    }

    fn shelve(&mut self, kin: &Arc<Kin>) {
        self.kin_by_tag.file(&Tag::all_of(kin), kin);
        for term in &kin.terms {
            if !self.terms.contains_key(term) {
                self.terms_by_tag.file(self.kin_by_tag.narrowest(&clues_of(term)), term);
            }
            count(&mut self.terms, term, 1);
        }
    }

    fn unshelve(&mut self, kin: &Arc<Kin>) {
        self.kin_by_tag.remove(&Tag::all_of(kin), kin);
        for term in &kin.terms {
            count(&mut self.terms, term, -1);
            if !self.terms.contains_key(term) {
                self.terms_by_tag.remove(&clues_of(term).concat(), term);
            }
        }
    }

    pub fn tally(&mut self, subject: Subject, scope: Scope, cluster: &Cluster) -> Arc<Tally> {
        if self.layouts.len() > MOST_LAYOUTS {
            self.forget_tallies();
        } else if self.tallies.all.len() > MOST_TALLIES {
            self.tallies = Tallies::default();
        }
        let number = self.layouts.iter().position(|layout| layout.scope == scope).unwrap_or_else(|| {
            self.layouts.push(Arc::new(Layout::new(scope, &cluster.hosts)));
            self.layouts.len() - 1
        });
        let Tallies { all, places, by_tag } = &mut self.tallies;
        let place = *places.entry((subject, number)).or_insert_with_key(|(subject, _)| {
            let (layout, clues) = (self.layouts[number].clone(), subject.clues());
            let mut tally = Tally { subject: subject.clone(), counts: vec![0; layout.domains], total: 0, layout };
            let clue = self.kin_by_tag.narrowest(&clues);
            let included =
                self.kin_by_tag.under(clue).into_iter().filter(|it| subject.includes(it, &cluster.namespaces));
            for (node, &pods) in included.flat_map(|kin| &self.pods[kin]) {
                if let Some(&position) = cluster.positions.get(node) {
                    tally.add(position, pods as i32);
                }
            }
            by_tag.file(clue, &all.len());
            all.push(Arc::new(tally));
            all.len() - 1
        });
        all[place].clone()
    }
}

/// There is none for a term that selects nothing.
fn clues_of(term: &Term) -> Vec<Clue> {
    term.reach().map(|(selector, namespaces)| clues(namespaces, selector)).unwrap_or_default()
}

impl Subject {
    fn clues(&self) -> Vec<Clue> {
        match self {
            Self::Peers { namespace, selector } => clues(Some(slice::from_ref(namespace)), selector),
            Self::SelectedBy(terms) => terms.iter().flat_map(|term| clues_of(term)).collect(),
            Self::Bearing(term) => vec![vec![Tag::bearing(term)]],
        }
    }

    fn includes(&self, pod: &Kin, namespaces: &Namespaces) -> bool {
        match self {
            Self::Peers { namespace, selector } => {
                *namespace == pod.namespace
                    && !pod.is_terminating
                    && !selector.is_empty()
                    && selector.matches(&pod.labels)
            }
            Self::SelectedBy(terms) => terms.iter().all(|term| term.matches(pod, namespaces)),
            Self::Bearing(term) => pod.terms.contains(term),
        }
    }
}

impl Scope {
    /// All nodes that have the label.
    pub fn of(term: &Term) -> Self {
        Self { topology_key: term.topology_key.clone(), ..Self::default() }
    }

    fn includes(&self, node: &Offer) -> bool {
        let is_tolerated = |it: &Vec<_>| untolerated(&node.taints, &["NoSchedule", "NoExecute"], it).next().is_none();
        self.required_keys.iter().all(|key| node.labels.contains_key(key))
            && self.nodes.as_ref().is_none_or(|nodes| nodes.matches(&node.name, &node.labels))
            && self.tolerations.as_ref().is_none_or(is_tolerated)
    }
}

impl Layout {
    fn new(scope: Scope, hosts: &[Host]) -> Self {
        let (inside, outside): (Vec<_>, Vec<_>) = hosts.iter().partition(|host| scope.includes(&host.offer));
        let (mut numbers, mut seats) = (HashMap::new(), vec![None; hosts.len()]);
        let [domains_in_scope, domains] = [(inside, true), (outside, false)].map(|(hosts, is_in_scope)| {
            for host in hosts {
                let Some(value) = host.offer.labels.get(&scope.topology_key) else { continue };
                let next = numbers.len() as u32;
                seats[host.position] = Some(Seat { domain: *numbers.entry(value).or_insert(next), is_in_scope });
            }
            numbers.len()
        });
        Self { scope, seats, domains, domains_in_scope }
    }
}

impl Tally {
    fn add(&mut self, position: usize, step: i32) {
        if let Some(Seat { domain, is_in_scope: true }) = self.layout.seats[position] {
            self.counts[domain as usize] += step;
            self.total += step;
        }
    }

    /// The count of the host's domain, if it is in one.
    pub fn around(&self, host: &Host) -> Option<i32> {
        self.layout.seats[host.position].map(|seat| self.counts[seat.domain as usize])
    }

    /// What the pods that a trial adds and takes away do to that count, and to the total.
    pub fn shift(&self, trial: &Trial, namespaces: &Namespaces) -> i32 {
        let moves = trial.moves.iter().filter(|(pod, _)| self.subject.includes(pod, namespaces));
        let shift = moves.map(|(_, step)| step).sum();
        if shift != 0 && self.layout.seats[trial.host.position].is_some_and(|seat| seat.is_in_scope) {
            shift
        } else {
            0
        }
    }

    pub fn total(&self) -> i32 {
        self.total
    }

    /// The counts of the domains that have a host in scope.
    pub fn counts(&self) -> &[i32] {
        &self.counts[..self.layout.domains_in_scope]
    }
}
