//! Deletes one position from all lists of one length: a parameter with its arguments, or a column
//! with its values. None of these can go alone.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::draft::{Edit, Patch};
use crate::search::EditSearch;
use crate::tokens::{LexemeKind, tokens};

pub fn delete(search: &mut EditSearch) -> Result<()> {
    'lists: loop {
        search.rebase();
        let groups = lists_by_length(search.text());
        let mut edits =
            groups.iter().filter(|(_, lists)| lists.len() > 1).flat_map(|(&length, lists)| {
                (0..length).rev().map(move |column| without(lists, column))
            });
        while let Some(edit) = edits.next() {
            if search.offer(&edit, edits.clone())? {
                continue 'lists;
            }
        }
        return Ok(());
    }
}

/// The positions of a list's opening bracket, commas and closing bracket.
type List = Vec<usize>;

fn lists_by_length(text: &[u8]) -> BTreeMap<usize, Vec<List>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let mut open: Vec<List> = Vec::new();
    for token in tokens(text) {
        let at = token.range().start;
        if token.nesting() > 0 {
            open.push(vec![at]);
        } else if token.nesting() < 0 || token.kind == LexemeKind::Mark(b',') {
            open.last_mut().into_iter().for_each(|list| list.push(at));
            if let Some(list) = open.pop_if(|_| token.nesting() < 0).filter(|list| list.len() > 2) {
                groups.entry(list.len() - 1).or_default().push(list);
            }
        }
    }
    groups
}

fn without(lists: &[List], column: usize) -> Edit {
    // The first item takes the comma after it along, and the others the comma before them.
    let shift = usize::from(column == 0);
    let item = |list: &List| Patch::new(list[column] + shift..list[column + 1] + shift, b"");
    let mut patches: Vec<Patch> = lists.iter().map(item).collect();
    patches.sort_by_key(|patch| patch.range.start);
    patches.dedup_by(|inner, outer| inner.range.start < outer.range.end);
    Edit::Exact(patches)
}
