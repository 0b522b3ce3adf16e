//! Finds the bad version's functions and lines in the good version, where the models were learned.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use whybroke_schemas::changes::{Changes, LineMap, Place, Side};
use whybroke_schemas::points::{Function, Points};

pub(crate) struct Counterpart<'a> {
    name: &'a str,
    file: &'a String,
    lines: RangeInclusive<u32>,
    pub to_good: LineMap<'a>,
    pub to_bad: LineMap<'a>,
}

impl Counterpart<'_> {
    /// The run of `models`, which are ordered by function, that is about this function.
    pub(crate) fn among<'m, M>(
        &self,
        models: &'m [M],
        function: fn(&M) -> &Function,
    ) -> impl Iterator<Item = &'m M> {
        let Counterpart { file, lines, .. } = self;
        let index = |line| {
            models.partition_point(|it| (&function(it).file, function(it).line) < (*file, line))
        };
        let within = &models[index(*lines.start())..index(lines.end() + 1)];
        // A lambda lies within the lines of its function.
        within.iter().filter(move |it| function(it).name == self.name)
    }
}

/// By the index of each function of a trace. An added function has none.
pub(crate) struct Counterparts<'a>(pub Vec<Option<Counterpart<'a>>>);

impl<'a> Counterparts<'a> {
    /// Without changes, the models are of the traced version itself.
    pub(crate) fn new(points: &'a Points, changes: Option<&'a Changes>) -> Counterparts<'a> {
        let Some(changes) = changes else {
            let same = |Function { name, file, line, .. }: &'a Function| {
                let (lines, to_good, to_bad) = (*line..=*line, LineMap::SAME, LineMap::SAME);
                Some(Counterpart { name, file, lines, to_good, to_bad })
            };
            return Counterparts(points.functions.iter().map(same).collect());
        };
        let mut by_file: HashMap<&String, Vec<_>> = HashMap::new();
        for (function, place) in
            changes.functions.iter().filter_map(|it| Some((it, it.places.bad.as_ref()?)))
        {
            by_file.entry(&place.file).or_default().push(function);
        }
        let counterpart = |function: &'a Function| {
            let holds = |place: &Place| place.contains(&function.file, function.line);
            let mut in_file = by_file.get(&function.file)?.iter();
            let paired = in_file.find(|it| it.places.bad.as_ref().is_some_and(holds))?;
            let place = paired.places.good.as_ref()?;
            let to_good = changes.line_map(Side::Bad, &function.file);
            Some(Counterpart {
                name: &function.name,
                file: &place.file,
                lines: place.lines.clone(),
                to_good,
                to_bad: changes.line_map(Side::Good, &place.file),
            })
        };
        Counterparts(points.functions.iter().map(counterpart).collect())
    }
}
