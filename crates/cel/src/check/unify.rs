//! Inference: which types agree, and what that says of those that are not known yet.

use std::cell::Cell;
use std::mem::discriminant;

use crate::Type;
use crate::limits::TYPE_PARTS;

#[derive(Default)]
pub struct Unifier {
    /// What each `Type::Unknown` has turned out to be.
    bound: Vec<Option<Type>>,
    /// What to restore if the attempt under way fails.
    trail: Vec<(usize, Option<Type>)>,
    /// The parts that the operation under way has visited. Types share parts, so they can double at each step.
    visited: Cell<usize>,
    overflowed: Cell<bool>,
}

impl Unifier {
    pub fn unknown(&mut self) -> Type {
        self.bound.push(None);
        Type::Unknown(self.bound.len() - 1)
    }

    /// The types of a signature, with new unknowns for its parameters.
    pub fn instantiate<'t>(&mut self, types: impl Iterator<Item = &'t Type>) -> Vec<Type> {
        fn shifted(r#type: &Type, base: usize, count: &mut usize) -> Type {
            let Type::Unknown(index) = r#type else { return r#type.with_parameters(|it| shifted(it, base, count)) };
            *count = (*count).max(index + 1);
            Type::Unknown(base + index)
        }
        let (base, mut count) = (self.bound.len(), 0);
        let types = types.map(|r#type| shifted(r#type, base, &mut count)).collect();
        self.bound.resize(base + count, None);
        types
    }

    /// Whether some type has had too many parts, after which no answer can be trusted.
    pub fn overflowed(&self) -> bool {
        self.overflowed.get()
    }

    /// Makes each pair agree, or changes nothing.
    pub fn agree<'t>(&mut self, pairs: impl IntoIterator<Item = (&'t Type, &'t Type)>) -> bool {
        let agreed = pairs.into_iter().all(|(found, wanted)| {
            self.visited.set(0);
            self.unify(found, wanted)
        });
        for (index, before) in self.trail.drain(..).rev().filter(|_| !agreed) {
            self.bound[index] = before;
        }
        agreed
    }

    /// The type with all that is known put into it.
    pub fn resolve(&self, r#type: &Type) -> Type {
        self.visited.set(0);
        self.substitute(r#type, false)
    }

    /// As [`Self::resolve`], with `dyn` for what is not known.
    pub fn conclude(&self, r#type: &Type) -> Type {
        self.visited.set(0);
        self.substitute(r#type, true)
    }

    fn may_visit(&self) -> bool {
        self.visited.update(|count| count + 1);
        self.overflowed.update(|before| before || self.visited.get() > TYPE_PARTS);
        !self.overflowed()
    }

    fn substitute(&self, r#type: &Type, last: bool) -> Type {
        match r#type {
            _ if !self.may_visit() => Type::Dyn,
            Type::Unknown(index) => match &self.bound[*index] {
                Some(known) => self.substitute(known, last),
                None if last => Type::Dyn,
                None => r#type.clone(),
            },
            _ => r#type.with_parameters(|inner| self.substitute(inner, last)),
        }
    }

    fn unify(&mut self, a: &Type, b: &Type) -> bool {
        match (a, b) {
            _ if !self.may_visit() => false,
            (Type::Unknown(a), Type::Unknown(b)) if a == b => true,
            (other, Type::Unknown(index)) | (Type::Unknown(index), other) => self.bind(*index, other),
            (Type::Dyn, _) | (_, Type::Dyn) => true,
            (Type::Null, other) | (other, Type::Null) => other.admits_null(),
            (Type::Object(_) | Type::Opaque(_), _) => a == b,
            _ => {
                discriminant(a) == discriminant(b) && a.parameters().zip(b.parameters()).all(|(a, b)| self.unify(a, b))
            }
        }
    }

    fn bind(&mut self, index: usize, other: &Type) -> bool {
        let before = self.bound[index].clone();
        if before.as_ref().is_some_and(|known| !self.unify(other, known)) {
            return false;
        }
        let other = self.substitute(other, false);
        if mentions(&other, index) {
            return before.is_some() || other == Type::Unknown(index);
        }
        self.bound[index] = Some(before.as_ref().map_or_else(|| other.clone(), |known| wider(known, &other)));
        self.trail.push((index, before));
        true
    }
}

fn mentions(r#type: &Type, index: usize) -> bool {
    *r#type == Type::Unknown(index) || r#type.parameters().any(|inner| mentions(inner, index))
}

/// Of two types that agree, the one that says less.
fn wider(a: &Type, b: &Type) -> Type {
    match (a, b) {
        (Type::Dyn, _) | (_, Type::Dyn) => Type::Dyn,
        (Type::Null, other) | (other, Type::Null | Type::Unknown(_)) => other.clone(),
        _ => {
            let mut others = b.parameters();
            a.with_parameters(|inner| wider(inner, others.next().unwrap_or(inner)))
        }
    }
}
