//! Transactions on Coracle's nftables tables. The numbers are those of `linux/netfilter/nf_tables.h`.

pub mod connection;
pub mod foreign;
mod guard;
mod rule;
mod set;

use std::io;

pub use self::guard::Guard;
pub use self::rule::{Field, Rule, Verdict};
pub use self::set::{Element, Part, SetKind, Tuple};
use crate::family::Family;
use crate::netlink::{Attributes, Socket, Writer, netfilter_header, netfilter_message};

/// Starts the name of every table of ours.
pub const TABLE_PREFIX: &str = "coracle";

/// Every kind of message names its table in its first attribute.
const NFTA_TABLE_NAME: u16 = 1;
const NFTA_CHAIN_NAME: u16 = 3;
const NFTA_CHAIN_HOOK: u16 = 4;
const NFTA_CHAIN_TYPE: u16 = 7;
const NFTA_HOOK_HOOKNUM: u16 = 1;
const NFTA_HOOK_PRIORITY: u16 = 2;
const NFTA_RULE_CHAIN: u16 = 2;
const NFTA_RULE_EXPRESSIONS: u16 = 4;
const NFTA_LIST_ELEM: u16 = 1;
const NFTA_DATA_VALUE: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TableId {
    pub family: Family,
    pub name: &'static str,
}

/// Where in a packet's path a base chain runs.
#[derive(Clone, Copy)]
pub struct Hook {
    kind: &'static str,
    number: i32,
    priority: i32,
}

impl Hook {
    /// Before connection tracking.
    pub const RAW_PREROUTING: Self = Self::new("filter", libc::NF_INET_PRE_ROUTING, libc::NF_IP_PRI_RAW);
    pub const FILTER_INPUT: Self = Self::new("filter", libc::NF_INET_LOCAL_IN, libc::NF_IP_PRI_FILTER);
    pub const FILTER_FORWARD: Self = Self::new("filter", libc::NF_INET_FORWARD, libc::NF_IP_PRI_FILTER);
    pub const FILTER_OUTPUT: Self = Self::new("filter", libc::NF_INET_LOCAL_OUT, libc::NF_IP_PRI_FILTER);
    pub const NAT_PREROUTING: Self = Self::new("nat", libc::NF_INET_PRE_ROUTING, libc::NF_IP_PRI_NAT_DST);
    pub const NAT_OUTPUT: Self = Self::new("nat", libc::NF_INET_LOCAL_OUT, libc::NF_IP_PRI_NAT_DST);
    pub const NAT_POSTROUTING: Self = Self::new("nat", libc::NF_INET_POST_ROUTING, libc::NF_IP_PRI_NAT_SRC);

    const fn new(kind: &'static str, number: i32, priority: i32) -> Self {
        Self { kind, number, priority }
    }
}

/// Changes that take effect together or not at all.
pub struct Batch {
    table: TableId,
    requests: Writer,
}

impl Batch {
    pub fn new(table: TableId) -> Self {
        Self { table, requests: Writer::default() }
    }

    pub fn add_table(&mut self) {
        self.request(libc::NFT_MSG_NEWTABLE, libc::NLM_F_CREATE, |body| body);
    }

    /// Removes the table and all that is in it, whether or not it exists.
    pub fn delete_table(&mut self) {
        self.add_table();
        self.request(libc::NFT_MSG_DELTABLE, 0, |body| body);
    }

    pub fn add_base_chain(&mut self, name: &str, hook: Hook, rules: impl IntoIterator<Item = Rule>) {
        self.request(libc::NFT_MSG_NEWCHAIN, libc::NLM_F_CREATE, |body| {
            body.string(NFTA_CHAIN_NAME, name).string(NFTA_CHAIN_TYPE, hook.kind);
            body.nested(NFTA_CHAIN_HOOK, |place| {
                place.be32(NFTA_HOOK_HOOKNUM, hook.number as u32).be32(NFTA_HOOK_PRIORITY, hook.priority as u32)
            })
        });
        self.append_rules(name, rules);
    }

    pub fn add_chain(&mut self, name: &str, rules: impl IntoIterator<Item = Rule>) {
        self.request(libc::NFT_MSG_NEWCHAIN, libc::NLM_F_CREATE, |body| body.string(NFTA_CHAIN_NAME, name));
        self.append_rules(name, rules);
    }

    pub fn replace_rules(&mut self, chain: &str, rules: impl IntoIterator<Item = Rule>) {
        self.request(libc::NFT_MSG_DELRULE, 0, |body| body.string(NFTA_RULE_CHAIN, chain));
        self.append_rules(chain, rules);
    }

    /// Removes a chain with its rules. Nothing may lead to it.
    pub fn delete_chain(&mut self, name: &str) {
        self.request(libc::NFT_MSG_DELCHAIN, 0, |body| body.string(NFTA_CHAIN_NAME, name));
    }

    pub fn commit(self, socket: &Socket) -> io::Result<()> {
        if self.requests.as_bytes().is_empty() {
            return Ok(());
        }
        let header = netfilter_header(self.table.family.number(), libc::NFNL_SUBSYS_NFTABLES as u16);
        let mut transaction = Writer::default();
        transaction.request(libc::NFNL_MSG_BATCH_BEGIN as u16, 0, |body| body.raw(&header));
        transaction.raw(self.requests.as_bytes());
        socket.execute(transaction.request(libc::NFNL_MSG_BATCH_END as u16, 0, |body| body.raw(&header)))
    }

    pub fn append_rules(&mut self, chain: &str, rules: impl IntoIterator<Item = Rule>) {
        for rule in rules {
            let rule = rule.compile(self.table.family);
            self.request(libc::NFT_MSG_NEWRULE, libc::NLM_F_CREATE | libc::NLM_F_APPEND, |body| {
                body.string(NFTA_RULE_CHAIN, chain).nested(NFTA_RULE_EXPRESSIONS, |list| list.raw(rule.as_bytes()))
            });
        }
    }

    fn request(&mut self, message: i32, flags: i32, body: impl FnOnce(&mut Writer) -> &mut Writer) {
        let TableId { family, name } = self.table;
        self.requests.request(message_type(message), flags, |request| {
            body(request.raw(&netfilter_header(family.number(), 0)).string(NFTA_TABLE_NAME, name))
        });
    }
}

pub fn table_exists(socket: &Socket, table: TableId) -> io::Result<bool> {
    let mut question = Batch::new(table);
    question.request(libc::NFT_MSG_GETTABLE, 0, |body| body);
    match socket.execute(&question.requests) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Removes a table with all that is in it, if it exists.
pub fn delete_table(socket: &Socket, table: TableId) -> io::Result<()> {
    if !table_exists(socket, table)? {
        return Ok(());
    }
    let mut batch = Batch::new(table);
    batch.delete_table();
    batch.commit(socket)
}

/// The family and the attributes of a message from the kernel.
fn parse(body: &[u8]) -> Option<(u8, Attributes<'_>)> {
    body.split_first_chunk().map(|([family, _, _, _], attributes)| (*family, Attributes(attributes)))
}

fn message_type(message: i32) -> u16 {
    netfilter_message(libc::NFNL_SUBSYS_NFTABLES, message)
}

/// Writes a constant, as comparisons and set elements take it.
fn constant<'w>(writer: &'w mut Writer, kind: u16, bytes: &[u8]) -> &'w mut Writer {
    writer.nested(kind, |data| data.bytes(NFTA_DATA_VALUE, bytes))
}
