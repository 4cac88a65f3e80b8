//! The commands and their flags.

use std::{num::NonZeroU32, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use coracle_images::Reference;
use coracle_logs::{Format, Levels};
use coracle_server::AccessFiles;

use crate::{
    address::parse_certificate_name,
    backup::{BackupOptions, RestoreOptions},
    doctor::Doctor,
    etcd_flags::EtcdFlags,
    join::Join,
    node_flags::NodeFlags,
    token::TokenCommand,
};

/// Kubernetes 1.34 in one program.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Cli {
    /// The folder of the cluster's state [default: /var/lib/coracle for root, else $XDG_DATA_HOME/coracle]
    #[arg(long, global = true, env = "CORACLE_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a cluster in the foreground. Stopping it leaves its pods running
    Up(Box<Up>),
    /// Run this machine as a node of another's cluster, in the foreground
    Join(Box<Join>),
    /// Manage the tokens with which machines join
    #[command(subcommand)]
    Token(TokenCommand),
    /// Check whether this host can run a node
    Doctor(Box<Doctor>),
    /// Show what is running
    Status,
    /// Say why something is not running or not gone, and what would fix it
    Why(Why),
    /// Stop the cluster and its pods, and keep its state
    Down,
    /// Stop them, and remove all that Coracle has made on this machine
    Reset {
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Write the cluster's objects and keys to a file. The cluster may be running
    Backup(BackupOptions),
    /// Bring a backup back, into the data folder or into etcd
    Restore(RestoreOptions),
    /// Manage the images on this node
    #[command(subcommand)]
    Image(Image),
    /// Manage the encryption of Secrets
    #[command(subcommand)]
    Secrets(Secrets),
    /// What the containers of `up --example` run
    #[command(hide = true)]
    ExampleServer,
    /// Print these commands as JSON
    #[command(hide = true)]
    DescribeCommands,
}

#[derive(Debug, Args)]
pub struct Up {
    /// The port of the Kubernetes API
    #[arg(long, env = "CORACLE_PORT", default_value_t = 6443)]
    pub port: u16,
    /// Further DNS names and addresses for the API's certificate
    #[arg(long, env = "CORACLE_TLS_SAN", value_delimiter = ',', value_name = "NAMES")]
    #[arg(value_parser = parse_certificate_name)]
    pub tls_san: Vec<String>,
    /// Parts to leave out. Without the node, root is not needed
    #[arg(long, env = "CORACLE_WITHOUT", value_delimiter = ',', value_name = "PARTS")]
    pub without: Vec<Part>,
    /// Apply a file of manifests, or a folder of such files, at the start
    #[arg(long, env = "CORACLE_APPLY", value_name = "PATH")]
    pub apply: Vec<PathBuf>,
    /// Add nodes that run nothing: their number, or a group such as '{count: 3, labels: {zone: a}, capacity: {cpu: 8}}'.
    /// Without root they are the only nodes
    #[arg(long, env = "CORACLE_SIMULATE", value_name = "N")]
    pub simulate: Vec<coracle_node::SimulatedGroup>,
    /// A KubeSchedulerConfiguration: profiles, weights and the scoring strategy
    #[arg(long, env = "CORACLE_SCHEDULER_CONFIG", value_name = "FILE")]
    pub scheduler_config: Option<PathBuf>,
    /// Deploy a small web server and print its address
    #[arg(long, env = "CORACLE_EXAMPLE", conflicts_with = "cri")]
    pub example: bool,
    #[command(flatten)]
    pub log: LogFlags,
    /// How many requests run at once. A long list counts as several
    #[arg(long, env = "CORACLE_MAX_REQUESTS_INFLIGHT", value_name = "SEATS", value_parser = value_parser!(u32).range(1..=1_000_000))]
    #[arg(default_value_t = coracle_server::DEFAULT_SEATS)]
    pub max_requests_inflight: u32,
    /// Keep an audit log of the requests that this audit.k8s.io/v1 Policy selects
    #[arg(long, env = "CORACLE_AUDIT_POLICY_FILE", value_name = "FILE")]
    pub audit_policy_file: Option<PathBuf>,
    /// The audit log, or - for standard output [default: audit.log in the data folder]
    #[arg(long, env = "CORACLE_AUDIT_LOG_PATH", value_name = "FILE")]
    pub audit_log_path: Option<PathBuf>,
    /// The size at which the audit log is set aside and a new one begun
    #[arg(long, env = "CORACLE_AUDIT_LOG_MAXSIZE", default_value = "100", value_name = "MIB")]
    pub audit_log_maxsize: NonZeroU32,
    /// How many of the audit logs that were set aside are kept
    #[arg(long, env = "CORACLE_AUDIT_LOG_MAXBACKUP", default_value = "10", value_name = "COUNT")]
    pub audit_log_maxbackup: NonZeroU32,
    /// An AuthenticationConfiguration: OIDC providers, and where anonymous requests are admitted
    #[arg(long, env = "CORACLE_AUTHENTICATION_CONFIG", value_name = "FILE")]
    pub authentication_config: Option<PathBuf>,
    /// A kubeconfig of a server that is asked about tokens which nothing else accepts
    #[arg(long, env = "CORACLE_AUTHENTICATION_TOKEN_WEBHOOK_CONFIG_FILE", value_name = "FILE")]
    pub authentication_token_webhook_config_file: Option<PathBuf>,
    /// An AuthorizationConfiguration: the order of Node, RBAC and webhooks
    #[arg(long, env = "CORACLE_AUTHORIZATION_CONFIG", value_name = "FILE")]
    pub authorization_config: Option<PathBuf>,
    /// A kubeconfig of a server that is asked about requests which Node and RBAC do not allow
    #[arg(long, env = "CORACLE_AUTHORIZATION_WEBHOOK_CONFIG_FILE", value_name = "FILE")]
    #[arg(conflicts_with = "authorization_config")]
    pub authorization_webhook_config_file: Option<PathBuf>,
    /// A YAML file of these flags, such as `port: 7443`. Flags and variables take precedence
    #[arg(long, env = "CORACLE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub node: NodeFlags,
    #[command(flatten)]
    pub store: EtcdFlags,
}

#[derive(Debug, Args)]
pub struct LogFlags {
    /// The least severe messages to log (error, warn, info or debug), also by module: warn,server::flow=debug
    #[arg(long, env = "CORACLE_LOG_LEVEL", default_value = "info", value_name = "LEVELS")]
    log_level: Levels,
    /// The form of the log: text or json
    #[arg(long, env = "CORACLE_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
}

impl LogFlags {
    pub fn start(&self) {
        coracle_logs::start(self.log_format, self.log_level.clone());
    }
}

#[derive(Debug, Args)]
pub struct Why {
    /// The object, such as deployment/web
    #[arg(value_name = "KIND/NAME")]
    pub object: String,
    /// Its namespace [default: that of the kubeconfig, else default]
    #[arg(long, short)]
    pub namespace: Option<String>,
    /// Ask the cluster that this file names, which need not be Coracle
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Part {
    Node,
    Scheduler,
    Controllers,
    ServiceProxy,
    Dns,
    #[value(alias = "policy")]
    NetworkPolicy,
    LoadBalancer,
    Ingress,
}

impl Part {
    pub fn is_of_network(self) -> bool {
        !matches!(self, Self::Node | Self::Scheduler | Self::Controllers)
    }
}

impl Up {
    pub fn access_files(&self) -> AccessFiles {
        AccessFiles {
            authentication: self.authentication_config.clone(),
            token_webhook: self.authentication_token_webhook_config_file.clone(),
            authorization: self.authorization_config.clone(),
            authorization_webhook: self.authorization_webhook_config_file.clone(),
        }
    }

    pub fn runs(&self, part: Part) -> bool {
        !self.without.contains(&part)
    }
}

#[derive(Debug, Subcommand)]
pub enum Secrets {
    /// Encrypt every Secret with a new key. `coracle up` must not be running; pods may be
    RotateKey,
}

#[derive(Debug, Subcommand)]
pub enum Image {
    /// Import an OCI or Docker archive, such as `docker save` writes
    Import {
        /// The archive, or - for standard input
        file: PathBuf,
        /// The name to give its image, in place of the one that it has
        #[arg(long)]
        name: Option<Reference>,
    },
    /// Pull images from their registries, as a pod would
    Pull {
        #[arg(required = true)]
        names: Vec<Reference>,
        /// Log in as this user, with the password on standard input. Only pods with that login can use the images
        #[arg(long, short)]
        username: Option<String>,
    },
    /// Remove the pulled images that no pod uses. Imported ones stay
    Prune,
    /// List the images
    List,
    /// Remove images. Running containers are not affected
    Remove {
        #[arg(required = true)]
        names: Vec<Reference>,
    },
}
