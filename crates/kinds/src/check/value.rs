//! What the checker needs to know of a field's type: whether it is set, and how to quote it.

use std::collections::BTreeMap;

use coracle_api::{IntOrString, Quantity, Time};
use serde_json::Value;

/// A field that can be unset, as Go sees it: `None`, empty, zero or false.
pub trait Presence {
    fn is_set(&self) -> bool;
}

/// A field with a single value, which rules take in its plain form: `&str` for text and `i64` for integers.
pub trait Scalar: Presence + Copy {
    type Plain: Show + Copy;
    fn plain(self) -> Option<Self::Plain>;
}

/// A value as a cause quotes it.
pub trait Show {
    fn show(&self) -> String;
}

/// Stands for a value that is secret or too large to quote.
#[derive(Clone, Copy)]
pub struct Omitted;

macro_rules! implement {
    ($trait:ident::$method:ident -> $out:ty { $([$($generic:tt)*] $type:ty: $value:pat => $body:expr,)* }) => {
        $(impl<$($generic)*> $trait for $type {
            fn $method(&self) -> $out {
                let $value = self;
                $body
            }
        })*
    };
}

implement!(Presence::is_set -> bool {
    [T: Presence + ?Sized] &T: inner => T::is_set(inner),
    [T] Option<T>: option => option.is_some(),
    [T] [T]: list => !list.is_empty(),
    [T] Vec<T>: list => !list.is_empty(),
    [K, V] BTreeMap<K, V>: map => !map.is_empty(),
    [] str: text => !text.is_empty(),
    [] String: text => !text.is_empty(),
    [] bool: flag => *flag,
    [] i32: number => *number != 0,
    [] i64: number => *number != 0,
    [] Quantity: quantity => !quantity.is_zero(),
    [] IntOrString: value => *value != IntOrString::default(),
});

implement!(Show::show -> String {
    [T: Show + ?Sized] &T: inner => T::show(inner),
    [T: Show] Option<T>: option => option.as_ref().map_or_else(|| "null".into(), T::show),
    [T: Show] [T]: list => format!("[{}]", list.iter().take(super::MAX_TEXT).map(T::show).collect::<Vec<_>>().join(",")),
    [T: Show] Vec<T>: list => list.as_slice().show(),
    [] BTreeMap<String, String>: map => format!("{map:?}"),
    [] Omitted: _ => String::new(),
    [] str: text => format!("{:?}", &text[..text.floor_char_boundary(super::MAX_TEXT)]),
    [] String: text => text.as_str().show(),
    [] bool: flag => flag.to_string(),
    [] i32: number => number.to_string(),
    [] i64: number => number.to_string(),
    [] usize: number => number.to_string(),
    [] Quantity: quantity => quantity.to_string().show(),
    [] Time: time => time.to_string().show(),
    [] Value: value => match value {
        Value::Array(_) => "array".show(),
        Value::Object(_) => "object".show(),
        scalar => scalar.to_string(),
    },
    [] IntOrString: value => match value {
        IntOrString::Int(number) => number.show(),
        IntOrString::String(text) => text.show(),
    },
});

macro_rules! scalars {
    ($($type:ty as $plain:ty: $value:ident => $body:expr,)*) => {
        $(impl<'a> Scalar for $type {
            type Plain = $plain;
            fn plain(self) -> Option<$plain> {
                let $value = self;
                $body
            }
        })*
    };
}

scalars! {
    &'a str as &'a str: text => Some(text),
    &'a String as &'a str: text => Some(text),
    Option<&'a str> as &'a str: text => text,
    &'a Option<String> as &'a str: text => text.as_deref(),
    i32 as i64: number => Some(number.into()),
    i64 as i64: number => Some(number),
    Option<i32> as i64: number => number.map(i64::from),
    Option<i64> as i64: number => number,
    &'a Quantity as Quantity: quantity => Some(*quantity),
    &'a Option<Quantity> as Quantity: quantity => *quantity,
    &'a IntOrString as &'a IntOrString: value => Some(value),
    &'a Option<IntOrString> as &'a IntOrString: value => value.as_ref(),
}
