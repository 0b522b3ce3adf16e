//! Finds the strings that are compiled into a test's own sources. They are a reproducer's input.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use object::{Object, ObjectSection, ObjectSegment, SectionKind};
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::Outcome;
use whybroke_schemas::plan::{Module, Plan};
use whybroke_tracer::Sites;

pub(crate) struct Literal {
    pub text: Vec<u8>,
    /// Relative to the root of a build.
    pub program: PathBuf,
    /// Where each version's program has it, as offsets in that file.
    pub offsets: Sides<BTreeSet<u64>>,
}

/// The strings whose addresses the functions of some sources take.
pub(crate) struct Mentions(Vec<Mention>);

struct Mention {
    program: PathBuf,
    /// As a probe's address.
    instruction: u64,
    offset: u64,
    text: Vec<u8>,
}

impl Mentions {
    pub(crate) fn find(plan: &Plan, build: &Build, sources: &[PathBuf]) -> Result<Mentions> {
        let sources = BTreeSet::from_iter(sources.iter().map(PathBuf::as_path));
        let functions = plan.points.functions.iter();
        let is_own = Vec::from_iter(functions.map(|own| sources.contains(Path::new(&own.file))));
        let mut all = Vec::new();
        for module in &plan.modules {
            let function =
                |probe: usize| plan.points.points[module.probes[probe].point as usize].function;
            let ranges =
                module.routines.iter().flat_map(|routine| &routine.ranges).filter(|range| {
                    module.probes_in((*range).clone()).any(|probe| is_own[function(probe) as usize])
                });
            let ranges = Vec::from_iter(ranges.cloned());
            if !ranges.is_empty() {
                all.extend(mentions(
                    module,
                    &std::fs::read(build.root.join(&module.path))?,
                    &ranges,
                )?);
            }
        }
        Ok(Mentions(all))
    }
}

/// Those that both versions have, and that the test comes to. `bad` is the build that it fails on.
pub(crate) fn used(
    mentions: &Sides<Mentions>,
    bad: &Build,
    test: &Outcome,
) -> Result<Vec<Literal>> {
    let mut sites = BTreeMap::<_, Vec<_>>::new();
    for (number, mention) in (0..).zip(&mentions.bad.0) {
        sites.entry(mention.program.clone()).or_default().push((mention.instruction, number));
    }
    if sites.is_empty() {
        return Ok(Vec::new());
    }
    let sites = sites.into_iter().map(|(path, offsets)| Sites { path, offsets }).collect();
    let reached = whybroke_tracer::reached(bad, sites, std::slice::from_ref(test))?;

    let mut all = BTreeMap::<_, Sides<BTreeSet<u64>>>::new();
    for side in Side::BOTH {
        for (number, Mention { program, text, offset, .. }) in (0..).zip(&mentions[side].0) {
            if side == Side::Good || reached.contains(&number) {
                all.entry((program, text)).or_default()[side].insert(*offset);
            }
        }
    }
    all.retain(|_, offsets| !offsets.good.is_empty() && !offsets.bad.is_empty());
    let literal = |((program, text), offsets): ((&PathBuf, &Vec<u8>), _)| Literal {
        text: text.clone(),
        program: program.clone(),
        offsets,
    };
    Ok(all.into_iter().map(literal).collect())
}

fn mentions(
    module: &Module,
    bytes: &[u8],
    ranges: &[std::ops::Range<u64>],
) -> Result<Vec<Mention>> {
    let file = object::File::parse(bytes)?;
    let base = file.segments().next().map_or(0, |first| first.address() - first.file_range().0);
    // The kind of its section, its offset in the file, and the rest of the section.
    let at = |address: u64| {
        file.sections().find_map(|section| {
            let skipped =
                address.checked_sub(section.address()).filter(|&by| by < section.size())?;
            let rest = section.data().ok()?.get(skipped as usize..)?;
            Some((section.kind(), section.file_range()?.0 + skipped, rest))
        })
    };
    let mention = |instruction: Instruction| {
        let (kind, offset, rest) = at(address_taken(&instruction)?)?;
        let text = rest.split(|&byte| byte == 0).next()?;
        let is_data = matches!(
            kind,
            SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString
        );
        (is_data && is_text(text)).then(|| Mention {
            program: module.path.clone(),
            instruction: instruction.ip() - base,
            offset,
            text: text.to_vec(),
        })
    };
    let instructions = ranges.iter().filter_map(|range| {
        let code = at(base + range.start)?.2.get(..(range.end - range.start) as usize)?;
        Some(Decoder::with_ip(64, code, base + range.start, DecoderOptions::NONE))
    });
    Ok(instructions.flatten().filter_map(mention).collect())
}

/// A program with a fixed address has it as a plain number.
fn address_taken(instruction: &Instruction) -> Option<u64> {
    match (instruction.mnemonic(), instruction.op1_kind()) {
        (Mnemonic::Lea, _) if instruction.is_ip_rel_memory_operand() => {
            Some(instruction.ip_rel_memory_address())
        }
        (Mnemonic::Mov, OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64) => {
            Some(instruction.immediate(1))
        }
        _ => None,
    }
}

/// Tables lie among the strings.
fn is_text(bytes: &[u8]) -> bool {
    let is_plain = |letter: char| !letter.is_control() || letter.is_whitespace();
    !bytes.is_empty() && str::from_utf8(bytes).is_ok_and(|text| text.chars().all(is_plain))
}
