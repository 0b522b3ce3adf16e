//! Writes a script that stops a run at one moment, and leaves GDB to the user.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::Path;

use whybroke_schemas::findings::Moment;
use whybroke_schemas::plan::{Plan, Probe, Purpose};
use whybroke_schemas::points::PointKind;
use whybroke_schemas::reductions::Reduction;

use crate::{RUNTIME, bytes, line, quoted};

/// What is needed to repeat the failing run.
pub struct Rerun<'a> {
    /// The command that builds `root`, without its output argument.
    pub build: &'a [OsString],
    pub root: &'a Path,
    /// The folder above the root that also holds its neighbours.
    pub top: &'a Path,
    /// The program that confines a run on the reduced input.
    pub guard: &'a Path,
    pub test: &'a [u8],
    pub input: Option<&'a Reduction>,
}

pub fn stopping_script(plan: &Plan, rerun: &Rerun, moment: &Moment, title: &str) -> String {
    let build =
        Vec::from_iter(rerun.build.iter().map(|it| bytes(it.as_encoded_bytes()))).join(", ");
    let (root, test) = (bytes(rerun.root.as_os_str().as_encoded_bytes()), bytes(rerun.test));
    let mut text = format!(
        "# Stops the failing run at one step: gdb -q -x THIS_FILE\npython\n{}\n\n\
         scratch = prepare([{build}], {root}, {test})\n\n{RUNTIME}\n\n\
         moment = Moment({}, {})\n",
        include_str!("moment.py"),
        quoted(&moment.stream),
        moment.hit
    );
    for (number, module) in plan.modules.iter().enumerate() {
        let _ = writeln!(text, "{}", crate::declaration(module));
        for routine in &module.routines {
            let probes =
                routine.ranges.iter().flat_map(|it| &module.probes[module.probes_in(it.clone())]);
            let openings = probes.filter(|it| it.purpose.variable().is_none());
            let is_wanted = |probe: &Probe| probe.point == moment.point;
            let Some(wanted) = openings.clone().find(|it| is_wanted(it)) else { continue };
            let needs_others = matches!(kind(plan, wanted), "returned" | "looping entry");
            let _ = writeln!(text, "function({:#x})", routine.ranges[0].start);
            for probe in openings.filter(|it| needs_others || is_wanted(it)) {
                let (kind, wanted) =
                    (kind(plan, probe), if is_wanted(probe) { "True" } else { "False" });
                let _ = writeln!(text, "{}", line(&plan.points, module, probe));
                let _ = writeln!(
                    text,
                    "moment.probe({number}, {:#x}, {kind:?}, {wanted})",
                    probe.address
                );
            }
        }
    }
    if let Some(input) = rerun.input {
        let (name, content) = (bytes(input.file.as_bytes()), bytes(&input.content));
        let [top, guard] =
            [rerun.top, rerun.guard].map(|it| bytes(it.as_os_str().as_encoded_bytes()));
        let _ = writeln!(text, "use_input(scratch, modules, {top}, {name}, {content})");
        let _ = writeln!(text, "confine(scratch, {guard})");
    }
    text + &format!(
        "listeners.append(moment.hear)\nrun()\nmoment.hand_over(sites, {})\nend\n",
        quoted(title)
    )
}

fn kind(plan: &Plan, probe: &Probe) -> &'static str {
    match &plan.points.points[probe.point as usize].kind {
        PointKind::Entry if probe.purpose == Purpose::OpenOnce => "looping entry",
        PointKind::Returned => "returned",
        PointKind::Exit => "exit",
        kind if kind.is_call() => "call",
        _ => "line",
    }
}
