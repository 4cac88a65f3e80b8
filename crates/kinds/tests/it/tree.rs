//! Reads and changes a JSON tree by field paths.

use serde_json::Value;

/// `a.b[0][c.d]` has the steps `a`, `b`, `0` and `c.d`.
fn steps(path: &str) -> Vec<&str> {
    let parts = path.split(['[', ']']).enumerate();
    let split = parts.flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split('.').collect() });
    split.filter(|step| !step.is_empty()).collect()
}

pub fn get(tree: &Value, path: &str) -> Value {
    let found = steps(path).into_iter().fold(tree, |node, step| match step.parse::<usize>() {
        Ok(index) => &node[index],
        Err(_) => &node[step],
    });
    found.clone()
}

/// Makes the parents that are missing. `null` removes the field or the item.
pub fn set(tree: &mut Value, path: &str, value: &Value) {
    let steps = steps(path);
    let (last, parents) = steps.split_last().expect("a path has a step");
    let parent = parents.iter().fold(tree, |node, step| child(node, step));
    match (value, parent) {
        (Value::Null, Value::Object(fields)) => drop(fields.remove(*last)),
        (Value::Null, Value::Array(items)) => drop(items.remove(last.parse().expect("a list takes an index"))),
        (_, parent) => *child(parent, last) = expand(value),
    }
}

fn child<'a>(node: &'a mut Value, step: &str) -> &'a mut Value {
    let Ok(index) = step.parse::<usize>() else { return &mut node[step] };
    let mut items = node.as_array().cloned().unwrap_or_default();
    items.resize(items.len().max(index + 1), Value::Null);
    *node = items.into();
    &mut node[index]
}

/// `{repeat: x, times: 3}` stands for `xxx`, and `{repeat: [1], times: 3}` for `[1, 1, 1]`.
fn expand(value: &Value) -> Value {
    match (&value["repeat"], value["times"].as_u64()) {
        (Value::String(text), Some(times)) => text.repeat(times as usize).into(),
        (Value::Array(items), Some(times)) => (0..times).flat_map(|_| items.clone()).collect(),
        _ => value.clone(),
    }
}
