//! What `coracle up` reads and checks before it touches anything, so that a mistake in a flag or a file changes nothing.

use anyhow::{Result, ensure};
use coracle_admin::manifests::{self, Manifest};
use coracle_node::SimulatedNode;
use coracle_server::{AuditConfig, AuditLog, EtcdConfig};

use crate::{
    cli::{Part, Up},
    data_dir::DataDir,
    node, scheduler,
};

pub struct Preparation {
    pub machine: coracle_node::Config,
    pub simulated: Vec<SimulatedNode>,
    pub scheduling: coracle_scheduler::Config,
    pub manifests: Vec<Manifest>,
    pub etcd: Option<EtcdConfig>,
    pub audit: Option<AuditConfig>,
}

/// Takes the node out of `options` where simulated ones stand in for it.
pub fn prepare(data_dir: &DataDir, options: &mut Up) -> Result<Preparation> {
    if !options.simulate.is_empty() && options.runs(Part::Node) && coracle_node::require_root().is_err() {
        tracing::info!("without root there is no real node, only the simulated ones");
        options.without.push(Part::Node);
    }
    if options.example {
        ensure!(options.simulate.is_empty(), "--example cannot go with --simulate, whose nodes run nothing");
        ensure!(options.without.is_empty(), "--example needs every part, so it cannot go with --without");
    }
    let manifests: Vec<_> = options.apply.iter().map(|path| manifests::read(path)).collect::<Result<_>>()?;
    let (mut machine, etcd) = (node::config(data_dir, &options.node, &options.without)?, options.store.config()?);
    machine.settings.enrolment.is_given_ranges = options.runs(Part::Controllers) || etcd.is_some();
    let is_member = data_dir.has_joined();
    ensure!(!is_member, "this machine has joined a cluster; run `coracle join`, or leave it with `coracle reset`");
    let preparation = Preparation {
        simulated: SimulatedNode::all(&options.simulate, &machine)?,
        scheduling: scheduler::config(options)?,
        audit: audit(options, data_dir)?,
        manifests: manifests.into_iter().flatten().collect(),
        machine,
        etcd,
    };
    if options.runs(Part::Node) {
        coracle_node::require_root()?;
    }
    Ok(preparation)
}

fn audit(options: &Up, data_dir: &DataDir) -> Result<Option<AuditConfig>> {
    let Some(policy_file) = options.audit_policy_file.clone() else {
        ensure!(options.audit_log_path.is_none(), "--audit-log-path needs --audit-policy-file, which says what to log");
        return Ok(None);
    };
    let log = AuditLog {
        path: options.audit_log_path.clone().unwrap_or_else(|| data_dir.path().join("audit.log")),
        max_bytes: u64::from(options.audit_log_maxsize.get()) << 20,
        max_backups: options.audit_log_maxbackup,
    };
    Ok(Some(AuditConfig { policy_file, log }))
}
