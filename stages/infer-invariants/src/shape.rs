//! Which columns of a site are compared. The evidence is laid out in this order.

use whybroke_schemas::invariants::{Column, Sort};
use whybroke_schemas::points::RETURN;

/// Each predicate has three outcomes, and the outcomes of all predicates must fit the bits of one
/// word.
const PREDICATE_LIMIT: usize = 42;
/// At a point with more numbers than this, only their signs become predicates, and their
/// comparisons do not.
const COMPARED_NUMBERS: usize = 8;

pub(crate) struct Shape {
    /// The pairs that are compared, sorted, each with the lower column first.
    pub pairs: Vec<[usize; 2]>,
    /// The columns of the linear equations.
    pub numbers: Vec<usize>,
    pub predicates: Vec<Predicate>,
}

/// How a column compares with another, or else with zero.
#[derive(Clone, Copy)]
pub(crate) struct Predicate(pub usize, pub Option<usize>);

impl Shape {
    pub(crate) fn of(columns: &[Column]) -> Shape {
        let is_compared =
            |&it: &usize| columns[it].class.is_some() && columns[it].sort != Sort::Ignored;
        let compared = Vec::from_iter((0..columns.len()).filter(is_compared));
        let all_pairs = compared.iter().enumerate().flat_map(|(index, &first)| {
            compared[index + 1..].iter().map(move |&second| [first, second])
        });
        let pairs = Vec::from_iter(all_pairs.filter(|&it| is_pair(columns, it)));
        let numbers =
            Vec::from_iter(compared.iter().copied().filter(|&it| columns[it].is_number()));

        let is_scalar =
            |&&it: &&usize| !columns[it].is_sequence && columns[it].sort != Sort::Context;
        let mut predicates =
            Vec::from_iter(compared.iter().filter(is_scalar).map(|&it| Predicate(it, None)));
        predicates.sort_by_key(|it| columns[it.0].name != RETURN);
        if numbers.len() <= COMPARED_NUMBERS {
            let of_numbers = pairs.iter().filter(|it| it.iter().all(|&it| columns[it].is_number()));
            predicates.extend(of_numbers.map(|&[first, second]| Predicate(first, Some(second))));
        }
        predicates.truncate(PREDICATE_LIMIT);
        Shape { pairs, numbers, predicates }
    }

    pub(crate) fn pair(&self, a: usize, b: usize) -> Option<usize> {
        self.pairs.binary_search(&[a.min(b), a.max(b)]).ok()
    }
}

impl Predicate {
    pub(crate) fn columns(self) -> impl Iterator<Item = usize> {
        [self.0].into_iter().chain(self.1)
    }
}

fn is_pair(columns: &[Column], [first, second]: [usize; 2]) -> bool {
    let (a, b) = (&columns[first], &columns[second]);
    let root = |index: usize| columns[index].whole.map_or(index, usize::from);
    let is_discrete =
        |it: &Column| it.is_number() || matches!(it.sort, Sort::Label | Sort::Context);
    let fits = match (a.is_sequence, b.is_sequence) {
        (false, false) => a.sort == b.sort || (is_discrete(a) && is_discrete(b)),
        _ => a.sort == b.sort,
    };
    let share_class = a.class == b.class || a.class < Some(0) || b.class < Some(0);
    fits && share_class && root(first) != root(second)
}
