//! Finds the declarations of C or C++, and the names that each defines.
//!
//! It goes by tokens, since no grammar copes with the extensions in real system headers. A wrong
//! guess only costs a trial.

use std::ops::Range;

use crate::tokens::{Lexeme, LexemeKind, solid_tokens};

/// Deeper scopes count as one declaration, since the reader recurses.
const DEPTH_LIMIT: usize = 64;
/// These words take brackets, and name no function.
const SPECIFIERS: &[&str] = &[
    "__attribute__",
    "__attribute",
    "__declspec",
    "alignas",
    "_Alignas",
    "decltype",
    "__decltype",
    "typeof",
    "__typeof",
    "__typeof__",
    "noexcept",
    "throw",
    "explicit",
    "requires",
    "asm",
    "__asm",
    "__asm__",
    "static_assert",
    "_Static_assert",
    "sizeof",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Or an `extern "C"` block.
    Namespace,
    Class,
    Function,
    Alias,
    Other,
}

/// All ranges are of tokens.
#[derive(Debug)]
pub struct Declaration {
    pub form: Form,
    pub tokens: Range<usize>,
    /// The namespace or the class around it, which comes before it in the list.
    pub parent: Option<usize>,
    /// What stands between `template` and the declaration itself, with that word.
    pub template: Range<usize>,
    /// None for a constructor, an operator or the like, which code uses without naming it.
    pub names: Vec<usize>,
    /// Whether it defines a member outside its class, and so cannot stand without its body.
    pub is_qualified: bool,
    /// Of a function, with its initialisers; of a class or a namespace, within the braces.
    pub body: Option<Range<usize>>,
}

pub struct Source<'t> {
    pub text: &'t [u8],
    pub tokens: Vec<Lexeme>,
    /// For an opening bracket the index of its partner, and for any other token its own.
    ends: Vec<usize>,
    pub declarations: Vec<Declaration>,
}

impl<'t> Source<'t> {
    pub fn read(text: &'t [u8]) -> Source<'t> {
        let tokens = solid_tokens(text);
        let (mut ends, mut open) = (Vec::from_iter(0..tokens.len()), Vec::new());
        for (index, token) in tokens.iter().enumerate() {
            match token.nesting() {
                1 => open.push(index),
                -1 => open.pop().into_iter().for_each(|it| ends[it] = index),
                _ => {}
            }
        }
        let mut source = Source { text, tokens, ends, declarations: Vec::new() };
        source.scope(0..source.tokens.len(), None, 0);
        source
    }

    /// Empty past the end.
    pub fn word(&self, token: usize) -> &'t [u8] {
        self.tokens.get(token).map_or(&[], |it| &self.text[it.range()])
    }

    pub fn is(&self, token: usize, words: &[&str]) -> bool {
        words.iter().any(|it| it.as_bytes() == self.word(token))
    }

    pub fn is_word(&self, token: usize) -> bool {
        self.tokens.get(token).is_some_and(|it| it.kind == LexemeKind::Word)
    }

    pub fn bytes(&self, tokens: &Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].range().start..self.tokens[tokens.end - 1].range().end
    }

    /// The token after the `>` that closes the `<` at `start`.
    pub fn after_angles(&self, start: usize) -> Option<usize> {
        let (mut at, mut depth) = (start, 0);
        while self.is(start, &["<"]) && !self.is(at, &[";", "{", "}", ")", ""]) {
            depth += i32::from(self.is(at, &["<"]) && self.is_word(at - 1))
                - i32::from(self.is(at, &[">"]) && !self.is(at - 1, &["-"]));
            at = self.ends[at] + 1;
            if depth <= 0 {
                return Some(at);
            }
        }
        None
    }

    /// The token after this one, with all that it opens.
    pub fn after(&self, token: usize) -> usize {
        let angles = (token > 0 && self.is_word(token - 1) && !self.is(token - 1, &["operator"]))
            .then(|| self.after_angles(token))
            .flatten();
        angles.unwrap_or(self.ends[token] + 1)
    }

    fn scope(&mut self, tokens: Range<usize>, parent: Option<usize>, depth: usize) {
        let mut at = tokens.start;
        while at < tokens.end {
            if self.is(at, &["public", "private", "protected"]) && self.is(at + 1, &[":"]) {
                at += 2;
                continue;
            }
            let mut own = self.declaration(at..tokens.end, parent);
            let class = parent
                .map(|it| &self.declarations[it])
                .filter(|it| it.form == Form::Class)
                .and_then(|it| it.names.first());
            own.names.retain(|&it| {
                own.form != Form::Function
                    || class.is_none_or(|&class| self.word(class) != self.word(it))
            });
            let inside =
                own.body.clone().filter(|_| own.form != Form::Function && depth < DEPTH_LIMIT);
            at = own.tokens.end;
            self.declarations.push(own);
            inside
                .into_iter()
                .for_each(|it| self.scope(it, Some(self.declarations.len() - 1), depth + 1));
        }
    }

    /// The one with which these tokens start.
    fn declaration(
        &self,
        Range { start, end }: Range<usize>,
        parent: Option<usize>,
    ) -> Declaration {
        let mut own = Declaration {
            form: Form::Other,
            tokens: start..end,
            parent,
            template: start..start,
            names: Vec::new(),
            is_qualified: false,
            body: None,
        };
        if self.is(start, &["#"]) {
            let starts_line = |&it: &usize| {
                let gap =
                    &self.text[self.tokens[it - 1].range().end..self.tokens[it].range().start];
                gap.contains(&b'\n') && !self.is(it - 1, &["\\"])
            };
            own.tokens.end = (start + 1..end).find(starts_line).unwrap_or(end);
            own.names.extend(
                (self.is(start + 1, &["define"]) && start + 2 < own.tokens.end)
                    .then_some(start + 2),
            );
            return own;
        }
        while self.is(own.template.end, &["template"])
            && let Some(after) = self.after_angles(own.template.end + 1).filter(|&it| it < end)
        {
            own.template.end = after;
        }
        // `name` is the latest word that may be the one declared, and `is_past` says that none follows.
        let (mut at, mut name, mut key, mut is_past, mut initialisers) =
            (own.template.end, None, None, false, None);
        let mut is_initialised = false;
        while at < end && !self.is(at, &[";"]) {
            let (next, is_function) = (self.after(at), own.form == Form::Function);
            match self.word(at) {
                _ if self.is(at, SPECIFIERS) && self.is(next, &["("]) => {
                    at = self.after(next);
                    continue;
                }
                b"namespace" if own.form == Form::Other => {
                    (own.form, name) = (Form::Namespace, None)
                }
                b"namespace" => (name, is_past) = (None, true),
                b"typedef" | b"using" => own.form = Form::Alias,
                b"struct" | b"class" | b"union" | b"enum" => key = key.or(Some(at)),
                b"operator" if !is_past => {
                    (own.form, name, is_past) = (Form::Function, Some(at), true)
                }
                b"(" if !is_past => {
                    let inner = (at + 1..next)
                        .find(|&it| self.is_word(it))
                        .filter(|_| self.is(at + 1, &["*", "&"]));
                    own.form = if own.form == Form::Other && inner.is_none() {
                        Form::Function
                    } else {
                        own.form
                    };
                    (name, key, is_past) = (inner.or(name), None, true);
                }
                b"=" if !is_function => (is_past, is_initialised) = (true, true),
                b":" if self.is(next, &[":"]) => at += 1,
                b":" => {
                    (is_past, initialisers) = (true, initialisers.or(is_function.then_some(at)))
                }
                b"," if !is_function && (key.is_none() || !is_past) => {
                    own.names.extend(name.take());
                    is_past = false;
                }
                b"{" if is_function && !self.is(next, &[",", "{"]) => {
                    own.body = Some(initialisers.unwrap_or(at)..next);
                    at = next - 1;
                    break;
                }
                b"{" if own.form == Form::Namespace
                    || at > start && self.tokens[at - 1].kind == LexemeKind::Quoted =>
                {
                    (own.form, own.body, at) = (Form::Namespace, Some(at + 1..next - 1), next - 1);
                    break;
                }
                b"{" if key.is_some() && !is_initialised => {
                    own.names.extend(name.take());
                    match key.take().is_some_and(|it| self.is(it, &["enum"])) {
                        true => own.names.extend(
                            (at + 1..next)
                                .filter(|&it| self.is_word(it) && self.is(it - 1, &["{", ","])),
                        ),
                        false => (own.form, own.body) = (Form::Class, Some(at + 1..next - 1)),
                    }
                    is_past = false;
                }
                _ if self.is_word(at) && !is_past && !self.is(at, &["final"]) => name = Some(at),
                _ => {}
            }
            at = self.after(at);
        }
        // The definition of a member outside its class only uses the declaration within.
        let follows_scope =
            |it: usize| it > 1 && self.is(it - 1, &[":", "~"]) && self.is(it - 2, &[":"]);
        own.is_qualified = own.form != Form::Alias && name.is_some_and(follows_scope);
        own.names
            .extend(name.filter(|&it| !own.is_qualified && !self.is(it, &["extern", "operator"])));
        own.form =
            if own.form == Form::Namespace && own.body.is_none() { Form::Other } else { own.form };
        own.tokens.end = (at + 1).min(end);
        own
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_declaration_has_its_names() {
        let source = Source::read(
            b"#define N 3\n extern \"C\" { extern int puts(const char *s) __attribute__((nonnull(1))); }
            typedef struct { int x, y[N]; } point, *place; typedef void (*handler)(int); enum colour { red = 1, green };
            namespace n { template <class T, int = sizeof(T)> struct box final : base<T> {
                public: box() : own{1} {} using type = T; bool operator<(box) const { return 1 < 2; } T own = T(); };
              template <class T> typename box<T>::type box<T>::get(int) noexcept(true) { return 0; } }",
        );
        let shown = |it: &Declaration| {
            let names = Vec::from_iter(it.names.iter().map(|&it| source.word(it))).join(&b' ');
            format!(
                "{:?}({}){}",
                it.form,
                String::from_utf8_lossy(&names),
                if it.body.is_some() { "{}" } else { "" }
            )
        };
        assert_eq!(
            Vec::from_iter(source.declarations.iter().map(shown)).join(" "),
            "Other(N) Namespace(){} Function(puts) Class(point place){} Other(x y) Alias(handler) Other(colour red green) \
             Namespace(n){} Class(box){} Function(){} Alias(type) Function(){} Other(own) Function(){}"
        );
    }

    #[test]
    fn any_tokens_are_read() {
        let words = [
            "{",
            "}",
            "(",
            ")",
            "<",
            ">",
            ";",
            ":",
            "a",
            "struct",
            "template",
            "namespace",
            "operator",
            "#",
            "\n",
            "=",
            ",",
            "\"C\"",
            "sizeof",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text =
                Vec::from_iter((0..12).map(|_| words[random.usize(..words.len())])).join(" ");
            let source = Source::read(text.as_bytes());
            assert!(
                source.declarations.iter().all(|it| source.bytes(&it.tokens).end <= text.len()),
                "{text}"
            );
        }
    }
}
