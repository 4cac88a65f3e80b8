//! Has a webhook convert custom objects from one version to another.

use std::{fmt::Display, time::Duration};

use coracle_api::{
    ApiError, Custom, Described,
    apiextensions::{ConversionReview, CustomResourceDefinition},
    json,
};
use coracle_kinds::{
    check::Findings,
    rules::labels::{check_annotations, check_labels},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    remote::Remote,
    services::{ServicePort, Services},
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// A long list is sent in reviews of about this size.
const REVIEW_BYTES: usize = 1 << 20;

pub struct Converter {
    group: String,
    kind: String,
    review_version: String,
    remote: Remote,
}

/// An object, and the name of the version that its content has.
type Versioned<'a> = (&'a str, Custom);

impl Converter {
    pub fn of(definition: &CustomResourceDefinition, services: &Services) -> Option<Self> {
        let webhook = definition.spec.conversion.as_ref()?.webhook.as_ref()?;
        let version = webhook.conversion_review_versions.iter().find(|it| matches!(it.as_str(), "v1" | "v1beta1"))?;
        let client = webhook.client_config.as_ref()?;
        let service = client.service.as_ref();
        let service = service.map(|it| (ServicePort::numbered(&it.namespace, &it.name, it.port), it.path.as_deref()));
        Some(Self {
            group: definition.spec.group.clone(),
            kind: definition.spec.names.kind.clone(),
            review_version: format!("{}/{version}", ConversionReview::TYPE.group()),
            remote: Remote::new(services, client.url.as_deref(), service, &client.ca_bundle),
        })
    }

    pub async fn convert(&self, mut objects: &mut [&mut Versioned<'_>], wanted: &str) -> Result<(), ApiError> {
        let wanted = format!("{}/{wanted}", self.group);
        while let Some((version, _)) = objects.first().map(|first| &**first) {
            let failed = format!("conversion webhook for {}/{version}, Kind={} failed", self.group, self.kind);
            let (mut trees, mut size) = (Vec::new(), 0);
            while let Some((version, object)) = objects.get(trees.len()).filter(|_| size < REVIEW_BYTES).map(|it| &**it)
            {
                let text = json::to_vec(object);
                size += text.len();
                trees.push_mut(json::parse(&text)?)["apiVersion"] = format!("{}/{version}", self.group).into();
            }
            let batch;
            (batch, objects) = objects.split_at_mut(trees.len());
            let converted = self.review(trees, &wanted).await.and_then(|converted| {
                let mut pairs = batch.iter_mut().zip(&converted);
                pairs.try_for_each(|((_, object), converted)| adopt(object, converted, &wanted))
            });
            converted.map_err(|cause| ApiError::internal(format_args!("{failed}: {cause}")))?;
        }
        Ok(())
    }

    async fn review(&self, objects: Vec<Value>, wanted: &str) -> Result<Vec<Value>, String> {
        let (uid, count, kind) = (Uuid::new_v4().to_string(), objects.len(), ConversionReview::TYPE.kind);
        let mut review = json!({"apiVersion": self.review_version, "kind": kind});
        review["request"] = json!({"uid": uid, "desiredAPIVersion": wanted});
        review["request"]["objects"] = objects.into();
        let mut answer = json::parse(&self.remote.post(review.to_string().into(), TIMEOUT).await?).map_err(text)?;
        // The older review asks for neither.
        if self.review_version == ConversionReview::TYPE.api_version {
            expect("apiVersion", &answer["apiVersion"], &self.review_version)?;
            expect("kind", &answer["kind"], kind)?;
            expect("response.uid", &answer["response"]["uid"], &uid)?;
        }
        let result = &answer["response"]["result"];
        let refusal = |cause| result["message"].as_str().map_or(cause, str::to_owned);
        expect("response.result.status", &result["status"], "Success").map_err(refusal)?;
        match answer.pointer_mut("/response/convertedObjects").map(Value::take) {
            Some(Value::Array(converted)) if converted.len() == count => Ok(converted),
            _ => Err(format!("the answer must have {count} converted objects")),
        }
    }
}

fn text(cause: impl Display) -> String {
    cause.to_string()
}

fn expect(what: &str, found: &Value, wanted: &str) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("expected {what} to be {wanted:?}, got {found}")) }
}

/// Takes the converted content. Of the metadata, a webhook may change only labels and annotations.
fn adopt(object: &mut Custom, converted: &Value, api_version: &str) -> Result<(), String> {
    expect("a converted object's apiVersion", &converted["apiVersion"], api_version)?;
    expect("a converted object's kind", &converted["kind"], object.r#type.kind)?;
    let mut new = Custom::blank(object.r#type);
    json::read_value_into(&mut new, converted).map_err(text)?;
    let (meta, old) = (new.metadata, &mut object.metadata);
    if (&meta.name, &meta.namespace, &meta.uid) != (&old.name, &old.namespace, &old.uid) {
        return Err("a converted object must have the same name, namespace and UID".into());
    }
    let found = Findings::of(|at| {
        check_labels(&meta.labels, &at.field("metadata.labels"));
        check_annotations(&meta.annotations, &at.field("metadata.annotations"));
    });
    found.causes.first().map_or(Ok(()), |cause| Err(text(cause)))?;
    (old.labels, old.annotations, object.content) = (meta.labels, meta.annotations, new.content);
    Ok(())
}
