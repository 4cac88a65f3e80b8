//! `coracle token`.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use coracle_api::{Duration, Time, discovery::EndpointSlice};
use coracle_client::Client;
use coracle_membership::{pin_of, token};
use coracle_pki::Kubeconfig;
use coracle_rules::membership::servers;

use crate::data_dir::DataDir;

const NANOSECONDS: i64 = 1_000_000_000;

#[derive(Debug, Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print the command with which a machine joins
    Create {
        /// How long machines can join with it, such as 30m. 0 means for ever
        #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = parse_seconds)]
        ttl: i64,
        /// What it is for
        #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
        description: String,
    },
    /// List the tokens, without their secrets
    List,
    /// Delete tokens. Machines that have joined with them stay
    Delete {
        #[arg(required = true, value_name = "ID")]
        tokens: Vec<String>,
    },
}

fn parse_seconds(text: &str) -> Result<i64> {
    let nanoseconds = text.parse::<Duration>().ok().context("it must be a duration such as 30m or 24h")?.0;
    ensure!(nanoseconds == 0 || nanoseconds >= NANOSECONDS, "it must be at least a second, or 0");
    Ok(nanoseconds / NANOSECONDS)
}

pub async fn run(data_dir: &DataDir, command: TokenCommand) -> Result<()> {
    let kubeconfig =
        Kubeconfig::read(&data_dir.kubeconfig()).context("run this on a server, as the user who started it")?;
    let client = Client::https(&kubeconfig)?;
    match command {
        TokenCommand::Create { ttl, description } => {
            let slice: EndpointSlice = client.api("default").get("kubernetes").await?;
            let server = servers(&slice).pop().context("the server has no address at which other machines reach it")?;
            let pin = pin_of(&kubeconfig.authority_pem).context("the kubeconfig's authority is damaged")?;
            let expiry = (ttl > 0).then(|| Time::now().plus_seconds(ttl));
            let token = token::create(&client, pin, expiry, &description).await?;
            // A shell would take the brackets of an IPv6 address for a pattern.
            let quote = if server.is_ipv6() { "'" } else { "" };
            println!("coracle join {quote}https://{server}{quote} --token {token}");
        }
        TokenCommand::List => {
            println!("{:8}{:22}DESCRIPTION", "ID", "EXPIRES");
            for token in token::list(&client).await? {
                let expiry = token.expiry.map_or("never".into(), |time| time.to_string());
                let (id, description) = (token.id.escape_debug().to_string(), token.description.escape_debug());
                println!("{id:8}{expiry:22}{description}");
            }
        }
        TokenCommand::Delete { tokens } => {
            for id in tokens.iter().map(|token| token::id_of(token)) {
                token::delete(&client, id).await.with_context(|| format!("cannot delete the token {id:?}"))?;
                println!("Deleted {id}.");
            }
        }
    }
    Ok(())
}
