use std::fmt;

use coracle_api::ApiError;

use crate::fields::Step;

/// Why a patch or an apply was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The body is not a patch of its kind.
    #[error("{0}")]
    Malformed(String),
    /// The patch is well formed, but this object does not allow it.
    #[error("{0}")]
    Inapplicable(String),
    #[error("a JSON patch may have at most {limit} operations, and this one has {count}")]
    TooManyOperations { count: usize, limit: usize },
    #[error("failed to create typed patch object: {0}")]
    AppliedMisfit(Misfit),
    #[error("failed to create typed live object: {0}")]
    LiveMisfit(Misfit),
    #[error("Apply failed with {}", Summary(.0))]
    Conflicts(Vec<Conflict>),
}

/// A place where a tree does not fit its schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct Misfit {
    path: String,
    problem: String,
}

/// A field that an apply would change, and that another manager owns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// Such as `"kubectl" with subresource "scale" using apps/v1`.
    pub owner: String,
    /// Such as `.spec.containers[name="web"].image`.
    pub path: String,
}

impl Misfit {
    pub(crate) fn new(problem: String) -> Self {
        Self { path: String::new(), problem }
    }

    /// The same problem, seen from one step further up.
    pub(crate) fn within(self, step: &Step<'_>) -> Self {
        Self { path: format!("{step}{}", self.path), ..self }
    }
}

struct Summary<'a>(&'a [Conflict]);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [Conflict { owner, path }] = self.0 {
            return write!(f, "1 conflict: conflict with {owner}: {path}");
        }
        write!(f, "{} conflicts:", self.0.len())?;
        for (index, conflicts) in self.0.chunk_by(|a, b| a.owner == b.owner).enumerate() {
            write!(f, "{}conflicts with {}:", if index == 0 { ' ' } else { '\n' }, conflicts[0].owner)?;
            conflicts.iter().try_for_each(|conflict| write!(f, "\n- {}", conflict.path))?;
        }
        Ok(())
    }
}

/// Upstream's codes, except that bad input is 400 where upstream answers 500.
impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match &error {
            Error::Malformed(_) | Error::AppliedMisfit(_) => Self::bad_request(error),
            Error::Inapplicable(_) | Error::LiveMisfit(_) => Self::new(422, "Invalid", error),
            Error::TooManyOperations { .. } => Self::too_large(error),
            Error::Conflicts(conflicts) => conflicts.iter().fold(Self::new(409, "Conflict", &error), |status, it| {
                status.with_cause("FieldManagerConflict", &it.path, format_args!("conflict with {}", it.owner))
            }),
        }
    }
}
