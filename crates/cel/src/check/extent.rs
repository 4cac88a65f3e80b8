//! How large the value of an expression can be, by the same reasoning as upstream's, so that the same rules pass.

use crate::cost::{Form, Measure};
use crate::{Declared, Type};

#[derive(Clone, Default)]
pub struct Extent {
    /// Set where the expression itself bounds the size, which takes precedence over `place`.
    pub size: Option<u64>,
    /// Whether `size` is the least size too.
    pub exact: bool,
    pub place: Place,
    /// The largest key and the largest value of a list or a map that the expression builds.
    pub entries: Option<(u64, u64)>,
}

/// Where in a variable a value comes from.
#[derive(Clone, Default)]
pub enum Place {
    /// It is computed.
    #[default]
    Nowhere,
    At(Declared),
    /// From a part of a variable that is not declared.
    Lost,
}

impl Place {
    /// One step down. Upstream takes any part of a computed value to be as large as the `subject` of the rule.
    pub fn descend(&self, subject: Option<&Declared>, step: impl FnOnce(&Declared) -> Option<Declared>) -> Self {
        let found = match self {
            Self::Nowhere => subject.cloned(),
            Self::At(declared) => step(declared),
            Self::Lost => None,
        };
        found.map_or(Self::Lost, Self::At)
    }
}

impl Extent {
    pub fn at(place: Place) -> Self {
        Self { place, ..Self::default() }
    }

    pub fn at_most(size: Option<u64>) -> Self {
        Self { size, ..Self::default() }
    }

    pub fn exactly(size: usize) -> Self {
        Self { size: Some(size as u64), exact: true, ..Self::default() }
    }

    pub fn max(&self, r#type: &Type) -> u64 {
        match (self.size, &self.place) {
            (Some(size), _) => size,
            (None, Place::At(declared)) => declared.max_size(),
            _ if r#type.is_scalar() => 1,
            _ => u64::MAX,
        }
    }

    /// This value of type `actual` as the argument for a `parameter`.
    pub fn measure(&self, actual: &Type, parameter: &Type) -> Measure {
        let item = match (actual, &self.place) {
            (Type::List(item), _) if !item.is_text() => 0,
            (_, Place::At(list)) => list.element().map_or(u64::MAX, Declared::max_size),
            _ => u64::MAX,
        };
        let max = self.max(actual);
        Measure { form: Form::of(parameter), min: if self.exact { max } else { 0 }, max, item }
    }

    /// The entries of a value that holds those of both, or of either.
    pub fn merged_entries(&self, other: &Self) -> Option<(u64, u64)> {
        self.entries.zip(other.entries).map(|(ours, theirs)| (ours.0.max(theirs.0), ours.1.max(theirs.1)))
    }
}
