//! `whybroke why`: asks the stored runs of the last analysis about one line.

mod again;
mod json;
mod text;

use std::collections::BTreeSet;
use std::io::Write;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use whybroke_check::why::{Answer, Cause, Question, Recording};
use whybroke_differ::Carrier;
use whybroke_schemas::changes::{Changes, Side, Sides};
use whybroke_schemas::findings::Place;
use whybroke_schemas::plan::Plan;
use whybroke_wording::claims::Ledger;
use whybroke_wording::{count, printable};

use crate::stored::{Explanation, Stored};

/// Show the values at a line in the failing and the passing run, and where each came from
///
/// It answers from the runs that the last analysis has stored, and builds nothing. A long test
/// runs again if that visit was not recorded, or the origin of a value that is named.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A line of the bad version
    #[arg(value_name = "FILE:LINE", value_parser = position)]
    position: (String, u32),
    /// One variable or expression, as the answer without it names them
    name: Option<String>,
    /// Which time the line runs [default: that of a step, or the first at which the runs differ]
    #[arg(long, value_name = "N")]
    visit: Option<NonZeroU64>,
    /// Which failure of the report [default: the first whose runs come to the line]
    #[arg(long, value_name = "N")]
    failure: Option<NonZeroUsize>,
    /// The line is one of the passing run's version, such as a deleted one
    #[arg(long)]
    passing: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the claims that the answer makes, for a checker under GDB
    #[arg(long, conflicts_with = "json")]
    claims: bool,
    /// The folder of the analysis [default: as for analyze]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// An answer in the lines of the bad version.
struct Reply {
    test: String,
    is_reduced: bool,
    place: Place,
    is_of_passing_version: bool,
    source: Option<String>,
    /// Where the line stood at the first bad commit, if the runs are of that and it was edited since.
    edited_from: Option<(String, u32)>,
    answer: Answer,
    /// If they were asked for.
    claims: Option<serde_json::Value>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let out = args
        .out
        .clone()
        .map_or_else(|| crate::config::options(&[]).map(|it| it.running.out), Ok)?;
    let reply = args.reply(&Stored::open(&out)?, true)?;
    let text = match &reply.claims {
        Some(claims) => claims.to_string(),
        None if args.json => format!("{:#}", json::reply(&reply)),
        None => text::reply(&reply),
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

/// The same for an editor, for which no test runs again. `file` is relative to the project.
pub(crate) fn hover(out: &Path, file: &Path, line: u32) -> Result<String> {
    let position = (file.to_string_lossy().into_owned(), line);
    let args = Args {
        position,
        name: None,
        visit: None,
        failure: None,
        passing: false,
        json: false,
        claims: false,
        out: None,
    };
    Ok(text::reply(&args.reply(&Stored::open(out)?, false)?))
}

impl Args {
    fn reply(&self, stored: &Stored, may_run: bool) -> Result<Reply> {
        let failures = match self.failure {
            Some(number) => {
                stored.failures.get(number.get() - 1..number.get()).with_context(|| {
                    format!(
                        "there is no failure {number}; the report has {}",
                        count(stored.failures.len(), "failure")
                    )
                })?
            }
            None => &stored.failures,
        };
        let mut first = None;
        for failure in failures {
            match self.ask(stored, failure, may_run).transpose() {
                Some(Ok(reply))
                    if Side::BOTH.iter().any(|&it| reply.answer.tallies[it].times > 0) =>
                {
                    return Ok(reply);
                }
                other => first = first.or(other),
            }
        }
        first.context(
            "the last analysis has compared no runs; it takes a regressed test, and tracing",
        )?
    }

    fn ask(
        &self,
        stored: &Stored,
        failure: &serde_json::Value,
        may_run: bool,
    ) -> Result<Option<Reply>> {
        let Some(own) = stored.explanation(failure)? else { return Ok(None) };
        let path = |plain| stored.path(&own.name(plain));
        let recording = Recording::open(vec![
            path("failing.traces"),
            stored.path(&own.passing),
            path("again.traces"),
        ])?;
        let since = path("since").exists().then(|| stored.read::<Changes>(&own.name("since")));
        let forward = since.transpose()?.unwrap_or_default().files;
        let side = if self.passing { Side::Good } else { Side::Bad };
        let renamed = forward.iter().filter(|_| !self.passing).filter_map(|it| it.bad.as_ref());
        let files = recording.files(side).into_iter().chain(renamed.map(|it| &it.path[..]));
        let (file, line) = (find_file(&self.position.0, files.collect())?, self.position.1);

        let changed = forward.iter().filter(|it| it.bad.as_ref().is_some_and(|it| it.path == file));
        let back = changed
            .filter(|_| !self.passing)
            .map(|it| Sides::from_fn(|side| it[side.other()].clone()));
        let (then_file, then_line, was_edited) =
            Carrier::new(&Vec::from_iter(back)).line(&file, line).with_context(|| {
                format!(
                    "{file} was added after the first bad commit, at which the runs were recorded"
                )
            })?;
        let question = Question {
            chain: &own.chain,
            side,
            file: &then_file,
            line: then_line,
            name: self.name.as_deref(),
            visit: self.visit.map(NonZeroU64::get),
        };
        let mut answer = recording.answer(&question)?;
        // The first round may find the visit, and the second the origins.
        for _ in 0..2 {
            let Some(wanted) = answer.unrecorded.as_ref().filter(|_| may_run) else { break };
            let was_watched = Side::BOTH.iter().any(|&it| !wanted.watches[it].is_empty());
            let question = Question { visit: Some(wanted.visit), ..question };
            answer = again::record(stored, &own, wanted)?.answer(&question)?;
            answer.unrecorded.take_if(|_| was_watched);
        }
        let claims = self.claims.then(|| claims(stored, &own, &answer)).transpose()?;
        carry(&mut answer, &then_file, &Carrier::new(&forward));
        let source = std::fs::read(stored.build()?.source.join(&file)).ok();
        let source = source.and_then(|it| {
            Some(printable(it.split(|&it| it == b'\n').nth(line as usize - 1)?.trim_ascii()))
        });
        let source = if self.passing { listed_source(failure, &file, line) } else { source };
        Ok(Some(Reply {
            is_of_passing_version: self.passing,
            test: own.chain.test,
            is_reduced: own.chain.reduced,
            place: Place { file, line, function: answer.function.clone() },
            source,
            edited_from: was_edited.then_some((then_file, then_line)),
            answer,
            claims,
        }))
    }
}

/// A line of the passing version, if the report lists it.
fn listed_source(failure: &serde_json::Value, file: &str, line: u32) -> Option<String> {
    let listings = failure["listings"].as_array()?.iter().filter(|listing| listing["file"] == file);
    let mut rows = listings.filter_map(|listing| listing["lines"].as_array()).flatten();
    Some(rows.find(|row| row["passing_line"] == line)?["source"].as_str()?.to_owned())
}

fn claims(stored: &Stored, own: &Explanation, answer: &Answer) -> Result<serde_json::Value> {
    let passing = own.passing.replace("-all.traces", ".traces").replace(".traces", "-all.plan");
    let plans: Sides<Plan> =
        Sides { bad: stored.read(&own.name("bad-all.plan"))?, good: stored.read(&passing)? };
    let ledger = Ledger::default();
    let text = text::facts(answer, &ledger);
    Ok(whybroke_gdb_script::claims(
        &text,
        &ledger.claims_of(&text),
        Sides::from_fn(|side| Some(&plans[side])),
    ))
}

/// From the first bad commit, where the line is in `file`, to the bad version.
fn carry(answer: &mut Answer, file: &str, carrier: &Carrier) {
    let Sides { good, bad } = &mut answer.reasons;
    let mut visits = Vec::new();
    for reason in [good, bad] {
        if let Cause::Leap { line, .. } = &mut reason.cause {
            *line = carrier.line(file, *line).map_or(*line, |it| it.1);
        }
        visits.push(&mut reason.visit);
    }
    visits.extend(
        answer
            .values
            .iter_mut()
            .flat_map(|it| [&mut it.origins.good, &mut it.origins.bad, &mut it.last_seen]),
    );
    for place in
        visits.into_iter().flatten().filter(|it| !it.is_of_passing_version).map(|it| &mut it.place)
    {
        if let Some((file, line, _)) = carrier.line(&place.file, place.line) {
            (place.file, place.line) = (file, line);
        }
    }
}

/// The user's path may lack the folders at the start, or have more of them.
fn find_file(given: &str, files: BTreeSet<&str>) -> Result<String> {
    let path = Path::new(given.trim_start_matches("./"));
    let within = files.iter().filter(|it| path.ends_with(it)).max_by_key(|it| it.len());
    let longer = Vec::from_iter(files.iter().copied().filter(|it| Path::new(it).ends_with(path)));
    match (within, &longer[..]) {
        (Some(file), _) | (None, [file]) => Ok((*file).to_owned()),
        (None, []) => bail!("no program that was traced has code from {given}"),
        (None, all) => bail!("{given} may be any of {}; give more of its path", all.join(", ")),
    }
}

fn position(text: &str) -> Result<(String, u32), &'static str> {
    let parsed =
        text.rsplit_once(':').and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
    parsed
        .filter(|it| it.1 > 0 && !it.0.is_empty())
        .ok_or("expected FILE:LINE, such as src/main.c:12")
}

fn run_name(side: Side) -> &'static str {
    if side == Side::Bad { "failing" } else { "passing" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_found_by_a_shorter_or_a_longer_path() {
        let find = |given| {
            find_file(given, ["src/a.c", "src/b.c", "lib/b.c"].into()).map_err(|it| it.to_string())
        };
        for given in ["src/a.c", "./src/a.c", "a.c", "/home/project/src/a.c"] {
            assert_eq!(find(given).unwrap(), "src/a.c");
        }
        assert!(find("b.c").unwrap_err().contains("any of lib/b.c, src/b.c"));
        assert!(find("c.c").unwrap_err().contains("no program"));
    }
}
