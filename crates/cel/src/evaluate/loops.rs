//! What loops go over, and what they make of their turns.

use std::collections::BTreeMap;

use super::new_key;
use crate::error::{Outcome, failure, no_overload};
use crate::meter::Meter;
use crate::program::Fold;
use crate::value::{Key, List, Map};
use crate::{EvalError, Value};

/// `&&`, `||`, `all` and `exists`: the value that decides them wins over a failure, wherever the two stand.
pub struct Vote {
    decisive: bool,
    failure: Option<EvalError>,
}

impl Vote {
    pub fn new(decisive: bool) -> Self {
        Self { decisive, failure: None }
    }

    /// Whether `term` has decided it.
    pub fn cast(&mut self, term: Outcome<bool>) -> Outcome<bool> {
        match term {
            Ok(flag) => Ok(flag == self.decisive),
            Err(failure @ EvalError::Failed(_)) => {
                self.failure.get_or_insert(failure);
                Ok(false)
            }
            Err(exhausted) => Err(exhausted),
        }
    }

    pub fn undecided<'a>(self) -> Outcome<Value<'a>> {
        self.failure.map_or(Ok(Value::Bool(!self.decisive)), Err)
    }
}

/// What a loop goes over.
pub enum Range<'a> {
    List(List<'a>),
    Entries(Vec<(Value<'a>, Value<'a>)>),
}

impl<'a> Range<'a> {
    pub fn of(value: Value<'a>, meter: &mut Meter) -> Outcome<Self> {
        match value {
            Value::List(list) => Ok(Self::List(list)),
            Value::Map(map) => map.entries(meter).map(Self::Entries),
            other => Err(failure(format_args!("got '{}', expected iterable type", other.type_name()))),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::List(list) => list.len(),
            Self::Entries(entries) => entries.len(),
        }
    }

    /// Pushes the variables of one turn, and returns its index or key.
    pub fn bind(
        &self,
        index: usize,
        pairs: bool,
        locals: &mut Vec<Value<'a>>,
        meter: &mut Meter,
    ) -> Outcome<Value<'a>> {
        let (key, value) = match self {
            Self::List(list) => (Value::count(index), list.get(index, meter)?),
            Self::Entries(entries) => entries[index].clone(),
        };
        match self {
            _ if pairs => locals.extend([key.clone(), value]),
            Self::List(_) => locals.push(value),
            Self::Entries(_) => locals.push(key.clone()),
        }
        Ok(key)
    }
}

/// What a loop has made of its turns so far.
pub enum Gathered<'a> {
    Vote(Vote),
    Count(usize),
    List(Vec<Value<'a>>),
    Map { entries: BTreeMap<Key<'a>, Value<'a>>, merges: bool },
}

impl<'a> Gathered<'a> {
    pub fn new(fold: Fold) -> Self {
        match fold {
            Fold::All | Fold::Exists => Self::Vote(Vote::new(fold == Fold::Exists)),
            Fold::ExistsOne => Self::Count(0),
            Fold::List => Self::List(Vec::new()),
            Fold::Values | Fold::Entries => Self::Map { entries: BTreeMap::new(), merges: fold == Fold::Entries },
        }
    }

    /// The result, if this turn decides it.
    pub fn add(
        &mut self,
        key: Value<'a>,
        turn: Outcome<Option<Value<'a>>>,
        meter: &mut Meter,
    ) -> Outcome<Option<bool>> {
        let Some(outcome) = turn.transpose() else { return Ok(None) };
        let flag = |outcome: Outcome<Value>| outcome?.as_bool().map_or_else(no_overload, Ok);
        match self {
            Self::Vote(vote) => return Ok(vote.cast(flag(outcome))?.then_some(vote.decisive)),
            Self::Count(count) => *count += usize::from(flag(outcome)?),
            Self::List(items) => items.push(outcome?),
            Self::Map { entries, merges } => {
                let added = match outcome? {
                    value if !*merges => vec![(key, value)],
                    Value::Map(map) => map.entries(meter)?,
                    _ => return no_overload(),
                };
                for (key, value) in added {
                    if entries.insert(new_key(key, meter)?, value).is_some() {
                        return Err(failure("insert failed: key already exists"));
                    }
                }
            }
        }
        Ok(None)
    }

    pub fn finish(self) -> Outcome<Value<'a>> {
        match self {
            Self::Vote(vote) => vote.undecided(),
            Self::Count(count) => Ok(Value::Bool(count == 1)),
            Self::List(items) => Ok(List::of(items)),
            Self::Map { entries, .. } => Ok(Map::of(entries)),
        }
    }
}
