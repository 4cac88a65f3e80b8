//! Coracle's nftables table, and what it is known to hold.

mod base;
mod flows;
mod services;

use std::io;

use self::services::Services;
use crate::config::Config;
use crate::forwarding::{self, Transit};
use crate::frontend::{Backends, Frontend};
use crate::netlink::Socket;
use crate::nftables::{self, Batch};

/// After an error it does not know what the kernel holds, and only [`Table::replace`] will do.
pub struct Table {
    config: Config,
    /// Kept open, because closing one waits for the kernel to free what it deleted.
    socket: Socket,
    transit: Option<Transit>,
    services: Services,
}

impl Table {
    /// Makes it safe for pods to send. A table from an earlier run is left to serve them, since
    /// the Services to replace it with are not known yet.
    pub fn open(config: &Config) -> io::Result<Self> {
        let socket = Socket::netfilter()?;
        let mut table = Self { config: config.clone(), socket, transit: None, services: Services::default() };
        if table.exists()? {
            table.follow_forwarding()?;
        } else {
            table.replace(Vec::new())?;
        }
        Ok(table)
    }

    pub fn exists(&self) -> io::Result<bool> {
        nftables::table_exists(&self.socket)
    }

    /// Writes the whole table in one transaction. Open connections keep their translation.
    pub fn replace(&mut self, frontends: Vec<(Frontend, Backends)>) -> io::Result<()> {
        let transit = forwarding::transit()?;
        let mut batch = Batch::default();
        if self.exists()? {
            batch.delete_table();
        }
        batch.add_table();
        self.services = Services::declare(&mut batch);
        base::declare(&mut batch, &self.config, &transit);
        for (frontend, backends) in frontends {
            self.services.set(&mut batch, frontend, backends);
        }
        batch.commit(&self.socket)?;
        self.transit = Some(transit);
        forwarding::enable()?;
        flows::clear_stale(&self.socket, &self.config, &self.services, &[])
    }

    /// Changes some frontends, with a transaction whose size does not depend on the others.
    pub fn update(&mut self, frontends: Vec<(Frontend, Backends)>) -> io::Result<()> {
        let mut batch = Batch::default();
        let mut stranding = Vec::new();
        for (frontend, backends) in frontends {
            if flows::would_strand(frontend, self.services.get(frontend), &backends) {
                stranding.push(frontend);
            }
            self.services.set(&mut batch, frontend, backends);
        }
        batch.commit(&self.socket)?;
        if stranding.is_empty() {
            return Ok(());
        }
        flows::clear_stale(&self.socket, &self.config, &self.services, &stranding)
    }

    /// Catches up with the host's forwarding settings, which other programs change.
    pub fn follow_forwarding(&mut self) -> io::Result<()> {
        let transit = forwarding::transit()?;
        if self.transit.as_ref() != Some(&transit) {
            let mut batch = Batch::default();
            base::replace_transit(&mut batch, &transit);
            batch.commit(&self.socket)?;
            self.transit = Some(transit);
        }
        forwarding::enable()
    }
}

pub fn delete() -> io::Result<()> {
    let mut batch = Batch::default();
    batch.delete_table();
    batch.commit(&Socket::netfilter()?)
}
