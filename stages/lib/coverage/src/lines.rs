//! Which tests run each probed line of the bad version.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::Result;
use whybroke_schemas::outcomes::Outcome;
use whybroke_schemas::trace::{Item, TraceReader};

#[derive(Default)]
pub struct Coverage {
    files: HashMap<String, BTreeMap<u32, Runners>>,
    /// How many passing tests were seen on some probed line. Another may have run unseen, as
    /// under valgrind.
    pub passing: usize,
    seen: HashSet<String>,
}

#[derive(Default)]
pub struct Runners {
    pub passing: usize,
    pub failing: HashSet<String>,
}

impl Coverage {
    pub fn read(traces: &[&Path], regressed: &[&Outcome]) -> Result<Coverage> {
        let regressed: HashSet<&String> = regressed.iter().map(|it| &it.test.name).collect();
        let mut coverage = Coverage::default();
        for path in traces {
            let (preamble, mut reader) = TraceReader::open(path)?;
            let points = &preamble.points;
            let places: Vec<(&String, u32)> =
                points.points.iter().map(|it| (&points.function_of(it).file, it.line)).collect();
            places.iter().for_each(|&place| _ = coverage.runners(place));
            let (mut test, mut reached) = (String::new(), HashSet::new());
            while let Some(item) = reader.next_item()? {
                match item {
                    Item::Run(name) => test = name,
                    Item::Event(event) => _ = reached.insert(places[event.point as usize]),
                    Item::End(_) if regressed.contains(&test) => {
                        coverage.seen.extend((!reached.is_empty()).then(|| test.clone()));
                        reached
                            .drain()
                            .for_each(|it| _ = coverage.runners(it).failing.insert(test.clone()));
                    }
                    Item::End(_) => {
                        coverage.passing += usize::from(!reached.is_empty());
                        reached.drain().for_each(|it| coverage.runners(it).passing += 1);
                    }
                }
            }
        }
        Ok(coverage)
    }

    fn runners(&mut self, (file, line): (&String, u32)) -> &mut Runners {
        self.files.entry(file.clone()).or_default().entry(line).or_default()
    }

    /// Whether this failing test came to any probe.
    pub fn has_seen(&self, test: &str) -> bool {
        self.seen.contains(test)
    }

    /// Lines count from 1.
    pub fn lines(
        &self,
        file: &str,
        range: RangeInclusive<u32>,
    ) -> impl DoubleEndedIterator<Item = &Runners> {
        let lines = self.files.get(file).filter(|_| !range.is_empty());
        lines.map(|lines| lines.range(range)).into_iter().flatten().map(|it| it.1)
    }
}
