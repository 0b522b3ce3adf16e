//! Walks two runs in step, and finds the way back into step after each divergence.

use anyhow::Result;
use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::points::{PointKind, Points};
use whybroke_schemas::trace::StreamReader;

use super::Matching;
use super::differences::Comparer;
use super::joins::Joins;
use super::rewrites::{self, Notes};

/// How many rewritten calls deep the runs are still aligned.
const NESTING_LIMIT: usize = 64;

pub(super) struct Aligner<'a, 'd> {
    pub readers: Sides<StreamReader>,
    pub points: &'a Points,
    pub matching: &'a Matching,
    pub joins: Joins<'a>,
    pub notes: Sides<Notes>,
    pub differences: &'a mut Comparer<'d>,
}

impl Aligner<'_, '_> {
    /// Goes on until both runs are back at the depths `outside`.
    pub(super) fn align(&mut self, outside: Sides<u32>, nesting: usize) -> Result<()> {
        let mut is_in_step = false;
        loop {
            let depths =
                Sides::from_fn(|side| self.readers[side].depth().saturating_sub(outside[side]));
            let depth = depths.bad.max(depths.good);
            if depth == 0 {
                return Ok(());
            }
            let keys = Sides::from_fn(|side| self.key(side));
            let was_in_step = std::mem::take(&mut is_in_step);
            match (keys.bad.zip(keys.good), depths.bad == depths.good) {
                (Some((bad, good)), true) if bad == good => {
                    self.differences.aligned(&self.readers);
                    self.readers.bad.advance()?;
                    self.readers.good.advance()?;
                    is_in_step = true;
                }
                (Some(keys), true) => self.rejoin(keys)?,
                (None, true) if was_in_step && nesting < NESTING_LIMIT => self.bridge(nesting)?,
                // The deeper run goes first, and then one that stands on code of its own.
                _ if depths.bad > depths.good || (depths.bad == depth && keys.bad.is_none()) => {
                    self.skip(Side::Bad)?
                }
                _ => self.skip(Side::Good)?,
            }
        }
    }

    /// The runs are in one call, on different points that both versions have.
    fn rejoin(&mut self, (bad, good): (u32, u32)) -> Result<()> {
        let entering = Sides::from_fn(|side| self.is_entry(self.key(side)));
        let join = self.joins.of(bad, good).filter(|_| !entering.bad && !entering.good);
        // A run that starts a new call waits for the other to end its last.
        for side in Side::BOTH.into_iter().filter(|&it| !entering[it] || entering[it.other()]) {
            let (start, depth) = (self.readers[side].index(), self.readers[side].depth());
            while self.readers[side].depth() >= depth {
                let here = self.key(side).filter(|_| self.readers[side].depth() == depth);
                if here.is_some()
                    && (here == join || (self.is_entry(here) && self.readers[side].index() > start))
                {
                    break;
                }
                self.skip(side)?;
            }
        }
        Ok(())
    }

    /// At least one run stands on changed code. Aligns the calls that both make before they meet.
    fn bridge(&mut self, nesting: usize) -> Result<()> {
        let Aligner { readers, notes, joins, .. } = self;
        let next = |side: Side, fits: &dyn Fn(u32) -> bool| {
            notes[side].next(readers[side].index(), readers[side].depth(), fits)
        };
        let Some((bad, good)) = next(Side::Bad, &|_| true).zip(next(Side::Good, &|_| true)) else {
            return Ok(());
        };
        let join = bad
            .1
            .zip(good.1)
            .and_then(|(bad, good)| if bad == good { Some(bad) } else { joins.of(bad, good) });
        let events = Sides::from_fn(|side| {
            readers[side].index()
                ..next(side, &|key| Some(key) == join).map_or(readers[side].index(), |it| it.0)
        });
        for pair in rewrites::pairs(notes, events) {
            for side in [Side::Bad, Side::Good] {
                while self.readers[side].depth() > 0 && self.readers[side].index() < pair[side] {
                    self.skip(side)?;
                }
            }
            if Side::BOTH.iter().all(|&side| self.readers[side].index() == pair[side]) {
                self.align(
                    Sides::from_fn(|side| self.readers[side].depth().saturating_sub(1)),
                    nesting + 1,
                )?;
            }
        }
        Ok(())
    }

    fn skip(&mut self, side: Side) -> Result<()> {
        self.readers[side].advance()
    }

    fn key(&self, side: Side) -> Option<u32> {
        self.matching.key(side, self.readers[side].point())
    }

    fn is_entry(&self, key: Option<u32>) -> bool {
        key.is_some_and(|it| self.points.points[it as usize].kind == PointKind::Entry)
    }
}
