//! Which objects a list or a watch is about.

use coracle_api::{
    ApiError, Object,
    meta::ListOptions,
    selector::{FieldTerm, Selector, parse_fields},
};
use coracle_store::Filter;

use super::Call;
use crate::catalog::SelectedField;

const NAME: &str = "metadata.name";

pub struct Selection {
    labels: Selector,
    fields: Vec<(FieldTerm, SelectedField)>,
}

impl Selection {
    pub fn new(call: &Call, options: &ListOptions) -> Result<Self, ApiError> {
        let mut terms = parse_fields(&options.field_selector).map_err(ApiError::bad_request)?;
        if !call.name.is_empty() {
            terms.push(FieldTerm { field: NAME.into(), equal: true, value: call.name.into() });
        }
        let resolve = |term: FieldTerm| match call.served().field(&term.field) {
            Some(field) => Ok((term, field)),
            None => Err(ApiError::bad_request(format!("field label not supported: {}", term.field))),
        };
        let labels = options.label_selector.parse().map_err(ApiError::bad_request)?;
        Ok(Self { labels, fields: terms.into_iter().map(resolve).collect::<Result<_, _>>()? })
    }

    pub fn is_everything(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    /// The name that every selected object must have.
    pub fn name(&self) -> Option<&str> {
        self.fields.iter().find(|(term, _)| term.equal && term.field == NAME).map(|(term, _)| &*term.value)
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
