//! The best text so far, and edits to it.
//!
//! A pass studies the text once and states all its edits in the positions of that moment. The draft
//! remembers where each byte came from, so those edits still apply after others have been taken.

use std::ops::Range;

use crate::tokens::is_wordy;

#[derive(Clone)]
pub struct Patch {
    pub range: Range<usize>,
    pub with: Vec<u8>,
}

impl Patch {
    pub fn new(range: Range<usize>, with: &[u8]) -> Patch {
        Patch { range, with: with.to_vec() }
    }
}

#[derive(Clone)]
pub enum Edit {
    /// Patches to apply as they are, in the order of the text.
    Exact(Vec<Patch>),
    /// Deletes an item, with the comma and the blanks that set it apart.
    Remove(Range<usize>),
}

impl Edit {
    pub fn cut(range: Range<usize>) -> Edit {
        Edit::replace(range, b"")
    }

    pub fn replace(range: Range<usize>, with: &[u8]) -> Edit {
        Edit::Exact(vec![Patch::new(range, with)])
    }

    /// Deletes what is in `outer` but not in `inner`.
    pub fn lift(inner: Range<usize>, outer: Range<usize>) -> Edit {
        let sides = [outer.start..inner.start, inner.end..outer.end];
        Edit::Exact(sides.map(|side| Patch::new(side, b"")).into())
    }
}

#[derive(Clone)]
pub struct Draft {
    pub text: Vec<u8>,
    origins: Vec<u32>,
}

impl Draft {
    pub fn new(text: Vec<u8>) -> Draft {
        Draft { origins: (0..text.len() as u32).collect(), text }
    }

    /// Maps a range of the original text to what is left of it in the current text.
    pub fn locate(&self, range: &Range<usize>) -> Range<usize> {
        let now = |position| self.origins.partition_point(|&origin| (origin as usize) < position);
        now(range.start)..now(range.end)
    }

    /// Returns the text with the edit applied, or `None` if that is no shorter.
    pub fn preview(&self, edit: &Edit) -> Option<Vec<u8>> {
        let patches = self.place(edit);
        let shrinks = patches.iter().map(|patch| patch.with.len()).sum::<usize>()
            < patches.iter().map(|patch| patch.range.len()).sum();
        shrinks.then(|| splice(&self.text, &patches, |patch| patch.with.clone()))
    }

    pub fn apply(&mut self, edit: &Edit) {
        let patches = self.place(edit);
        self.text = splice(&self.text, &patches, |patch| patch.with.clone());
        let origins = |patch: &Patch| vec![self.origins[patch.range.start]; patch.with.len()];
        self.origins = splice(&self.origins, &patches, origins);
    }

    fn place(&self, edit: &Edit) -> Vec<Patch> {
        let mut patches = match edit {
            Edit::Exact(patches) => {
                patches.iter().map(|p| Patch::new(self.locate(&p.range), &p.with)).collect()
            }
            Edit::Remove(range) => match self.locate(range) {
                gone if gone.is_empty() => Vec::new(),
                item => vec![self.removal(item)],
            },
        };
        patches.retain(|patch| !patch.range.is_empty());
        patches
    }

    fn removal(&self, Range { mut start, mut end }: Range<usize>) -> Patch {
        let text = &self.text[..];
        let solid_before = |at: usize| text[..at].trim_ascii_end().len();
        let solid_after = |at: usize| text.len() - text[at..].trim_ascii_start().len();
        if text[end - 1] != b',' {
            if text[solid_after(end)..].starts_with(b",") {
                end = solid_after(end) + 1;
            } else if text[..solid_before(start)].ends_with(b",") {
                start = solid_before(start) - 1;
            }
        }
        let previous = text[..start].last();
        if matches!(text.get(end), None | Some(b'\r' | b'\n')) {
            start = solid_before(start);
        } else if previous.is_none_or(u8::is_ascii_whitespace) {
            end += text[end..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        }
        let joins_words = previous.is_some_and(is_wordy) && text.get(end).is_some_and(is_wordy);
        Patch::new(start..end, if joins_words { b" " } else { b"" })
    }
}

fn splice<T: Copy>(items: &[T], patches: &[Patch], insert: impl Fn(&Patch) -> Vec<T>) -> Vec<T> {
    let mut result = Vec::with_capacity(items.len());
    let mut done = 0;
    for patch in patches {
        result.extend(&items[done..patch.range.start]);
        result.extend(insert(patch));
        done = patch.range.end;
    }
    result.extend(&items[done..]);
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, edits: &[Edit]) -> String {
        let mut draft = Draft::new(text.into());
        edits.iter().for_each(|edit| draft.apply(edit));
        String::from_utf8(draft.text).unwrap()
    }

    #[test]
    fn positions_outlast_earlier_edits() {
        let edits = [Edit::replace(0..3, b"1"), Edit::cut(4..8), Edit::cut(5..6), Edit::cut(8..9)];
        assert_eq!(edited("one two three", &edits), "1 hree");
    }

    #[test]
    fn an_item_takes_its_separator_along() {
        assert_eq!(edited("[a, b, c]", &[Edit::Remove(7..8), Edit::Remove(4..5)]), "[a]");
        assert_eq!(edited("if:\r\n  a\r\nb", &[Edit::Remove(7..8)]), "if:\r\nb");
    }
}
