//! A stable share of the tests.

use std::str::FromStr;

use whybroke_schemas::Digest;

/// Shard I of N, counted from 1. A test's name alone decides its shard, so a new test moves no other.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    index: u64,
    total: u64,
}

impl Shard {
    pub fn total(self) -> u64 {
        self.total
    }

    pub fn contains(self, test: &str) -> bool {
        let hash = u64::from_le_bytes(Digest::of(test.as_bytes()).0.as_chunks().0[0]);
        hash % self.total + 1 == self.index
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        text.split_once('/')
            .and_then(|(i, n)| Some(Shard { index: i.parse().ok()?, total: n.parse().ok()? }))
            .filter(|shard| (1..=shard.total).contains(&shard.index))
            .ok_or("expected I/N with I from 1 to N, such as 1/2")
    }
}
