//! Finds the facts that part harmful visits to changed code from harmless ones. It does no I/O.
//!
//! A [`Rounds`] cuts each version's run into visits, [`compare`] sets them side by side, and
//! [`find`] learns the condition from many such runs.

mod candidates;
mod code;
mod compare;
mod rarity;
mod rounds;
mod samples;
mod search;
#[cfg(test)]
mod tests;

pub use code::ChangedCode;
pub use compare::compare;
pub use rarity::HarmlessValues;
pub use rounds::Rounds;
pub use search::find;
