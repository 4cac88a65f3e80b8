//! From text to a tree. Operators are calls, named as in `_+_`, and macros are calls until they are checked.

mod lexer;
mod parser;
mod quoted;

pub use parser::parse;

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Box<str>),
    Bytes(Box<[u8]>),
}

#[derive(Debug)]
pub struct Expr<'s> {
    pub form: Box<Form<'s>>,
    /// The byte of the source at which a fault is reported.
    pub at: usize,
    height: usize,
}

#[derive(Debug)]
pub enum Form<'s> {
    Literal(Literal),
    Name(&'s str),
    Select { operand: Expr<'s>, field: &'s str, optional: bool },
    Call(Call<'s>),
    List(Vec<Entry<'s>>),
    Map(Vec<Entry<'s>>),
}

#[derive(Debug)]
pub struct Call<'s> {
    pub target: Option<Expr<'s>>,
    pub name: &'s str,
    pub args: Vec<Expr<'s>>,
}

/// An item of a list, or a key and a value.
#[derive(Debug)]
pub struct Entry<'s> {
    pub key: Option<Expr<'s>>,
    pub value: Expr<'s>,
    /// Written with `?`: the value is an optional, and the entry is left out if that is empty.
    pub optional: bool,
}

impl Expr<'_> {
    /// The whole of a name with up to two dots, such as `google.protobuf.Duration`.
    pub fn dotted_name(&self) -> Option<String> {
        match &*self.form {
            Form::Name(name) => Some((*name).into()),
            Form::Select { operand, field, optional: false } if self.height <= 3 => {
                Some(format!("{}.{field}", operand.dotted_name()?))
            }
            _ => None,
        }
    }
}

impl Form<'_> {
    fn height(&self) -> usize {
        let below = match self {
            Self::Literal(_) | Self::Name(_) => None,
            Self::Select { operand, .. } => Some(operand.height),
            Self::Call(call) => call.target.iter().chain(&call.args).map(|each| each.height).max(),
            Self::List(entries) | Self::Map(entries) => {
                entries.iter().flat_map(|entry| entry.key.iter().chain([&entry.value])).map(|each| each.height).max()
            }
        };
        1 + below.unwrap_or(0)
    }
}
