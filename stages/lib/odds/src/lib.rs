//! What samples say about rates of failure, and about costs. It does no I/O.
//!
//! Each question may be asked again after every sample, until the answer is clear.

mod rates;
mod ratios;
mod splits;

pub use rates::{Rates, information};
pub use ratios::Ratios;
pub use splits::chance_of_split;
