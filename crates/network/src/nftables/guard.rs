//! Notices when another program takes something out of our tables.

use std::io;

use super::{NFTA_TABLE_NAME, TableId, message_type, parse, table_exists};
use crate::netlink::{Message, Monitor, News, Socket};

const DELETIONS: [i32; 5] = [
    libc::NFT_MSG_DELTABLE,
    libc::NFT_MSG_DELCHAIN,
    libc::NFT_MSG_DELRULE,
    libc::NFT_MSG_DELSET,
    libc::NFT_MSG_DELSETELEM,
];

pub struct Guard {
    monitor: Monitor,
    own_port: u32,
    tables: Vec<TableId>,
    /// Kept open, because closing one waits for the kernel to free what was deleted.
    questions: Socket,
}

impl Guard {
    /// `own` is the socket through which the tables are meant to be changed.
    pub fn new(own: &Socket, tables: impl IntoIterator<Item = TableId>) -> io::Result<Self> {
        Ok(Self {
            monitor: Socket::netfilter()?.monitor(&[libc::NFNLGRP_NFTABLES as u32])?,
            own_port: own.port()?,
            tables: tables.into_iter().collect(),
            questions: Socket::netfilter()?,
        })
    }

    /// Cancelling the wait loses nothing.
    pub async fn tampered(&self) -> io::Result<()> {
        // Our own large transactions overflow the monitor too, so that alone proves nothing.
        while self.monitor.news(|message| self.is_tampering(message)).await? == News::Missed {
            for &table in &self.tables {
                if !table_exists(&self.questions, table)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn is_tampering(&self, message: &Message) -> bool {
        message.cause != self.own_port
            && DELETIONS.map(message_type).contains(&message.kind)
            && parse(message.body).is_some_and(|(family, attributes)| {
                let name = attributes.string(NFTA_TABLE_NAME);
                self.tables.iter().any(|table| table.family.number() == family && Some(table.name) == name.as_deref())
            })
    }
}
