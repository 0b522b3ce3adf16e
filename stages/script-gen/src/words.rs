//! The names that source lines use, also through the macros that they call.
//!
//! Instructions tell which bytes a line touches. Only its text tells through which member of a
//! union, and whether it means a field or merely copies the struct around it.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use whybroke_schemas::Digest;
use whybroke_schemas::points::Enumerators;
use whybroke_syntax::{Code, Conditions, Token};

use crate::constants::Constants;

#[derive(Default)]
pub(crate) struct Words<'s> {
    pub all: FxHashSet<&'s str>,
    /// The names that follow `.` or `->`.
    pub members: FxHashSet<&'s str>,
}

pub(crate) struct SourceFile<'s> {
    /// With those of its directives.
    pub tokens: Vec<Token<'s>>,
    pub code: Code<'s>,
    pub conditions: Conditions,
}

impl<'s> SourceFile<'s> {
    pub(crate) fn new(text: &'s [u8]) -> SourceFile<'s> {
        let tokens = whybroke_syntax::tokens(text);
        let code = Code::new(text, &tokens);
        SourceFile { conditions: Conditions::new(&code), code, tokens }
    }
}

pub(crate) struct SourceIndex<'s> {
    files: FxHashMap<&'s str, SourceFile<'s>>,
    /// The tokens of all of a macro's definitions.
    macros: FxHashMap<&'s [u8], Vec<Token<'s>>>,
    constants: Constants<'s>,
}

impl<'s> SourceIndex<'s> {
    pub(crate) fn new(files: FxHashMap<&'s str, SourceFile<'s>>) -> SourceIndex<'s> {
        let mut macros: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let tokens = || files.values().map(|it| &it.tokens[..]);
        for chunk in tokens().flat_map(|it| it.chunk_by(|a, b| a.directive == b.directive)) {
            if let [hash, define, name, body @ ..] = chunk
                && hash.directive.is_some()
                && define.is("define")
            {
                macros.entry(name.text).or_default().extend(body);
            }
        }
        let constants = Constants::new(tokens());
        SourceIndex { files, macros, constants }
    }

    pub(crate) fn file(&self, path: &str) -> Option<&SourceFile<'s>> {
        self.files.get(path)
    }

    /// Whether the tokens use a macro that has a `?`, `&&` or `||`.
    pub(crate) fn may_branch(&self, tokens: &[Token<'s>]) -> bool {
        let branches = |pair: &[Token]| {
            matches!((pair[0].text, pair[1].text), (b"?", _) | (b"&", b"&") | (b"|", b"|"))
        };
        let words = self.expand(tokens).all;
        let mut bodies = words.iter().filter_map(|it| self.macros.get(it.as_bytes()));
        bodies.any(|it| it.windows(2).any(branches))
    }

    pub(crate) fn lines(&self, file: &str, lines: RangeInclusive<u32>) -> Words<'s> {
        let (tokens, start, end) = self.span(file, lines);
        self.expand(&tokens[start..end])
    }

    pub(crate) fn constant(&self, name: &str) -> Option<i64> {
        self.constants.get(name)
    }

    /// The declared constants among these words, in order.
    pub(crate) fn constants(&self, words: &Words) -> Enumerators {
        let named = |name: &&str| Some((self.constants.get(name)?, (*name).to_owned()));
        let mut all: Enumerators = words.all.iter().filter_map(named).collect();
        all.sort();
        all
    }

    /// The words of the whole statement around a line, since a compiler may attribute an
    /// instruction to any of its lines.
    pub(crate) fn statement(&self, file: &str, line: u32) -> Words<'s> {
        const REACH: usize = 200;
        let (tokens, start, end) = self.span(file, line..=line);
        let is_inner = |token: &&Token| !matches!(token.text, b";" | b"{" | b"}");
        let before = tokens[..start].iter().rev().take(REACH).take_while(is_inner).count();
        let end = end.saturating_sub(1).max(start);
        let after = tokens[end..].iter().take(REACH).take_while(is_inner).count();
        self.expand(&tokens[start - before..end + after])
    }

    /// Hashes the tokens of a line, so that spaces and comments do not count.
    pub(crate) fn hash(&self, file: &str, line: u32) -> u32 {
        let (tokens, start, end) = self.span(file, line..=line);
        let Digest([a, b, c, d, ..]) =
            Digest::of_parts(tokens[start..end].iter().map(|it| it.text));
        u32::from_le_bytes([a, b, c, d])
    }

    /// The operators of comparison on a line.
    pub(crate) fn comparisons(&self, file: &str, line: u32) -> Vec<&'static str> {
        let (tokens, start, end) = self.span(file, line..=line);
        let is_sign = |token: &Token| matches!(token.text, b"<" | b">" | b"=" | b"!");
        let runs =
            tokens[start..end].chunk_by(|a, b| is_sign(a) && is_sign(b) && a.end() == b.offset);
        let operator = |run: &[Token]| {
            let is_it = |it: &&str| it.bytes().eq(run.iter().flat_map(|it| it.text).copied());
            ["==", "!=", "<", "<=", ">", ">="].into_iter().find(is_it)
        };
        runs.filter_map(operator).collect()
    }

    fn span(&self, file: &str, lines: RangeInclusive<u32>) -> (&[Token<'s>], usize, usize) {
        let tokens = self.files.get(file).map_or(&[][..], |it| &it.tokens);
        let start = tokens.partition_point(|it| it.line < *lines.start());
        (tokens, start, tokens.partition_point(|it| it.line <= *lines.end()).max(start))
    }

    fn expand(&self, tokens: &[Token<'s>]) -> Words<'s> {
        let mut words = Words::default();
        let mut queue = vec![tokens];
        while let Some(tokens) = queue.pop() {
            for (index, token) in tokens.iter().enumerate().filter(|it| it.1.is_word()) {
                let Ok(word) = str::from_utf8(token.text) else { continue };
                if index > 0 && matches!(tokens[index - 1].text, b"." | b"->") {
                    words.members.insert(word);
                }
                if words.all.insert(word) {
                    queue.extend(self.macros.get(token.text).map(Vec::as_slice));
                }
            }
        }
        words
    }
}
