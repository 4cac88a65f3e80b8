//! `--config`: flags from a YAML file. They are parsed as flags, so both are checked by the same rules.

use std::{env, ffi::OsString, fs};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, CommandFactory, Parser, error::ContextKind, parser::ValueSource};
use coracle_api::document::{Document, suggestion};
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
    let document = Document::read_settings(text)?;
    let settings = document.value.as_object();
    let settings = settings.ok_or_else(|| document.mistake("", "expected settings such as `port: 7443`"))?;
    let (mut program, matches) = (Cli::command(), Cli::command().try_get_matches_from(&*arguments)?);
    program.build();
    let (command, given) = matches.subcommand().context("there is no command")?;
    let flags_of = |command: &str| {
        let flags = program.find_subcommand(command).into_iter().flat_map(|it| it.get_arguments());
        flags.filter(|flag| !matches!(name(flag), "help" | "config"))
    };
    // One file serves `doctor` and the command that it is asked about.
    let others = || ["up", "join"].into_iter().filter(|_| command == "doctor").flat_map(flags_of);
    for (key, value) in settings {
        let is_named =
            |flag: &&Arg| name(flag) == key || flag.get_all_aliases().is_some_and(|all| all.contains(&&**key));
        let Some(flag) = flags_of(command).find(is_named) else {
            let known = flags_of(command).chain(others()).map(name);
            let hint = || format!("`{command}` has no setting `{key}`{}", suggestion(key, known));
            ensure!(others().any(|flag| is_named(&flag)), document.mistake(key, hint()));
            continue;
        };
        if given.value_source(flag.get_id().as_str()).is_some_and(|source| source != ValueSource::DefaultValue) {
            continue;
        }
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for (index, value) in values.iter().enumerate() {
            let path = format!("{key}.{index}");
            let argument = argument(flag, value, document.spelling(&path));
            arguments.extend(argument.map_err(|cause| document.mistake(&path, cause))?.map(OsString::from));
        }
    }
    Cli::try_parse_from(&*arguments).map_err(|error| {
        let explained = error.to_string();
        let cause = explained.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
        match flag.trim_start_matches('-').split(' ').next().filter(|key| settings.contains_key(*key)) {
            Some(key) => document.mistake(key, cause).into(),
            None => anyhow!("{cause}"),
        }
    })
}

fn name(flag: &Arg) -> &str {
    flag.get_long().unwrap_or(flag.get_id().as_str())
}

/// What the command line would have for one value. A name such as `1.10` or `no` is taken as it is spelt.
fn argument(flag: &Arg, value: &Value, spelling: Option<&str>) -> Result<Option<String>, String> {
    let name = name(flag);
    let text = match value {
        Value::Null => return Ok(None),
        Value::Bool(is_on) if !flag.get_action().takes_values() => return Ok(is_on.then(|| format!("--{name}"))),
        Value::Bool(_) | Value::Number(_) => spelling.map_or_else(|| value.to_string(), String::from),
        Value::Object(_) if name == "simulate" => value.to_string(),
        Value::String(text) => match flag.get_value_delimiter() {
            Some(comma) => Vec::from_iter(text.split(comma).map(str::trim)).join(&comma.to_string()),
            None => text.clone(),
        },
        Value::Array(_) | Value::Object(_) => return Err(format!("`{name}` takes a plain value or a list of them")),
    };
    Ok(Some(if flag.is_positional() { text } else { format!("--{name}={text}") }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::{Part, Up};

    fn up(line: &str, file: &str) -> Result<Up> {
        match merge(&mut line.split(' ').map(Into::into).collect(), file.as_bytes())?.command {
            Command::Up(up) => Ok(*up),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_file_gives_what_the_command_line_does_not() {
        let up = up("coracle up --port 1", "\u{feff}port: 2\r\nwithout: [node, scheduler]\r\nexample: no\r\n").unwrap();
        assert_eq!((up.port, up.without, up.example), (1, vec![Part::Node, Part::Scheduler], false));
    }

    #[test]
    fn a_value_means_what_it_would_as_a_flag() {
        for (file, flags) in [
            ("node-name: 1.10", "--node-name=1.10"),
            ("node-name: no", "--node-name=no"),
            ("apply: [010, 1e3]", "--apply=010 --apply=1e3"),
            ("without: node, dns", "--without=node,dns"),
            ("tls-san:\n# - a\nexample: yes", "--example"),
            ("---\ncluster-cidr: 10.1.0.0/16\n---\n", "--pod-cidr=10.1.0.0/16"),
        ] {
            let [from_file, from_flags] = [up("coracle up", file), up(&format!("coracle up {flags}"), "# Nothing")];
            assert_eq!(format!("{:?}", from_file.unwrap()), format!("{:?}", from_flags.unwrap()));
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_a_misspelt_key_with_the_right_one() {
        for (second_line, expected) in [
            ("withuot: node", "`up` has no setting `withuot`; did you mean `without`?"),
            ("nodeName: a", "did you mean `node-name`?"),
            ("TLS_SAN: []", "did you mean `tls-san`?"),
            ("--port: 1", "did you mean `port`?"),
            ("config: other.yaml", "no setting `config`"),
            ("port: 70000", "invalid value '70000'"),
            ("port: {number: 1}", "takes a plain value"),
            ("example: no", "already set"),
            ("--- {port: 1}", "a second document"),
        ] {
            let error = up("coracle up", &format!("example: no\n{second_line}")).unwrap_err().to_string();
            assert!(error.starts_with("line 2: ") && error.contains(expected), "{error}");
        }
    }
}
