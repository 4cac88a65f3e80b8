//! Calls a typed strategy on an object whose type is known only at run time.

use std::marker::PhantomData;

use coracle_api::autoscaling_v1::{ScaleSpec, ScaleStatus};
use coracle_api::table::Resource;
use coracle_api::{AnyKind, DecodeError, Kind, Object, Time};
use coracle_merge::Schema;

use crate::check::Checker;
use crate::strategy::{Context, Ownable, Part, Strategy, View};
use crate::table::{Heading, Row};

/// The steps of a write, from a [`Strategy`] or from a custom resource's definition. They leave an object of another
/// type alone.
pub(crate) trait Steps: Send + Sync {
    fn conform(&self, _object: &mut dyn AnyKind) -> Result<Vec<String>, DecodeError> {
        Ok(Vec::new())
    }
    fn set_defaults(&self, object: &mut dyn AnyKind);
    fn prepare_create(&self, object: &mut dyn AnyKind, context: Context);
    fn prepare_update(&self, object: &mut dyn AnyKind, old: &dyn AnyKind, part: Part, context: Context);
    fn validate_create(&self, object: &dyn AnyKind, at: &Checker);
    fn validate_update(&self, object: &dyn AnyKind, old: &dyn AnyKind, part: Part, at: &Checker);
    fn warn(&self, object: &dyn AnyKind, old: Option<&dyn AnyKind>, at: &Checker);
    fn canonicalize(&self, _object: &mut dyn AnyKind) {}
    fn ownable(&self, part: Part) -> Ownable;
    fn merge_schema(&self) -> Option<&dyn Schema> {
        None
    }
    fn deprecation(&self) -> Option<&str>;
    fn grace_period(&self, _object: &dyn AnyKind, _requested: Option<i64>) -> Option<i64> {
        None
    }
    fn begin_deletion(&self, _object: &mut dyn AnyKind) -> bool {
        false
    }
    fn outlives_deletion(&self, _object: &dyn AnyKind) -> bool {
        false
    }
    fn headings(&self) -> Vec<Heading>;
    fn replicas_path(&self) -> &str {
        "spec.replicas"
    }
    fn row(&self, object: &dyn AnyKind, now: Time) -> Option<Row>;
    fn scale(&self, object: &dyn AnyKind) -> Option<(ScaleSpec, ScaleStatus)>;
    fn set_replicas(&self, object: &mut dyn AnyKind, replicas: i32);
}

impl<K: Strategy> Steps for PhantomData<K> {
    fn set_defaults(&self, object: &mut dyn AnyKind) {
        let Some(object) = object.downcast_mut::<K>() else { return };
        object.set_defaults();
    }

    fn prepare_create(&self, object: &mut dyn AnyKind, context: Context) {
        let Some(object) = object.downcast_mut::<K>() else { return };
        if K::PROFILE.counts_generations {
            object.metadata_mut().generation = 1;
        }
        object.reset_status(None);
        object.drop_disabled();
        object.prepare_create(context);
    }

    fn prepare_update(&self, object: &mut dyn AnyKind, old: &dyn AnyKind, part: Part, context: Context) {
        let (Some(object), Some(old)) = (object.downcast_mut::<K>(), old.downcast_ref::<K>()) else { return };
        match part {
            Part::Main => object.reset_status(Some(old)),
            Part::Status => object.reset_spec(old),
            _ => {}
        }
        object.drop_disabled();
        object.prepare_update(old, part, context);
        if K::PROFILE.counts_generations && part != Part::Status && !object.same_spec(old) {
            object.metadata_mut().generation = old.metadata().generation + 1;
        }
    }

    fn validate_create(&self, object: &dyn AnyKind, at: &Checker) {
        let Some(object) = object.downcast_ref::<K>() else { return };
        object.validate(at);
    }

    fn validate_update(&self, object: &dyn AnyKind, old: &dyn AnyKind, part: Part, at: &Checker) {
        let (Some(object), Some(old)) = (object.downcast_ref::<K>(), old.downcast_ref::<K>()) else { return };
        match part {
            Part::Main => object.validate_update(old, at),
            Part::Status => object.validate_status(old, at),
            _ => object.validate_part(old, part, at),
        }
    }

    fn warn(&self, object: &dyn AnyKind, old: Option<&dyn AnyKind>, at: &Checker) {
        let Some(object) = object.downcast_ref::<K>() else { return };
        object.warn(old.and_then(|old| old.downcast_ref()), at);
    }

    fn canonicalize(&self, object: &mut dyn AnyKind) {
        let Some(object) = object.downcast_mut::<K>() else { return };
        object.canonicalize();
        // Admission and preparation may have added parts that lack their defaults.
        object.set_defaults();
    }

    fn ownable(&self, part: Part) -> Ownable {
        K::ownable(part)
    }

    fn deprecation(&self) -> Option<&str> {
        K::PROFILE.deprecation
    }

    fn headings(&self) -> Vec<Heading> {
        K::PROFILE.columns.iter().copied().map(Heading::from).collect()
    }

    fn grace_period(&self, object: &dyn AnyKind, requested: Option<i64>) -> Option<i64> {
        object.downcast_ref::<K>()?.grace_period(requested)
    }

    fn begin_deletion(&self, object: &mut dyn AnyKind) -> bool {
        object.downcast_mut().is_some_and(K::begin_deletion)
    }

    fn outlives_deletion(&self, object: &dyn AnyKind) -> bool {
        object.downcast_ref().is_some_and(K::outlives_deletion)
    }

    fn row(&self, object: &dyn AnyKind, now: Time) -> Option<Row> {
        Some(object.downcast_ref::<K>()?.row(now))
    }

    fn scale(&self, object: &dyn AnyKind) -> Option<(ScaleSpec, ScaleStatus)> {
        object.downcast_ref::<K>()?.scale()
    }

    fn set_replicas(&self, object: &mut dyn AnyKind, replicas: i32) {
        let Some(object) = object.downcast_mut::<K>() else { return };
        object.set_replicas(replicas);
    }
}

type Convert = fn(Box<dyn AnyKind>) -> Option<Box<dyn AnyKind>>;

/// Converts between a [`View`] and the kind that is stored. Each direction gives `None` for any other type.
#[derive(Clone, Copy)]
pub struct Conversion {
    pub stored: &'static Resource,
    pub from_stored: Convert,
    pub into_stored: Convert,
    /// Call it on the result of `into_stored`, with the object that this replaces.
    pub restore: fn(&mut dyn AnyKind, &Object),
}

impl Conversion {
    pub(crate) const fn of<K: View>() -> Self {
        Self {
            stored: K::Stored::RESOURCE,
            from_stored: |stored| Some(Box::new(K::from_stored(*stored.downcast()?))),
            into_stored: |view| Some(Box::new(view.downcast::<K>()?.into_stored())),
            restore: |stored, previous| stored.downcast_mut().into_iter().for_each(|it| K::restore(it, previous)),
        }
    }
}
