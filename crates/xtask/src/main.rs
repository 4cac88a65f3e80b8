//! `cargo xtask`: benchmarks and checks that are too slow or too demanding for `cargo test`.

mod connection;
mod load;
mod server;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Measure how probes and other users fare while one user floods the server with lists
    Load(load::Options),
}

fn main() -> ExitCode {
    let task = Task::parse();
    let run = || {
        let outcome = match task {
            Task::Load(options) => load::run(&options),
        };
        outcome.inspect_err(|error| eprintln!("error: {error:#}")).is_ok()
    };
    if coracle_testkit::isolated_program(run) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
