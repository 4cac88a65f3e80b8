//! The built-in signers, and what each is willing to sign.

use coracle_pki::{AlternativeNames, SigningRequest, Usage};
use coracle_rules::membership::{NODE_CLIENT_SIGNER, NODE_SERVER_SIGNER, NODE_USER_PREFIX, NODES_GROUP};

const USAGES: [(&str, Usage); 4] = [
    ("client auth", Usage::ClientAuth),
    ("digital signature", Usage::DigitalSignature),
    ("key encipherment", Usage::KeyEncipherment),
    ("server auth", Usage::ServerAuth),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signer {
    Client,
    NodeClient,
    NodeServer,
}

impl Signer {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "kubernetes.io/kube-apiserver-client" => Some(Self::Client),
            NODE_CLIENT_SIGNER => Some(Self::NodeClient),
            NODE_SERVER_SIGNER => Some(Self::NodeServer),
            _ => None,
        }
    }

    /// Gives the usages to put in the certificate, or says why there will be none.
    pub fn check(self, request: &SigningRequest, usages: &[String]) -> Result<Vec<Usage>, String> {
        self.check_names(request)?;
        let (required, foreign): (&[_], _) = match self {
            Self::Client => (&["client auth"], Usage::ServerAuth),
            Self::NodeClient => (&["client auth", "digital signature"], Usage::ServerAuth),
            Self::NodeServer => (&["server auth", "digital signature"], Usage::ClientAuth),
        };
        let allowed = |name: &String| {
            let usage = USAGES.into_iter().find(|&(known, usage)| known == name && usage != foreign);
            usage.map(|(_, usage)| usage).ok_or_else(|| format!("invalid usage for this signer: {name}"))
        };
        let granted = usages.iter().map(allowed).collect::<Result<_, _>>()?;
        match required.iter().find(|&required| !usages.iter().any(|usage| usage == required)) {
            Some(missing) => Err(format!("missing required usage for this signer: {missing}")),
            None => Ok(granted),
        }
    }

    fn check_names(
        self,
        SigningRequest { common_name, organizations, names, .. }: &SigningRequest,
    ) -> Result<(), String> {
        let AlternativeNames { hosts, emails, addresses, uris } = names;
        let fault = match self {
            Self::Client => return Ok(()),
            _ if *organizations != [NODES_GROUP] => format!("the subject's only organization must be {NODES_GROUP}"),
            _ if !common_name.starts_with(NODE_USER_PREFIX) => {
                format!("the subject's common name must begin with {NODE_USER_PREFIX}")
            }
            Self::NodeClient if *names != AlternativeNames::default() => "subjectAltNames are not allowed".into(),
            Self::NodeServer if hosts.is_empty() && addresses.is_empty() => {
                "a DNS or IP subjectAltName is required".into()
            }
            _ if !emails.is_empty() || !uris.is_empty() => "email and URI subjectAltNames are not allowed".into(),
            _ => return Ok(()),
        };
        Err(fault)
    }
}
