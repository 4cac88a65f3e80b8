//! What holds for the strategy of every resource.

use coracle_api::authentication::UserInfo;
use coracle_api::selector::FieldReader;
use coracle_api::table::{RESOURCES, Resource};
use coracle_api::{AnyKind, Time};
use coracle_kinds::{Context, Part, strategy};

fn blank(resource: &Resource) -> Box<dyn AnyKind> {
    let mut object = resource.message.blank().expect("a kind has metadata");
    strategy(resource).set_defaults(&mut *object);
    object
}

#[test]
fn defaults_are_idempotent() {
    for resource in RESOURCES.iter() {
        let mut again = blank(resource);
        strategy(resource).set_defaults(&mut *again);
        assert_eq!(again.encode(), blank(resource).encode(), "{resource}");
    }
}

#[test]
fn an_empty_object_is_refused_through_every_part_and_still_has_a_row() {
    let context = Context { user: &UserInfo::default(), now: Time::default() };
    for resource in RESOURCES.iter().filter(|resource| resource.allows("update")) {
        let (strategy, old) = (strategy(resource), blank(resource));
        assert!(strategy.validate_create(&*old).is_err(), "{resource}");
        assert_eq!(strategy.row(&*old, context.now).len(), strategy.profile.columns.len(), "{resource}");
        let names = resource.subresources.iter().map(|subresource| subresource.name).chain([""]);
        for part in names.filter_map(Part::of_subresource) {
            let mut object = blank(resource);
            strategy.prepare_update(&mut *object, &*old, part, context);
            assert!(strategy.validate_update(&*object, &*old, part).is_err(), "{resource} {part:?}");
        }
    }
}

#[test]
fn selectable_fields_exist_and_a_scale_goes_with_its_subresource() {
    for resource in RESOURCES.iter() {
        let strategy = strategy(resource);
        let stored = strategy.view.map_or(resource, |view| view.stored);
        for path in strategy.profile.selectable.iter().flat_map(|field| [Some(field.path), field.fallback]).flatten() {
            assert!(FieldReader::new(stored.message, path).is_some(), "{resource} {path}");
        }
        assert_eq!(strategy.scale(&*blank(resource)).is_some(), resource.subresource("scale").is_some(), "{resource}");
    }
}
