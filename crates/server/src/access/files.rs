//! The files that configure authentication and authorization. They are read once, at the start.

use std::{
    fs,
    path::{Path, PathBuf},
};

use coracle_api::document::Document;
use serde::de::DeserializeOwned;

const API_VERSIONS: [&str; 2] = ["apiserver.config.k8s.io/v1", "apiserver.config.k8s.io/v1beta1"];

#[derive(Clone, Debug, Default)]
pub struct AccessFiles {
    /// An AuthenticationConfiguration.
    pub authentication: Option<PathBuf>,
    /// A kubeconfig of the server that is asked about tokens which nothing else accepts.
    pub token_webhook: Option<PathBuf>,
    /// An AuthorizationConfiguration.
    pub authorization: Option<PathBuf>,
    /// A kubeconfig of the server that is asked after Node and RBAC, if there is no AuthorizationConfiguration.
    pub authorization_webhook: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: String,
}

/// Blames the file for whatever `load` complains of.
pub fn using<T>(path: Option<&PathBuf>, load: fn(&Path) -> Result<T, String>) -> Result<Option<T>, FileError> {
    path.map(|path| load(path).map_err(|cause| FileError { path: path.clone(), cause })).transpose()
}

/// Reads a document of upstream's kind `kind`. `T` has its other fields.
pub fn read<T: DeserializeOwned>(path: &Path, kind: &str) -> Result<T, String> {
    let text = fs::read(path).map_err(|cause| cause.to_string())?;
    let mut document = Document::read_settings(&text).map_err(|cause| cause.to_string())?;
    let mut take = |key| document.value.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default();
    let version = take("apiVersion");
    if take("kind") != kind || !API_VERSIONS.iter().any(|known| version == *known) {
        return Err(format!("it must have the kind {kind} and the apiVersion {}", API_VERSIONS[0]));
    }
    document.deserialize().map_err(|cause| cause.to_string())
}
