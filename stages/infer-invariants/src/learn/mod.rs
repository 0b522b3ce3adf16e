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

use whybroke_invariants::Row;
use whybroke_schemas::invariants::{Evidence, FOLDS, PointModel, Site};

use self::batch::{Cells, ROWS};
pub(crate) use self::merge::merge;
pub(crate) use self::variables::SET_LIMIT;
use crate::shape::Shape;

pub(crate) struct SiteLearner {
    model: PointModel,
    shape: Shape,
    batch: Vec<Cells>,
    /// The integers of the waiting rows, side by side so that a sample touches little memory.
    words: Vec<i64>,
    /// For each column, the rows in which its value has changed since the point's last visit.
    fresh: Vec<u64>,
    rows: usize,
    fold: usize,
}

impl SiteLearner {
    pub(crate) fn new(site: Site) -> SiteLearner {
        let (shape, batch) =
            (Shape::of(&site.columns), site.columns.iter().map(Cells::new).collect());
        let fresh = vec![0; site.columns.len()];
        let model = PointModel { site, evidence: [const { None }; FOLDS], invariants: Vec::new() };
        SiteLearner { model, shape, batch, words: Vec::new(), fresh, rows: 0, fold: 0 }
    }

    #[inline]
    pub(crate) fn add(&mut self, fold: usize, row: &Row) {
        if self.rows == ROWS || self.fold != fold {
            self.digest();
            self.fold = fold;
        }
        let bit = 1 << self.rows;
        let (own, derived) = self.batch.split_at_mut(row.own.len());
        for (batch, values) in [(own, row.own), (derived, row.derived)] {
            self.words.extend(batch.iter_mut().zip(values).map(|(cells, it)| cells.take(it, bit)));
        }
        for columns in row.fresh {
            columns.iter().for_each(|&it| self.fresh[usize::from(it)] |= bit);
        }
        self.rows += 1;
    }

    pub(crate) fn finish(mut self) -> PointModel {
        self.digest();
        self.model
    }

    fn digest(&mut self) {
        let SiteLearner { model, shape, batch, words, fresh, rows, fold } = self;
        if *rows == 0 {
            return;
        }
        for (column, cells) in batch.iter_mut().enumerate() {
            cells.close(words.chunks_exact(fresh.len()).map(|row| row[column]), fresh[column]);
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
        words.clear();
        fresh.fill(0);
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
