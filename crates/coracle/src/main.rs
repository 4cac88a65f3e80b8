//! The command line, which wires the parts together and holds no logic of its own.

mod cli;
mod config_file;
mod data_dir;
mod down;
mod image;
mod node;
mod node_flags;
mod scheduler;
mod secrets;
mod signals;
mod status;
mod up;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use tokio::runtime;

use crate::{
    cli::{Cli, Command},
    data_dir::DataDir,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Pod supervisors are this program too, and must branch off before any thread starts.
    coracle_runtime::enter();
    config_file::parse_arguments().and_then(run).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(Cli { data_dir, command }: Cli) -> Result<ExitCode> {
    let mut builder = match command {
        Command::Up(_) => runtime::Builder::new_multi_thread(),
        _ => runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Up(options) => up::run(&DataDir::new(data_dir)?, *options).await?,
            Command::Status => return status::run(&DataDir::new(data_dir)?).await,
            Command::Why(options) => why::run(data_dir, options).await?,
            Command::Down => down::run(&DataDir::new(data_dir)?).await?,
            Command::Image(command) => image::run(&DataDir::new(data_dir)?, command)?,
            Command::Secrets(command) => secrets::run(&DataDir::new(data_dir)?, command)?,
            Command::ExampleServer => {
                let stop = signals::stop_token()?;
                stop.run_until_cancelled(coracle_admin::example::serve()).await.transpose()?;
            }
        }
        Ok(ExitCode::SUCCESS)
    });
    // Work that blocks, such as unpacking an image, is safe to abandon and must not delay the exit.
    runtime.shutdown_background();
    outcome
}
