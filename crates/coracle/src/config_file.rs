//! `--config`: flags from a YAML file. They are parsed as flags, so both are checked by the same rules.

use std::{env, ffi::OsString, fs};

use anyhow::{Context, Result, anyhow, bail};
use clap::{CommandFactory, Parser, parser::ValueSource};
use coracle_api::yaml;
use serde_json::Value;

use crate::cli::{Cli, Command};

/// `cluster_settings` are in the form of such a file, and give what neither the command line nor the file does.
pub fn parse_arguments_over(cluster_settings: Option<&str>) -> Result<Cli> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let mut cli = Cli::parse_from(&arguments);
    let file = match &cli.command {
        Command::Up(up) => up.config.clone(),
        Command::Join(join) => join.config.clone(),
        Command::Doctor(doctor) => doctor.config.clone(),
        _ => None,
    };
    if let Some(file) = file {
        let with_file = fs::read(&file).map_err(Into::into).and_then(|text| merge(&mut arguments, &text));
        cli = with_file.with_context(|| file.display().to_string())?;
    }
    let with_cluster = cluster_settings.map(|text| merge(&mut arguments, text.as_bytes()));
    with_cluster
        .unwrap_or(Ok(cli))
        .context("cannot follow the cluster's settings; is this Coracle older than the server?")
}

/// Adds to `arguments` the settings that they lack.
fn merge(arguments: &mut Vec<OsString>, text: &[u8]) -> Result<Cli> {
    let mut settings = match yaml::parse(text)? {
        (_, Some(complaint)) => bail!(complaint),
        (Value::Object(settings), _) => settings,
        (Value::Null, _) => Default::default(),
        _ => bail!("expected settings such as `port: 7443`"),
    };
    let (program, matches) = (Cli::command(), Cli::command().try_get_matches_from(&*arguments)?);
    let (command, given) = matches.subcommand().context("there is no command")?;
    // One file serves `doctor` and the command that it is asked about.
    if command == "doctor" {
        let takes = |command: &str, flag: &str| {
            let mut flags = program.find_subcommand(command).into_iter().flat_map(|it| it.get_arguments());
            flags.any(|it| it.get_id().as_str().replace('_', "-") == flag)
        };
        settings.retain(|flag, _| takes("doctor", flag) || !(takes("up", flag) || takes("join", flag)));
    }
    let is_given = |flag: &str| {
        let known = given.ids().find(|id| id.as_str().replace('_', "-") == flag);
        known.is_some_and(|id| given.value_source(id.as_str()) != Some(ValueSource::DefaultValue))
    };
    for (flag, value) in settings.iter().filter(|(flag, _)| !is_given(flag)) {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match value {
                Value::Bool(false) | Value::Null if given.ids().any(|id| id.as_str().replace('_', "-") == *flag) => {}
                Value::Bool(_) | Value::Null => arguments.push(format!("--{flag}").into()),
                Value::String(url) if flag == "url" && command == "join" => arguments.push(url.into()),
                Value::String(text) => arguments.push(format!("--{flag}={text}").into()),
                Value::Number(number) => arguments.push(format!("--{flag}={number}").into()),
                Value::Object(_) if flag == "simulate" => arguments.push(format!("--{flag}={value}").into()),
                Value::Array(_) | Value::Object(_) => bail!("{flag:?} takes a plain value or a list of them"),
            }
        }
    }
    Cli::try_parse_from(&*arguments).map_err(|error| {
        let explained = error.to_string();
        anyhow!("{}", explained.trim_start_matches("error: ").split("\nUsage:").next().unwrap_or_default().trim_end())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::{Part, Up};

    fn up(line: &str, file: &str) -> Result<Up> {
        match merge(&mut line.split(' ').map(Into::into).collect(), file.as_bytes())?.command {
            Command::Up(up) => Ok(*up),
            other => bail!("{other:?}"),
        }
    }

    #[test]
    fn the_file_gives_what_the_command_line_does_not() {
        let up = up("coracle up --port 1", "\u{feff}port: 2\r\nwithout: [node, scheduler]\r\nexample: no\r\n").unwrap();
        assert_eq!((up.port, up.without, up.example), (1, vec![Part::Node, Part::Scheduler], false));
    }

    #[test]
    fn a_misspelt_key_is_an_error_that_suggests_the_right_one() {
        let error = up("coracle up", "withuot: node").unwrap_err().to_string();
        assert!(error.contains("withuot") && error.contains("--without"), "{error}");
    }
}
