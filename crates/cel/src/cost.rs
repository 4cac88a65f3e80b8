//! Upstream's price for each call. An estimate puts the largest sizes into it, and an evaluation the real ones.

use crate::Type;

pub(crate) const NEW_LIST: u64 = 10;
pub(crate) const NEW_MAP: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cost {
    Unit,
    /// Reads the first argument.
    Read,
    ReadTwice,
    /// Reads the first argument, and returns no more than that.
    Rewrite,
    /// Reads the second argument.
    Affix,
    Equal,
    Order,
    Concatenate,
    Convert,
    Quote,
    Contains,
    In,
    /// Reads a text, or each item of a list.
    Traverse,
    Replace,
    Split,
    Join,
    Match,
    Find,
    /// Compares each item of one list with each of another, so many times.
    Pairs(u8),
    /// A fixed price, and reading the second argument if it is text.
    Range(u8),
    Validate,
    Selector,
    Authorize,
}

/// What matters of an argument for the price of a call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measure {
    pub form: Form,
    pub min: u64,
    pub max: u64,
    /// The size of each item, in a list of texts.
    pub item: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Text,
    List,
    Opaque,
    Other,
}

impl Form {
    pub fn of(r#type: &Type) -> Self {
        match r#type {
            Type::String | Type::Bytes => Self::Text,
            Type::List(_) => Self::List,
            Type::Opaque(_) => Self::Opaque,
            _ => Self::Other,
        }
    }
}

impl Measure {
    pub const NOTHING: Self = Self { form: Form::Other, min: 0, max: 0, item: 0 };
}

fn read(size: u64) -> u64 {
    size.div_ceil(10)
}

fn joined(list: Measure, separator: Measure) -> u64 {
    list.max.saturating_mul(list.item).saturating_add(list.max.saturating_sub(1).saturating_mul(separator.max))
}

impl Cost {
    /// The price of a call with these first two arguments.
    pub fn price(self, first: Measure, second: Measure) -> u64 {
        let is_text = first.form == Form::Text;
        match self {
            Self::Read | Self::Rewrite | Self::Quote => read(first.max),
            Self::ReadTwice | Self::Replace | Self::Split => first.max.div_ceil(5),
            Self::Affix => read(second.max),
            Self::Equal if first.form != Form::Opaque => read(first.max.min(second.max)),
            Self::Order if is_text => read(first.max.min(second.max)),
            Self::Concatenate if is_text => read(first.max.saturating_add(second.max)),
            Self::Convert | Self::Traverse if is_text => read(first.max),
            Self::Contains => read(first.max).saturating_mul(read(second.max)),
            Self::In if second.form == Form::List => second.max,
            Self::Traverse => first.max.saturating_mul(1 + read(first.item)),
            Self::Join => read(joined(first, second)),
            Self::Match | Self::Find => read(first.max.saturating_add(1)).saturating_mul(second.max.div_ceil(4)),
            Self::Pairs(times) => first.max.saturating_mul(second.max).saturating_mul(times.into()).saturating_add(1),
            Self::Range(fixed) => u64::from(fixed) + if second.form == Form::Text { read(second.max) } else { 0 },
            Self::Validate => read(second.max).saturating_mul(32),
            Self::Selector => second.max.div_ceil(2).saturating_mul(50).saturating_add(NEW_LIST + read(second.max)),
            Self::Authorize => 350_000,
            Self::Unit | Self::Equal | Self::Order | Self::Concatenate | Self::Convert | Self::In => 1,
        }
    }

    /// The largest result of a call, where upstream knows of a bound.
    pub fn result_size(self, [first, second, third]: [Measure; 3], result: &Type) -> Option<u64> {
        match self {
            Self::Rewrite | Self::Split | Self::Find => Some(first.max),
            Self::Concatenate if first.form != Form::Other => Some(first.max.saturating_add(second.max)),
            Self::Convert if first.form == Form::Text => {
                Some(first.max.saturating_mul(if *result == Type::Bytes { 4 } else { 1 }))
            }
            Self::Quote => Some(first.max.saturating_add(1).saturating_mul(2)),
            Self::Join => Some(joined(first, second)),
            Self::Replace if second.min == 0 => {
                Some(first.max.saturating_add(1).saturating_mul(third.max).saturating_add(first.max))
            }
            Self::Replace if third.max <= second.min => Some(first.max),
            Self::Replace => Some(first.max.div_ceil(second.min).saturating_mul(third.max)),
            _ => None,
        }
    }

    /// Upstream prices an operator at one step if the checker could not tell which overload it will be.
    pub fn when_ambiguous(self) -> Self {
        if matches!(self, Self::Order | Self::Concatenate | Self::Convert | Self::In) { Self::Unit } else { self }
    }
}
