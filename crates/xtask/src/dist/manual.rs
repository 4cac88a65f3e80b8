//! Man pages and shell completions. The program describes its command line, so it need not carry their generators.

use std::{path::Path, process};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use serde::Deserialize;

use super::Files;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/coracle"),
    (Shell::Fish, "share/fish/vendor_completions.d/coracle.fish"),
    (Shell::Zsh, "share/zsh/site-functions/_coracle"),
];

/// What `coracle describe-commands` prints.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Described {
    name: String,
    version: Option<String>,
    about: Option<String>,
    arguments: Vec<Argument>,
    commands: Vec<Self>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Argument {
    id: String,
    long: Option<String>,
    short: Option<char>,
    help: Option<String>,
    variable: Option<String>,
    is_required: bool,
    is_global: bool,
    /// None for a switch.
    value: Option<ArgumentValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ArgumentValue {
    name: Option<String>,
    repeats: bool,
    is_path: bool,
    choices: Vec<String>,
    defaults: Vec<String>,
}

pub fn command_line_of(program: &Path) -> Result<Command> {
    let described = process::Command::new(program).arg("describe-commands").output();
    let described = described.with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(described.status.success(), "{} does not describe its commands; is it an older build?", program.display());
    Ok(serde_json::from_slice::<Described>(&described.stdout)?.into())
}

pub fn add(files: &mut Files, mut command: Command) -> Result<()> {
    for (shell, path) in COMPLETIONS {
        clap_complete::generate(shell, &mut command.clone(), "coracle", files.entry(path.into()).or_default());
    }
    command = command.disable_help_subcommand(true);
    command.build();
    add_pages(files, &command)
}

fn add_pages(files: &mut Files, command: &Command) -> Result<()> {
    let page = Man::new(command.clone());
    page.render(files.entry(format!("share/man/man1/{}", page.get_filename())).or_default())?;
    command.get_subcommands().try_for_each(|command| add_pages(files, command))
}

/// clap keeps only strings that live for good.
fn keep(text: String) -> &'static str {
    text.leak()
}

impl From<Described> for Command {
    fn from(Described { name, version, about, arguments, commands }: Described) -> Self {
        let command = Self::new(keep(name)).version(version.map(keep)).about(about.map(keep));
        command.args(arguments).subcommand_required(!commands.is_empty()).subcommands(commands)
    }
}

impl From<Argument> for Arg {
    fn from(it: Argument) -> Self {
        let named = Self::new(keep(it.id)).long(it.long.map(keep)).short(it.short).env(it.variable.map(keep));
        let argument = named.help(it.help.map(keep)).required(it.is_required).global(it.is_global);
        let Some(value) = it.value else { return argument.action(ArgAction::SetTrue) };
        let argument = argument
            .action(if value.repeats { ArgAction::Append } else { ArgAction::Set })
            .value_name(value.name.map(keep))
            .value_hint(if value.is_path { ValueHint::AnyPath } else { ValueHint::Other })
            .default_values(value.defaults.into_iter().map(keep));
        let choices = Vec::from_iter(value.choices.into_iter().map(keep));
        if choices.is_empty() { argument } else { argument.value_parser(choices) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_command_gets_a_page_and_each_shell_its_flags() {
        let value =
            json!({"name": "PARTS", "repeats": true, "is_path": false, "choices": ["scheduler"], "defaults": []});
        let flag = json!({"id": "without", "long": "without", "help": "Parts to leave out", "variable": "WITHOUT",
            "is_required": false, "is_global": false, "value": value});
        let up = json!({"name": "up", "about": "Run a cluster", "arguments": [flag], "commands": []});
        let described = json!({"name": "coracle", "version": "1.2.3", "arguments": [], "commands": [up]});
        let mut files = Files::new();
        add(&mut files, Described::deserialize(described).unwrap().into()).unwrap();
        let text = |path: &str| str::from_utf8(&files[path]).unwrap();
        assert!(text("share/man/man1/coracle.1").contains("Run a cluster"));
        for path in COMPLETIONS.map(|(_, path)| path).into_iter().chain(["share/man/man1/coracle-up.1"]) {
            assert!(text(path).contains("without") && text(path).contains("scheduler"), "{}", text(path));
        }
        assert_eq!(files.len(), 5);
    }
}
