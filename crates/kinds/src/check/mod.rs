//! The [`Checker`], which carries a field's path to the rules that judge it.

mod cause;
mod choice;
mod value;

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::{self, Display};

use cause::MAX_TEXT;
pub use cause::{Cause, Reason};
pub use choice::Choice;
pub use value::{Omitted, Presence, Scalar, Show};

/// Causes past this many are dropped, and so are warnings.
pub const MAX_FINDINGS: usize = 128;

/// Refusals past this many are only counted, even if repeats among them have left room for more causes.
const MAX_WORDED: usize = 8 * MAX_FINDINGS;

/// The field that a cause names when it concerns the whole object.
pub const WHOLE: &str = "[]";

/// What a rule says of one value: nothing, or what the value must be.
pub type Verdict = Result<(), Cow<'static, str>>;

/// The verdict of a rule that has a single condition.
pub fn must(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// What a run of checks found.
#[derive(Debug, Default)]
pub struct Findings {
    pub causes: Vec<Cause>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Runs `checks` at the root of an object.
    pub fn of(checks: impl FnOnce(&Checker)) -> Self {
        let sink = Sink::default();
        checks(&Checker { sink: &sink, parent: None, step: Step::Field("") });
        sink.findings.into_inner()
    }
}

#[derive(Default)]
struct Sink {
    findings: RefCell<Findings>,
    /// Counts dropped causes too.
    refusals: Cell<usize>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Index(usize),
    Key(&'a str),
}

/// A place in an object. The path is a list linked through the stack, and becomes text only in a finding.
pub struct Checker<'a> {
    sink: &'a Sink,
    parent: Option<&'a Checker<'a>>,
    step: Step<'a>,
}

/// Moving about.
impl Checker<'_> {
    fn child<'b>(&'b self, step: Step<'b>) -> Checker<'b> {
        Checker { sink: self.sink, parent: Some(self), step }
    }

    /// `name` may hold several steps, as in `"spec.template"`.
    pub fn field<'b>(&'b self, name: &'b str) -> Checker<'b> {
        self.child(Step::Field(name))
    }

    pub fn index(&self, index: usize) -> Checker<'_> {
        self.child(Step::Index(index))
    }

    pub fn key<'b>(&'b self, key: &'b str) -> Checker<'b> {
        self.child(Step::Key(key))
    }

    /// Checks each item at its index.
    pub fn each<I: IntoIterator>(&self, items: I, mut check: impl FnMut(I::Item, &Checker)) {
        for (index, item) in items.into_iter().enumerate() {
            check(item, &self.index(index));
        }
    }

    /// Checks an optional part if it is there.
    pub fn nested<'v, T>(&self, part: &'v Option<Box<T>>, check: impl FnOnce(&'v T, &Checker)) {
        if let Some(part) = part {
            check(part, self);
        }
    }

    /// Whether anything in the object has been refused for one of these reasons.
    pub fn has_refused(&self, reasons: &[Reason]) -> bool {
        self.sink.findings.borrow().causes.iter().any(|cause| reasons.contains(&cause.reason))
    }

    /// Whether anything at or below this place has been refused.
    pub fn is_refused(&self) -> bool {
        let causes = &self.sink.findings.borrow().causes;
        let path = if causes.is_empty() { String::new() } else { self.to_string() };
        causes
            .iter()
            .filter_map(|cause| cause.field.strip_prefix(&path))
            .any(|rest| !rest.starts_with(char::is_alphanumeric))
    }

    /// Runs `checks` and tells whether they refused nothing.
    pub fn passes(&self, checks: impl FnOnce()) -> bool {
        let before = self.sink.refusals.get();
        checks();
        self.sink.refusals.get() == before
    }
}

/// Applying rules. Those that return a `bool` tell whether the value passed.
impl Checker<'_> {
    /// The value obeys `rule` even if it is empty or zero. Only `None` is exempt.
    pub fn check<V: Scalar>(&self, value: V, rule: impl FnOnce(V::Plain) -> Verdict) -> bool {
        let Some(plain) = value.plain() else { return true };
        rule(plain).map_err(|problem| self.invalid(plain, problem)).is_ok()
    }

    /// The value is set and obeys `rule`.
    pub fn required<V: Scalar>(&self, value: V, rule: impl FnOnce(V::Plain) -> Verdict) -> bool {
        self.present(value) && self.check(value, rule)
    }

    /// The value obeys `rule` if it is set.
    pub fn optional<V: Scalar>(&self, value: V, rule: impl FnOnce(V::Plain) -> Verdict) -> bool {
        !value.is_set() || self.check(value, rule)
    }

    pub fn present(&self, value: impl Presence) -> bool {
        if !value.is_set() {
            self.missing("");
        }
        value.is_set()
    }

    /// The value is forbidden here.
    pub fn absent(&self, value: impl Presence, why: impl Display) {
        if value.is_set() {
            self.forbidden(why);
        }
    }

    pub fn forbid_if(&self, condition: bool, why: impl Display) {
        self.absent(condition, why);
    }

    /// The value, even if it is empty, is among `supported`. Only `None` is exempt.
    pub fn one_of<'v>(&self, value: impl Scalar<Plain = &'v str>, supported: &[&str]) -> bool {
        let stranger = value.plain().filter(|text| !supported.contains(text));
        stranger.inspect(|text| self.unsupported(text, supported)).is_none()
    }

    /// As [`Self::one_of`], but an empty value is reported as missing.
    pub fn required_one_of<'v>(&self, value: impl Scalar<Plain = &'v str>, supported: &[&str]) -> bool {
        self.present(value.plain().unwrap_or_default()) && self.one_of(value, supported)
    }

    /// Adds the value to `seen`, where it must not be yet.
    pub fn unique<T: Ord + Show + Copy>(&self, seen: &mut BTreeSet<T>, value: T) -> bool {
        let fresh = seen.insert(value);
        if !fresh {
            self.duplicate(value);
        }
        fresh
    }

    pub fn immutable<T: PartialEq + ?Sized>(&self, new: &T, old: &T) {
        if new != old {
            self.invalid(Omitted, "field is immutable");
        }
    }

    pub fn max_bytes(&self, length: usize, most: usize) -> bool {
        if length > most {
            self.report(Reason::TooLong, &Omitted, &format_args!("may not be more than {most} bytes"));
        }
        length <= most
    }

    pub fn max_items(&self, count: usize, most: usize) -> bool {
        if count > most {
            self.report(Reason::TooMany, &count, &format_args!("must have at most {most} items"));
        }
        count <= most
    }
}

/// Reporting.
impl Checker<'_> {
    pub fn invalid(&self, value: impl Show, detail: impl Display) {
        self.report(Reason::Invalid, &value, &detail);
    }

    pub fn missing(&self, detail: impl Display) {
        self.report(Reason::Required, &Omitted, &detail);
    }

    pub fn forbidden(&self, detail: impl Display) {
        self.report(Reason::Forbidden, &Omitted, &detail);
    }

    pub fn duplicate(&self, value: impl Show) {
        self.report(Reason::Duplicate, &value, &"");
    }

    pub fn not_found(&self, value: impl Show) {
        self.report(Reason::NotFound, &value, &"");
    }

    pub fn unsupported(&self, value: impl Show, supported: &[&str]) {
        let list = fmt::from_fn(|out| write!(out, "supported values: \"{}\"", supported.join("\", \"")));
        self.report(Reason::NotSupported, &value, &list);
    }

    #[cold]
    pub fn report(&self, reason: Reason, value: &dyn Show, detail: &dyn Display) {
        self.sink.refusals.update(|count| count + 1);
        let causes = &mut self.sink.findings.borrow_mut().causes;
        if causes.len() < MAX_FINDINGS && self.sink.refusals.get() <= MAX_WORDED {
            let cause = Cause::new(self.to_string(), reason, value, detail);
            if !causes.contains(&cause) {
                causes.push(cause);
            }
        }
    }

    /// Tells the client of something that is accepted but probably not meant.
    pub fn warn(&self, message: impl Display) {
        let warnings = &mut self.sink.findings.borrow_mut().warnings;
        if warnings.len() < MAX_FINDINGS {
            let warning = if self.parent.is_some() { format!("{self}: {message}") } else { message.to_string() };
            warnings.push(cause::shortened(warning));
        }
    }
}

/// The path, as in `spec.containers[0].resources.limits[cpu]`.
impl Display for Checker<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(parent) = self.parent else { return Ok(()) };
        match self.step {
            Step::Field(name) if parent.parent.is_none() => write!(out, "{name:.MAX_TEXT$}"),
            Step::Field(name) => write!(out, "{parent}.{name:.MAX_TEXT$}"),
            Step::Index(index) => write!(out, "{parent}[{index}]"),
            Step::Key(key) => write!(out, "{parent}[{key:.MAX_TEXT$}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_names_the_path_the_value_and_the_rule() {
        let found = Findings::of(|at| {
            at.field("spec.ports").index(1).field("tags").key("a.b").check("x", |_| must(false, "must be y"));
            at.field("protocol").one_of("ICMP", &["TCP", "UDP"]);
            at.field("name").present("");
        });
        let texts: Vec<_> = found.causes.iter().map(Cause::to_string).collect();
        let expected = [
            r#"spec.ports[1].tags[a.b]: Invalid value: "x": must be y"#,
            r#"protocol: Unsupported value: "ICMP": supported values: "TCP", "UDP""#,
            "name: Required value",
        ];
        assert_eq!(texts, expected);
    }

    #[test]
    fn findings_are_bounded_in_number_and_size() {
        let huge = "é".repeat(10_000);
        let found = Findings::of(|at| {
            at.field("list").each(0..1000, |_, at| {
                assert!(!at.passes(|| at.key(&huge).invalid(&huge, &huge)));
                at.warn(&huge);
            });
        });
        assert_eq!((found.causes.len(), found.warnings.len()), (MAX_FINDINGS, MAX_FINDINGS));
        assert!(found.causes[0].to_string().len() < 4096 && found.warnings[0].len() < 2048);
    }
}
