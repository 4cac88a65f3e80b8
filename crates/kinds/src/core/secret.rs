//! Secret. No cause or warning quotes a value.

use std::mem::take;

use coracle_api::Time;
use coracle_api::core::Secret;
use serde_json::Value;
use x509_parser::pem::Pem;

use super::pod_spec::fill;
use crate::check::{Checker, Omitted, Verdict, must};
use crate::rules::names::config_key;
use crate::strategy::{Profile, Selectable, Strategy};
use crate::table::{AGE, Column, NAME, Row, age, row};

const MAX_BYTES: usize = 1 << 20;
const TLS: &str = "kubernetes.io/tls";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";

impl Strategy for Secret {
    const PROFILE: Profile = Profile {
        selectable: &[Selectable::at("type")],
        columns: &[NAME, Column::text("Type"), Column::text("Data"), AGE],
        ..Profile::USUAL
    };

    fn set_defaults(&mut self) {
        fill(&mut self.r#type, "Opaque");
        self.data.extend(take(&mut self.string_data).into_iter().map(|(key, text)| (key, text.into_bytes())));
    }

    fn validate(&self, at: &Checker) {
        let data = at.field("data");
        for key in self.data.keys() {
            data.key(key).check(key, config_key);
        }
        data.max_bytes(self.data.values().map(Vec::len).sum(), MAX_BYTES);
        check_content(self, at);
    }

    fn validate_update(&self, old: &Self, at: &Checker) {
        at.field("type").immutable(&self.r#type, &old.r#type);
        if old.immutable == Some(true) {
            let why = "field is immutable when `immutable` is set";
            at.field("immutable").forbid_if(self.immutable != old.immutable, why);
            at.field("data").forbid_if(self.data != old.data, why);
        }
        self.validate(at);
    }

    fn warn(&self, _old: Option<&Self>, at: &Checker) {
        if self.r#type == TLS
            && let (Some(chain), Some(key)) = (self.data.get("tls.crt"), self.data.get("tls.key"))
            && let Err(fault) = key_pair(chain, key)
        {
            at.warn(format_args!("tls: {fault}"));
        }
    }

    fn row(&self, now: Time) -> Row {
        row![self.metadata.name, self.r#type, self.data.len(), age(&self.metadata, now)]
    }
}

/// What each well-known type must hold.
fn check_content(secret: &Secret, root: &Checker) {
    let at = root.field("data");
    let require = |key| at.key(key).present(secret.data.get(key));
    let require_json = |key| {
        let is_object = |json: &Vec<u8>| matches!(serde_json::from_slice(json), Ok(Value::Object(_) | Value::Null));
        if require(key) && !secret.data.get(key).is_some_and(is_object) {
            at.key(key).invalid(Omitted, "must be a JSON object");
        }
    };
    match secret.r#type.as_str() {
        "kubernetes.io/service-account-token" => {
            let account = secret.metadata.annotations.get(ACCOUNT_NAME).filter(|name| !name.is_empty());
            root.field("metadata.annotations").key(ACCOUNT_NAME).present(account);
        }
        "kubernetes.io/dockercfg" => require_json(".dockercfg"),
        "kubernetes.io/dockerconfigjson" => require_json(".dockerconfigjson"),
        "kubernetes.io/basic-auth"
            if !secret.data.contains_key("username") && !secret.data.contains_key("password") =>
        {
            require("username");
            require("password");
        }
        "kubernetes.io/ssh-auth" => {
            at.key("ssh-privatekey").present(secret.data.get("ssh-privatekey").filter(|key| !key.is_empty()));
        }
        TLS => {
            require("tls.crt");
            require("tls.key");
        }
        _ => {}
    }
}

fn key_pair(chain: &[u8], key: &[u8]) -> Verdict {
    let find = |text, label| Pem::iter_from_buffer(text).map_while(Result::ok).find(|pem| pem.label.ends_with(label));
    let leaf = find(chain, "CERTIFICATE").ok_or("tls.crt holds no PEM certificate")?;
    must(leaf.parse_x509().is_ok(), "the first certificate of tls.crt is malformed")?;
    must(find(key, "PRIVATE KEY").is_some(), "tls.key holds no PEM private key")
}
