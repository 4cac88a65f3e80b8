//! The command line, which wires the parts together and holds no logic of its own.
//!
//! - `cli` and the `*_flags` modules declare the flags, and `config_file` reads them from a file too.
//! - A command is in the module of its name, except that `restore` is in `backup`.
//! - After its `preparation`, `up` opens the server, starts the `parts` and ends with a `welcome`.
//! - `join` runs a `node` with no server.
//! - `leadership` says which of several servers runs the controllers and the scheduler.

mod address;
mod backup;
mod cli;
mod cluster;
mod config_file;
mod data_dir;
mod describe;
mod doctor;
mod down;
mod enrolment_flags;
mod etcd_flags;
mod image;
mod ingress;
mod join;
mod kubeconfig;
mod leadership;
mod memory;
mod network_flags;
mod node;
mod node_flags;
mod parts;
mod preparation;
mod reset;
mod resource_flags;
mod scheduler;
mod secrets;
mod signals;
mod status;
mod systemd;
mod token;
mod up;
mod welcome;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use tokio::runtime;

use crate::{
    cli::{Cli, Command},
    data_dir::DataDir,
};

/// The deepest YAML that is accepted overflows the usual 2 MiB in a debug build. Only the pages that are used cost memory.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    // Pod supervisors are this program too, and must branch off before any thread starts.
    coracle_runtime::enter();
    memory::huge_pages::prepare();
    config_file::parse_arguments_over(None).and_then(run).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(Cli { data_dir, command }: Cli) -> Result<ExitCode> {
    let mut builder = match command {
        Command::Up(_) | Command::Join(_) => runtime::Builder::new_multi_thread(),
        _ => runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().thread_stack_size(STACK_BYTES).on_thread_park(memory::give_back).build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Up(options) => up::run(&DataDir::new(data_dir)?, *options).await?,
            Command::Join(options) => join::run(&DataDir::new(data_dir)?, *options).await?,
            Command::Token(command) => token::run(&DataDir::new(data_dir)?, command).await?,
            Command::Doctor(options) => return doctor::run(&DataDir::new(data_dir)?, &options),
            Command::Reset { yes } => reset::run(&DataDir::new(data_dir)?, yes).await?,
            Command::Status => return status::run(&DataDir::new(data_dir)?).await,
            Command::Why(options) => why::run(data_dir, options).await?,
            Command::Down => down::run(&DataDir::new(data_dir)?).await?,
            Command::Backup(options) => backup::make(&DataDir::new(data_dir)?, options).await?,
            Command::Restore(options) => backup::restore(&DataDir::new(data_dir)?, options).await?,
            Command::Image(command) => image::run(&DataDir::new(data_dir)?, command).await?,
            Command::Secrets(command) => secrets::run(&DataDir::new(data_dir)?, command)?,
            Command::DescribeCommands => describe::run(),
            Command::ExampleServer => coracle_admin::example::serve(signals::stopper()?.now.cancelled()).await?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // Work that blocks, such as unpacking an image, is safe to abandon and must not delay the exit.
    runtime.shutdown_background();
    outcome
}
