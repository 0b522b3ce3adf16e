//! Finds the lines and planes among the equations: the relations of two and of three integers.

use rustc_hash::FxHashMap;
use whybroke_schemas::invariants::Claim;

use super::{Justifier, all_fit};
use crate::field::{self, fraction, from_integer, inverse, multiply, subtract};
use crate::learn::equations::{factor, less};

/// The chance that one more point lies on a line or plane by accident.
const FIT: f64 = 0.05;

type Terms = Vec<(u16, u128)>;

/// A column written as a linear combination of the free columns.
struct LinearForm {
    column: usize,
    constant: u128,
    terms: Terms,
}

impl Justifier<'_> {
    pub(super) fn linear(&mut self) {
        let Some(equations) =
            self.evidence.equations.as_ref().filter(|it| it.iter().any(|it| !it.terms.is_empty()))
        else {
            return;
        };
        let form =
            |&column: &usize| match equations.iter().find(|it| usize::from(it.column) == column) {
                Some(it) => LinearForm { column, constant: it.constant, terms: it.terms.clone() },
                None => LinearForm { column, constant: 0, terms: vec![(column as u16, 1)] },
            };
        let is_fit = |&&it: &&usize| {
            !self.seen(it).has_gaps && self.variety(it) > 2 && !self.is_follower(it)
        };
        let all = Vec::from_iter(self.shape.numbers.iter().filter(is_fit).map(form));

        // Two columns lie on a line if their forms are parallel.
        let mut distinct: Vec<&LinearForm> = Vec::new();
        let mut directions = FxHashMap::default();
        for own in &all {
            let first: &LinearForm = directions.entry(direction(&own.terms)).or_insert(own);
            if first.column == own.column {
                distinct.push(own);
            } else if self.relate(own, &[(ratio(&own.terms, &first.terms), first)]) {
                let kin = self.tied.iter().filter(|it| it[0] == first.column).map(|it| it[1]);
                let kin = Vec::from_iter(kin.chain([first.column]).map(|it| [it, own.column]));
                self.tied.extend(kin);
            }
        }
        // Three columns lie on a plane if two become parallel once a multiple of the third is
        // subtracted.
        for (count, own) in distinct.iter().enumerate().filter(|it| it.1.terms.len() > 1) {
            let (lead, scale) = (own.terms[0].0, inverse(own.terms[0].1));
            let share = |it: &LinearForm| multiply(factor(&it.terms, lead), scale);
            let mut rests: FxHashMap<Terms, (&LinearForm, Terms)> = FxHashMap::default();
            for &second in &distinct[..count] {
                let rest = less(&second.terms, share(second), &own.terms);
                let (first, known) =
                    rests.entry(direction(&rest)).or_insert((second, rest.clone()));
                if first.column != second.column {
                    let times = ratio(&rest, known);
                    let by = inverse(subtract(share(second), multiply(times, share(first))));
                    let parts = [(subtract(0, multiply(by, times)), *first), (by, second)];
                    if self.relate(own, &parts) {
                        break;
                    }
                }
            }
        }
    }

    /// Keeps `own == constant + the sum of the parts`, if its factors are small.
    fn relate(&mut self, own: &LinearForm, parts: &[(u128, &LinearForm)]) -> bool {
        let Some(fractions) = parts.iter().map(|it| fraction(it.0)).collect::<Option<Vec<_>>>()
        else {
            return false;
        };
        let scale = fractions.iter().fold(1, |all, it| all * it.1 / greatest_divisor(all, it.1));
        let constant =
            parts.iter().fold(own.constant, |sum, it| subtract(sum, multiply(it.0, it.1.constant)));
        let constant = field::to_integer(multiply(constant, from_integer(scale)));
        let mut terms = vec![(scale as i32, own.column as u16)];
        terms.extend(
            parts
                .iter()
                .zip(fractions)
                .map(|(it, (above, below))| ((-above * scale / below) as i32, it.1.column as u16)),
        );
        let columns = Vec::from_iter(terms.iter().map(|it| usize::from(it.1)));
        let variety = columns.iter().map(|&it| self.variety(it)).max().unwrap_or(0);
        let samples = columns.iter().map(|&it| self.seen(it).samples).max().unwrap_or(0);
        let accident = all_fit(FIT, variety.saturating_sub(columns.len()) as u64);
        columns[1..].iter().all(|&it| self.shape.pair(columns[0], it).is_some())
            && self.keep(Claim::Linear(terms, constant), samples, accident, false)
    }
}

/// Scales the terms so that parallel combinations become equal.
fn direction(terms: &Terms) -> Terms {
    let scale = terms.first().map_or(1, |it| if it.1 == 1 { 1 } else { inverse(it.1) });
    terms.iter().map(|&(column, by)| (column, multiply(by, scale))).collect()
}

/// The factor between two parallel combinations.
fn ratio(a: &Terms, b: &Terms) -> u128 {
    multiply(a[0].1, inverse(b[0].1))
}

fn greatest_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}
