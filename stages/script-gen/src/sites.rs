//! The places to probe in one function: its entry, lines, calls and exits.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use iced_x86::{FlowControl, Instruction};
use whybroke_schemas::plan::{Layout, Origin};
use whybroke_schemas::points::PointKind;

use crate::binary::Binary;
use crate::code::{self, Callee, RBP};
use crate::targets::Target;
use crate::types::Scalar;
use crate::unit::{Function, Unit};
use crate::variables::{Reading, Variables, Words};

pub(crate) struct Site {
    pub address: u64,
    pub line: u32,
    pub kind: PointKind,
    pub frame: Origin,
    pub loop_head: bool,
    pub readings: Vec<Reading>,
}

/// Every line is probed, changed or not, so that a trace depends only on the set of functions.
/// Without `words`, no variable is recorded.
pub(crate) fn sites(
    binary: &Binary,
    unit: &Unit,
    function: &Function,
    target: &Target,
    words: Option<&Words>,
) -> Result<Vec<Site>> {
    let code: Vec<Instruction> =
        function.ranges.iter().flat_map(|it| binary.instructions(it.clone())).collect();
    if code.is_empty() {
        return Ok(Vec::new());
    }
    // Code from another place may be inlined here.
    let line_at = |address| {
        let row = unit.row_at(address)?;
        (unit.file(row.file) == Some(&function.file) && target.lines.contains(&row.line))
            .then_some(row.line)
    };
    let mut jumps: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
    for (jump, target) in code.iter().filter_map(|it| Some((it, code::jump_target(it)?))) {
        jumps.entry(target).or_default().push(jump.ip());
    }
    let body = body_start(unit, function, &code);
    let variables = Variables::read(binary, unit, function, words)?;
    let assigned = variables.assignments(&code, body);

    let mut sites = Vec::new();
    let mut add = |address: u64, line: u32, kind: PointKind, readings: Vec<Reading>| {
        // A frame that is aligned at run time has no simple rule, but keeps its frame pointer.
        let frame = variables.frame_address(address).unwrap_or(Origin::Register(RBP, 16));
        let loop_head = kind == PointKind::Entry
            && jumps.range(address..=address).any(|it| it.1.iter().any(|&from| from >= address));
        sites.push(Site {
            address: binary.offset(address),
            line,
            kind,
            frame,
            loop_head,
            readings,
        });
    };
    add(body, function.line, PointKind::Entry, variables.readings(body, None));
    let exits: BTreeSet<u64> =
        code::exits(&code, |address| jumps.contains_key(&address)).into_iter().collect();
    let mut previous_line = None;
    for instruction in code.iter().skip_while(|it| it.ip() != body) {
        let address = instruction.ip();
        let own_line = line_at(address);
        // A line starts wherever control can come to it from another.
        let jumped_to =
            jumps.get(&address).is_some_and(|it| it.iter().any(|&from| line_at(from) != own_line));
        if let Some(line) = own_line.filter(|_| own_line != previous_line || jumped_to) {
            add(
                address,
                line,
                PointKind::Line,
                variables.readings(address, Some((line, &assigned))),
            );
        }
        previous_line = own_line;
        let line = own_line.unwrap_or(function.line);
        match code::callee(binary, instruction) {
            Some(Callee::Named(name)) => add(address, line, PointKind::Call(name), Vec::new()),
            Some(Callee::Pointer(place, expression)) => {
                let (name, capture) = ("callee".to_owned(), place.capture(Layout::Pointer));
                let callee =
                    Reading { name, expression, mentioned: true, scalar: Scalar::POINTER, capture };
                add(address, line, PointKind::IndirectCall, vec![callee]);
            }
            None => {}
        }
        if exits.contains(&address) {
            let readings = variables.result().into_iter().chain(variables.readings(address, None));
            add(address, line, PointKind::Exit, readings.collect());
        }
    }
    Ok(sites)
}

/// The address past the prologue, where the arguments are in their places. Clang marks it; for gcc
/// it is the line table's second row.
fn body_start(unit: &Unit, function: &Function, code: &[Instruction]) -> u64 {
    let range = &function.ranges[0];
    let rows = unit.rows(range);
    let first_return = code.iter().find(|it| it.flow_control() == FlowControl::Return);
    let body = rows.iter().find(|row| row.ends_prologue).or(rows.get(1)).map(|row| row.address);
    body.filter(|&body| first_return.is_none_or(|it| body <= it.ip())).unwrap_or(range.start)
}
