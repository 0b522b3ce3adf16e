//! `whybroke reduce`: makes any file smaller, for as long as the user's script accepts it.
//!
//! This crate runs the script and shows progress. `whybroke-file-reducer` chooses the candidates.

mod command;
mod flakiness;
mod inputs;
mod interrupt;
mod progress;
mod rounds;
mod runner;
mod script;

pub use command::{Args, run};
