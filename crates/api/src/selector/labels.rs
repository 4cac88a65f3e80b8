use std::{collections::BTreeMap, fmt, iter::Peekable, str::FromStr};

use crate::{DecodeError, Object, meta::LabelSelector, names};

/// Requirements on labels, all of which must hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Equals,
    NotEquals,
    In,
    NotIn,
    Exists,
    DoesNotExist,
    GreaterThan,
    LessThan,
}

impl Operator {
    /// By its name in a label or node selector's expression.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "In" => Self::In,
            "NotIn" => Self::NotIn,
            "Exists" => Self::Exists,
            "DoesNotExist" => Self::DoesNotExist,
            "Gt" => Self::GreaterThan,
            "Lt" => Self::LessThan,
            _ => return None,
        })
    }
}

impl Requirement {
    pub fn new(key: &str, operator: Operator, mut values: Vec<String>) -> Result<Self, DecodeError> {
        use Operator::*;
        let has_fitting_values = match operator {
            Equals | NotEquals => values.len() == 1,
            In | NotIn => !values.is_empty(),
            Exists | DoesNotExist => values.is_empty(),
            GreaterThan | LessThan => matches!(&values[..], [only] if only.parse::<i64>().is_ok()),
        };
        if !names::is_qualified_name(key) {
            Err(DecodeError::new(format!("{key:?} is not a valid label key")))
        } else if let Some(value) = values.iter().find(|value| !names::is_label_value(value)) {
            Err(DecodeError::new(format!("{value:?} is not a valid label value")))
        } else if !has_fitting_values {
            Err(DecodeError::new(format!("the operator {operator:?} on {key:?} cannot have the values {values:?}")))
        } else {
            values.sort();
            Ok(Self { key: key.into(), operator, values })
        }
    }

    /// Whether an object whose label of this key has `value` meets the requirement.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || value?.parse::<i64>().ok().zip(self.values.first()?.parse::<i64>().ok());
        match self.operator {
            Operator::Equals | Operator::In => is_listed(),
            Operator::NotEquals | Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::GreaterThan => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::LessThan => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl Selector {
    /// Requires each of these labels, as a Service's selector does.
    pub fn from_labels(labels: &BTreeMap<String, String>) -> Self {
        let equals = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            operator: Operator::Equals,
            values: vec![value.clone()],
        };
        labels.iter().map(equals).collect()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|requirement| requirement.admits(labels.get(&requirement.key).map(String::as_str)))
    }

    pub fn matches_object(&self, object: &Object) -> bool {
        // Both are in the order of their keys, so one pass does.
        let mut labels = object.meta().labels().peekable();
        self.0.iter().all(|requirement| {
            while labels.next_if(|(key, _)| *key < requirement.key.as_str()).is_some() {}
            requirement.admits(labels.peek().filter(|(key, _)| *key == requirement.key).map(|(_, value)| *value))
        })
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut requirements: Vec<_> = requirements.into_iter().collect();
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Self(requirements)
    }
}

impl TryFrom<&LabelSelector> for Selector {
    type Error = DecodeError;

    fn try_from(selector: &LabelSelector) -> Result<Self, DecodeError> {
        let labels = selector
            .match_labels
            .iter()
            .map(|(key, value)| Requirement::new(key, Operator::Equals, vec![value.clone()]));
        let expressions = selector.match_expressions.iter().map(|term| match Operator::named(&term.operator) {
            None | Some(Operator::GreaterThan | Operator::LessThan) => {
                Err(DecodeError::new(format!("{:?} is not a valid label selector operator", term.operator)))
            }
            Some(operator) => Requirement::new(&term.key, operator, term.values.clone()),
        });
        labels.chain(expressions).collect()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, Requirement { key, operator, values }) in self.0.iter().enumerate() {
            let (comma, values) = (if at == 0 { "" } else { "," }, values.join(","));
            match operator {
                Operator::Equals => write!(f, "{comma}{key}={values}"),
                Operator::NotEquals => write!(f, "{comma}{key}!={values}"),
                Operator::In => write!(f, "{comma}{key} in ({values})"),
                Operator::NotIn => write!(f, "{comma}{key} notin ({values})"),
                Operator::Exists => write!(f, "{comma}{key}"),
                Operator::DoesNotExist => write!(f, "{comma}!{key}"),
                Operator::GreaterThan => write!(f, "{comma}{key}>{values}"),
                Operator::LessThan => write!(f, "{comma}{key}<{values}"),
            }?;
        }
        Ok(())
    }
}

impl FromStr for Selector {
    type Err = DecodeError;

    fn from_str(text: &str) -> Result<Self, DecodeError> {
        let (mut parser, mut requirements) = (Parser(Tokens(text).peekable()), Vec::new());
        while parser.0.peek().is_some() {
            if !requirements.is_empty() {
                parser.expect(",")?;
            }
            requirements.push(parser.requirement()?);
        }
        Ok(requirements.into_iter().collect())
    }
}

struct Tokens<'a>(&'a str);

const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '<', '>'];

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_ascii_start();
        let length = match text.find(|letter: char| letter.is_ascii_whitespace() || SYMBOLS.contains(&letter)) {
            Some(0) if text.starts_with("==") || text.starts_with("!=") => 2,
            Some(end) => end.max(1),
            None => text.len(),
        };
        let token;
        (token, self.0) = text.split_at(length);
        Some(token).filter(|token| !token.is_empty())
    }
}

struct Parser<'a>(Peekable<Tokens<'a>>);

impl<'a> Parser<'a> {
    fn requirement(&mut self) -> Result<Requirement, DecodeError> {
        let is_negated = self.0.next_if_eq(&"!").is_some();
        let key = self.word().ok_or_else(|| self.unexpected("a label key"))?;
        let operator = match self.0.peek().copied() {
            _ if is_negated => return Requirement::new(key, Operator::DoesNotExist, Vec::new()),
            None | Some(",") => return Requirement::new(key, Operator::Exists, Vec::new()),
            Some("=" | "==") => Operator::Equals,
            Some("!=") => Operator::NotEquals,
            Some(">") => Operator::GreaterThan,
            Some("<") => Operator::LessThan,
            Some("in") => Operator::In,
            Some("notin") => Operator::NotIn,
            Some(_) => return Err(self.unexpected("in, notin, =, ==, !=, > or <")),
        };
        self.0.next();
        let values = if matches!(operator, Operator::In | Operator::NotIn) { self.set()? } else { vec![self.value()] };
        Requirement::new(key, operator, values)
    }

    fn set(&mut self) -> Result<Vec<String>, DecodeError> {
        self.expect("(")?;
        let mut values = vec![self.value()];
        while self.0.next_if_eq(&",").is_some() {
            values.push(self.value());
        }
        self.expect(")").map(|()| values)
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.next_if(|token| !token.starts_with(SYMBOLS))
    }

    /// A value may be empty.
    fn value(&mut self) -> String {
        self.word().unwrap_or_default().into()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), DecodeError> {
        self.0.next_if_eq(&symbol).map(drop).ok_or_else(|| self.unexpected(&format!("'{symbol}'")))
    }

    fn unexpected(&mut self, expected: &str) -> DecodeError {
        let found = self.0.peek().unwrap_or(&"");
        DecodeError::new(format!("unable to parse requirement: found '{found}', expected: {expected}"))
    }
}
