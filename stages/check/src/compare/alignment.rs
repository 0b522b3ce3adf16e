//! Which events of two streams stand for each other, and which of their values differ.

use whybroke_schemas::changes::{Side, Sides};

#[derive(Default)]
pub(crate) struct Alignment {
    /// The stretches that both runs have: where each starts, and its length.
    stretches: Vec<(Sides<u32>, u32)>,
    /// In order.
    pub differences: Vec<Difference>,
}

/// In the failing run's numbers.
#[derive(Clone, Copy)]
pub(crate) struct Difference {
    pub event: u32,
    pub variable: u16,
    pub contrast: Contrast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Contrast {
    /// Numbers, truths and symbols, and a null against any other pointer.
    Plain,
    /// Strings that share so many characters. Their pointers may be the same for all that.
    Text(u8),
    /// Addresses that do not pair up, which may only be the allocator's doing.
    Address,
    /// The value also differs between two runs of one program.
    Noise,
}

impl Alignment {
    #[inline]
    pub(super) fn pair(&mut self, events: Sides<u32>) {
        match self.stretches.last_mut() {
            Some((start, length))
                if Side::BOTH.iter().all(|&it| start[it] + *length == events[it]) =>
            {
                *length += 1
            }
            _ => self.stretches.push((events, 1)),
        }
    }

    /// The latest pair of events up to this one.
    pub(crate) fn anchor(&self, side: Side, event: u32) -> Option<Sides<u32>> {
        let (start, length) =
            self.stretches[..self.stretches.partition_point(|it| it.0[side] <= event)].last()?;
        let offset = (event - start[side]).min(length - 1);
        Some(Sides::from_fn(|side| start[side] + offset))
    }

    /// The first pair of events after one that has no partner.
    pub(crate) fn next_pair(&self, side: Side, event: u32) -> Option<Sides<u32>> {
        Some(self.stretches.get(self.stretches.partition_point(|it| it.0[side] <= event))?.0)
    }

    pub(crate) fn contrast(&self, event: u32, variable: u16) -> Option<Contrast> {
        let index =
            self.differences.binary_search_by_key(&(event, variable), |it| (it.event, it.variable));
        Some(self.differences[index.ok()?].contrast)
    }

    /// `again` aligns the failing run with another run of the same program.
    pub(crate) fn discount(&mut self, again: &Alignment) {
        for own in &mut self.differences {
            match (own.contrast, again.contrast(own.event, own.variable)) {
                (Contrast::Text(common), Some(Contrast::Text(repeated))) if common < repeated => {}
                (_, None | Some(Contrast::Address)) => {}
                _ => own.contrast = Contrast::Noise,
            }
        }
    }
}
