//! Passes that see no structure.

use anyhow::Result;

use crate::draft::Edit;
use crate::search::EditSearch;
use crate::tokens::Unit;

/// Deletes blocks of halving size from a text that holds a NUL. The sizes are powers of two, so
/// that fields and UTF-16 characters stay aligned.
pub fn binary_blocks(search: &mut EditSearch) -> Result<()> {
    if !search.text().contains(&0) {
        return Ok(());
    }
    // Binary data has no syntax to protect, so the gate is turned off.
    search.gated = false;
    for power in (1..=search.text().len().ilog2()).rev() {
        search.rebase();
        let starts = (0..search.text().len()).step_by(1 << power).rev();
        search.offer_each(starts.map(|start| Edit::cut(start..start + (1 << power))))?;
    }
    search.gated = true;
    Ok(())
}

/// Tries to delete each unit, last first. While that works, it takes more at a time.
pub fn delete_each(search: &mut EditSearch, unit: Unit) -> Result<()> {
    let bounds = unit.bounds(search.text());
    let cut = |end: usize, count| Edit::cut(bounds[end.saturating_sub(count)]..bounds[end]);
    let (mut end, mut streak) = (bounds.len() - 1, 0usize);
    while end > 0 {
        let count = streak.max(1);
        let next = if count == 1 { end - 1 } else { end };
        if search.offer(&cut(end, count), (1..=next).rev().map(|end| cut(end, 1)))? {
            (end, streak) = (end.saturating_sub(count), streak + count);
        } else {
            (end, streak) = (next, 0);
        }
    }
    Ok(())
}
