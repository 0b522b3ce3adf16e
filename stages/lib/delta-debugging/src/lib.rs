//! The algorithms `ddmin` and `dd`, for deltas of any kind. They do no I/O and start no process.
//!
//! A [`Lab`] joins a [`Builder`] and a [`Tester`] and remembers every trial. [`ddmin`] and [`dd`]
//! search with it, guided by a [`Splitter`] and a [`Resolver`].

mod isolate;
mod lab;
mod minimise;

use anyhow::Result;
use whybroke_schemas::Digest;

pub use isolate::{Difference, dd};
pub use lab::{Allowance, Budget, Lab};
pub use minimise::{Minimum, ddmin, sweep};

/// Deltas are numbers whose meaning only the caller knows. Sets of them are sorted.
pub type Deltas = Vec<usize>;

/// The effect that a search looks for is a failure when it shrinks an input, and a pass when it
/// reverts changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Shows,
    Lacks,
    /// Holds whatever could help a [`Resolver`], such as the compiler's errors.
    Unresolved(String),
}

/// Makes a configuration fit to be tested: repairs a file, or compiles a program.
pub trait Builder: Sync {
    type Config: Sync;
    type Product;

    /// Identifies a configuration. Configurations with the same key are tested only once.
    fn key(&self, config: &Self::Config) -> Digest;

    /// The inner error leaves the trial unresolved. No two calls share a `worker` at one time.
    fn build(&self, worker: usize, config: &Self::Config) -> Result<Result<Self::Product, String>>;

    /// Of all trials so far. Only an [`Allowance`] needs it.
    fn cpu_time(&self) -> std::time::Duration {
        std::time::Duration::ZERO
    }
}

pub trait Tester<Product>: Sync {
    fn test(&self, worker: usize, product: Product) -> Result<Outcome>;
}

pub trait Splitter {
    /// Cuts `deltas` into non-empty parts of about `size`, in the order to try their removal.
    /// With a size of 1, each part must be one delta.
    fn split(&self, deltas: &[usize], size: usize) -> Vec<Deltas>;
}

/// Parts of equal size, last first: later text tends to depend on earlier text.
pub struct EvenSplitter;

impl Splitter for EvenSplitter {
    fn split(&self, deltas: &[usize], size: usize) -> Vec<Deltas> {
        deltas.rchunks(size).map(<[usize]>::to_vec).collect()
    }
}

/// Regroups deltas so that fewer trials are unresolved, for example because they do not compile.
pub trait Resolver {
    /// Removes from `candidate` the deltas that are known to depend on deltas that it lacks.
    fn trim(&self, candidate: Deltas) -> Deltas {
        candidate
    }

    /// Learns from an unresolved trial. Returns whether it learned anything new.
    fn learn(&mut self, _candidate: &[usize], _diagnosis: &str) -> bool {
        false
    }

    /// Is called each time the search makes progress. [`ddmin`] knows no set that lacks the effect.
    fn narrowed(&mut self, _lacks: &[usize], _shows: &[usize]) -> Result<()> {
        Ok(())
    }
}

pub struct NoResolver;

impl Resolver for NoResolver {}

/// The members of the sorted set `all` that are not in `some`.
pub fn without(all: &[usize], some: &[usize]) -> Deltas {
    let mut some = some.to_vec();
    some.sort_unstable();
    all.iter().copied().filter(|delta| some.binary_search(delta).is_err()).collect()
}

pub fn union(first: &[usize], second: &[usize]) -> Deltas {
    let mut all = [first, second].concat();
    all.sort_unstable();
    all.dedup();
    all
}
