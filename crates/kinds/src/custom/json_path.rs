//! kubectl's dialect of JSONPath, without its templates.

use std::cell::Cell;
use std::cmp::Ordering;

use serde_json::Value;

/// `..` multiplies what a path has reached, so it stops following any more values than this.
const MAX_REACHED: usize = 10_000;
/// Filters reach little however much they look at, so the values that are looked at have a bound too.
const MAX_VISITED: usize = 1_000_000;
const MAX_PATH_BYTES: usize = 1024;

pub struct JsonPath(Vec<Step>);

enum Step {
    Field(String),
    Children,
    /// A value and all that it holds.
    Descendants,
    Index(i64),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        stride: usize,
    },
    Union(Vec<Step>),
    /// The items for which `left` exists, or compares with another operand in one of the given ways.
    Filter {
        left: Operand,
        comparison: Option<(&'static [Ordering], Operand)>,
    },
}

enum Operand {
    Path(JsonPath),
    Literal(Value),
}

const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("==", &[Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
];

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parser = Parser(text);
        let path = (text.len() <= MAX_PATH_BYTES).then(|| parser.path(true))??;
        parser.0.trim().is_empty().then_some(path)
    }

    pub fn first<'v>(&self, root: &'v Value) -> Option<&'v Value> {
        let visits = &Visits::default();
        self.first_within(root, visits).filter(|_| visits.take(0))
    }

    fn first_within<'v>(&self, root: &'v Value, visits: &Visits) -> Option<&'v Value> {
        let reach = |values: Vec<&'v Value>, step: &Step| {
            let mut reached = Vec::new();
            values.into_iter().for_each(|value| step.follow(value, &mut reached, visits));
            reached
        };
        self.0.iter().fold(vec![root], reach).first().copied()
    }
}

#[derive(Default)]
struct Visits(Cell<usize>);

impl Visits {
    /// Counts `count` more, and tells whether that is within the bound.
    fn take(&self, count: usize) -> bool {
        self.0.update(|visited| visited + count);
        self.0.get() <= MAX_VISITED
    }
}

impl Step {
    fn follow<'v>(&self, value: &'v Value, reached: &mut Vec<&'v Value>, visits: &Visits) {
        let width = match (self, value) {
            (Self::Field(_) | Self::Index(_) | Self::Union(_), _) => 0,
            (_, Value::Array(items)) => items.len(),
            (_, Value::Object(members)) => members.len(),
            _ => 0,
        };
        if reached.len() >= MAX_REACHED || !visits.take(1 + width) {
            return;
        }
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        let children = items.iter().chain(value.as_object().into_iter().flat_map(|members| members.values()));
        let position = |index: i64| usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
        match self {
            Self::Field(name) => reached.extend(value.get(name)),
            Self::Children => reached.extend(children),
            Self::Descendants => {
                reached.push(value);
                children.for_each(|child| self.follow(child, reached, visits));
            }
            Self::Index(index) => reached.extend(position(*index).and_then(|index| items.get(index))),
            Self::Slice { start, end, stride } => {
                let range = start.map_or(Some(0), position).zip(end.map_or(Some(items.len()), position));
                reached.extend(
                    range.and_then(|(start, end)| items.get(start..end)).unwrap_or(&[]).iter().step_by(*stride),
                );
            }
            Self::Union(steps) => steps.iter().for_each(|step| step.follow(value, reached, visits)),
            Self::Filter { left, comparison } => reached.extend(items.iter().filter(|item| match comparison {
                Some((wanted, right)) => {
                    compare(left.of(item, visits), right.of(item, visits)).is_some_and(|it| wanted.contains(&it))
                }
                None => left.of(item, visits).is_some(),
            })),
        }
    }
}

impl Operand {
    fn of<'v>(&'v self, item: &'v Value, visits: &Visits) -> Option<&'v Value> {
        match self {
            Self::Path(path) => path.first_within(item, visits),
            Self::Literal(value) => Some(value),
        }
    }
}

fn compare(left: Option<&Value>, right: Option<&Value>) -> Option<Ordering> {
    match (left?, right?) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        (left, right) if left.is_i64() && right.is_i64() => Some(left.as_i64().cmp(&right.as_i64())),
        (left, right) => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

/// The text that has not been read.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, mut belongs: impl FnMut(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.find(|letter| !belongs(letter)).unwrap_or(self.0.len()));
        taken
    }

    /// Filters do not nest.
    fn path(&mut self, may_filter: bool) -> Option<JsonPath> {
        let mut steps = Vec::new();
        loop {
            if self.eat("..") {
                steps.push(Step::Descendants);
                steps.extend(self.name());
            } else if self.eat(".") {
                steps.extend(self.name());
            } else if may_filter && self.eat("[?(") {
                steps.push(self.filter()?);
            } else if self.eat("[") {
                steps.push(self.union()?);
            } else {
                return Some(JsonPath(steps));
            }
        }
    }

    /// A backslash lets a dot into the name.
    fn name(&mut self) -> Option<Step> {
        let mut is_escaped = false;
        let name = self.take_while(|letter| {
            let belongs = is_escaped || !" .,[]$@{}()<>=!".contains(letter);
            is_escaped = letter == '\\' && !is_escaped;
            belongs
        });
        match name {
            "" => None,
            "*" => Some(Step::Children),
            _ => Some(Step::Field(name.replace('\\', ""))),
        }
    }

    fn union(&mut self) -> Option<Step> {
        let mut steps = vec![self.subscript()?];
        while self.eat(",") {
            steps.push(self.subscript()?);
        }
        self.eat("]").then_some(Step::Union(steps))
    }

    fn subscript(&mut self) -> Option<Step> {
        if self.eat("*") {
            return Some(Step::Children);
        }
        if let Some(name) = self.quoted() {
            return Some(Step::Field(name.replace('\\', "")));
        }
        let start = self.integer();
        if !self.eat(":") {
            return start.map(Step::Index);
        }
        let end = self.integer();
        let stride = self.eat(":").then(|| self.integer()).flatten().unwrap_or(1);
        Some(Step::Slice { start, end, stride: usize::try_from(stride).ok().filter(|stride| *stride > 0)? })
    }

    fn integer(&mut self) -> Option<i64> {
        self.take_while(|letter| letter.is_ascii_digit() || " -".contains(letter)).trim().parse().ok()
    }

    fn quoted(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote))?;
        let text;
        (text, self.0) = self.0.split_once(quote)?;
        Some(text)
    }

    fn filter(&mut self) -> Option<Step> {
        let left = self.operand()?;
        let comparison = match OPERATORS.into_iter().find(|(operator, _)| self.eat(operator)) {
            Some((_, wanted)) => Some((wanted, self.operand()?)),
            None => None,
        };
        (self.eat(")") && self.eat("]")).then_some(Step::Filter { left, comparison })
    }

    fn operand(&mut self) -> Option<Operand> {
        if self.eat("@") {
            return self.path(false).map(Operand::Path);
        }
        if let Some(text) = self.quoted() {
            return Some(Operand::Literal(text.into()));
        }
        let word = self.take_while(|letter| letter.is_ascii_alphanumeric() || " +-.".contains(letter));
        serde_json::from_str(word).ok().map(Operand::Literal)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_gives_the_first_value_that_it_reaches() {
        let root = json!({"a": {"b.c/d": 1}, "l": [{"t": "x", "n": 1}, {"t": "y", "n": 2.5, "on": true}, {"n": 3}]});
        let table = [
            (r".a.b\.c/d", json!(1)),
            (".a['b.c/d']", json!(1)),
            (".a.*", json!(1)),
            (".l[*].on", json!(true)),
            (".l[-1].n", json!(3)),
            (".l[1:].n", json!(2.5)),
            (".l[::2].on", json!(null)),
            (".l[7,2].n", json!(3)),
            ("..on", json!(true)),
            (r#".l[?(@.t=="y")].n"#, json!(2.5)),
            (".l[?(@.t != 'x')].t", json!("y")),
            (".l[?(@.n >= 3)].n", json!(3)),
            (".l[?(@.on==true)].t", json!("y")),
            (".l[?(@.on)].t", json!("y")),
            (".missing[0].x", json!(null)),
        ];
        for (path, expected) in table {
            assert_eq!(JsonPath::parse(path).unwrap().first(&root).unwrap_or(&Value::Null), &expected, "{path}");
        }
    }

    #[test]
    fn a_path_that_looks_at_too_many_values_reaches_nothing() {
        let root = json!({"l": Value::from_iter((0..20_000).map(|n| json!({"n": n})))});
        let path = |times: usize| JsonPath::parse(&format!("[{}][?(@.n==7)].n", vec!["*"; times].join(","))).unwrap();
        assert_eq!(path(20).first(&root), Some(&json!(7)));
        assert_eq!(path(400).first(&root), None);
    }

    #[test]
    fn a_path_may_have_1024_bytes() {
        assert_eq!(
            [1023, 1024].map(|length| JsonPath::parse(&format!(".{}", "a".repeat(length))).is_some()),
            [true, false]
        );
    }

    #[test]
    fn a_malformed_path_is_refused() {
        for path in [".a[", ".a[x]", ".a[::0]", ".a[?(@.b==)]", ".a['b]", ".a}", ".a[?(@[?(@.b)])]"] {
            assert!(JsonPath::parse(path).is_none(), "{path}");
        }
    }
}
