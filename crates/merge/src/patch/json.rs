//! JSON patch (RFC 6902) with the liberties that upstream takes: a missing field of an existing object reads as
//! null, a missing `value` is null, and a negative index counts from the end of its list.

use coracle_api::json::MAX_DEPTH;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, MoveOperation, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::{Map, Value};

use super::into_object;
use crate::Error;
use crate::tree::{same, type_name};

const MAX_OPERATIONS: usize = 10_000;
/// Each copy can double the document, so all of them together may add no more than a request could carry.
const MAX_COPIED_BYTES: usize = 3 << 20;

pub fn json_patch(target: &mut Value, patch: Value) -> Result<(), Error> {
    let Value::Array(operations) = patch else {
        return Err(Error::Malformed(format!("a JSON patch must be a list, not a {}", type_name(&patch))));
    };
    if operations.len() > MAX_OPERATIONS {
        return Err(Error::TooManyOperations { count: operations.len(), limit: MAX_OPERATIONS });
    }
    let operations: Vec<_> = operations.into_iter().map(Operation::read).collect::<Result<_, _>>()?;
    let mut patcher = Patcher { target, copied_bytes: 0 };
    operations.into_iter().enumerate().try_for_each(|(index, operation)| {
        patcher.run(operation).map_err(|why| Error::Inapplicable(format!("JSON patch operation {index}: {why}")))
    })
}

struct Operation {
    op: Option<String>,
    path: Option<String>,
    from: Option<String>,
    value: Value,
}

impl Operation {
    fn read(operation: Value) -> Result<Self, Error> {
        let fields = &mut into_object("a JSON patch operation", operation)?;
        let text = |fields: &mut Map<String, Value>, name| match fields.remove(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(Error::Malformed(format!("{name:?} in a JSON patch operation must be a string"))),
        };
        let value = fields.remove("value").unwrap_or_default();
        Ok(Self { op: text(fields, "op")?, path: text(fields, "path")?, from: text(fields, "from")?, value })
    }
}

/// What an index addresses. A list has one more gap than it has items.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Item,
    Gap,
}

struct Patcher<'a> {
    target: &'a mut Value,
    copied_bytes: usize,
}

impl Patcher<'_> {
    fn run(&mut self, Operation { op, path, from, value }: Operation) -> Result<(), String> {
        let path = &path.ok_or("\"path\" is missing")?;
        let from = from.as_deref().ok_or("\"from\" is missing");
        match op.ok_or("\"op\" is missing")?.as_str() {
            "add" => self.add(path, value),
            "remove" => {
                self.perform(PatchOperation::Remove(RemoveOperation { path: self.resolve(path, Place::Item)? }))
            }
            "replace" => self.replace(path, value),
            "move" => self.relocate(from?, path),
            "copy" => self.copy(from?, path),
            "test" if same(self.read(path)?, &value) => Ok(()),
            "test" => Err(format!("testing value {path:?} failed")),
            other => Err(format!("{other:?} is not an operation")),
        }
    }

    fn add(&mut self, path: &str, value: Value) -> Result<(), String> {
        let path = self.resolve(path, Place::Gap)?;
        check_depth(&path, &value)?;
        self.perform(PatchOperation::Add(AddOperation { path, value }))
    }

    fn replace(&mut self, path: &str, value: Value) -> Result<(), String> {
        if self.is_field(&self.resolve(path, Place::Item)?) {
            return self.add(path, value);
        }
        let path = self.resolve(path, Place::Item)?;
        check_depth(&path, &value)?;
        self.perform(PatchOperation::Replace(ReplaceOperation { path, value }))
    }

    fn relocate(&mut self, from: &str, path: &str) -> Result<(), String> {
        let (source, path) = (self.resolve(from, Place::Item)?, self.resolve(path, Place::Item)?);
        if path.count() > source.count() {
            // Measuring a value takes as long as copying it, so it draws on the same allowance.
            self.charge(from)?;
            check_depth(&path, self.read(from)?)?;
        }
        self.perform(PatchOperation::Move(MoveOperation { from: source, path }))
    }

    fn copy(&mut self, from: &str, path: &str) -> Result<(), String> {
        self.charge(from)?;
        self.add(path, self.read(from)?.clone())
    }

    fn charge(&mut self, from: &str) -> Result<(), String> {
        self.copied_bytes += self.read(from)?.to_string().len();
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(format!("the patch copies more than the limit of {MAX_COPIED_BYTES} bytes"));
        }
        Ok(())
    }

    fn read(&self, path: &str) -> Result<&Value, String> {
        let pointer = self.resolve(path, Place::Item)?;
        let absent_field = || self.is_field(&pointer).then_some(&Value::Null);
        self.target.pointer(pointer.as_str()).or_else(absent_field).ok_or_else(|| missing(path))
    }

    fn is_field(&self, path: &PointerBuf) -> bool {
        path.parent().and_then(|parent| self.target.pointer(parent.as_str())).is_some_and(Value::is_object)
    }

    /// Parses `path` and turns its negative indexes into ordinary ones.
    fn resolve(&self, path: &str, last: Place) -> Result<PointerBuf, String> {
        let written = PointerBuf::parse(path).map_err(|_| format!("{path:?} is not a JSON pointer"))?;
        let mut resolved = PointerBuf::new();
        let mut parent = Some(&*self.target);
        let mut tokens = written.tokens().peekable();
        while let Some(token) = tokens.next() {
            match (parent, token.encoded().parse::<isize>()) {
                (Some(Value::Array(items)), Ok(index)) => {
                    let places = items.len() + usize::from(last == Place::Gap && tokens.peek().is_none());
                    let index = usize::try_from(index).ok().or(places.checked_add_signed(index));
                    let index = index.ok_or_else(|| missing(path))?;
                    parent = items.get(index);
                    resolved.push_back(index);
                }
                _ => {
                    parent = parent.and_then(|parent| parent.get(token.decoded().as_ref()));
                    resolved.push_back(token);
                }
            }
        }
        Ok(resolved)
    }

    fn perform(&mut self, operation: PatchOperation) -> Result<(), String> {
        json_patch::patch_unsafe(self.target, &[operation])
            .map_err(|error| format!("at {:?}: {}", error.path.as_str(), error.kind))
    }
}

fn missing(path: &str) -> String {
    format!("the document has nothing at {path:?}")
}

/// Each operation can nest the document further, and everything that reads a tree recurses.
fn check_depth(path: &PointerBuf, value: &Value) -> Result<(), String> {
    if path.count() + depth(value) > MAX_DEPTH {
        return Err(format!("the result is nested deeper than the limit of {MAX_DEPTH} levels"));
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
