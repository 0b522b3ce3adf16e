//! Writes a plan as a GDB script: a fixed runtime, then one line a probe.

use std::fmt::Write;
use std::path::Path;

use whybroke_schemas::plan::{Layout, Probe};
use whybroke_schemas::points::{Function, TEXT_LIMIT};

use crate::sites::Site;

const HEAD: &str = "\
# Prints each probed line of a program with its values. In the root of the build, run:
#
#     gdb -q -batch -x THIS_FILE --args PROGRAM ARGUMENT...
#
# It needs a GDB with Python. The probes follow the runtime, below; delete any that you do not want.
python
";

pub(crate) struct Script(String);

impl Script {
    pub(crate) fn new() -> Script {
        Script(format!("{HEAD}{}\n\nTEXT_LIMIT = {TEXT_LIMIT}\n", include_str!("runtime.py")))
    }

    pub(crate) fn module(&mut self, path: &Path) {
        let _ = writeln!(
            self.0,
            "\nmodule(b\"{}\")",
            path.as_os_str().as_encoded_bytes().escape_ascii()
        );
    }

    pub(crate) fn function(&mut self, function: &Function) {
        let _ =
            writeln!(self.0, "\nfunction({}, {})", quoted(&function.file), quoted(&function.name));
    }

    pub(crate) fn probe(&mut self, probe: &Probe, site: &Site) {
        let _ = write!(
            self.0,
            "probe({:#x}, {}, {}",
            probe.address,
            site.line,
            quoted(&site.kind.to_string())
        );
        for reading in &site.readings {
            let reader = match reading.capture.layout {
                Layout::Integer { .. } => "integer",
                Layout::Float { .. } => "real",
                Layout::Pointer => "pointer",
                Layout::Text | Layout::Characters { .. } => "text",
            };
            let _ = write!(self.0, ", {reader}({}", quoted(&reading.expression));
            if reading.name != reading.expression {
                let _ = write!(self.0, ", {}", quoted(&reading.name));
            }
            self.0.push(')');
        }
        self.0.push_str(")\n");
    }

    pub(crate) fn finish(self) -> String {
        self.0 + "\nrun()\nend\n"
    }
}

/// A JSON string is also a Python string, and stays on one line.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
