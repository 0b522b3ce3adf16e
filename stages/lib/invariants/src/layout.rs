//! The columns of one site, and where the values of the derived ones come from.

use std::ops::Range;
use std::sync::Arc;

use whybroke_schemas::invariants::{Column, Outcomes, Sort, Spot};
use whybroke_schemas::points::{Enumerators, Value};

use crate::context::{CallingContext, Surroundings};

const CONTEXT: [&str; 3] = ["caller", "last entered", "last exited"];

#[derive(Clone, Default)]
pub struct SiteLayout {
    /// The site's own columns, followed by the derived ones.
    pub columns: Vec<Column>,
    sources: Vec<Derivation>,
    /// The derived values of the latest sample. Most do not change between samples, and are then
    /// not computed again.
    derived: Vec<Value>,
    context: CallingContext,
}

#[derive(Clone)]
enum Derivation {
    /// An index into the values of the call's entry.
    Entry(usize),
    Context(usize),
    /// These columns are the first elements of an array.
    Slice(Range<usize>),
    Size(usize),
    /// The least or the greatest element of the sequence in this column, as the ordering says.
    Extreme(usize, Outcomes),
}

impl SiteLayout {
    /// `entry` has the columns of the function's entry.
    pub fn new(spot: Spot, own: Vec<Column>, entry: &[Column]) -> SiteLayout {
        let mut layout = SiteLayout { columns: own, ..SiteLayout::default() };
        // If an exit has no values of its own, there is nothing to compare the entry's values with.
        let wants_entry = spot == Spot::Exit && !layout.columns.is_empty();
        for (index, column) in entry.iter().enumerate().filter(|_| wants_entry) {
            if column.sort != Sort::Ignored && column.class.is_some() {
                layout
                    .add(Column { is_original: true, ..column.clone() }, Derivation::Entry(index));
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
                    SiteLayout::scalar(format!("<{name}>"), Sort::Context),
                    Derivation::Context(index),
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

    fn add(&mut self, column: Column, source: Derivation) {
        self.columns.push(column);
        self.sources.push(source);
        self.derived.push(Value::Absent);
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
                    Derivation::Slice(start..start + count),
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
            ..SiteLayout::scalar(format!("{function}({})", whole.name), sort)
        };
        // The size of a slice is only that of the part that was recorded.
        if whole.is_sequence && whole.name.trim_end_matches(')').ends_with("[..]") {
            self.add(part("size", Sort::Count, Some(-1)), Derivation::Size(index));
        }
        if whole.is_sequence && matches!(whole.sort, Sort::Integer | Sort::Float) {
            for (function, end) in [("min", Outcomes::LESS), ("max", Outcomes::GREATER)] {
                self.add(part(function, whole.sort, whole.class), Derivation::Extreme(index, end));
            }
        }
    }

    /// The values of the columns that follow the site's own, in the latest sample.
    pub fn derived(&self) -> &[Value] {
        &self.derived
    }

    /// Makes every value of the next sample count as changed.
    pub(crate) fn forget(&mut self) {
        self.derived.fill(Value::Absent);
        self.context = CallingContext::default();
    }

    /// Computes the derived values of a new sample, and reports which have changed. `names` is
    /// indexed by function.
    #[inline]
    pub fn derive(
        &mut self,
        own: &[Value],
        around: &Surroundings,
        names: &[Arc<str>],
        mut changes: impl FnMut(u16),
    ) {
        for (index, source) in self.sources.iter().enumerate() {
            if matches!(*source, Derivation::Context(it) if self.context[it] == around.context[it])
            {
                continue;
            }
            let value = self.value(source, own, around, names).unwrap_or(Value::Absent);
            if self.derived[index] != value {
                self.derived[index] = value;
                changes((own.len() + index) as u16);
            }
        }
        self.context = around.context;
    }

    fn value(
        &self,
        source: &Derivation,
        own: &[Value],
        around: &Surroundings,
        names: &[Arc<str>],
    ) -> Option<Value> {
        let at = |index: usize| own.get(index).unwrap_or_else(|| &self.derived[index - own.len()]);
        Some(match source {
            Derivation::Entry(index) => around.entry.get(*index)?.clone(),
            Derivation::Context(index) => {
                Value::Symbol(names[around.context[*index]? as usize].clone())
            }
            Derivation::Slice(parts) => {
                let known = parts.clone().map(at).take_while(|it| it.is_known());
                Value::Sequence(known.cloned().collect())
            }
            Derivation::Size(whole) => Value::Integer(at(*whole).elements()?.len() as i128),
            Derivation::Extreme(whole, end) => extreme(at(*whole).elements()?, *end)?,
        })
    }
}

/// The least or the greatest of the elements, or NaN if any of them is NaN.
fn extreme(elements: &[Value], end: Outcomes) -> Option<Value> {
    let is_nan = |it: &Value| Outcomes::of(it, it) == Outcomes::UNORDERED;
    let further = |best, it| if is_nan(it) || Outcomes::of(it, best) == end { it } else { best };
    elements.iter().reduce(further).cloned()
}
