//! What the expressions of admission control may name, and what they must give.

use std::sync::LazyLock;

use coracle_api::admission::AdmissionRequest;
use coracle_api::admissionregistration::{ExpressionWarning, ValidatingAdmissionPolicySpec, Variable};
use coracle_api::core::Namespace;
use coracle_api::{Described, table::MessageType};

use crate::types::{AUTHORIZER, RESOURCE_CHECK};
use crate::{CompileError, Declared, Environment, Program, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A match condition or a validation.
    Condition,
    Message,
    Annotation,
}

/// The variables of every expression, apart from the objects.
static COMMON: LazyLock<Environment> = LazyLock::new(|| {
    let request = without(AdmissionRequest::TYPE, &["uid", "object", "oldObject"]);
    Environment::new().with("request", request).with("namespaceObject", Declared::of_message(Namespace::TYPE))
});

fn without(message: &MessageType, hidden: &[&str]) -> Declared {
    let shown = message.fields.iter().filter(|field| !hidden.contains(&field.name));
    Declared::object(shown.map(|field| (field.name, Declared::of_field(field))), 2)
}

pub struct Compiler {
    environment: Environment,
    /// The same without the authorizer.
    for_messages: Environment,
}

impl Compiler {
    /// For objects of any kind.
    pub fn new(has_params: bool) -> Self {
        let any = Declared::plain(Type::Dyn);
        Self::typed(&any, has_params.then_some(&any))
    }

    fn typed(object: &Declared, params: Option<&Declared>) -> Self {
        let mut for_messages = COMMON.clone().with("object", object.clone()).with("oldObject", object.clone());
        if let Some(params) = params {
            for_messages.declare("params", params.clone());
        }
        let environment = (for_messages.clone())
            .with("authorizer", Declared::plain(Type::Opaque(AUTHORIZER)))
            .with("authorizer.requestResource", Declared::plain(Type::Opaque(RESOURCE_CHECK)));
        Self { environment, for_messages }
    }

    pub fn compile(&self, role: Role, source: &str) -> Result<Program, CompileError> {
        match role {
            Role::Condition => self.environment.compile(source, &[Type::Bool]),
            Role::Message => self.for_messages.compile(source, &[Type::String]),
            Role::Annotation => self.environment.compile(source, &[Type::String, Type::Null]),
        }
    }

    /// Compiles a variable of a policy, and lets all that is compiled later name it.
    pub fn declare(&mut self, variable: &Variable) -> Result<Program, CompileError> {
        let compiled = self.environment.compile(&variable.expression, &[]);
        let declared = Declared::plain(compiled.as_ref().map_or(Type::Dyn, |program| coarse(&program.r#type)));
        for environment in [&mut self.environment, &mut self.for_messages] {
            environment.declare("variables", Declared::object([], 2));
            environment.declare(&format!("variables.{}", variable.name), declared.clone());
        }
        compiled
    }
}

/// What upstream remembers of the type of a variable.
fn coarse(r#type: &Type) -> Type {
    match r#type {
        Type::Object(_) | Type::Opaque(_) | Type::Optional(_) | Type::Type => Type::Dyn,
        other => other.with_parameters(coarse),
    }
}

/// What is wrong with a policy's validations for objects of these `kinds`, each of which comes with its name.
pub fn type_warnings(
    spec: &ValidatingAdmissionPolicySpec,
    kinds: &[(String, Declared)],
    params: Option<Declared>,
) -> Vec<ExpressionWarning> {
    let params = spec.param_kind.as_ref().map(|_| params.unwrap_or_else(|| Declared::plain(Type::Dyn)));
    let compiler_for = |declared| {
        let mut compiler = Compiler::typed(declared, params.as_ref());
        // A variable that does not compile for this kind is left untyped.
        spec.variables.iter().for_each(|variable| drop(compiler.declare(variable)));
        compiler
    };
    let compilers: Vec<_> = kinds.iter().map(|(name, declared)| (name, compiler_for(declared))).collect();
    let mut warnings = Vec::new();
    for (index, validation) in spec.validations.iter().enumerate() {
        let sources = [("expression", &validation.expression), ("messageExpression", &validation.message_expression)];
        for (field, source) in sources.into_iter().filter(|(_, source)| !source.is_empty()) {
            let faults =
                compilers.iter().filter_map(|(kind, compiler)| match compiler.environment.compile(source, &[]) {
                    Err(CompileError::Invalid(fault)) => Some(format!("{kind}: {fault}\n")),
                    _ => None,
                });
            let warning = faults.collect::<Vec<_>>().join("\n");
            if !warning.is_empty() {
                warnings.push(ExpressionWarning { field_ref: format!("spec.validations[{index}].{field}"), warning });
            }
        }
    }
    warnings
}
