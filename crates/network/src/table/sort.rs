//! The four sorts of frontend. Each has a chain and sets of its own, since their keys and their clients differ.

use crate::frontend::{Clients, Frontend, Host};
use crate::nftables::{Field, Part, Rule, Tuple};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sort {
    pub has_address: bool,
    pub clients: Clients,
}

impl Sort {
    /// In the order in which they are tried.
    pub const ALL: [Self; 4] = [
        Self { has_address: true, clients: Clients::Cluster },
        Self { has_address: true, clients: Clients::Anyone },
        Self { has_address: false, clients: Clients::Cluster },
        Self { has_address: false, clients: Clients::Anyone },
    ];

    pub fn of(frontend: Frontend) -> Self {
        Self { has_address: matches!(frontend.host, Host::Address(_)), clients: frontend.clients }
    }

    /// The name of its chain.
    pub fn name(self) -> &'static str {
        match (self.has_address, self.clients) {
            (true, Clients::Cluster) => "cluster-ip",
            (true, Clients::Anyone) => "external-ip",
            (false, Clients::Cluster) => "inner-node-port",
            (false, Clients::Anyone) => "node-port",
        }
    }

    /// The name of one of its sets or further chains.
    pub fn part(self, what: &str) -> String {
        format!("{}-{what}", self.name())
    }

    pub fn key(self) -> &'static [Field] {
        &[Field::Destination, Field::Protocol, Field::DestinationPort][usize::from(!self.has_address)..]
    }

    /// The key of a packet that has been translated.
    pub fn requested_key(self) -> &'static [Field] {
        &[Field::RequestedAddress, Field::Protocol, Field::RequestedPort][usize::from(!self.has_address)..]
    }

    pub fn key_type(self) -> &'static [Part] {
        &[Part::Address, Part::Protocol, Part::Port][usize::from(!self.has_address)..]
    }

    /// A rule for the frontends that are in one of its sets.
    pub fn those_in(self, set: &str) -> Rule {
        Rule::new().in_set(self.key(), &self.part(set))
    }
}

pub fn key(frontend: Frontend) -> Tuple {
    let start = match frontend.host {
        Host::Address(address) => Tuple::default().address(address),
        Host::Node(_) => Tuple::default(),
    };
    start.protocol(frontend.protocol.number()).port(frontend.port)
}

/// For the chains and sets that belong to one frontend. `nft` reads no colon in a name.
pub fn label(frontend: Frontend) -> String {
    let address = if let Host::Address(address) = frontend.host { format!("/{address}") } else { String::new() };
    format!("{}{address}/{}/{}", Sort::of(frontend).name(), frontend.protocol.name(), frontend.port).replace(':', ".")
}
