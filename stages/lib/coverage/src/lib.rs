//! Which tests come to the functions that some hunks affect, by their coverage of the bad version.

mod lines;

use std::path::Path;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::changes::{Changes, Hunk};
use whybroke_schemas::points::Function;
use whybroke_schemas::trace::{Item, TraceReader};

pub use lines::{Coverage, Runners};

#[derive(Default)]
pub struct Reach {
    functions: Vec<Function>,
    /// Indexes of those.
    by_test: FxHashMap<String, Vec<u32>>,
}

impl Reach {
    /// The traces are of one plan.
    pub fn read(coverage: &[&Path]) -> Result<Reach> {
        let mut reach = Reach::default();
        for path in coverage {
            let (preamble, mut reader) = TraceReader::open(path)?;
            let (mut test, mut reached) = (String::new(), FxHashSet::default());
            while let Some(item) = reader.next_item()? {
                match item {
                    Item::Run(name) => test = name,
                    Item::Event(event) => {
                        _ = reached.insert(preamble.points.points[event.point as usize].function)
                    }
                    Item::End(_) => {
                        _ = reach.by_test.insert(test.clone(), reached.drain().collect())
                    }
                }
            }
            reach.functions = preamble.points.functions;
        }
        Ok(reach)
    }

    /// Whether the test came to any probe. If not, it may have run unseen.
    pub fn saw(&self, test: &str) -> bool {
        self.by_test.get(test).is_some_and(|it| !it.is_empty())
    }

    /// Tells by a test's name. Where coverage cannot tell, as for a change of flags, each test may.
    pub fn of<'h>(
        &self,
        changes: &Changes,
        hunks: impl IntoIterator<Item = &'h Hunk>,
    ) -> impl Fn(&str) -> bool {
        let (mut places, mut is_anywhere) = (FxHashMap::<&str, Vec<_>>::default(), false);
        for hunk in hunks.into_iter().filter(|it| !it.inert) {
            is_anywhere |= hunk.affects.is_empty();
            for place in
                hunk.affects.iter().filter_map(|&it| changes.functions[it].places.bad.as_ref())
            {
                places.entry(&place.file).or_default().push(&place.lines);
            }
        }
        let is_affected = |own: &Function| {
            places.get(&own.file[..]).is_some_and(|all| all.iter().any(|it| it.contains(&own.line)))
        };
        let affected = Vec::from_iter(self.functions.iter().map(is_affected));
        is_anywhere |= !affected.contains(&true);
        move |test| {
            is_anywhere
                || self.by_test.get(test).is_none_or(|own| {
                    own.iter().any(|&it| affected.get(it as usize) != Some(&false))
                })
        }
    }
}
