//! `whybroke show`: prints any artifact, as text or as JSON.

mod text;
mod traces;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use whybroke_schemas::{Artifact, Header, Kind};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A file that a stage wrote
    artifact: PathBuf,
    /// Print all of it as JSON
    #[arg(long)]
    json: bool,
    /// Of traces, print only the totals
    #[arg(long, conflicts_with = "json")]
    summary: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let out = &mut BufWriter::new(io::stdout().lock());
    match Header::read(&args.artifact)?.kind {
        Kind::Changes => show(args, out, text::changes),
        Kind::Build => show(args, out, text::build),
        Kind::Suite => show(args, out, text::suite),
        Kind::Outcomes => show(args, out, text::outcomes),
        Kind::Culprits => show(args, out, text::culprits),
        Kind::Plan => show(args, out, text::plan),
        Kind::Traces if args.json => traces::json(&args.artifact, out),
        Kind::Traces if args.summary => traces::summary(&args.artifact, out),
        Kind::Traces => traces::text(&args.artifact, out),
        Kind::Invariants => show(args, out, text::invariants),
        Kind::Automata => show(args, out, text::automata),
        Kind::Findings => show(args, out, text::findings),
        Kind::Reductions => show(args, out, text::reductions),
        Kind::Slot => bail!(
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
        .try_for_each(|line| writeln!(out, "{}", whybroke_schemas::printable(line)))?)
}
