//! A graph of commits, numbered with children first.

/// Commit 0 is the bad version. The commits from `inside` on are the good version and its ancestors.
pub(crate) struct Graph {
    pub parents: Vec<Vec<usize>>,
    pub inside: usize,
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.parents.len()
    }

    /// These commits and their ancestors.
    pub(crate) fn ancestry(&self, commits: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut reached = vec![false; self.len()];
        commits.into_iter().for_each(|it| reached[it] = true);
        for child in 0..self.len() {
            if reached[child] {
                self.parents[child].iter().for_each(|&parent| reached[parent] = true);
            }
        }
        reached
    }

    /// These commits and their descendants.
    pub(crate) fn progeny(&self, commits: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut reached = vec![false; self.len()];
        commits.into_iter().for_each(|it| reached[it] = true);
        for child in (0..self.len()).rev() {
            reached[child] |= self.parents[child].iter().any(|&it| reached[it]);
        }
        reached
    }

    /// For each commit that is `open`, the sum of `values` over its open ancestry. Only a merge needs a walk.
    pub(crate) fn sums(&self, open: &[bool], values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.len()];
        for commit in (0..self.len()).rev().filter(|&it| open[it]) {
            sums[commit] =
                match Vec::from_iter(self.parents[commit].iter().filter(|&&it| open[it]))[..] {
                    [] => values[commit],
                    [&parent] => sums[parent] + values[commit],
                    _ => (0..)
                        .zip(self.ancestry([commit]))
                        .filter(|&(it, is_below)| is_below && open[it])
                        .map(|it| values[it.0])
                        .sum(),
                };
        }
        sums
    }
}
