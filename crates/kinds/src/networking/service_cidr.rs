//! ServiceCIDR. As upstream, it lets a write of the main resource set the status too.

use coracle_api::Time;
use coracle_api::networking::ServiceCIDR;

use crate::check::Checker;
use crate::rules::metadata::keep_metadata;
use crate::rules::net::{canonical_cidr, parse_cidr};
use crate::strategy::{Context, Ownable, Part, Profile, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, joined, row};

impl Strategy for ServiceCIDR {
    const PROFILE: Profile = Profile { columns: &[NAME, Column::text("CIDRs"), AGE], ..Profile::USUAL };

    fn prepare_update(&mut self, old: &Self, part: Part, _context: Context) {
        if part == Part::Status {
            self.spec.clone_from(&old.spec);
            keep_metadata(&mut self.metadata, &old.metadata);
        }
    }

    fn validate(&self, at: &Checker) {
        let (ranges, at) = (&self.spec.cidrs, at.field("spec.cidrs"));
        if ranges.len() > 2 {
            return at.invalid(ranges, "may only hold up to 2 values");
        }
        at.present(ranges);
        at.each(ranges, |range, at| {
            at.check(range, canonical_cidr);
        });
        let families: Vec<_> = ranges.iter().filter_map(|range| Some(parse_cidr(range)?.addr().is_ipv6())).collect();
        if matches!(families[..], [first, second] if first == second) {
            at.invalid(ranges, "may specify no more than one range for each IP family");
        }
    }

    /// A range of the other family may be added. Nothing else may change.
    fn validate_update(&self, old: &Self, at: &Checker) {
        let (ranges, old_ranges) = (&self.spec.cidrs, &old.spec.cidrs);
        match (old_ranges.len(), ranges.len()) {
            (1, 2) => self.validate(at),
            (before, after) if before == after => {}
            _ => return at.field("spec.cidrs").immutable(ranges, old_ranges),
        }
        at.field("spec.cidrs").each(ranges.iter().zip(old_ranges), |(range, old), at| at.immutable(range, old));
    }

    fn ownable(_part: Part) -> Ownable {
        Ownable::AllBut(&[])
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, joined(&self.spec.cidrs), age(&self.metadata, now)]
    }
}
