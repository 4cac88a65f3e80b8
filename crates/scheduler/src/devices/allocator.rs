//! Picks devices for all of a pod's requests on one node, and goes back on a pick that leaves a later request unmet.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use coracle_api::Object;
use coracle_api::resource::{DeviceAttribute, DeviceRequest, DeviceSelector, ResourceClaim};

use super::inventory::{Inventory, Stock, selects};
use super::{Class, Selectors, compile};
use crate::cluster::Offer;

const MOST_DEVICES_PER_CLAIM: usize = 32;
/// This also bounds the depth of the search.
const MOST_DEVICES_PER_POD: usize = 256;
/// The search is exponential at worst, so it gives up on a node after this many picks.
const MOST_STEPS: usize = 20_000;

type Obstacle = Cow<'static, str>;

/// A pod's claims, and the requests of those that have no allocation.
pub struct Wants<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) claims: Vec<(&'a Object, ResourceClaim)>,
    /// The alternatives of each request, the preferred one first.
    pub(super) requests: Vec<Vec<Want<'a>>>,
}

pub struct Want<'a> {
    pub claim: usize,
    /// `request`, or `request/subrequest`.
    pub name: String,
    pub class: &'a Class,
    pub admin_access: Option<bool>,
    selectors: Selectors,
    /// `None` asks for all that match.
    count: Option<usize>,
}

pub struct Pick<'a> {
    pub want: &'a Want<'a>,
    pub stock: Stock<'a>,
}

impl<'a> Want<'a> {
    pub fn alternatives(
        claim: usize,
        request: &DeviceRequest,
        classes: &'a HashMap<String, Arc<Class>>,
    ) -> Result<Vec<Self>, String> {
        let want = |name: String, class: &str, selectors: &[DeviceSelector], mode: &str, count: i64, admin_access| {
            let class =
                classes.get(class).ok_or_else(|| format!("request {name}: device class {class} does not exist"))?;
            let count = (mode != "All").then(|| count.max(1).try_into().unwrap_or(usize::MAX));
            Ok(Self { claim, name, class, admin_access, selectors: compile(selectors), count })
        };
        let exact = request.exactly.iter().map(|it| {
            want(
                request.name.clone(),
                &it.device_class_name,
                &it.selectors,
                &it.allocation_mode,
                it.count,
                it.admin_access,
            )
        });
        let ranked = request.first_available.iter().map(|it| {
            let name = format!("{}/{}", request.name, it.name);
            want(name, &it.device_class_name, &it.selectors, &it.allocation_mode, it.count, None)
        });
        exact.chain(ranked).collect()
    }

    /// Whether a constraint or a configuration that lists these requests is about this one.
    pub fn is_among(&self, requests: &[String]) -> bool {
        requests.is_empty() || requests.iter().any(|it| *it == self.name || self.name.split('/').next() == Some(it))
    }

    fn may_take(&self, stock: &Stock) -> bool {
        !stock.is_taken || self.admin_access == Some(true)
    }

    fn accepts(&self, stock: &Stock) -> Result<bool, String> {
        for selectors in [&self.class.selectors, &self.selectors] {
            for selector in selectors.as_ref()? {
                if !selector.matches(&stock.slice.spec.driver, stock.device).map_err(|error| error.to_string())? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The devices to choose from, and how many of them are needed.
    fn choice(&'a self, stock: &[Stock<'a>], is_complete: bool) -> Result<Choice<'a>, Obstacle> {
        let mut among = Vec::new();
        for stock in stock.iter().filter(|stock| self.count.is_none() || self.may_take(stock)) {
            if self.accepts(stock).map_err(|error| format!("request {}: a selector failed: {error}", self.name))? {
                among.push(*stock);
            }
        }
        let all = if is_complete { among.len().max(1) } else { usize::MAX };
        among.retain(|stock| self.may_take(stock));
        Ok(Choice { want: self, count: self.count.unwrap_or(all), among })
    }
}

struct Choice<'a> {
    want: &'a Want<'a>,
    among: Vec<Stock<'a>>,
    count: usize,
}

pub fn is_usable_from(claim: &ResourceClaim, node: &Offer) -> bool {
    claim.status.allocation.iter().flat_map(|allocation| &allocation.node_selector).all(|it| selects(it, node))
}

impl Wants<'_> {
    pub fn allocate(&self, node: &Offer) -> Result<Vec<Pick<'_>>, Obstacle> {
        if !self.claims.iter().all(|(_, claim)| is_usable_from(claim, node)) {
            return Err("resourceclaim not available on the node".into());
        }
        let (stock, is_complete) = self.inventory.around(node);
        let choices =
            self.requests.iter().map(|wants| wants.iter().map(|want| want.choice(&stock, is_complete)).collect());
        let choices: Vec<Vec<_>> = choices.collect::<Result<_, _>>()?;
        let mut search = Search { wants: self, picks: Vec::new(), steps: 0 };
        match search.meet(&choices) {
            true => Ok(search.picks),
            false if search.steps > MOST_STEPS => Err("timed out trying to allocate devices".into()),
            false => Err("cannot allocate all claims".into()),
        }
    }
}

struct Search<'a> {
    wants: &'a Wants<'a>,
    picks: Vec<Pick<'a>>,
    steps: usize,
}

impl<'a> Search<'a> {
    fn meet(&mut self, requests: &[Vec<Choice<'a>>]) -> bool {
        let Some((alternatives, rest)) = requests.split_first() else { return true };
        alternatives.iter().any(|choice| self.pick(choice.want, &choice.among, choice.count, rest))
    }

    /// Picks `count` more devices, and then meets the `rest`. A failure leaves the picks as they were.
    fn pick(&mut self, want: &'a Want<'a>, among: &[Stock<'a>], count: usize, rest: &[Vec<Choice<'a>>]) -> bool {
        if count == 0 {
            return self.meet(rest);
        }
        for (at, stock) in among.iter().enumerate().take((among.len() + 1).saturating_sub(count)) {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                break;
            }
            if self.allows(want, stock) {
                self.picks.push(Pick { want, stock: *stock });
                if self.pick(want, &among[at + 1..], count - 1, rest) {
                    return true;
                }
                self.picks.pop();
            }
        }
        false
    }

    fn allows(&self, want: &Want, stock: &Stock) -> bool {
        let own = || self.picks.iter().filter(|pick| pick.want.claim == want.claim);
        let is_exclusive = |want: &Want| want.admin_access != Some(true);
        let competes = |other: &Want| other.claim == want.claim || (is_exclusive(other) && is_exclusive(want));
        let constraints = self.wants.claims[want.claim].1.spec.devices.constraints.iter();
        let mut matched = constraints
            .filter(|it| want.is_among(&it.requests))
            .filter_map(|it| Some((it, it.match_attribute.as_ref()?)));
        self.picks.len() < MOST_DEVICES_PER_POD
            && own().count() < MOST_DEVICES_PER_CLAIM
            && !self.picks.iter().any(|pick| pick.stock.is_same_as(stock) && competes(pick.want))
            && matched.all(|(constraint, name)| {
                let (value, first) =
                    (attribute(stock, name), own().find(|pick| pick.want.is_among(&constraint.requests)));
                value.is_some() && first.is_none_or(|first| attribute(&first.stock, name) == value)
            })
    }
}

/// A device may leave its driver's domain out of a name.
fn attribute<'a>(stock: &Stock<'a>, qualified: &str) -> Option<&'a DeviceAttribute> {
    let short = qualified.split_once('/').filter(|(domain, _)| *domain == stock.slice.spec.driver);
    stock.device.attributes.get(qualified).or_else(|| stock.device.attributes.get(short?.1))
}
