//! One struct for each message, with just enough reflection for the codecs to fill it.

use std::collections::BTreeMap;

use crate::{
    facts::{Field, Message, Table},
    naming::{self, module, short, static_name},
};

pub fn generate(table: &Table) -> String {
    let mut modules = BTreeMap::<&str, String>::new();
    let mut blanks = String::new();
    for (name, message) in table.messages.iter().filter(|(_, message)| message.has_struct()) {
        let code = modules.entry(module(name)).or_default();
        *code += &definition(table, name, message);
        if is_kind(message) {
            *code += &kind(table, name);
            blanks += &format!("{name:?} => Box::<{}::{}>::default(),\n", module(name), short(name));
        }
    }
    let modules: String = modules
        .iter()
        .map(|(name, code)| {
            format!("/// The messages of `{name}`.\npub mod {name} {{ use super::prelude::*;\n{code}}}\n")
        })
        .collect();
    format!(
        "{modules}pub(crate) fn blank(name: &str) -> Option<Box<dyn crate::AnyKind>> {{
            Some(match name {{ {blanks} _ => return None }})
        }}"
    )
}

fn is_kind(message: &Message) -> bool {
    let is_metadata = |field: &Field| field.number == 1 && short(&field.r#type) == "ObjectMeta";
    !message.api_version.is_empty() && message.fields.iter().any(is_metadata)
}

/// Derived `Clone` and `PartialEq` are inline, so every crate that uses a struct would compile them again.
fn definition(table: &Table, name: &str, message: &Message) -> String {
    let (mut members, mut writes, mut slots) = (String::new(), String::new(), String::new());
    let (mut clones, mut equalities) = (String::new(), String::new());
    for field in message.own_fields() {
        let (member, number) = (naming::field(&field.name), field.number);
        let (r#type, slot) = member_type(table, field);
        members += &format!("    pub {member}: {type},\n");
        writes += &format!("reflect::{slot}::write(&self.{member}, {number}, out); ");
        slots += &format!("{number} => Some(Slot::{slot}(&mut self.{member})), ");
        clones += &format!("{member}: self.{member}.clone(), ");
        equalities += &format!("self.{member} == other.{member} && ");
    }
    let (name, description) = (short(name), static_name(name));
    format!(
        "#[derive(Default)]
pub struct {name} {{\n{members}}}
impl Clone for {name} {{ #[inline(never)] fn clone(&self) -> Self {{ Self {{ {clones} }} }} }}
impl PartialEq for {name} {{ #[inline(never)] fn eq(&self, other: &Self) -> bool {{ {equalities} true }} }}
impl fmt::Debug for {name} {{ fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {{ crate::json::debug(self, f) }} }}
impl Described for {name} {{ const TYPE: &'static MessageType = &crate::table::{description}; }}
impl Message for {name} {{
    fn message_type(&self) -> &'static MessageType {{ Self::TYPE }}
    fn write(&self, out: &mut Vec<u8>) {{ {writes} }}
    fn slot(&mut self, number: u32) -> Option<Slot<'_>> {{ match number {{ {slots} _ => None }} }}
}}
message_element!({name});\n"
    )
}

/// The Rust type of a field, and the kind of slot that it is.
fn member_type(table: &Table, field: &Field) -> (String, &'static str) {
    let message = table.messages.get(&field.r#type);
    let scalar = message.and_then(Message::scalar);
    let element = match (field.r#type.as_str(), scalar) {
        (_, Some(scalar)) => format!("crate::{scalar}"),
        ("string", _) => "String".into(),
        ("bytes", _) => "Vec<u8>".into(),
        ("bool", _) => "bool".into(),
        ("int32", _) => "i32".into(),
        ("int64", _) => "i64".into(),
        ("double", _) => "f64".into(),
        (name, _) => format!("crate::{}::{}", module(name), short(name)),
    };
    match field.shape.as_deref() {
        Some("list") => (format!("Vec<{element}>"), "List"),
        Some(_) => (format!("BTreeMap<String, {element}>"), "Map"),
        None if field.pointer && message.is_some_and(Message::has_struct) => {
            (format!("Option<Box<{element}>>"), "Optional")
        }
        None if field.pointer || matches!(scalar, Some("Time" | "MicroTime")) => {
            (format!("Option<{element}>"), "Optional")
        }
        None => (element, "Plain"),
    }
}

fn kind(table: &Table, name: &str) -> String {
    let r#type = short(name);
    let mut code = format!(
        "impl AnyKind for {type} {{
    fn metadata(&self) -> &crate::meta::ObjectMeta {{ &self.metadata }}
    fn metadata_mut(&mut self) -> &mut crate::meta::ObjectMeta {{ &mut self.metadata }}
    fn boxed_clone(&self) -> Box<dyn AnyKind> {{ Box::new(self.clone()) }}
}}\n"
    );
    if let Some(index) = table.resources.iter().position(|resource| resource.message == name) {
        code += &format!(
            "impl Kind for {type} {{ const RESOURCE: &'static Resource = &crate::table::RESOURCES[{index}]; }}\n"
        );
    }
    code
}
