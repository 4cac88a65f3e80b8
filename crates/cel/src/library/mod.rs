//! Every function and operator: its signatures, its price and what it does.

pub(crate) mod authorizer;
mod conversions;
mod lists;
pub(crate) mod named_formats;
mod network;
mod operators;
mod optionals;
pub(crate) mod printf;
mod quantities;
mod signature;
mod strings;
mod time;
pub(crate) mod url;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use signature::Signature;

use crate::Value;
use crate::cost::Cost;
use crate::error::Outcome;
use crate::meter::Meter;

type Run = for<'a> fn(&[Value<'a>], &mut Meter) -> Outcome<Value<'a>>;

#[derive(Debug)]
pub(crate) struct Function {
    /// With a leading dot if its first argument is written before it, as in `a.size()`.
    name: &'static str,
    /// See [`Signature::parse`].
    signatures: &'static [&'static str],
    pub cost: Cost,
    /// An argument of type `dyn` may turn out to fit no signature.
    pub run: Run,
}

impl Function {
    pub const MAX_ARGUMENTS: usize = 4;
}

const fn function(name: &'static str, signatures: &'static [&'static str], cost: Cost, run: Run) -> Function {
    Function { name, signatures, cost, run }
}

/// What a function does, as the arms of a match on its arguments.
macro_rules! run {
    ($meter:ident; $($args:pat $(if $guard:expr)? => $result:expr),+ $(,)?) => {
        |args, $meter| match args {
            $($args $(if $guard)? => Ok($result),)+
            _ => $crate::error::no_overload(),
        }
    };
    ($($arms:tt)+) => { run!(_meter; $($arms)+) };
}
use run;

static LIBRARIES: [&[Function]; 11] = [
    authorizer::FUNCTIONS,
    conversions::FUNCTIONS,
    lists::FUNCTIONS,
    named_formats::FUNCTIONS,
    network::FUNCTIONS,
    operators::FUNCTIONS,
    optionals::FUNCTIONS,
    quantities::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
    url::FUNCTIONS,
];

/// A function as the checker needs it.
pub(crate) struct Overloads {
    pub name: &'static str,
    pub member: bool,
    pub signatures: Vec<Signature>,
    pub function: &'static Function,
}

pub(crate) fn find(name: &str, member: bool) -> Option<&'static Overloads> {
    static BY_NAME: LazyLock<[HashMap<&str, Overloads>; 2]> = LazyLock::new(|| {
        let mut by_name = [HashMap::new(), HashMap::new()];
        for function in LIBRARIES.into_iter().flatten() {
            let (name, member) = (function.name.trim_start_matches('.'), function.name.starts_with('.'));
            let signatures = function.signatures.iter().flat_map(|text| Signature::parse(text)).collect();
            by_name[usize::from(member)].insert(name, Overloads { name, member, signatures, function });
        }
        by_name
    });
    BY_NAME[usize::from(member)].get(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_is_listed_once_and_takes_few_arguments() {
        for function in LIBRARIES.into_iter().flatten() {
            let found = find(function.name.trim_start_matches('.'), function.name.starts_with('.')).unwrap();
            assert!(std::ptr::eq(found.function, function), "{}", function.name);
            assert!(found.signatures.iter().all(|it| it.parameters.len() <= Function::MAX_ARGUMENTS));
        }
    }
}
