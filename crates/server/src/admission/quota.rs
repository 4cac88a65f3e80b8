//! ResourceQuota, the last step of admission.
//!
//! A write is judged against what the store holds plus what was admitted and is not stored yet, under one lock for
//! each namespace. The usage in a quota's status plays no part, so neither concurrent writes nor a controller that
//! lags can make a namespace overshoot. The status is raised after the write, for clients to read.

use std::{collections::HashMap, sync::Arc};

use coracle_api::{
    AnyKind, ApiError, Kind, Object, Quantity, Revision, Time, core::ResourceQuota, request::ResourceName,
};
use coracle_rules::quota::{Amounts, Counted, Meter, Tally};
use coracle_store::{Range, Snapshot};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::pipeline::{Call, Edit};

/// An account for each namespace in which a quota has been charged.
#[derive(Default)]
pub struct Accounts(Mutex<HashMap<String, Arc<Account>>>);

#[derive(Default)]
struct Account {
    books: Mutex<Books>,
    /// Held while a status is written, so that one write of it serves all that have queued up.
    publishing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Books {
    /// By the quota's name and what it counts.
    usages: HashMap<(String, ResourceName), Usage>,
    admitted: Vec<Arc<Admitted>>,
}

#[derive(Default)]
struct Usage {
    tally: Tally,
    /// The quota's status has been told of all writes up to this one.
    published: Revision,
}

/// A write that is on its way to the store.
struct Admitted {
    /// Its plural and group, which all its versions share.
    resource: String,
    name: String,
    uid: String,
    replaces: Option<Revision>,
    charges: Vec<Charge>,
}

struct Charge {
    quota: String,
    meter: Meter,
    limits: Amounts,
    increase: Amounts,
}

/// Keeps a write's share of its quotas from other writes until it is dropped.
pub struct Share<'a> {
    call: Call<'a>,
    account: Arc<Account>,
    write: Arc<Admitted>,
}

impl<'a> Call<'a> {
    /// Refuses a write for which a quota has no room. `None` means that it takes nothing from any.
    pub fn take_share(&self, old: Option<&dyn AnyKind>, new: &dyn AnyKind) -> Result<Option<Share<'a>>, ApiError> {
        if self.namespace.is_empty() || !matches!(self.endpoint.subresource_name(), "" | "resize") {
            return Ok(None);
        }
        let quotas = self.pipeline.catalog.of(ResourceQuota::RESOURCE).collection.snapshot();
        if !has_quota(&quotas, self.namespace) {
            return Ok(None);
        }
        let charges = self.charges(&quotas, old, new)?;
        if charges.is_empty() {
            return Ok(None);
        }
        let write = Arc::new(Admitted {
            resource: self.resource().to_string(),
            name: self.name.into(),
            uid: new.metadata().uid.clone(),
            replaces: old.and_then(|old| old.metadata().resource_version.parse().ok()),
            charges,
        });
        let account = self.pipeline.accounts.open(self.namespace, &quotas);
        let mut books = account.books.lock();
        books.usages.retain(|(quota, _), _| quotas.get(self.namespace, quota).is_some());
        // Taken under the lock, so that it shows each write whose share has been given back.
        let objects = self.served().collection.snapshot();
        for charge in &write.charges {
            let mut used = books.usage(self, charge).count(self, charge, &objects)?;
            for other in books
                .admitted
                .iter()
                .filter(|it| it.resource == write.resource && it.is_pending(&objects, self.namespace))
            {
                let increases = other.charges.iter().filter(|it| it.quota == charge.quota).flat_map(|it| &it.increase);
                increases.for_each(|(name, amount)| *used.entry(name.clone()).or_insert(Quantity::ZERO) += *amount);
            }
            charge.fit(&used).map_err(|cause| self.forbid(new, cause))?;
        }
        if self.options.dry_run {
            return Ok(None);
        }
        books.admitted.push(write.clone());
        drop(books);
        Ok(Some(Share { call: *self, account, write }))
    }

    fn charges(
        &self,
        quotas: &Snapshot,
        old: Option<&dyn AnyKind>,
        new: &dyn AnyKind,
    ) -> Result<Vec<Charge>, ApiError> {
        let (resource, now, mut charges) = (self.resource().into(), Time::now(), Vec::new());
        if !Counted::of(&resource).is_some_and(|counted| old.is_none() || counted.varies()) {
            return Ok(charges);
        }
        for quota in quotas.iter(&Range::namespace(self.namespace)) {
            let ResourceQuota { metadata, spec, status } = quota.decode()?;
            let Some(meter) = Meter::new(&resource, &status.hard, &spec) else { continue };
            let increase = meter.increase(old, new, now);
            // A pod that is older than the quota may still have its labels or finalizers changed.
            let asks_anew = old.is_none() || self.endpoint.subresource.is_some() || !increase.is_empty();
            if let Some(unstated) = meter.unstated(new).filter(|_| asks_anew) {
                return Err(self.forbid(new, format_args!("failed quota: {}: must specify {unstated}", metadata.name)));
            }
            if !increase.is_empty() {
                charges.push(Charge { quota: metadata.name, meter, limits: status.hard, increase });
            }
        }
        Ok(charges)
    }
}

fn has_quota(quotas: &Snapshot, namespace: &str) -> bool {
    !quotas.is_empty() && quotas.iter(&Range::namespace(namespace)).next().is_some()
}

impl Accounts {
    fn open(&self, namespace: &str, quotas: &Snapshot) -> Arc<Account> {
        let mut accounts = self.0.lock();
        if accounts.len() > 2 * quotas.len() {
            accounts.retain(|namespace, account| Arc::strong_count(account) > 1 || has_quota(quotas, namespace));
        }
        accounts.entry(namespace.into()).or_default().clone()
    }
}

impl Books {
    fn usage(&mut self, call: &Call, charge: &Charge) -> &mut Usage {
        self.usages.entry((charge.quota.clone(), call.resource().into())).or_default()
    }
}

impl Usage {
    /// What the stored `objects` in the call's namespace use of the charge's quota.
    fn count(&mut self, call: &Call, charge: &Charge, objects: &Snapshot) -> Result<Amounts, ApiError> {
        Ok(self.tally.count(&charge.meter, objects.iter(&Range::namespace(call.namespace)), Time::now())?)
    }
}

impl Admitted {
    /// Whether it may still be stored. Once it is, it must not be counted a second time.
    fn is_pending(&self, objects: &Snapshot, namespace: &str) -> bool {
        let stored = objects.get(namespace, &self.name);
        match self.replaces {
            Some(replaced) => stored.map(Object::revision) == Some(replaced),
            None => stored.is_none_or(|stored| stored.meta().uid() != self.uid),
        }
    }
}

impl Charge {
    fn fit(&self, used: &Amounts) -> Result<(), String> {
        let under = |amounts: &Amounts, name: &str| amounts.get(name).copied().unwrap_or(Quantity::ZERO);
        let names = self.increase.keys();
        let exceeded =
            Vec::from_iter(names.filter(|it| under(used, it) + under(&self.increase, it) > under(&self.limits, it)));
        if exceeded.is_empty() {
            return Ok(());
        }
        let [requested, used, limited] = [&self.increase, used, &self.limits].map(|amounts| {
            Vec::from_iter(exceeded.iter().map(|name| format!("{name}={}", under(amounts, name)))).join(",")
        });
        Err(format!("exceeded quota: {}, requested: {requested}, used: {used}, limited: {limited}", self.quota))
    }
}

impl<'a> Share<'a> {
    /// Fails if what other servers have stored meanwhile leaves no room for the write.
    pub fn confirm(&self) -> Result<(), ApiError> {
        let (call, mut books) = (&self.call, self.account.books.lock());
        let objects = call.served().collection.snapshot();
        self.write.charges.iter().try_for_each(|charge| {
            let used = books.usage(call, charge).count(call, charge, &objects)?;
            charge.fit(&used).map_err(|cause| ApiError::forbidden(call.resource(), call.name, cause))
        })
    }

    /// Makes each quota's status show the write, which was stored at `revision`. That is a write too, hence the box.
    pub fn publish(self, revision: Revision) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let _turn = self.account.publishing.lock().await;
            for charge in &self.write.charges {
                // If this fails the quota is gone, or its controller makes up for it.
                _ = self.publish_charge(charge, revision).await;
            }
        })
    }

    async fn publish_charge(&self, charge: &Charge, revision: Revision) -> Result<(), ApiError> {
        let call = &self.call;
        let used = {
            let mut books = self.account.books.lock();
            let (usage, objects) = (books.usage(call, charge), call.served().collection.snapshot());
            if usage.published >= revision {
                return Ok(());
            }
            usage.published = objects.revision();
            usage.count(call, charge, &objects)?
        };
        let show = |quota: &mut dyn AnyKind| {
            quota.downcast_mut::<ResourceQuota>().into_iter().for_each(|it| it.status.used.extend(used.clone()));
            Ok(())
        };
        let status = call.redirect(ResourceQuota::RESOURCE, call.namespace, &charge.quota, "status");
        status.update(&Edit::Direct(&show)).await.map(drop)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.account.books.lock().admitted.retain(|other| !Arc::ptr_eq(other, &self.write));
    }
}
