//! The passes, and the order in which they run.

mod columns;
mod flat;
mod hoist;
mod prune;
mod ranges;
mod types;
mod unused;
mod words;

use anyhow::Result;

use crate::search::EditSearch;
use crate::tokens::Unit;

type Pass = fn(&mut EditSearch) -> Result<()>;

/// These passes keep the layout, from which the outline is inferred. Those that tend to remove most
/// come first.
const STRUCTURE: &[Pass] = &[
    flat::binary_blocks,
    unused::plain_bodies,
    unused::unused,
    unused::bodies,
    unused::statements,
    unused::unused,
    types::simplify,
    unused::declarations,
    hoist::shorten_deep_path,
    prune::whole_lines,
    prune::nodes,
    hoist::stub_nodes,
    hoist::lift_descendants,
    columns::delete,
    words::shorten_literals,
    words::inline_definitions,
    ranges::balanced,
];

/// These make the text shorter but no simpler, so they seldom open the way for others.
const SPELLING: &[Pass] = &[words::shorten_names, words::squeeze_blanks];

/// These passes run without the gate, so they alone guarantee that the result is minimal.
const CLOSING: &[Pass] = &[
    |search| flat::delete_each(search, Unit::Line),
    |search| flat::delete_each(search, Unit::Token),
    |search| flat::delete_each(search, Unit::Character),
    |search| flat::delete_each(search, Unit::Byte),
];

pub fn run_all(search: &mut EditSearch) -> Result<()> {
    loop {
        search.gated = true;
        while worth_a_round(run_until_leap(search, STRUCTURE)?, search) {}
        run_each(search, SPELLING)?;
        search.gated = false;
        loop {
            match run_each(search, CLOSING)? {
                0 => return Ok(()),
                gain if worth_a_round(gain, search) => break,
                _ => {}
            }
        }
    }
}

/// Whether to run another round. A round costs trials in proportion to the text's size, so a slight
/// gain does not justify one.
fn worth_a_round(gain: usize, search: &EditSearch) -> bool {
    gain > search.text().len() / 16
}

/// Runs the passes, but stops after a large gain, since the cheaper passes are then likely to
/// succeed again.
fn run_until_leap(search: &mut EditSearch, passes: &[Pass]) -> Result<usize> {
    let mut gain = 0;
    for pass in passes {
        let gained = run_each(search, &[*pass])?;
        gain += gained;
        if gained > search.text().len() / 3 {
            break;
        }
    }
    Ok(gain)
}

/// Runs each pass once, and returns the number of bytes removed.
fn run_each(search: &mut EditSearch, passes: &[Pass]) -> Result<usize> {
    let before = search.text().len();
    for pass in passes {
        search.rebase();
        pass(search)?;
    }
    Ok(before - search.text().len())
}
