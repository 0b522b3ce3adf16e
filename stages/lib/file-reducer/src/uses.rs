//! Which declarations need which, as far as their names tell.

use std::collections::HashMap;

use crate::declarations::{Form, Source};

/// Declarations go by their indexes in the source, and names by numbers.
pub struct Uses<'s> {
    source: &'s Source<'s>,
    numbers: HashMap<&'s [u8], usize>,
    /// For each name, the declarations that define it.
    definitions: Vec<Vec<usize>>,
    /// For each declaration, the defined names that it mentions: outside its body, and in that of a function.
    mentions: Vec<[Vec<usize>; 2]>,
    children: Vec<Vec<usize>>,
}

/// What is left of each declaration.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Rest {
    Nothing,
    Head,
    Whole,
}

impl<'s> Uses<'s> {
    pub fn new(source: &'s Source) -> Uses<'s> {
        let all = &source.declarations;
        let (mut numbers, mut definitions, mut children) =
            (HashMap::new(), Vec::new(), vec![Vec::new(); all.len()]);
        for (index, own) in all.iter().enumerate() {
            own.parent.into_iter().for_each(|it| children[it].push(index));
            for &name in &own.names {
                let number = *numbers.entry(source.word(name)).or_insert(definitions.len());
                definitions.resize(definitions.len().max(number + 1), Vec::new());
                definitions[number].push(index);
            }
        }
        let mentions = all.iter().map(|own| {
            let body = own.body.clone().unwrap_or(own.tokens.end..own.tokens.end);
            let inside = if own.form == Form::Function { body.clone() } else { 0..0 };
            [(own.tokens.start..body.start).chain(body.end..own.tokens.end), inside.chain(0..0)]
                .map(|tokens| {
                    // A specialisation uses the template of its own name, and a namespace its earlier parts.
                    let used = tokens.filter(|&it| {
                        !own.names.contains(&it)
                            || source.is(it + 1, &["<"])
                            || own.form == Form::Namespace
                    });
                    let mut names =
                        Vec::from_iter(used.filter_map(|it| numbers.get(source.word(it)).copied()));
                    names.sort_unstable();
                    names.dedup();
                    names
                })
        });
        Uses { source, mentions: mentions.collect(), numbers, definitions, children }
    }

    pub fn definitions_of(&self, name: &[u8]) -> &[usize] {
        self.numbers.get(name).map_or(&[], |&it| &self.definitions[it])
    }

    /// The declarations that no later one needs. All others are needed by these.
    pub fn roots(&self) -> Vec<usize> {
        let all = &self.source.declarations;
        let whole = vec![Rest::Whole; all.len()];
        let (mut marks, mut roots) = (Marks::new(self, &whole), Vec::new());
        // A class comes before its members, since those are needed only if it is.
        let mut open = Vec::from_iter((0..all.len()).filter(|&it| all[it].parent.is_none()));
        while let Some(index) = open.pop() {
            if !marks.is_needed[index] && all[index].form != Form::Namespace {
                roots.push(index);
                marks.keep(index);
            }
            open.extend(&self.children[index]);
        }
        roots.sort_unstable();
        roots
    }

    /// Takes from `rests` all that the `roots` do not need.
    pub fn collect_garbage(&self, rests: &mut [Rest], roots: &[usize]) {
        let mut marks = Marks::new(self, rests);
        roots.iter().for_each(|&it| marks.keep(it));
        let is_needed = marks.is_needed;
        rests.iter_mut().zip(is_needed).filter(|it| !it.1).for_each(|it| *it.0 = Rest::Nothing);
    }

    /// Takes from `rests` whatever mentions a name that has lost its last definition since `before`.
    pub fn drop_users(&self, rests: &mut [Rest], before: &[Rest]) {
        let all = &self.source.declarations;
        let mut left = Vec::from_iter(
            self.definitions
                .iter()
                .map(|it| it.iter().filter(|&&it| before[it] > Rest::Nothing).count()),
        );
        let mut is_lost = vec![false; left.len()];
        // A name is declared before its uses, so one round finds most.
        for (index, own) in all.iter().enumerate().filter(|it| before[it.0] > Rest::Nothing) {
            let [head, body] =
                self.mentions[index].each_ref().map(|it| it.iter().any(|&it| is_lost[it]));
            if head || own.parent.is_some_and(|it| rests[it] == Rest::Nothing) {
                rests[index] = Rest::Nothing;
            } else if body && rests[index] == Rest::Whole {
                rests[index] = if own.is_qualified { Rest::Nothing } else { Rest::Head };
            }
            for &name in own.names.iter().filter(|_| rests[index] == Rest::Nothing) {
                let number = self.numbers[self.source.word(name)];
                left[number] -= 1;
                // Parameters and local variables share the names of members too often.
                is_lost[number] = left[number] == 0
                    && own.parent.is_none_or(|it| all[it].form == Form::Namespace);
            }
        }
    }
}

struct Marks<'m> {
    uses: &'m Uses<'m>,
    rests: &'m [Rest],
    is_needed: Vec<bool>,
    /// A member is needed once it is wanted and its class is needed.
    is_wanted: Vec<bool>,
    is_mentioned: Vec<bool>,
}

impl<'m> Marks<'m> {
    fn new(uses: &'m Uses, rests: &'m [Rest]) -> Marks<'m> {
        let [is_needed, is_wanted] = [(); 2].map(|()| vec![false; rests.len()]);
        Marks {
            uses,
            rests,
            is_needed,
            is_wanted,
            is_mentioned: vec![false; uses.definitions.len()],
        }
    }

    fn keep(&mut self, root: usize) {
        let (uses, mut open) = (self.uses, vec![root]);
        while let Some(index) = open.pop() {
            let (own, all) = (&uses.source.declarations[index], &uses.source.declarations);
            self.is_wanted[index] = true;
            let waits =
                own.parent.is_some_and(|it| all[it].form == Form::Class && !self.is_needed[it]);
            if waits
                || self.rests[index] == Rest::Nothing
                || std::mem::replace(&mut self.is_needed[index], true)
            {
                continue;
            }
            open.extend(
                own.parent
                    .into_iter()
                    .chain(uses.children[index].iter().copied().filter(|&it| self.is_wanted[it])),
            );
            let parts =
                &uses.mentions[index][..if self.rests[index] == Rest::Whole { 2 } else { 1 }];
            for &name in parts.iter().flatten() {
                if !std::mem::replace(&mut self.is_mentioned[name], true) {
                    open.extend(&uses.definitions[name]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &[u8] = b"typedef int size; struct list { size count(); void clear(); }; struct spare { size count(); };
        int length(list own) { return own.count(); }";

    fn left(source: &Source, rests: &[Rest]) -> String {
        let kept = source.declarations.iter().zip(rests).filter(|it| *it.1 > Rest::Nothing);
        String::from_utf8(Vec::from_iter(kept.map(|it| source.word(it.0.names[0]))).join(&b' '))
            .unwrap()
    }

    #[test]
    fn a_member_is_needed_only_with_its_class() {
        let source = Source::read(TEXT);
        let (uses, mut rests) = (Uses::new(&source), [Rest::Whole; 7]);
        assert_eq!(uses.roots(), [3, 4, 6]);
        uses.collect_garbage(&mut rests, &[6]);
        assert_eq!(left(&source, &rests), "size list count length");
    }

    #[test]
    fn a_declaration_goes_with_its_users() {
        let (source, mut rests) = (Source::read(TEXT), [Rest::Whole; 7]);
        rests[0] = Rest::Nothing;
        Uses::new(&source).drop_users(&mut rests, &[Rest::Whole; 7]);
        assert_eq!(left(&source, &rests), "list clear spare length");
    }
}
