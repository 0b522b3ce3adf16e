//! What the native and the GDB back end have in common.

use anyhow::Result;
use whybroke_process::Finished;
use whybroke_schemas::plan::Plan;

use crate::recorder::Recorder;
use crate::trial::Trial;

/// Runs one test and tells the recorder all that happens.
pub(crate) trait BackEnd {
    fn trace(&mut self, trial: &Trial, recorder: &mut Recorder) -> Result<Finished>;
}

/// The extra environment of a traced test. LeakSanitizer is turned off, because it uses ptrace
/// itself and a process can have only one tracer.
pub(crate) fn environment(plan: &Plan) -> Option<(&'static str, String)> {
    let own = std::env::var("LSAN_OPTIONS").unwrap_or_default();
    plan.leak_sanitizer.then(|| ("LSAN_OPTIONS", format!("{own}:detect_leaks=0")))
}
