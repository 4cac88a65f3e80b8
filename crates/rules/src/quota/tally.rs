use std::collections::HashMap;

use coracle_api::table::MessageType;
use coracle_api::{DecodeError, Object, Quantity, Revision, Time};

use super::{Amounts, Meter, pods, usage::number};

/// Sums what a namespace's objects of one resource are charged. It remembers each charge, so counting again decodes
/// only the objects that have changed.
#[derive(Debug, Default)]
pub struct Tally {
    meter: Option<Meter>,
    /// A revision stands for one version of one object.
    charges: HashMap<Revision, Charge>,
}

#[derive(Debug)]
struct Charge {
    amounts: Vec<Quantity>,
    /// When the passing of time alone changes it.
    until: Option<Time>,
}

impl Tally {
    /// The usage under each of the meter's names.
    pub fn count<'a>(
        &mut self,
        meter: &Meter,
        objects: impl Iterator<Item = &'a Object>,
        now: Time,
    ) -> Result<Amounts, DecodeError> {
        if self.meter.as_ref() != Some(meter) {
            *self = Self { meter: Some(meter.clone()), charges: HashMap::new() };
        }
        let totals = match meter.counted.varying_type() {
            Some(r#type) => self.sum(meter, r#type, objects, now)?,
            None if meter.scopes.are_none() => vec![number(objects.count()); meter.names.len()],
            None => meter.nothing(),
        };
        Ok(meter.names.iter().cloned().zip(totals).collect())
    }

    /// When the last count stops being right although no object changes.
    pub fn expires(&self) -> Option<Time> {
        self.charges.values().filter_map(|charge| charge.until).min()
    }

    fn sum<'a>(
        &mut self,
        meter: &Meter,
        r#type: &'static MessageType,
        objects: impl Iterator<Item = &'a Object>,
        now: Time,
    ) -> Result<Vec<Quantity>, DecodeError> {
        let (mut totals, mut charges) = (meter.nothing(), HashMap::with_capacity(self.charges.len()));
        for object in objects {
            let revision = object.revision();
            let charge = match self.charges.remove(&revision) {
                Some(known) if known.until.is_none_or(|until| until > now) => known,
                _ => {
                    let object = object.decode_as(r#type)?;
                    let until = object.downcast_ref().and_then(pods::released_at).filter(|&until| until > now);
                    Charge { amounts: meter.charge(&*object, now), until }
                }
            };
            totals.iter_mut().zip(&charge.amounts).for_each(|(total, amount)| *total += *amount);
            charges.insert(revision, charge);
        }
        self.charges = charges;
        Ok(totals)
    }
}
