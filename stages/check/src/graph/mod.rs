//! Both runs as one graph. An [`Event`] is one visit to a point, a [`Cell`] is one of its variables,
//! and a [`Vertex`] is a node of its dependences. Each knows its run, and finds its counterpart in the
//! other one.

mod cells;
mod events;
mod statements;
mod vertices;

pub(crate) use self::cells::{Cell, ValueCache};
pub(crate) use self::events::Event;
pub(crate) use self::statements::callee;
pub(crate) use self::vertices::{Identity, Standing, Vertex, ancestry, link_of};

/// The most nodes or events of one statement that are searched.
pub(crate) const STATEMENT_SIZE: usize = 64;

/// Compares and hashes a type by its `key()`, which leaves out the runs that it refers to.
macro_rules! keyed {
    ($name:ident) => {
        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.key() == other.key()
            }
        }

        impl Eq for $name<'_> {}

        impl PartialOrd for $name<'_> {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl Ord for $name<'_> {
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.key().cmp(&other.key())
            }
        }

        impl std::hash::Hash for $name<'_> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.key().hash(state)
            }
        }
    };
}
use keyed;
