//! Which objects a list or a watch is about.

use std::cell::LazyCell;

use coracle_api::{
    ApiError, Object,
    custom::{CONTENT, Content},
    meta::ListOptions,
    selector::{FieldTerm, Selector, parse_fields},
    wire::{Fields, Value},
};
use coracle_store::Filter;

use super::Call;
use crate::catalog::SelectedField;

const NAME: &str = "metadata.name";

pub struct Selection {
    labels: Selector,
    fields: Vec<(FieldTerm, SelectedField)>,
    /// What remains to be asked of an object that [`Self::matches`].
    pub content: ContentSelection,
}

/// Terms on the content of custom objects. They hold for what a version shows, which the store does not know.
#[derive(Default)]
pub struct ContentSelection(Vec<(FieldTerm, ContentReader)>);

type ContentReader = Box<dyn Fn(&Content) -> String + Send + Sync>;

impl ContentSelection {
    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, shown: &Object) -> bool {
        let content = LazyCell::new(|| -> Content {
            let json = Fields(shown.bytes()).get(CONTENT).map(Value::bytes);
            json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
        });
        self.0.iter().all(|(term, read)| (read(&content) == term.value) == term.equal)
    }
}

impl Selection {
    pub fn new(call: &Call, options: &ListOptions) -> Result<Self, ApiError> {
        let mut terms = parse_fields(&options.field_selector).map_err(ApiError::bad_request)?;
        if !call.name.is_empty() {
            terms.push(FieldTerm { field: NAME.into(), equal: true, value: call.name.into() });
        }
        let labels = options.label_selector.parse().map_err(ApiError::bad_request)?;
        let (mut selection, served) = (Self { labels, fields: Vec::new(), content: Default::default() }, call.served());
        for term in terms {
            if let Some(field) = served.field(&term.field) {
                selection.fields.push((term, field));
            } else if let Some(read) = served.custom.as_ref().and_then(|it| it.version().selectable(&term.field)) {
                selection.content.0.push((term, Box::new(read)));
            } else {
                return Err(ApiError::bad_request(format!("field label not supported: {}", term.field)));
            }
        }
        Ok(selection)
    }

    pub fn is_everything(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty() && self.content.is_everything()
    }

    /// The name that every selected object must have.
    pub fn name(&self) -> Option<&str> {
        self.required(NAME)
    }

    pub fn required(&self, field: &str) -> Option<&str> {
        self.fields.iter().find(|(term, _)| term.equal && term.field == field).map(|(term, _)| &*term.value)
    }

    pub fn matches(&self, stored: &Object) -> bool {
        self.fields.iter().all(|(term, field)| (field.read(stored) == term.value) == term.equal)
            && self.labels.matches_object(stored)
    }

    /// Equalities go to the store as such, since it can index watchers by them.
    pub fn into_filter(self, namespace: &str) -> Filter {
        let (equalities, fields): (Vec<_>, _) = self.fields.into_iter().partition(|(term, _)| term.equal);
        let filter = equalities.into_iter().fold(Filter::all().namespace(namespace), |filter, (term, field)| {
            filter.field(&term.field, &term.value, move |stored| field.read(stored))
        });
        let rest = Self { fields, ..self };
        if rest.is_everything() { filter } else { filter.matching(move |stored| rest.matches(stored)) }
    }
}
