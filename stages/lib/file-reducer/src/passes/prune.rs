//! Deletes runs of sibling nodes, largest first, and halves each run that cannot go.

use std::collections::BTreeMap;
use std::iter::once;
use std::ops::Range;

use anyhow::Result;

use crate::draft::Edit;
use crate::search::EditSearch;
use crate::tree::SyntaxTree;

/// A longer leaf is halved too. A shorter one is likely to be a name that is needed whole.
const LONG_LEAF: usize = 24;

/// A longer stretch of blanks and punctuation between nodes is treated as a leaf.
const LONG_GAP: usize = 128;

/// Prunes only whole lines. Most work inside a line would be wasted, because a later round deletes
/// the line.
pub fn whole_lines(search: &mut EditSearch) -> Result<()> {
    let text = search.text().to_vec();
    let long = text.len() / 8;
    prune(search, |_| true, |range| range.len() > long.max(160) || fills_lines(&text, range))
}

pub fn nodes(search: &mut EditSearch) -> Result<()> {
    prune(search, |_| true, |_| true)
}

/// Prunes only inside these parts of the text, which are in order.
pub fn within(search: &mut EditSearch, parts: &[Range<usize>]) -> Result<()> {
    let next = |range: &Range<usize>| parts.get(parts.partition_point(|it| it.end <= range.start));
    let is_inside = |range: &Range<usize>| {
        next(range).is_some_and(|it| it.start < range.start && range.end < it.end)
    };
    prune(search, is_inside, |range| next(range).is_some_and(|it| it.start < range.end))
}

fn fills_lines(text: &[u8], range: &Range<usize>) -> bool {
    let solid = |byte: &&u8| !b" \t\r,;".contains(byte);
    let sides = [text[..range.start].iter().rfind(solid), text[range.end..].iter().find(solid)];
    sides.iter().all(|side| matches!(side, None | Some(b'\n')))
        || text[range.clone()].trim_ascii().contains(&b'\n')
}

/// A run of sibling nodes. If it has no nodes, it is a part of a leaf.
struct SiblingRun {
    range: Range<usize>,
    nodes: Vec<usize>,
}

/// A run is looked into only if it is `wanted`, and deleted only if it `may_go`.
fn prune(
    search: &mut EditSearch,
    may_go: impl Fn(&Range<usize>) -> bool,
    wanted: impl Fn(&Range<usize>) -> bool,
) -> Result<()> {
    let tree = search.tree();
    let text = search.text().to_vec();
    // Among runs of similar size the last is tried first, since later text tends to depend on
    // earlier text.
    let entry = |run: SiblingRun| ((run.range.len().max(1).ilog2(), run.range.start), run);
    let root = SiblingRun { range: 0..text.len(), nodes: tree.root().into_iter().collect() };
    let mut queue = BTreeMap::from([entry(root)]);
    while let Some((_, run)) = queue.pop_last() {
        let upcoming = queue.values().rev().filter(|it| may_go(&it.range)).map(SiblingRun::edit);
        if !(may_go(&run.range) && search.offer(&run.edit(), upcoming)?) {
            let parts = run.split(&tree, &text);
            let parts = run.long_gaps(&parts).into_iter().chain(parts);
            queue.extend(parts.filter(|part| wanted(&part.range)).map(entry));
        }
    }
    Ok(())
}

impl SiblingRun {
    fn of(nodes: &[usize], tree: &SyntaxTree) -> Option<SiblingRun> {
        let range = tree.range(*nodes.first()?).start..tree.range(*nodes.last()?).end;
        (!range.is_empty()).then(|| SiblingRun { range, nodes: nodes.to_vec() })
    }

    fn leaf(range: Range<usize>) -> SiblingRun {
        SiblingRun { range, nodes: Vec::new() }
    }

    fn edit(&self) -> Edit {
        let range = self.range.clone();
        if self.nodes.is_empty() { Edit::cut(range) } else { Edit::Remove(range) }
    }

    fn split(&self, tree: &SyntaxTree, text: &[u8]) -> Vec<SiblingRun> {
        let middle = self.range.start.midpoint(self.range.end);
        match self.nodes[..] {
            [] => self.split_leaf(middle, text),
            [node] => match SiblingRun::of(&tree.children(node), tree) {
                Some(inside) => vec![inside],
                None => self.split_leaf(middle, text),
            },
            _ => {
                let centre = |node| tree.range(node).start.midpoint(tree.range(node).end);
                let half = self.nodes.partition_point(|&node| centre(node) < middle);
                let (left, right) = self.nodes.split_at(half.clamp(1, self.nodes.len() - 1));
                [left, right].into_iter().filter_map(|nodes| SiblingRun::of(nodes, tree)).collect()
            }
        }
    }

    fn split_leaf(&self, middle: usize, text: &[u8]) -> Vec<SiblingRun> {
        if self.range.len() <= LONG_LEAF {
            return Vec::new();
        }
        let continues_character = |at: &usize| text[*at] & 0xc0 == 0x80;
        let cut = middle + (middle..middle + 3).take_while(continues_character).count();
        let halves = [self.range.start..cut, cut..self.range.end];
        halves.map(SiblingRun::leaf).into()
    }

    fn long_gaps(&self, parts: &[SiblingRun]) -> Vec<SiblingRun> {
        let starts = once(self.range.start).chain(parts.iter().map(|part| part.range.end));
        let ends = parts.iter().map(|part| part.range.start).chain([self.range.end]);
        let gaps = starts.zip(ends).map(|(start, end)| start..end);
        gaps.filter(|gap| gap.len() > LONG_GAP && *gap != self.range)
            .map(SiblingRun::leaf)
            .collect()
    }
}
