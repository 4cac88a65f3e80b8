//! The flags that say where etcd is.

use std::path::PathBuf;

use clap::Args;
use coracle_server::EtcdConfig;

#[derive(Debug, Args)]
#[command(next_help_heading = "etcd")]
pub struct EtcdFlags {
    /// The members of the etcd that holds the cluster's state, which several servers can share
    #[arg(long, env = "CORACLE_ETCD", value_delimiter = ',', value_name = "URLS")]
    etcd: Vec<String>,
    /// The authority of etcd's certificates [default: those that the host trusts]
    #[arg(long, env = "CORACLE_ETCD_CAFILE", value_name = "FILE")]
    etcd_cafile: Option<PathBuf>,
    /// The certificate to show to etcd
    #[arg(long, env = "CORACLE_ETCD_CERTFILE", value_name = "FILE")]
    etcd_certfile: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "CORACLE_ETCD_KEYFILE", value_name = "FILE")]
    etcd_keyfile: Option<PathBuf>,
    /// Encrypt the cluster's keys in etcd with this one, the same on every server: 32 random bytes in Base64
    #[arg(long, env = "CORACLE_ETCD_ENCRYPTION_KEY", value_name = "FILE")]
    etcd_encryption_key: Option<PathBuf>,
    /// What the names of the cluster's entries in etcd begin with [default: /coracle]
    #[arg(long, env = "CORACLE_ETCD_PREFIX", value_name = "PREFIX")]
    etcd_prefix: Option<String>,
}

impl EtcdFlags {
    /// clap cannot check these rules, since a config file may give what the command line lacks.
    pub fn config(&self) -> anyhow::Result<Option<EtcdConfig>> {
        let files = [&self.etcd_cafile, &self.etcd_certfile, &self.etcd_keyfile, &self.etcd_encryption_key];
        if self.etcd.is_empty() {
            let has_others = self.etcd_prefix.is_some() || files.iter().any(|file| file.is_some());
            anyhow::ensure!(!has_others, "the --etcd-* flags need --etcd, which says where etcd is");
            return Ok(None);
        }
        let is_paired = self.etcd_certfile.is_some() == self.etcd_keyfile.is_some();
        anyhow::ensure!(is_paired, "--etcd-certfile and --etcd-keyfile must be given together");
        Ok(Some(EtcdConfig {
            urls: self.etcd.iter().map(|url| url.trim().into()).collect(),
            prefix: self.etcd_prefix.clone().unwrap_or_else(|| "/coracle".into()),
            authority: self.etcd_cafile.clone(),
            credential: self.etcd_certfile.clone().zip(self.etcd_keyfile.clone()),
            encryption_key: self.etcd_encryption_key.clone(),
        }))
    }
}
