//! Overwrites a function with breakpoints, and with a jump at each entry that has room for one.

use std::ops::Range;

use crate::native::tracee::BREAKPOINT;

pub(super) const NEAR: usize = 5;
const SHORT: usize = 2;

/// `entries` are offsets in `text`, in order, each with the distance from there to its copy.
/// The bytes in `kept` stay.
pub(super) fn open(
    text: &mut [u8],
    range: Range<usize>,
    entries: &[(usize, i64)],
    kept: &[Range<usize>],
) {
    let text = &mut text[range.clone()];
    let mut taken = vec![false; text.len()];
    for own in kept.iter().filter(|it| range.contains(&it.start)) {
        taken[own.start - range.start..own.end - range.start].fill(true);
    }
    text.iter_mut()
        .zip(&taken)
        .filter(|(_, is_kept)| !**is_kept)
        .for_each(|(byte, _)| *byte = BREAKPOINT);
    let entries: Vec<(usize, i64)> = entries
        .iter()
        .filter(|it| range.contains(&it.0))
        .map(|it| (it.0 - range.start, it.1))
        .collect();
    let mut cramped = Vec::new();
    for (index, &(at, distance)) in entries.iter().enumerate() {
        let room = entries.get(index + 1).map_or(text.len(), |next| next.0) - at;
        taken[at..at + room.min(NEAR)].fill(true);
        match room {
            NEAR.. => jump(&mut text[at..], distance),
            SHORT.. => cramped.push((at, distance)),
            _ => {}
        }
    }
    // An entry without room for a near jump gets a short jump. That leads to a near jump in any
    // free bytes nearby, such as those of the preceding call.
    for (at, distance) in cramped {
        let from = (at + SHORT) as i64;
        let is_free = |step: &i8| {
            let start = usize::try_from(from + i64::from(*step));
            start.is_ok_and(|it| taken.get(it..it + NEAR).is_some_and(|it| !it.contains(&true)))
        };
        if let Some(step) = (i8::MIN..0).rev().chain(0..=i8::MAX).find(is_free) {
            let island = (from + i64::from(step)) as usize;
            taken[island..island + NEAR].fill(true);
            jump(&mut text[island..], distance + at as i64 - island as i64);
            text[at..at + SHORT].copy_from_slice(&[0xeb, step as u8]);
        }
    }
}

fn jump(text: &mut [u8], distance: i64) {
    text[0] = 0xe9;
    text[1..NEAR].copy_from_slice(&((distance - NEAR as i64) as i32).to_le_bytes());
}
