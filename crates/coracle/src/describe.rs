//! `coracle describe-commands`: the command line as JSON, from which `cargo xtask dist` makes the manual.

use clap::{Arg, ArgAction, Command, CommandFactory, ValueHint};
use serde_json::{Value, json};

use crate::cli::Cli;

pub fn run() {
    println!("{}", command(&Cli::command()));
}

fn command(it: &Command) -> Value {
    json!({
        "name": it.get_name(),
        "version": it.get_version(),
        "about": it.get_about().map(ToString::to_string),
        "arguments": Value::from_iter(it.get_arguments().filter(|it| !it.is_hide_set()).map(argument)),
        "commands": Value::from_iter(it.get_subcommands().filter(|it| !it.is_hide_set()).map(command)),
    })
}

fn argument(it: &Arg) -> Value {
    let value = it.get_action().takes_values().then(|| {
        json!({
            "name": it.get_value_names().and_then(<[_]>::first).map(ToString::to_string),
            "repeats": matches!(it.get_action(), ArgAction::Append),
            "is_path": it.get_value_hint() == ValueHint::AnyPath,
            "choices": Value::from_iter(it.get_possible_values().iter().map(|choice| choice.get_name())),
            "defaults": Value::from_iter(it.get_default_values().iter().map(|value| value.to_string_lossy())),
        })
    });
    json!({
        "id": it.get_id().as_str(),
        "long": it.get_long(),
        "short": it.get_short(),
        "help": it.get_long_help().or(it.get_help()).map(ToString::to_string),
        "variable": it.get_env().map(|name| name.to_string_lossy()),
        "is_required": it.is_required_set(),
        "is_global": it.is_global_set(),
        "value": value,
    })
}
