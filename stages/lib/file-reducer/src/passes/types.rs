//! Simplifies the types of C and C++. Each edit changes a declaration together with all its uses.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;

use crate::declarations::{Declaration, Form, Source};
use crate::draft::{Edit, Patch};
use crate::search::EditSearch;

/// Each edit reads all tokens, so a longer text waits until the other passes have shortened it.
const TOKEN_LIMIT: usize = 20_000;
const PLAIN_TYPES: [&str; 2] = ["int", "unsigned"];
/// The words that a declaration can often do without.
const QUALIFIERS: &[&str] = &[
    "const",
    "constexpr",
    "inline",
    "static",
    "noexcept",
    "explicit",
    "typename",
    "extern",
    "volatile",
];

/// Tokens, and what takes their place.
type Change<'t> = (Range<usize>, &'t [u8]);

/// After each gain the text is read again, since the edits overlap.
pub fn simplify(search: &mut EditSearch) -> Result<()> {
    let mut refused = BTreeSet::new();
    'text: while search.is_c_family {
        search.rebase();
        let text = search.text().to_vec();
        let source = Source::read(&text);
        let all = if source.tokens.len() > TOKEN_LIMIT { Vec::new() } else { candidates(&source) };
        let mut edits = all
            .iter()
            .filter(|it| !refused.contains(&gist(&source, it)))
            .map(|it| (it, edit(&source, it)));
        let mut tried = Vec::new();
        while let Some((changes, own)) = edits.next() {
            if search.offer(&own, edits.clone().map(|it| it.1))? {
                refused.extend(tried);
                continue 'text;
            }
            tried.push(gist(&source, changes));
        }
        break;
    }
    Ok(())
}

/// What an edit is known by after others have moved it.
fn gist(source: &Source, changes: &[Change]) -> Vec<u8> {
    changes
        .first()
        .map_or(Vec::new(), |it| [&source.text[source.bytes(&it.0)], b"\0", it.1].concat())
}

fn edit(source: &Source, changes: &[Change]) -> Edit {
    let mut patches =
        Vec::from_iter(changes.iter().map(|it| Patch::new(source.bytes(&it.0), it.1)));
    patches.sort_by_key(|it| (it.range.start, usize::MAX - it.range.end));
    patches.dedup_by(|inner, outer| inner.range.start < outer.range.end);
    Edit::Exact(patches)
}

fn candidates<'s>(source: &Source<'s>) -> Vec<Vec<Change<'s>>> {
    let each = |word: &[u8]| {
        Vec::from_iter((0..source.tokens.len()).filter(|&it| source.word(it) == word))
    };
    let attributes = each(b"__attribute__").into_iter().filter(|&it| source.is(it + 1, &["("]));
    let mut all = vec![attributes.map(|it| (it..source.after(it + 1), &b""[..])).collect()];
    for own in source.declarations.iter().rev() {
        let uses = own.names.first().map(|&it| each(source.word(it))).unwrap_or_default();
        match (own.form, own.body.clone()) {
            (Form::Namespace, Some(body)) => all.push(unwrapped(source, own, body)),
            (Form::Alias | Form::Class, _) if !uses.is_empty() => {
                let plain = PLAIN_TYPES.map(str::as_bytes).into_iter();
                all.extend(
                    plain.chain(aliased(source, own)).map(|it| replaced(source, own, &uses, it)),
                );
            }
            _ => {}
        }
        all.extend(
            own.names
                .first()
                .filter(|_| !own.template.is_empty())
                .map(|_| without_template(source, own, &uses))
                .into_iter()
                .flatten(),
        );
    }
    all.extend(
        QUALIFIERS
            .iter()
            .map(|it| each(it.as_bytes()).into_iter().map(|it| (it..it + 1, &b""[..])).collect()),
    );
    all.retain(|changes| {
        !changes.is_empty()
            && changes.iter().all(|it| !it.0.is_empty() && it.0.end <= source.tokens.len())
    });
    all
}

/// A namespace's members without it, and their uses without its name.
fn unwrapped<'s>(source: &Source, own: &Declaration, body: Range<usize>) -> Vec<Change<'s>> {
    let name = (own.tokens.start..body.start)
        .find(|&it| source.is(it, &["namespace"]))
        .map(|it| source.word(it + 1));
    let qualifies = |&it: &usize| {
        Some(source.word(it)) == name && source.is(it + 1, &[":"]) && source.is(it + 2, &[":"])
    };
    let uses = (0..source.tokens.len()).filter(qualifies).map(|it| it..it + 3);
    // Its other parts go at once, or the uses would lose their way to those.
    let parts = source
        .declarations
        .iter()
        .filter(|it| it.form == Form::Namespace)
        .filter_map(|it| Some((it, it.body.clone()?)));
    let is_same = |it: &(&Declaration, Range<usize>)| {
        it.0.tokens == own.tokens
            || (it.0.tokens.start..it.1.start)
                .any(|it| source.is_word(it) && Some(source.word(it)) == name)
    };
    let walls = parts
        .filter(is_same)
        .flat_map(|(it, body)| [it.tokens.start..body.start, body.end..it.tokens.end]);
    walls.chain(uses).map(|it| (it, &b""[..])).collect()
}

/// What an alias stands for, if it is written in one piece.
fn aliased<'s>(source: &Source<'s>, own: &Declaration) -> Option<&'s [u8]> {
    let (first, name, end) = (own.template.end, own.names[0], own.tokens.end - 1);
    let tokens = match own.form {
        Form::Alias if source.is(first, &["typedef"]) && name + 1 == end => first + 1..name,
        Form::Alias if source.is(name + 1, &["="]) => name + 2..end,
        _ => return None,
    };
    (!tokens.is_empty()).then(|| &source.text[source.bytes(&tokens)])
}

/// Deletes a type, and puts another for each use, with all that qualifies it.
fn replaced<'s>(
    source: &Source,
    own: &Declaration,
    uses: &[usize],
    other: &'s [u8],
) -> Vec<Change<'s>> {
    let whole = |&name: &usize| {
        let mut start = name;
        while start > 2 && source.is(start - 1, &[":"]) && source.is(start - 2, &[":"]) {
            let opens = |&it: &usize| {
                source.is_word(it)
                    && (it + 1 == start - 2 || source.after_angles(it + 1) == Some(start - 2))
            };
            let earlier = (0..start - 2).rev().take_while(|&it| !source.is(it, &[";", "{", "}"]));
            let Some(outer) = earlier.into_iter().find(opens) else { break };
            start = outer;
        }
        start -= usize::from(
            start > 0 && source.is(start - 1, &["typename", "struct", "class", "union"]),
        );
        (start..source.after_angles(name + 1).unwrap_or(name + 1), other)
    };
    [(own.tokens.clone(), &b""[..])].into_iter().chain(uses.iter().map(whole)).collect()
}

/// A template as a plain declaration, with `int` for its parameters; and without each one of them.
fn without_template<'s>(
    source: &Source,
    own: &Declaration,
    uses: &[usize],
) -> Vec<Vec<Change<'s>>> {
    let namesakes = Vec::from_iter(source.declarations.iter().filter(|it| {
        !it.template.is_empty() && it.names.first().is_some_and(|it| uses.contains(it))
    }));
    let arguments = Vec::from_iter(
        uses.iter().filter_map(|&it| Some(items(source, it + 1..source.after_angles(it + 1)?))),
    );
    let parameters = |it: &Declaration| items(source, it.template.start + 1..it.template.end);
    // The uses of the parameter with this number in one declaration.
    let filled = |it: &Declaration, number: usize| {
        let name = parameters(it).get(number).and_then(|own| {
            own.clone()
                .take_while(|&it| !source.is(it, &["="]))
                .filter(|&it| source.is_word(it))
                .skip(1)
                .last()
        });
        let places = (it.template.end..it.tokens.end)
            .filter(move |&it| name.is_some_and(|name| source.word(name) == source.word(it)));
        Vec::from_iter(places.map(|it| (it..it + 1, PLAIN_TYPES[0].as_bytes())))
    };
    let count = parameters(own).len();
    let lists = Vec::from_iter(
        namesakes.iter().map(|it| parameters(it)).chain(arguments).filter(|it| !it.is_empty()),
    );
    let brackets = lists.iter().map(|it| it[0].start - 1..it[it.len() - 1].end + 1);
    let gone =
        namesakes.iter().map(|it| it.template.clone()).chain(brackets).map(|it| (it, &b""[..]));
    let mut all = vec![
        gone.chain(
            namesakes.iter().flat_map(|it| (0..count).flat_map(|number| filled(it, number))),
        )
        .collect(),
    ];
    for number in (0..count).rev().filter(|_| count > 1) {
        let item = |list: &Vec<Range<usize>>| {
            let own = list.get(number)?;
            Some(if number > 0 {
                own.start - 1..own.end
            } else {
                own.start..own.end + usize::from(list.len() > 1)
            })
        };
        let gone = lists.iter().filter_map(item).map(|it| (it, &b""[..]));
        all.push(gone.chain(namesakes.iter().flat_map(|it| filled(it, number))).collect());
    }
    all
}

/// Those of a list in angle brackets.
fn items(source: &Source, list: Range<usize>) -> Vec<Range<usize>> {
    let (mut all, mut start, mut at) = (Vec::new(), list.start + 1, list.start + 1);
    while at + 1 < list.end {
        if source.is(at, &[","]) {
            all.push(std::mem::replace(&mut start, at + 1)..at);
        }
        at = source.after(at);
    }
    all.push(start..list.end - 1);
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::draft::Draft;

    fn offers(text: &str, result: &str) {
        let source = Source::read(text.as_bytes());
        let results = candidates(&source)
            .into_iter()
            .filter_map(|it| Draft::new(text.into()).preview(&edit(&source, &it)));
        let all = Vec::from_iter(results.map(|it| String::from_utf8(it).unwrap().replace(' ', "")));
        assert!(all.contains(&result.replace(' ', "")), "{all:#?}");
    }

    #[test]
    fn a_type_changes_with_all_its_uses() {
        offers(
            "namespace n { int a; } namespace n { int b; } int c = n::a;",
            "int a; int b; int c = a;",
        );
        offers(
            "template <class T> struct s { typedef long t; }; typename n::s<a<b>>::t x;",
            "template <class T> struct s {}; long x;",
        );
        offers("template <class T> struct s { T own; }; s<char> x;", "struct s { int own; }; s x;");
        offers(
            "template <class T, class U = a<T>> struct s { U own; }; s<b, c> x; s<b> y;",
            "template <class T> struct s { int own; }; s<b> x; s<b> y;",
        );
    }
}
