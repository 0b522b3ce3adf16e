//! Writes a script that stops a run at one moment, and leaves GDB to the user.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use whybroke_schemas::findings::Moment;
use whybroke_schemas::plan::{Module, Plan, Probe, Purpose};
use whybroke_schemas::points::PointKind;
use whybroke_schemas::reductions::Reduction;

use crate::quoted;

const REPEAT: &str = include_str!("repeat.py");

/// What is needed to repeat a traced run.
pub struct Rerun<'a> {
    /// The command that builds `root`, without its output argument.
    pub build: Vec<OsString>,
    pub root: &'a Path,
    /// The folder above the root that also holds its neighbours.
    pub top: PathBuf,
    /// The program that confines a run on the reduced input.
    pub guard: PathBuf,
    pub test: &'a [u8],
    /// The names of the user's variables, whose values may be secret, and the variables that we add.
    pub inherited: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub input: Option<&'a Reduction>,
    /// Where the test expects the library that pins it, and that library.
    pub library: Option<(PathBuf, &'a [u8])>,
}

impl Rerun<'_> {
    /// As `repeat.py` reads it.
    pub fn json(&self, plan: &Plan) -> Value {
        let path = |path: &Path| word(path.as_os_str());
        let module = |module: &Module| Value::from_iter(module.paths().map(|it| path(it)));
        json!({
            "build": Value::from_iter(self.build.iter().map(|it| word(it))),
            "root": path(self.root),
            "top": path(&self.top),
            "guard": path(&self.guard),
            "test": bytes(self.test),
        "inherited": Value::from_iter(self.inherited.iter().map(|it| word(it))),
        "variables": Value::from_iter(self.variables.iter().map(|(name, value)| [word(name), word(value)])),
            "input": self.input.map(|it| [bytes(it.file.as_bytes()), bytes(&it.content)]),
            "library": self.library.as_ref().map(|(place, library)| [path(place), bytes(library)]),
            "modules": Value::from_iter(plan.modules.iter().map(module)),
        })
    }
}

/// `run` comes from [`Rerun::json`].
pub fn stopping_script(plan: &Plan, run: &Value, own: &Moment, title: &str) -> String {
    let [run, moment] = [run, &moment(plan, own)].map(|it| quoted(&it.to_string()));
    format!(
        "# Stops a run at one step: gdb -q -x THIS_FILE\npython\n{REPEAT}\n\n\
         import json\nstop_at(json.loads({run}), json.loads({moment}), {})\nend\n",
        quoted(title)
    )
}

/// With hit 0, it is the start of its stream.
pub(crate) fn moment(plan: &Plan, Moment { stream, point, hit }: &Moment) -> Value {
    let sites = if *hit > 0 { sites(plan, &[*point]) } else { Value::Array(Vec::new()) };
    json!({ "stream": stream, "hit": hit, "sites": sites })
}

/// Where the events of these points open. A loop may come by an entry, and a jump by the place to
/// which a call returns; such a site counts only `after` the instruction that must precede it.
pub(crate) fn sites(plan: &Plan, points: &[u32]) -> Value {
    let mut all = Vec::new();
    for (number, module) in plan.modules.iter().enumerate() {
        let is_wanted = |it: &&Probe| points.contains(&it.point) && it.purpose.variable().is_none();
        for probe in module.probes.iter().filter(is_wanted) {
            let kind = |probe: &Probe| &plan.points.points[probe.point as usize].kind;
            let routine = || {
                module
                    .routines
                    .iter()
                    .find(|it| it.ranges.iter().any(|it| it.contains(&probe.address)))
            };
            let after = match (probe.purpose, kind(probe)) {
                (Purpose::OpenOnce, _) => {
                    routine().map(|it| it.ranges[0].start).filter(|&it| it != probe.address)
                }
                (_, PointKind::Returned) => {
                    let before = &module.probes[module.probes_in(0..probe.address)];
                    before.iter().rfind(|it| kind(it).is_call()).map(|it| it.address)
                }
                _ => None,
            };
            let is_entry = probe.purpose == Purpose::OpenOnce;
            all.push(json!({ "module": number, "offset": probe.address, "after": after, "is_entry": is_entry }));
        }
    }
    all.into()
}

/// JSON holds no bytes, so each becomes the character of that number.
pub(crate) fn bytes(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

fn word(word: &OsStr) -> String {
    bytes(word.as_encoded_bytes())
}
