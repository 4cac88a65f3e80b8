//! `cargo xtask`: benchmarks and checks that are too slow or too demanding for `cargo test`.

mod bench;
mod cargo;
mod connection;
mod dist;
mod endpoints;
mod interop;
mod layout;
mod load;
mod processes;
mod scale;
mod server;
mod soak;
mod suite;
mod times;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Measure the costs of Coracle or of any other cluster, and draw them
    Bench(Box<bench::Options>),
    /// Measure how probes and other users fare while one user floods the server with lists
    Load(load::Options),
    /// Measure a cluster of 5,000 simulated nodes and 150,000 pods
    Scale(scale::Options),
    /// Measure one change of endpoints among few and many Services, beside kube-proxy
    Endpoints(endpoints::Options),
    /// List anew the functions that a release build places side by side
    Hot(layout::hot::Options),
    /// List anew the functions that a release build keeps out of a quiet cluster's memory
    Rare(layout::rare::Options),
    /// Run the suites of tests that need outside programs or take long
    Interop(interop::Options),
    /// Run the long forms of the tests of reliability
    Soak(soak::Options),
    /// Make the release archive, with man pages, shell completions and the systemd unit
    Dist(dist::Options),
}

fn main() -> ExitCode {
    let passes = |outcome: anyhow::Result<()>| outcome.inspect_err(|error| eprintln!("error: {error:#}")).is_ok();
    let has_passed = match Task::parse() {
        Task::Bench(options) => {
            let run = || passes(bench::run(&options));
            passes(bench::prepare(&options))
                && if options.needs_private_machine() { coracle_testkit::isolated_program(run) } else { run() }
        }
        Task::Load(options) => coracle_testkit::isolated_program(|| passes(load::run(&options))),
        Task::Scale(options) => coracle_testkit::isolated_program(|| passes(scale::run(&options))),
        Task::Endpoints(options) => coracle_testkit::isolated_program(|| passes(endpoints::run(&options))),
        Task::Hot(options) => passes(layout::hot::run(&options)),
        Task::Rare(options) => passes(layout::rare::run(&options)),
        // Each test makes a private machine of its own.
        Task::Interop(options) => passes(interop::run(&options)),
        Task::Soak(options) => passes(soak::run(&options)),
        Task::Dist(options) => passes(dist::run(&options)),
    };
    if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
