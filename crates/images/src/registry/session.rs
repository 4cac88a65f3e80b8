//! Requests to one registry as one user: the login that it asks for, and answers of a bounded size.
//!
//! `oci-client` would do the same, but it reads manifests, tokens and errors whole, and any pod can name any registry.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use http_auth::ChallengeParser;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use reqwest::{Certificate, Client, Proxy, RequestBuilder, Response, StatusCode};
use serde::Deserialize;

use super::Credential;
use crate::error::Context;
use crate::reference::is_loopback;
use crate::registries::Endpoint;
use crate::{Error, Reference, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The longest silence. A layer that keeps arriving may take any time.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// Of an answer that holds a token or an error.
const MOST_NOTE_BYTES: u64 = 1 << 20;

pub struct Session {
    client: Client,
    pub endpoint: Endpoint,
    /// By repository.
    passes: Mutex<HashMap<String, Pass>>,
}

/// What a registry has asked to be shown.
#[derive(Clone)]
enum Pass {
    Password,
    Token(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unanswered(#[from] reqwest::Error),
    #[error("the registry answers {status}{said}")]
    Answered { status: StatusCode, said: String },
    #[error("Not authorized: {0}")]
    Unauthorized(String),
}

impl Refusal {
    /// Whether to ask again. A wrong address or certificate should be reported at once.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Unanswered(error) => !error.is_connect() && !error.is_builder(),
            Self::Answered { status, .. } => matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
            Self::Unauthorized(_) => false,
        }
    }
}

impl Session {
    /// Blocks while it reads root certificates.
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        // The HTTP client takes the process's default provider. An error means that there is one already.
        let _ = coracle_pki::tls::provider().as_ref().clone().install_default();
        let (settings, action) = (&endpoint.settings, format!("set up a client for {}", endpoint.host));
        let client = Client::builder()
            .user_agent(concat!("coracle/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .tls_danger_accept_invalid_certs(settings.insecure_skip_verify)
            .tls_certs_merge(settings.ca.as_deref().map(read_authorities).transpose()?.unwrap_or_default());
        let client = match &settings.proxy {
            Some(proxy) => client.proxy(Proxy::all(proxy).doing(&action)?),
            None if is_loopback(&endpoint.host) => client.no_proxy(),
            None => client,
        };
        Ok(Self { client: client.build().doing(&action)?, endpoint, passes: Mutex::default() })
    }

    /// Gets a `path` below the repository of `name`. It logs in when it is asked to, as it is when a token has expired.
    pub async fn get(&self, name: &Reference, path: &str, headers: HeaderMap) -> Result<Response, Refusal> {
        let Endpoint { host, prefix, is_plain, is_mirror, .. } = &self.endpoint;
        let host = if host == "docker.io" { "registry-1.docker.io" } else { host };
        let (scheme, repository) = (if *is_plain { "http" } else { "https" }, format!("{prefix}{}", name.repository()));
        let origin = if *is_mirror { format!("?ns={}", name.registry()) } else { String::new() };
        let url = format!("{scheme}://{host}/v2/{repository}/{path}{origin}");
        let request = |pass| self.showing(pass, self.client.get(&url).headers(headers.clone()));

        let known = self.passes.lock().get(&repository).cloned();
        let first = request(known).build()?;
        let (asked, mut response) = (first.url().origin(), self.client.execute(first).await?);
        // A host to which the registry has only redirected must not say where the password goes.
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == asked {
            let pass = self.log_in(response.headers(), &repository).await?;
            self.passes.lock().insert(repository, pass.clone());
            response = request(Some(pass)).send().await?;
        }
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED => Err(Refusal::Unauthorized(complaint(response).await.to_string())),
            _ => Err(complaint(response).await),
        }
    }

    fn showing(&self, pass: Option<Pass>, request: RequestBuilder) -> RequestBuilder {
        match (pass, &self.endpoint.credential) {
            (Some(Pass::Token(token)), _) => request.bearer_auth(token),
            (Some(Pass::Password), Credential::Basic { username, password }) => {
                request.basic_auth(username, Some(password))
            }
            _ => request,
        }
    }

    async fn log_in(&self, challenges: &HeaderMap, repository: &str) -> Result<Pass, Refusal> {
        #[derive(Default, Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let Some((realm, service)) = token_service(challenges) else { return Ok(Pass::Password) };
        let query = [("scope", Some(format!("repository:{repository}:pull"))), ("service", service)];
        let response = self.showing(Some(Pass::Password), self.client.get(realm).query(&query)).send().await?;
        let no_token = |cause| Refusal::Unauthorized(format!("no token was given: {cause}"));
        if !response.status().is_success() {
            return Err(no_token(complaint(response).await.to_string()));
        }
        let grant: Grant = serde_json::from_slice(&read_past(response, MOST_NOTE_BYTES).await?).unwrap_or_default();
        let token = [grant.token, grant.access_token].into_iter().flatten().find(|token| !token.is_empty());
        token.map(Pass::Token).ok_or_else(|| no_token("the answer holds none".into()))
    }
}

/// The address at which tokens are given, and the registry's name there.
fn token_service(headers: &HeaderMap) -> Option<(String, Option<String>)> {
    let headers = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|header| header.to_str().ok());
    let mut challenges = headers.flat_map(|header| ChallengeParser::new(header).map_while(Result::ok));
    let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
    let parameter = |wanted| {
        let (_, value) = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
        Some(value.to_unescaped())
    };
    Some((parameter("realm")?, parameter("service")))
}

/// The body, or a beginning of it that is longer than `most`.
pub async fn read_past(mut response: Response, most: u64) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() as u64 <= most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The messages of a registry's list of errors, or else whatever it or a proxy has said.
async fn complaint(response: Response) -> Refusal {
    #[derive(Deserialize)]
    struct Errors {
        errors: Vec<Message>,
    }
    #[derive(Deserialize)]
    struct Message {
        message: String,
    }
    let (status, body) = (response.status(), read_past(response, MOST_NOTE_BYTES).await.unwrap_or_default());
    let messages = match serde_json::from_slice(&body) {
        Ok(Errors { errors }) => errors.into_iter().map(|error| error.message).collect(),
        Err(_) => vec![String::from_utf8_lossy(&body).trim().to_owned()],
    };
    let said = messages.iter().filter(|text| !text.is_empty()).flat_map(|text| [": ", text]).collect();
    Refusal::Answered { status, said }
}

fn read_authorities(file: &Path) -> Result<Vec<Certificate>> {
    let action = format!("read the authorities in {}", file.display());
    let found = Certificate::from_pem_bundle(&std::fs::read(file).doing(&action)?).doing(&action)?;
    if found.is_empty() {
        Err(Error::Failed { action, cause: "it has no certificate in PEM form".into() })
    } else {
        Ok(found)
    }
}
