//! `whybroke show`: prints any artifact, as text or as JSON.

mod automata;
mod dtrace;
mod findings;
mod invariants;
mod text;
mod traces;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use whybroke_cli::wrong_call;
use whybroke_schemas::{Artifact, Header, Kind};

#[derive(clap::Args)]
pub struct Args {
    /// A file that a stage wrote
    artifact: PathBuf,
    /// Print all of it as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print traces in Daikon's format, with their declarations
    #[arg(long, group = "form")]
    dtrace: bool,
    /// Print automata for Graphviz
    #[arg(long, group = "form")]
    dot: bool,
    /// Of traces, print only the totals
    #[arg(long, group = "form")]
    summary: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let out = &mut BufWriter::new(io::stdout().lock());
    let kind = Header::read(&args.artifact)?.kind;
    for (is_given, flag, own) in
        [(args.dtrace, "--dtrace", Kind::Traces), (args.dot, "--dot", Kind::Automata)]
    {
        ensure!(
            !is_given || kind == own,
            wrong_call!("{flag} is for {own}, and {} holds {kind}", args.artifact.display())
        );
    }
    match kind {
        Kind::Changes => show(args, out, text::changes),
        Kind::Build => show(args, out, text::build),
        Kind::Suite => show(args, out, text::suite),
        Kind::Outcomes => show(args, out, text::outcomes),
        Kind::Culprits => show(args, out, text::culprits),
        Kind::Plan => show(args, out, text::plan),
        Kind::Traces if args.json => traces::json(&args.artifact, out),
        Kind::Traces if args.dtrace => dtrace::write(&args.artifact, out),
        Kind::Traces if args.summary => traces::summary(&args.artifact, out),
        Kind::Traces => traces::text(&args.artifact, out),
        Kind::Invariants if args.json => {
            Ok(writeln!(out, "{:#}", invariants::json(&Artifact::read(&args.artifact)?))?)
        }
        Kind::Invariants => show(args, out, invariants::text),
        Kind::Automata if args.dot => show(args, out, automata::dot),
        Kind::Automata => show(args, out, automata::text),
        Kind::Findings if args.json => {
            Ok(writeln!(out, "{:#}", findings::json(&Artifact::read(&args.artifact)?))?)
        }
        Kind::Findings => show(args, out, findings::text),
        Kind::Reductions => show(args, out, text::reductions),
        Kind::Conditions => show(args, out, text::conditions),
        Kind::Orders => show(args, out, text::orders),
        Kind::Suspects => show(args, out, text::suspects),
        Kind::History => show(args, out, text::history),
        Kind::Impact => show(args, out, text::impact),
        Kind::Bisection => show(args, out, text::bisection),
        Kind::Mixture => show(args, out, text::mixture),
        Kind::Private => bail!(
            "{} is a build slot's own record, not an artifact of a stage",
            args.artifact.display()
        ),
    }?;
    Ok(out.flush()?)
}

/// `describe` gives the lines of the text form.
fn show<A: Artifact>(
    args: &Args,
    out: &mut impl Write,
    describe: fn(&A) -> Vec<String>,
) -> Result<()> {
    let artifact = A::read(&args.artifact)?;
    if args.json {
        serde_json::to_writer_pretty(&mut *out, &artifact).map_err(io::Error::from)?;
        return Ok(writeln!(out)?);
    }
    Ok(describe(&artifact)
        .iter()
        .try_for_each(|line| writeln!(out, "{}", whybroke_wording::printable(line)))?)
}
