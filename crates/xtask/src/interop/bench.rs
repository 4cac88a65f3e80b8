//! What every suite works with: outside programs, and this workspace's test programs.

use std::{
    env,
    path::{self, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

#[derive(Args)]
pub struct Bench {
    /// A folder with outside programs, which is searched before the PATH; may be repeated
    #[arg(long, alias = "upstream", env = "CORACLE_UPSTREAM", value_name = "DIR")]
    programs: Vec<PathBuf>,
    /// Run only those of a suite's tests whose name has this in it
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// A test program that is built already, to run in place of the one that the suite would build
    #[arg(long, value_name = "FILE")]
    tests: Option<PathBuf>,
}

impl Bench {
    fn search_path(&self) -> Result<Vec<PathBuf>> {
        let mut folders: Vec<_> = self.programs.iter().map(path::absolute).collect::<Result<_, _>>()?;
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        Ok(folders)
    }

    /// Where an outside program is.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let found = self.search_path()?.into_iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        found.with_context(|| format!("cannot find {name}; put it on the PATH or name its folder with --programs"))
    }

    /// Builds the integration tests of the crate in `crates/{folder}`, and returns their program.
    pub fn test_program(&self, folder: &str) -> Result<PathBuf> {
        if let Some(built) = &self.tests {
            return Ok(path::absolute(built)?);
        }
        let mut cargo = crate::cargo::command();
        // The whole workspace, since one package alone has other features and would be built again.
        cargo.args(["test", "--workspace", "--test=it", "--no-run", "--message-format=json-render-diagnostics"]);
        let built = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
        ensure!(built.status.success(), "the tests do not build");
        let source = format!("/crates/{folder}/tests/it/main.rs");
        serde_json::Deserializer::from_slice(&built.stdout)
            .into_iter::<Value>()
            .map_while(Result::ok)
            .filter(|message| message["target"]["src_path"].as_str().is_some_and(|path| path.ends_with(&source)))
            .find_map(|message| message["executable"].as_str().map(PathBuf::from))
            .with_context(|| format!("crates/{folder} has no integration tests"))
    }

    /// What the names of the tests to run have in them: `default`, unless the user has said otherwise.
    pub fn filter<'a>(&'a self, default: &'a str) -> &'a str {
        self.filter.as_deref().unwrap_or(default)
    }

    /// The command that runs a crate's integration tests that match `filter`, with `--programs` on their PATH.
    /// Those that belong to `suite`, by [`coracle_testkit::in_suite`], run too.
    pub fn tests(&self, suite: &str, folder: &str, filter: &str) -> Result<Command> {
        let mut tests = Command::new(self.test_program(folder)?);
        tests.args(["--test-threads=4", self.filter(filter)]);
        tests.env("PATH", env::join_paths(self.search_path()?)?).env(coracle_testkit::SUITE_VARIABLE, suite);
        Ok(tests)
    }
}

/// Runs tests, and fails if one of them fails or is left out.
pub fn pass(tests: &mut Command) -> Result<()> {
    let ended = tests.stdout(Stdio::inherit()).output().context("cannot run the tests")?;
    let remarks = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success() && !remarks.contains("was left out"), "not every test passed\n{remarks}");
    Ok(())
}
