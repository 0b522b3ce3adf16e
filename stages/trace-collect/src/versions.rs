//! Traces one input on the bad version and on the twin, unless the cache has both runs.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use whybroke_cache::Cache;
use whybroke_schemas::build::Build;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::outcomes::{Oracle, Outcome, Run, Test, Verdict};
use whybroke_schemas::plan::Plan;
use whybroke_schemas::trace::{Preamble, TraceWriter};
use whybroke_schemas::{Bytes, Digest};
use whybroke_test_runner::{ScratchCopy, mutated_time_limit};
use whybroke_tracer::{Coverage, Method, Settings, Subject, Tracer};

use crate::literals::Literal;
use crate::neighbours::{Course, Input};

const EVENT_LIMIT: u64 = 200_000;

pub(crate) struct Versions<'v> {
    builds: &'v Sides<Build>,
    tracers: Sides<Tracer<'v>>,
    writers: Sides<TraceWriter>,
    /// For derived inputs. They are made when the first is due.
    copies: Option<Sides<Arc<ScratchCopy>>>,
    cache: &'v Cache,
    /// Stands for the plans, the twin and the way of tracing.
    key: Digest,
}

impl<'v> Versions<'v> {
    /// `sources` are the digests of the stage's inputs.
    pub(crate) fn new(
        plans: &'v Sides<Plan>,
        builds: &'v Sides<Build>,
        method: Method,
        cache: &'v Cache,
        outputs: Sides<&Path>,
        sources: &[Digest],
    ) -> Result<Versions<'v>> {
        let settings = Settings { method, max_events: Some(EVENT_LIMIT), ..Settings::default() };
        let tracers = Sides::try_from_fn(|side| {
            Tracer::new(&plans[side], &builds[side], settings, Coverage::Whole, None)
        })?;
        let writers = Sides::try_from_fn(|side| {
            let preamble = Preamble::plain(builds[side].tree, &plans[side].points);
            TraceWriter::create(outputs[side], sources, &preamble)
        })?;
        let key = cache.key(&(&plans.bad.points, &plans.good.points, settings, builds.good.tree));
        Ok(Versions { builds, tracers, writers, copies: None, cache, key })
    }

    pub(crate) fn trace_test(&mut self, outcome: &Outcome) -> Result<()> {
        self.recall_or_trace(outcome, &outcome.test.name, |own| {
            Side::BOTH.into_iter().try_for_each(|side| {
                let is_own = side == Side::Bad;
                let subject = Subject { outcome, reduction: None, is_own, is_pinned: false };
                own.tracers[side].trace(subject, &mut own.writers[side]).map(drop)
            })
        })
    }

    /// Runs `failing` on another input. `None` if the twin does not end as it does in that test.
    pub(crate) fn trace_input(
        &mut self,
        failing: &Outcome,
        number: usize,
        input: &Input,
        literals: &[Literal],
    ) -> Result<Option<Course>> {
        let own = &failing.test;
        let test = Test {
            name: format!("{}, on nearby input {number}", own.name),
            command: Bytes(input.command.clone()),
            oracle: if own.oracle.compares_output() {
                Oracle::SameOutput
            } else {
                Oracle::ExitStatus
            },
            timeout: Some(mutated_time_limit(failing.good_run().time)),
            ..own.clone()
        };
        self.recall_or_trace(failing, &(&test.name, input), |own| {
            let mut trace = |side: Side, baseline: &Run| {
                let copy = own.copy_with(side, input, literals)?;
                let outcome = Outcome::new(test.clone(), baseline.clone(), None);
                own.tracers[side].trace_in(copy, &outcome, &mut own.writers[side])
            };
            let twin = trace(Side::Good, failing.good_run())?;
            let bad = trace(Side::Bad, &twin.run)?;
            let course =
                Course { passes: bad.run.verdict == Verdict::Pass, paths: [twin.path, bad.path] };
            Ok((twin.run.end == failing.good_run().end).then_some(course))
        })
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.writers.good.finish()?;
        self.writers.bad.finish()
    }

    fn copy_with(
        &mut self,
        side: Side,
        input: &Input,
        literals: &[Literal],
    ) -> Result<Arc<ScratchCopy>> {
        let copies = match &mut self.copies {
            Some(copies) => copies,
            none => none.insert(Sides::try_from_fn(|side| {
                ScratchCopy::of(&self.builds[side]).map(Arc::new)
            })?),
        };
        let copy = copies[side].clone();
        input.file.iter().try_for_each(|(path, content)| copy.write(path, content))?;
        for (literal, text) in literals.iter().zip(&input.literals) {
            let mut padded = text.clone();
            padded.resize(literal.text.len(), 0);
            for &offset in &literal.offsets[side] {
                copy.overwrite(&self.builds[side], &literal.program, offset, &padded)?;
            }
        }
        Ok(copy)
    }

    fn recall_or_trace<T: Serialize + DeserializeOwned + Copy>(
        &mut self,
        outcome: &Outcome,
        input: &impl Serialize,
        trace: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let cache = self.cache;
        let key = cache.key(&(self.key, outcome.run.basis, outcome.good_run().basis, input));
        let keys = Sides::from_fn(|side| cache.key(&(key, side)));
        if let Some(((bad, good), result)) =
            cache.get_file(keys.bad).zip(cache.get_file(keys.good)).zip(cache.get(key))
        {
            self.writers.bad.repeat_run(bad)?;
            self.writers.good.repeat_run(good)?;
            return Ok(result);
        }
        let result = trace(self)?;
        for side in Side::BOTH {
            cache.put_file(keys[side], self.writers[side].last_run()?);
        }
        cache.put(key, result);
        Ok(result)
    }
}
