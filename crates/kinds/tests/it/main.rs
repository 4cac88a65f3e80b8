//! Runs the files under `tests/cases`, one for each kind. `CASES=pod` runs those whose path contains `pod`.
//!
//! A file has a valid `base` object and `cases`. A case changes the base, writes it through the steps of the server's
//! pipeline, and states what must come of it; see [`Case`]. Changes and expectations map paths such as
//! `spec.containers[0].env` or `metadata.labels[a.io/b]` to values, where `null` stands for an absent field.

mod every_kind;
mod tree;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use coracle_api::apiextensions::CustomResourceDefinition;
use coracle_api::authentication::UserInfo;
use coracle_api::autoscaling_v1::Scale;
use coracle_api::table::Resource;
use coracle_api::{AnyKind, ApiError, Object, Time, json, yaml};
use coracle_kinds::custom::Definition;
use coracle_kinds::{AnyStrategy, Context, Part, strategy};
use serde::Deserialize;
use serde_json::{Map, Value, json};

type Changes = Map<String, Value>;

/// Objects are created at 2025-01-01T00:00:00Z, and updated and printed an hour later.
const CREATED: i64 = 1_735_689_600;
const NOW: i64 = CREATED + 3600;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// Makes the base a custom object, with this as the one version of its definition.
    version: Option<Value>,
    base: Value,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// The rule that the case shows.
    name: String,
    /// Makes the case an update of `main` or of the subresource named. Without it, the case is a create.
    update: Option<String>,
    /// Changes to the stored object before an update, which pass through no check.
    #[serde(default)]
    stored: Changes,
    /// Changes to the object that is sent.
    #[serde(default)]
    set: Changes,
    /// Every cause, as `path Reason`. Without any, the write must succeed.
    #[serde(default)]
    causes: BTreeSet<String>,
    /// Fields of the object that the write stores.
    #[serde(default)]
    expect: Changes,
    /// Fields of its `scale` subresource.
    #[serde(default)]
    scale: Changes,
    /// A part of each warning, in order.
    warnings: Option<Vec<String>>,
    cells: Option<Vec<Value>>,
    /// Pairs of the grace period that a DELETE asks for and the one that it gets.
    #[serde(default)]
    grace: Vec<(Option<i64>, Option<i64>)>,
}

struct Subject {
    resource: &'static Resource,
    strategy: AnyStrategy,
    user: UserInfo,
}

type Written = Result<(Box<dyn AnyKind>, Vec<String>), ApiError>;

impl Subject {
    fn of(File { base, version, .. }: &File) -> Self {
        let text = |key| base[key].as_str().unwrap_or_default();
        let (resource, strategy) = version.as_ref().map(custom).unwrap_or_else(|| {
            let resource = Resource::of_kind(text("apiVersion"), text("kind")).expect("the base is of a served kind");
            (resource, strategy(resource))
        });
        let user = UserInfo { username: "alice".into(), groups: vec!["testers".into()], ..UserInfo::default() };
        Self { resource, strategy, user }
    }

    fn context(&self, seconds: i64) -> Context<'_> {
        Context { user: &self.user, now: Time::from_seconds(seconds) }
    }

    fn decode(&self, mut tree: Value, changes: &Changes) -> Box<dyn AnyKind> {
        changes.iter().for_each(|(path, value)| tree::set(&mut tree, path, value));
        let mut object = self.resource.message.blank().expect("a kind has metadata");
        let findings = json::read_value_into(&mut *object, &tree).unwrap_or_else(|error| panic!("{error}: {tree}"));
        assert!(findings.complaints.is_empty(), "{:?}", findings.complaints);
        self.strategy.conform(&mut *object).expect("embedded resources can be read");
        self.strategy.set_defaults(&mut *object);
        object
    }

    fn create(&self, base: &Value, changes: &Changes) -> Written {
        let mut object = self.decode(base.clone(), changes);
        let meta = object.metadata_mut();
        if !self.strategy.profile.is_question {
            (meta.uid, meta.creation_timestamp) = ("uid-1".into(), Some(Time::from_seconds(CREATED)));
        }
        if self.resource.namespaced && meta.namespace.is_empty() {
            meta.namespace = "default".into();
        }
        self.strategy.prepare_create(&mut *object, self.context(CREATED));
        let warnings = self.strategy.validate_create(&*object)?;
        self.strategy.canonicalize(&mut *object);
        Ok((object, warnings))
    }

    fn update(&self, base: &Value, case: &Case, part: &str) -> Written {
        let (created, _) = self.create(base, &Changes::new()).expect("the base is valid");
        let old = self.decode(tree_of(&*created), &case.stored);
        let mut object =
            if part == "scale" { self.scaled(&*old, &case.set)? } else { self.decode(tree_of(&*old), &case.set) };
        let part =
            Part::of_subresource(if matches!(part, "main" | "scale") { "" } else { part }).expect("a subresource");
        self.strategy.prepare_update(&mut *object, &*old, part, self.context(NOW));
        let warnings = self.strategy.validate_update(&*object, &*old, part)?;
        self.strategy.canonicalize(&mut *object);
        Ok((object, warnings))
    }

    fn scaled(&self, old: &dyn AnyKind, changes: &Changes) -> Result<Box<dyn AnyKind>, ApiError> {
        let mut scale = self.scale_of(old);
        changes.iter().for_each(|(path, value)| tree::set(&mut scale, path, value));
        let mut object = old.boxed_clone();
        self.strategy.write_scale(&mut *object, &json::from_value::<Scale>(&scale)?)?;
        Ok(object)
    }

    fn scale_of(&self, object: &dyn AnyKind) -> Value {
        self.strategy.scale(object).map_or(Value::Null, |scale| tree_of(&scale))
    }

    /// How the outcome differs from what the case states.
    fn faults(&self, base: &Value, case: &Case) -> Vec<String> {
        let written = match &case.update {
            Some(part) => self.update(base, case, part),
            None => self.create(base, &case.set),
        };
        let causes = written.as_ref().err().map_or(&[][..], ApiError::causes);
        let causes: BTreeSet<_> = causes
            .iter()
            .map(|cause| format!("{} {}", cause.field, cause.reason.trim_start_matches("FieldValue")))
            .collect();
        let mut pairs = vec![("causes", json!(causes), json!(case.causes))];
        if let Ok((object, warnings)) = &written {
            pairs.extend(self.observe(&**object, warnings, case));
        }
        pairs
            .into_iter()
            .filter(|(_, got, wanted)| got != wanted)
            .map(|(what, got, wanted)| format!("{what}: {got}, not {wanted}"))
            .collect()
    }

    /// Each thing that the case states of an accepted object: its name, what it is and what it should be.
    fn observe<'a>(&self, object: &dyn AnyKind, warnings: &[String], case: &'a Case) -> Vec<(&'a str, Value, Value)> {
        let row = self.strategy.row(object, Time::from_seconds(NOW));
        let mut pairs = vec![("cells in the row", json!(row.len()), json!(self.strategy.headings().len()))];
        for (tree, fields) in [(tree_of(object), &case.expect), (self.scale_of(object), &case.scale)] {
            pairs.extend(fields.iter().map(|(path, wanted)| (path.as_str(), tree::get(&tree, path), wanted.clone())));
        }
        pairs.extend(case.cells.iter().map(|cells| ("cells", json!(row), json!(cells))));
        pairs.extend(
            case.grace
                .iter()
                .map(|(asked, given)| ("grace", json!(self.strategy.grace_period(object, *asked)), json!(given))),
        );
        let differ = |parts: &&Vec<String>| {
            parts.len() != warnings.len() || parts.iter().zip(warnings).any(|(part, warning)| !warning.contains(part))
        };
        pairs.extend(case.warnings.iter().filter(differ).map(|parts| ("warnings", json!(warnings), json!(parts))));
        pairs
    }
}

/// The kind `Thing` of `example.com/v1`.
fn custom(version: &Value) -> (&'static Resource, AnyStrategy) {
    let mut tree = json!({
        "spec": {"group": "example.com", "scope": "Namespaced", "versions": [version]},
        "status": {"acceptedNames": {"plural": "things", "kind": "Thing"}},
    });
    tree["spec"]["versions"][0]["name"] = "v1".into();
    let stored = Object::new(&json::from_value::<CustomResourceDefinition>(&tree).expect("a version"));
    let definition = Definition::read(&stored).expect("a definition");
    let resource = definition.describe(&definition.versions[0]).intern().expect("room for its names");
    (resource, definition.versions[0].strategy(resource))
}

fn tree_of(object: &dyn AnyKind) -> Value {
    json::to_value(object).expect("an object is JSON")
}

fn run(path: &Path) -> Vec<String> {
    let parse =
        || -> Result<File, Box<dyn std::error::Error>> { Ok(File::deserialize(yaml::parse(&fs::read(path)?)?.0)?) };
    let file = parse().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let subject = Subject::of(&file);
    let faults = |case| {
        subject
            .faults(&file.base, case)
            .into_iter()
            .map(move |fault| format!("{}: {}: {fault}", path.display(), case.name))
    };
    file.cases.iter().flat_map(faults).collect()
}

#[test]
fn every_case_has_the_outcome_that_it_states() {
    let wanted = env::var("CASES").unwrap_or_default();
    let list = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let files = list(Path::new("tests/cases")).into_iter().flat_map(|group| list(&group));
    let files: Vec<_> = files.filter(|file| file.to_string_lossy().contains(&wanted)).collect();
    assert!(!files.is_empty());
    let faults: Vec<_> = files.iter().flat_map(|file| run(file)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
