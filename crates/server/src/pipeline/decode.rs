//! From a request's body to a struct with its defaults.

use coracle_api::{
    AnyKind, ApiError, DecodeError, Message,
    json::{self, Findings},
    protobuf::{self, Envelope},
    request::{Body, FieldValidation},
    yaml,
};

use super::Call;

pub fn fill(message: &mut dyn Message, body: &Body) -> Result<Findings, DecodeError> {
    match body {
        Body::Json(bytes) => json::read_into(message, bytes),
        Body::Yaml(bytes) => {
            let (value, complaint) = yaml::parse(bytes)?;
            let mut findings = json::read_value_into(message, &value)?;
            findings.complaints.extend(complaint);
            Ok(findings)
        }
        Body::Protobuf(bytes) => {
            let envelope = Envelope::open(bytes)?;
            protobuf::decode_into(message, envelope.message)?;
            Ok(Findings { api_version: envelope.api_version.into(), kind: envelope.kind.into(), ..Findings::default() })
        }
        Body::Typed(other) => Err(DecodeError::new(format!("the body is a {}", other.message_type().name))),
    }
}

pub fn unsupported_media_type(accepted: &[&str]) -> ApiError {
    let accepted = accepted.join(", ");
    let message =
        format!("the body of the request was in an unknown format - accepted media types include: {accepted}");
    ApiError::new(415, "UnsupportedMediaType", message)
}

impl Call<'_> {
    pub(super) fn decode(&self, body: Body) -> Result<Box<dyn AnyKind>, ApiError> {
        let r#type = self.endpoint.message();
        let mut object = match body {
            Body::Typed(object) if object.message_type() == r#type => object,
            Body::Protobuf(_) if r#type.is_custom() => {
                return Err(unsupported_media_type(&[json::MEDIA_TYPE, yaml::MEDIA_TYPE]));
            }
            encoded => {
                let (mut object, kind) = (self.blank()?, r#type.kind);
                let version = r#type.api_version.rsplit('/').next().unwrap_or_default();
                let refuse = |cause| format!("{kind} in version {version:?} cannot be handled as a {kind}: {cause}");
                let read = fill(&mut *object, &encoded).and_then(|findings| self.accept(&mut *object, findings));
                let empty_lists = read.map_err(|cause| ApiError::bad_request(refuse(cause)))?;
                self.served().strategy.check_empty_lists(&*object, &empty_lists)?;
                object
            }
        };
        self.set_defaults(&mut *object);
        self.place(&mut *object)?;
        Ok(object)
    }

    pub(super) fn blank(&self) -> Result<Box<dyn AnyKind>, ApiError> {
        self.endpoint.message().blank().ok_or_else(ApiError::no_such_path)
    }

    pub(super) fn set_defaults(&self, object: &mut dyn AnyKind) {
        if object.message_type() == self.resource().message {
            self.served().strategy.set_defaults(object);
        } else {
            coracle_kinds::body_strategy(object.message_type()).set_defaults(object);
        }
    }

    /// Refuses a body that calls itself something else, or that has fields which it should not. Gives its empty lists.
    pub(super) fn accept(&self, object: &mut dyn AnyKind, findings: Findings) -> Result<Vec<String>, DecodeError> {
        let (Findings { api_version, kind, mut complaints, empty_lists }, expected) =
            (findings, self.endpoint.message());
        // Some clients still send this older version of an Eviction, which has the same fields.
        let is_alias = api_version == "policy/v1beta1" && expected.kind == "Eviction";
        let api_version = if is_alias { expected.api_version.into() } else { api_version };
        for (what, stated, expected) in
            [("API version", api_version, expected.api_version), ("kind", kind, expected.kind)]
        {
            if stated != expected && (!stated.is_empty() || object.message_type().is_custom()) {
                let message =
                    format!("the {what} in the data ({stated}) does not match the expected {what} ({expected})");
                return Err(DecodeError::new(message));
            }
        }
        complaints.extend(self.served().strategy.conform(object)?);
        self.hear(complaints).map(|()| empty_lists)
    }

    /// Deals with unknown and duplicate fields as the client asked.
    pub(super) fn hear(&self, complaints: Vec<String>) -> Result<(), DecodeError> {
        match self.options.field_validation {
            FieldValidation::Strict if !complaints.is_empty() => {
                return Err(DecodeError::new(format!("strict decoding error: {}", complaints.join(", "))));
            }
            FieldValidation::Warn => self.warnings.extend(complaints),
            _ => {}
        }
        Ok(())
    }
}
