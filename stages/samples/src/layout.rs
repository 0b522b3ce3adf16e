//! The columns of one site, and where the values of the derived ones come from.

use std::ops::Range;

use whybroke_schemas::invariants::{Column, Outcomes, Sort, Spot};
use whybroke_schemas::points::{Enumerators, Value};

use crate::Surroundings;

const CONTEXT: [&str; 3] = ["caller", "last entered", "last exited"];

#[derive(Default)]
pub struct Layout {
    /// The site's own, and then the derived ones.
    pub columns: Vec<Column>,
    sources: Vec<Source>,
}

enum Source {
    /// An index into the values of the call's entry.
    Entry(usize),
    Context(usize),
    /// These columns are the first elements of an array.
    Slice(Range<usize>),
    Size(usize),
    /// The element of this column that stands in this relation to the others.
    Extreme(usize, Outcomes),
}

impl Layout {
    /// `entry` has the columns of the function's entry.
    pub fn new(spot: Spot, own: Vec<Column>, entry: &[Column]) -> Layout {
        let mut layout = Layout { columns: own, sources: Vec::new() };
        // With nothing to compare them with, the entry's values are of no use.
        let wants_entry = spot == Spot::Exit && !layout.columns.is_empty();
        for (index, column) in entry.iter().enumerate().filter(|_| wants_entry) {
            if column.sort != Sort::Ignored && column.class.is_some() {
                layout.add(Column { is_original: true, ..column.clone() }, Source::Entry(index));
            }
        }
        layout.add_slices();
        for column in layout.columns.iter_mut().filter(|it| it.is_original) {
            column.name = format!("orig({})", column.name);
        }
        (0..layout.columns.len()).for_each(|index| layout.add_parts(index));
        for (index, name) in CONTEXT.into_iter().enumerate() {
            if matches!(spot, Spot::Entry | Spot::Exit) {
                layout.add(
                    Layout::scalar(format!("<{name}>"), Sort::Context),
                    Source::Context(index),
                );
            }
        }
        layout
    }

    /// A column that is compared with all others.
    pub fn scalar(name: String, sort: Sort) -> Column {
        Column {
            name,
            sort,
            is_sequence: false,
            class: Some(-1),
            whole: None,
            is_original: false,
            labels: Vec::new(),
        }
    }

    /// The labels of a boolean.
    pub fn truths() -> Enumerators {
        vec![(0, "false".to_owned()), (1, "true".to_owned())]
    }

    fn add(&mut self, column: Column, source: Source) {
        self.columns.push(column);
        self.sources.push(source);
    }

    /// Joins `a[0]`, `a[1]` and so on into a sequence, which is compared in their place.
    fn add_slices(&mut self) {
        for start in 0..self.columns.len() {
            let first = self.columns[start].clone();
            let Some(array) = first.name.strip_suffix("[0]") else { continue };
            let is_next = |(index, it): &(usize, &Column)| it.name == format!("{array}[{index}]");
            let count = self.columns[start..].iter().enumerate().take_while(is_next).count();
            if count > 1 && !first.is_sequence {
                self.columns[start..start + count].iter_mut().for_each(|it| it.class = None);
                let name = format!("{array}[0..{}]", count - 1);
                self.add(
                    Column { name, is_sequence: true, ..first },
                    Source::Slice(start..start + count),
                );
            }
        }
    }

    fn add_parts(&mut self, index: usize) {
        let whole = self.columns[index].clone();
        let part = |function: &str, sort, class| Column {
            class,
            whole: Some(index as u16),
            is_original: whole.is_original,
            ..Layout::scalar(format!("{function}({})", whole.name), sort)
        };
        // The size of a slice is only that of the part that was recorded.
        if whole.is_sequence && whole.name.trim_end_matches(')').ends_with("[..]") {
            self.add(part("size", Sort::Count, Some(-1)), Source::Size(index));
        }
        if whole.is_sequence && matches!(whole.sort, Sort::Integer | Sort::Float) {
            for (function, end) in [("min", Outcomes::LESS), ("max", Outcomes::GREATER)] {
                self.add(part(function, whole.sort, whole.class), Source::Extreme(index, end));
            }
        }
    }

    /// Fills `derived` with the values of the columns that follow the site's `own`.
    pub fn derive(&self, own: &[Value], around: Surroundings, derived: &mut Vec<Value>) {
        let Surroundings { mut context, mut entry } = around;
        derived.clear();
        for source in &self.sources {
            let at = |index: usize| own.get(index).unwrap_or_else(|| &derived[index - own.len()]);
            let value = match source {
                Source::Entry(index) => {
                    entry.get_mut(*index).map(|it| std::mem::replace(it, Value::Absent))
                }
                Source::Context(index) => context[*index].take().map(Value::Symbol),
                Source::Slice(parts) => {
                    let known = parts.clone().map(at).take_while(|it| it.is_known());
                    Some(Value::Sequence(known.cloned().collect()))
                }
                Source::Size(whole) => {
                    at(*whole).elements().map(|it| Value::Integer(it.len() as i128))
                }
                Source::Extreme(whole, end) => {
                    at(*whole).elements().and_then(|it| extreme(it, *end))
                }
            };
            derived.push(value.unwrap_or(Value::Absent));
        }
    }
}

/// NaN if an element is.
fn extreme(elements: &[Value], end: Outcomes) -> Option<Value> {
    let is_nan = |it: &Value| Outcomes::of(it, it) == Outcomes::UNORDERED;
    let further = |best, it| if is_nan(it) || Outcomes::of(it, best) == end { it } else { best };
    elements.iter().reduce(further).cloned()
}
