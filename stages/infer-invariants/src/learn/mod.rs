//! Gathers the evidence at one site. The result never depends on the order of the samples.
//!
//! Samples wait in batches of 64, column by column. A set of rows is then one word, and the work on
//! a pair of columns one tight loop, which is skipped once it can show nothing new.

mod batch;
mod cases;
pub(crate) mod equations;
mod merge;
mod pairs;
mod variables;

use whybroke_samples::Row;
use whybroke_schemas::invariants::{Evidence, FOLDS, PointModel, Site};

use self::batch::{Cells, ROWS};
pub(crate) use self::merge::merge;
pub(crate) use self::variables::SET_LIMIT;
use crate::shape::Shape;

pub(crate) struct Learner {
    model: PointModel,
    shape: Shape,
    batch: Vec<Cells>,
    rows: usize,
    fold: usize,
}

impl Learner {
    pub(crate) fn new(site: Site) -> Learner {
        let (shape, batch) =
            (Shape::of(&site.columns), site.columns.iter().map(Cells::new).collect());
        let model = PointModel { site, evidence: [const { None }; FOLDS], invariants: Vec::new() };
        Learner { model, shape, batch, rows: 0, fold: 0 }
    }

    #[inline]
    pub(crate) fn add(&mut self, fold: usize, row: &Row) {
        if self.rows == ROWS || self.fold != fold {
            self.digest();
            self.fold = fold;
        }
        let bit = 1 << self.rows;
        let (own, derived) = self.batch.split_at_mut(row.own.len());
        own.iter_mut().zip(row.own).for_each(|(cells, value)| cells.push(value, bit));
        derived.iter_mut().zip(row.derived).for_each(|(cells, value)| cells.push(value, bit));
        for columns in row.fresh {
            columns.iter().for_each(|&it| self.batch[usize::from(it)].fresh |= bit);
        }
        self.rows += 1;
    }

    pub(crate) fn finish(mut self) -> PointModel {
        self.digest();
        self.model
    }

    fn digest(&mut self) {
        let Learner { model, shape, batch, rows, fold } = self;
        if *rows == 0 {
            return;
        }
        let evidence =
            model.evidence[*fold].get_or_insert_with(|| Box::new(blank(batch.len(), shape)));
        for (seen, cells) in evidence.variables.iter_mut().zip(&mut *batch) {
            variables::add(seen, cells, *rows);
        }
        for (together, &[first, second]) in evidence.pairs.iter_mut().zip(&shape.pairs) {
            pairs::add(together, &batch[first], &batch[second]);
        }
        equations::add(&mut evidence.equations, &shape.numbers, batch, *rows);
        cases::add(&mut evidence.cases, &shape.predicates, batch);
        batch.iter_mut().for_each(Cells::clear);
        *rows = 0;
    }
}

pub(crate) fn blank(columns: usize, shape: &Shape) -> Evidence {
    Evidence {
        variables: vec![Default::default(); columns],
        pairs: vec![Default::default(); shape.pairs.len()],
        equations: None,
        cases: vec![Default::default(); 3 * shape.predicates.len()],
    }
}
