//! Reads the forward chains of other programs.

use std::io;

use super::rule::{IMMEDIATE_DATA, NFTA_DATA_VERDICT, NFTA_EXPR_DATA, NFTA_EXPR_NAME, NFTA_VERDICT_CODE};
use super::*;
use crate::netlink::Message;

const NFTA_CHAIN_POLICY: u16 = 5;
/// The name of an iptables target.
const NFTA_TARGET_NAME: u16 = 1;

pub struct ForwardChain {
    /// None for an `inet` table, which sees both.
    pub family: Option<Family>,
    pub table: String,
    pub name: String,
    /// Whether what no rule accepts is dropped or rejected.
    pub is_closed: bool,
    /// Whether a rule of its table holds the text that was looked for.
    pub has_mention: bool,
}

pub fn forward_chains(socket: &Socket, wanted: &str) -> io::Result<Vec<ForwardChain>> {
    let (mut request, mut chains) = (Writer::default(), Vec::new());
    request.request(message_type(libc::NFT_MSG_GETCHAIN), libc::NLM_F_DUMP, |body| body.raw(&netfilter_header(0, 0)));
    socket.query(&request, |reply| chains.extend(parse_forward_chain(reply)))?;
    chains.iter_mut().try_for_each(|chain| read_rules(socket, chain, wanted))?;
    Ok(chains)
}

/// Whether a notification is about such a chain being made, or getting another policy.
pub fn concerns_forward_chain(message: &Message) -> bool {
    message.kind == message_type(libc::NFT_MSG_NEWCHAIN) && parse_forward_chain(message.body).is_some()
}

fn parse_forward_chain(body: &[u8]) -> Option<ForwardChain> {
    let (number, chain) = parse(body)?;
    let (family, table) = (Family::from_number(number), chain.string(NFTA_TABLE_NAME)?);
    let is_forward = chain.nested(NFTA_CHAIN_HOOK)?.be32(NFTA_HOOK_HOOKNUM)? == libc::NF_INET_FORWARD as u32;
    let is_ip = family.is_some() || number == libc::NFPROTO_INET as u8;
    (is_forward && is_ip && !table.starts_with(TABLE_PREFIX)).then_some(ForwardChain {
        family,
        table,
        name: chain.string(NFTA_CHAIN_NAME)?,
        is_closed: chain.be32(NFTA_CHAIN_POLICY)? == libc::NF_DROP as u32,
        has_mention: false,
    })
}

fn read_rules(socket: &Socket, chain: &mut ForwardChain, wanted: &str) -> io::Result<()> {
    let header = netfilter_header(chain.family.map_or(libc::NFPROTO_INET as u8, Family::number), 0);
    let mut request = Writer::default();
    request.request(message_type(libc::NFT_MSG_GETRULE), libc::NLM_F_DUMP, |body| {
        body.raw(&header).string(NFTA_TABLE_NAME, &chain.table)
    });
    socket.query(&request, |reply| {
        let Some((_, rule)) = parse(reply) else { return };
        let Some(expressions) = rule.nested(NFTA_RULE_EXPRESSIONS) else { return };
        chain.has_mention |= expressions.0.windows(wanted.len()).any(|bytes| bytes == wanted.as_bytes());
        chain.is_closed |= rule.string(NFTA_RULE_CHAIN).as_ref() == Some(&chain.name) && stops_everything(expressions);
    })
}

/// Whether a rule drops or rejects, and has no condition.
fn stops_everything(expressions: Attributes) -> bool {
    let named = expressions.all().filter_map(|(_, it)| Some((Attributes(it).string(NFTA_EXPR_NAME)?, Attributes(it))));
    let Some((name, first)) = named.into_iter().find(|(name, _)| !["counter", "log"].contains(&name.as_str())) else {
        return false;
    };
    let data = first.nested(NFTA_EXPR_DATA);
    let verdict = || data?.nested(IMMEDIATE_DATA)?.nested(NFTA_DATA_VERDICT)?.be32(NFTA_VERDICT_CODE);
    match name.as_str() {
        "reject" => true,
        "target" => data.and_then(|data| data.string(NFTA_TARGET_NAME)).as_deref() == Some("REJECT"),
        "immediate" => verdict() == Some(libc::NF_DROP as u32),
        _ => false,
    }
}
