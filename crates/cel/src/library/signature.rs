//! The notation in which the library states its types.

use crate::{Type, types};

pub(crate) struct Signature {
    pub parameters: Vec<Type>,
    pub result: Type,
}

impl Signature {
    /// Reads `list<A> int -> A`, where `A` and `B` are any types. `T T -> T for int uint` stands for two signatures.
    pub fn parse(text: &'static str) -> impl Iterator<Item = Self> {
        let (text, choices) = text.split_once(" for ").unwrap_or((text, "dyn"));
        let (parameters, result) = text.split_once("-> ").expect("a signature has a result");
        choices.split(' ').map(move |choice| Self {
            parameters: parameters.split_whitespace().map(|name| parse_type(name, choice)).collect(),
            result: parse_type(result, choice),
        })
    }
}

fn parse_type(text: &str, choice: &str) -> Type {
    let (name, inner) = text.strip_suffix('>').and_then(|text| text.split_once('<')).unwrap_or((text, ""));
    match name {
        "A" => Type::Unknown(0),
        "B" => Type::Unknown(1),
        "T" => parse_type(choice, ""),
        "dyn" => Type::Dyn,
        "bool" => Type::Bool,
        "int" => Type::Int,
        "uint" => Type::Uint,
        "double" => Type::Double,
        "string" => Type::String,
        "bytes" => Type::Bytes,
        "duration" => Type::Duration,
        "timestamp" => Type::Timestamp,
        "type" => Type::Type,
        "list" => Type::list(parse_type(inner, choice)),
        "optional" => Type::optional(parse_type(inner, choice)),
        "map" => {
            let (key, value) = inner.split_once(',').expect("a map has two parameters");
            Type::map(parse_type(key, choice), parse_type(value, choice))
        }
        _ => {
            let mut known = types::OPAQUE.into_iter();
            Type::Opaque(known.find(|full| full.rsplit('.').next() == Some(name)).expect("the library defines it"))
        }
    }
}
