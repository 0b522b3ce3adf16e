//! `whybroke.toml`. Each key becomes the flag of its name, so one definition serves both.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, Parser};
use toml::{Table, Value};
use whybroke_cli::wrong_call;

use crate::options::Options;

pub(crate) const FILE: &str = "whybroke.toml";
/// A flag also overrides the keys that it excludes.
const RIVALS: &[[&str; 2]] = &[["expect", "same_output"], ["same_output", "expect"]];

/// The options on the command line, and the file's for those that are not.
pub(crate) fn complete(matches: &ArgMatches) -> Result<Options> {
    let given = matches.subcommand().map_or(matches, |(_, own)| own);
    with_file(given, std::env::args_os().skip(2))
}

/// The file's options, and then these flags.
pub(crate) fn options(flags: &[OsString]) -> Result<Options> {
    let given = Options::command().no_binary_name(true).try_get_matches_from(flags);
    with_file(&given.map_err(|error| wrong_call!("{}", gist(&error)))?, flags.iter().cloned())
}

fn with_file(matches: &ArgMatches, given: impl Iterator<Item = OsString>) -> Result<Options> {
    let is_given = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
    let command = Options::command();
    let mut arguments: Vec<OsString> = vec!["whybroke analyze".into()];
    for (key, value) in read()? {
        let name = key.replace('_', "-");
        let is_it = |it: &&Arg| {
            it.get_long() == Some(&name) || it.get_short().is_some_and(|c| name == c.to_string())
        };
        let option =
            command.get_arguments().find(is_it).ok_or_else(|| unknown_key(&key, &command))?;
        let id = option.get_id().as_str();
        if !is_given(id) && !RIVALS.iter().any(|&[own, rival]| own == id && is_given(rival)) {
            arguments.extend(flags(option, &key, &value)?.into_iter().map(OsString::from));
        }
    }
    Options::try_parse_from(arguments.into_iter().chain(given))
        .map_err(|error| wrong_call!("{FILE}: {}", gist(&error)))
}

fn gist(error: &clap::Error) -> String {
    let message = error.to_string();
    message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
}

fn read() -> Result<Table> {
    if !Path::new(FILE).exists() {
        return Ok(Table::new());
    }
    let text = whybroke_cli::read_text(FILE.as_ref())?;
    text.parse()
        .map_err(|error: toml::de::Error| wrong_call!("{FILE}: {}", error.to_string().trim_end()))
}

fn flags(option: &Arg, key: &str, value: &Value) -> Result<Vec<String>> {
    let flag = format!("--{}", option.get_long().unwrap_or(key));
    let with_value = |value: &Value| match value {
        Value::String(text) => Ok(format!("{flag}={text}")),
        Value::Integer(_) | Value::Float(_) if !matches!(key, "good" | "bad") => {
            Ok(format!("{flag}={value}"))
        }
        _ => Err(wrong_call!("{FILE}: {key} takes text in quotes, not {value}")),
    };
    match (option.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(on)) => Ok(Vec::from_iter(on.then_some(flag))),
        (ArgAction::SetTrue, _) => {
            Err(wrong_call!("{FILE}: {key} takes true or false, not {value}"))
        }
        (ArgAction::Append, Value::Array(values)) => values.iter().map(with_value).collect(),
        _ => Ok(vec![with_value(value)?]),
    }
}

fn unknown_key(key: &str, command: &clap::Command) -> anyhow::Error {
    let likeness = |name: &&str| (strsim::jaro_winkler(&key.to_lowercase(), name) * 100.0) as u32;
    let names = command.get_arguments().filter_map(Arg::get_long);
    match names.max_by_key(likeness).filter(|name| likeness(name) >= 75) {
        Some(name) => wrong_call!("{FILE}: there is no key `{key}`; did you mean `{name}`?"),
        None => {
            wrong_call!("{FILE}: there is no key `{key}`; `whybroke analyze --help` lists the keys")
        }
    }
}
