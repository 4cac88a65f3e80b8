//! Coracle's nftables table for each family, and what it is known to hold.

mod affinity;
mod base;
mod flows;
mod services;
mod sort;
mod sources;

use std::collections::BTreeSet;
use std::io;

use ipnet::IpNet;

use self::base::Layout;
use self::services::Services;
use crate::config::{Config, Part};
use crate::family::Family;
use crate::forwarding::{self, Transit};
use crate::frontend::{Backends, Frontend};
use crate::netlink::{Socket, conntrack};
use crate::nftables::{self, Batch, Guard, TABLE_PREFIX, TableId};

pub fn id(family: Family) -> TableId {
    TableId { family, name: TABLE_PREFIX }
}

/// After an error they do not know what the kernel holds, and only [`Tables::replace`] will do.
pub struct Tables {
    /// Kept open, because closing one waits for the kernel to free what it deleted.
    socket: Socket,
    tables: Vec<Table>,
}

struct Table {
    layout: Layout,
    transit: Option<Transit>,
    /// Where what is not translated is refused.
    service_ranges: Vec<IpNet>,
    services: Services,
}

impl Tables {
    /// Makes it safe for pods to send. A table from an earlier run is left to serve them, since
    /// the Services to replace it with are not known yet.
    pub fn open(config: &Config) -> io::Result<Self> {
        let (socket, mut tables) = (Socket::netfilter()?, Vec::new());
        for family in Family::ALL {
            let Some(&stack) = config.stack(family) else {
                remove(&socket, family)?;
                continue;
            };
            let layout = Layout { stack, gateway: config.gateway(family), has_own_links: config.connects_pods() };
            let service_ranges = Vec::from_iter(config.runs(Part::ServiceProxy).then_some(stack.service_range));
            let mut table = Table { layout, transit: None, service_ranges, services: Services::new(layout.nearby()) };
            if !layout.has_own_links {
                // The rules that kept the host from being a router are about to go.
                forwarding::restore(family)?;
            }
            if nftables::table_exists(&socket, id(family))? {
                table.follow_forwarding(&socket)?;
            } else {
                table.replace(&socket, Vec::new())?;
            }
            tables.push(table);
        }
        Ok(Self { socket, tables })
    }

    pub fn guard(&self) -> io::Result<Guard> {
        Guard::new(&self.socket, self.tables.iter().map(|table| id(table.family())))
    }

    /// Writes each table whole in one transaction. Open connections keep their translation.
    pub fn replace(&mut self, frontends: Vec<(Frontend, Backends)>) -> io::Result<()> {
        self.share_out(frontends, Table::replace)
    }

    /// Changes some frontends, with a transaction whose size does not depend on the others.
    pub fn update(&mut self, frontends: Vec<(Frontend, Backends)>) -> io::Result<()> {
        self.share_out(frontends, Table::update)
    }

    /// Catches up with the host's forwarding settings, which other programs change.
    pub fn follow_forwarding(&mut self) -> io::Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.follow_forwarding(&self.socket))
    }

    pub fn set_service_ranges(&mut self, ranges: &[IpNet]) -> io::Result<()> {
        for table in &mut self.tables {
            let own = Vec::from_iter(ranges.iter().copied().filter(|&range| Family::of_range(range) == table.family()));
            if own != table.service_ranges {
                table.service_ranges = own;
                let mut batch = Batch::new(id(table.family()));
                base::replace_service_ranges(&mut batch, &table.service_ranges);
                batch.commit(&self.socket)?;
            }
        }
        Ok(())
    }

    fn share_out(&mut self, mut frontends: Vec<(Frontend, Backends)>, write: Write) -> io::Result<()> {
        self.tables.iter_mut().try_for_each(|table| {
            let own = frontends.extract_if(.., |(frontend, _)| frontend.family() == table.family()).collect();
            write(table, &self.socket, own)
        })
    }
}

type Write = fn(&mut Table, &Socket, Vec<(Frontend, Backends)>) -> io::Result<()>;

impl Table {
    fn family(&self) -> Family {
        self.layout.stack.family()
    }

    fn replace(&mut self, socket: &Socket, frontends: Vec<(Frontend, Backends)>) -> io::Result<()> {
        let (id, transit) = (id(self.family()), forwarding::transit(self.family())?);
        let mut batch = Batch::new(id);
        if nftables::table_exists(socket, id)? {
            batch.delete_table();
        }
        batch.add_table();
        self.services = Services::new(self.layout.nearby());
        self.services.declare(&mut batch);
        self.layout.declare(&mut batch, &transit, &self.service_ranges);
        for (frontend, backends) in frontends {
            self.services.set(&mut batch, frontend, backends);
        }
        batch.commit(socket)?;
        self.transit = Some(transit);
        self.follow_forwarding(socket)?;
        self.clear_stale_flows(socket, &BTreeSet::new())
    }

    fn update(&mut self, socket: &Socket, frontends: Vec<(Frontend, Backends)>) -> io::Result<()> {
        let (mut batch, mut stranding) = (Batch::new(id(self.family())), BTreeSet::new());
        for (frontend, backends) in frontends {
            if flows::would_strand(frontend, self.services.get(frontend), &backends, &self.service_ranges) {
                stranding.insert(frontend);
            }
            self.services.set(&mut batch, frontend, backends);
        }
        batch.commit(socket)?;
        if stranding.is_empty() { Ok(()) } else { self.clear_stale_flows(socket, &stranding) }
    }

    fn clear_stale_flows(&self, socket: &Socket, changed: &BTreeSet<Frontend>) -> io::Result<()> {
        conntrack::delete_udp_flows(socket, self.family(), |flow| {
            flows::is_stale(flow, &self.services, changed, &self.service_ranges)
        })
    }

    fn follow_forwarding(&mut self, socket: &Socket) -> io::Result<()> {
        if !self.layout.has_own_links {
            return Ok(());
        }
        let transit = forwarding::transit(self.family())?;
        if self.transit.as_ref() != Some(&transit) {
            let mut batch = Batch::new(id(self.family()));
            base::replace_transit(&mut batch, &transit);
            batch.commit(socket)?;
            self.transit = Some(transit);
        }
        forwarding::enable(self.family())
    }
}

/// Turns off the forwarding that was turned on for a family, and removes its table.
pub fn remove(socket: &Socket, family: Family) -> io::Result<()> {
    // In this order, or the host would be a router in between.
    forwarding::restore(family)?;
    nftables::delete_table(socket, id(family))
}
