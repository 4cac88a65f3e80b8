//! Gives Services their cluster IPs and node ports, and takes them back.
//!
//! The stored Services are the truth, and the [`Ledger`] adds the writes that are under way. An address also has an
//! IPAddress object, which is made before its Service is stored and removed afterwards, so a crash can only leave one
//! too many. [`repair`] removes those.

mod addresses;
mod families;
mod ledger;
mod ports;
mod records;

use std::collections::BTreeSet;

use coracle_api::{
    AnyKind, ApiError, Kind, Object,
    core::{Endpoints, Service},
    meta::DeleteOptions,
    request::{Action, Target},
};
use coracle_kinds::check::{Checker, Findings};

use self::ledger::{Asset, assets, outrun};
pub use self::{
    families::name as family,
    ledger::{Ledger, Reservation},
    records::{keep_repairing, repair, restore},
};
use crate::pipeline::{Call, Commit};

const EXTERNAL_NAME: &str = "ExternalName";
/// The cluster IP of a Service that wants none.
const HEADLESS: &str = "None";

impl<'a> Call<'a> {
    pub fn reserve_nothing(&self) -> Reservation<'a> {
        Reservation::new(&self.pipeline.ledger, self.options.dry_run)
    }

    /// Fills in what the server assigns to a prepared object, and keeps it from others while the reservation lives.
    pub fn reserve(&self, object: &mut dyn AnyKind, old: Option<&dyn AnyKind>) -> Result<Reservation<'a>, ApiError> {
        let mut reservation = self.reserve_nothing();
        if let Some(service) = object.downcast_mut::<Service>().filter(|_| self.endpoint.subresource.is_none()) {
            let old = old.and_then(<dyn AnyKind>::downcast_ref::<Service>).map(|old| &old.spec);
            let served = Vec::from_iter(self.pipeline.config.service_ranges.iter().map(|range| family(range.addr())));
            families::settle(service, old, &served)?;
            let held = old.filter(|old| old.r#type != EXTERNAL_NAME).map_or(0, |old| old.cluster_ips.len().max(1));
            for position in held..service.spec.ip_families.len() {
                addresses::assign(service, position, &self.pipeline.catalog, &mut reservation)?;
            }
            ports::assign(service, old, &mut reservation)?;
        }
        Ok(reservation)
    }

    /// Makes the write. If it is stored, the object keeps what was reserved and gives back what it has let go of.
    pub async fn settle(
        &self,
        reservation: &Reservation<'_>,
        commit: Commit,
        write: impl Future<Output = Result<Option<Object>, ApiError>>,
    ) -> Result<Option<Object>, ApiError> {
        if self.resource() != Service::RESOURCE || self.options.dry_run {
            return write.await;
        }
        // The write is conditional, so if it succeeds this is the version that it has replaced. A create replaces
        // nothing, even if a Service of its name is only now being deleted.
        let replaced =
            self.served().collection.get(self.namespace, self.name).filter(|_| !matches!(commit, Commit::Create));
        let mut held = self.held_by(replaced.as_ref())?;
        let written = async {
            for address in reservation.assets().iter().filter_map(Asset::address) {
                let recorded = records::create(self.pipeline, address, self.namespace, self.name).await;
                recorded.map_err(|error| if error.is_already_exists() { outrun() } else { error })?;
            }
            write.await
        };
        let written = written.await;
        let reserved = reservation.assets().clone();
        let Ok(Some(stored)) = &written else {
            // On a shared store the record may be that of a namesake from another server, or the write was made after
            // all. What is left over is found by the next repair.
            let is_unsure = self.pipeline.store.is_shared() && written.as_ref().is_err_and(|it| it.code() == 503);
            if !is_unsure {
                self.release(reserved).await;
            }
            return written;
        };
        let is_removed = matches!(commit, Commit::Delete(_));
        held.extend(reserved);
        self.release(&held - &self.held_by(Some(stored).filter(|_| !is_removed))?).await;
        if is_removed {
            self.remove_endpoints().await;
        }
        written
    }

    fn held_by(&self, service: Option<&Object>) -> Result<BTreeSet<Asset>, ApiError> {
        Ok(service.map(Object::decode::<Service>).transpose()?.map(|it| assets(&it.spec)).unwrap_or_default())
    }

    async fn release(&self, assets: BTreeSet<Asset>) {
        for address in assets.iter().filter_map(Asset::address) {
            if let Err(error) = records::remove(self.pipeline, address, self.namespace, self.name).await {
                tracing::warn!(%address, "the address stays reserved until the next start: {error}");
            }
        }
    }

    /// Endpoints have no owner reference. They belong to their Service by name alone.
    async fn remove_endpoints(&self) {
        let target = Target::new(Endpoints::RESOURCE, self.namespace, self.name);
        match self.pipeline.act(target, Action::Delete(DeleteOptions::default())).await {
            Err(error) if !error.is_not_found() => tracing::warn!("cannot delete a Service's Endpoints: {error}"),
            _ => {}
        }
    }
}

/// The 422 for the causes that `report` gives.
fn refusal(service: &Service, report: impl FnOnce(&Checker)) -> ApiError {
    let causes = Findings::of(report).causes.into_iter().map(Into::into).collect();
    ApiError::invalid(Service::RESOURCE.message, &service.metadata.name, causes)
}

/// Every number from `first` to `last`, in the order in which to try them. The lowest `reserved` ones come last, which
/// leaves them to those who choose their own. Each band starts at random, so that a freed number is not soon reused.
fn candidates(first: u128, last: u128, reserved: u128) -> impl Iterator<Item = u128> {
    let split = first.saturating_add(reserved).min(last);
    let band = |from: u128, to: u128| {
        let start = rand::random_range(from..=to);
        (start..=to).chain(from..start)
    };
    let upper = (first <= last).then(|| band(split, last));
    let lower = (first < split).then(|| band(first, split - 1));
    upper.into_iter().chain(lower).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_cover_the_range_once_with_the_lower_band_last() {
        for (first, last, reserved) in [(1, 254, 16), (1, 2, 0), (5, 5, 0), (2, 1, 0), (u128::MAX - 20, u128::MAX, 16)]
        {
            let mut order: Vec<_> = candidates(first, last, reserved).collect();
            assert!(order.iter().rev().take(reserved as usize).all(|number| *number < first + reserved));
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(first..=last));
        }
    }
}
