//! `cargo xtask`: benchmarks and checks that are too slow or too demanding for `cargo test`.

mod connection;
mod endpoints;
mod hot;
mod interop;
mod load;
mod server;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Measure how probes and other users fare while one user floods the server with lists
    Load(load::Options),
    /// Measure one change of endpoints among few and many Services, beside kube-proxy
    Endpoints(endpoints::Options),
    /// List anew the functions that a release build places side by side
    Hot(hot::Options),
    /// Run the suites of tests that need outside programs or take long
    Interop(interop::Options),
}

fn main() -> ExitCode {
    let passes = |outcome: anyhow::Result<()>| outcome.inspect_err(|error| eprintln!("error: {error:#}")).is_ok();
    let has_passed = match Task::parse() {
        Task::Load(options) => coracle_testkit::isolated_program(|| passes(load::run(&options))),
        Task::Endpoints(options) => coracle_testkit::isolated_program(|| passes(endpoints::run(&options))),
        Task::Hot(options) => passes(hot::run(&options)),
        // Each test makes a private machine of its own.
        Task::Interop(options) => passes(interop::run(&options)),
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
