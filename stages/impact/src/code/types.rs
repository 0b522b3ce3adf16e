//! Types as the source spells them. Their tokens read alike in Java and C++.

use whybroke_syntax::{Token, tokens};

use super::join;

const NESTING_LIMIT: usize = 64;
const QUALIFIERS: &[&str] =
    &["const", "volatile", "struct", "class", "typename", "extends", "super", "template"];

/// A type as it is written. An array or a pointer is given the type of its elements.
#[derive(Clone, Default)]
pub(crate) struct WrittenType {
    pub name: String,
    /// The type arguments. A type variable holds its bound here, if it has one.
    pub arguments: Vec<WrittenType>,
    pub is_variable: bool,
}

impl WrittenType {
    /// `variables` are the type variables in scope, innermost last.
    pub(super) fn read(text: &[u8], variables: &[WrittenType]) -> WrittenType {
        WrittenType::take(&mut &tokens(text)[..], variables, 0)
    }

    /// Stops at a comma or a closing angle bracket.
    fn take(rest: &mut &[Token], variables: &[WrittenType], depth: usize) -> WrittenType {
        let (mut own, mut is_joined) = (WrittenType::default(), false);
        while let Some(token) = rest.first().filter(|it| !it.is(",") && !it.is(">")) {
            *rest = &rest[1..];
            if token.is("<") && depth < NESTING_LIMIT {
                loop {
                    own.arguments.push(WrittenType::take(rest, variables, depth + 1));
                    if !rest.split_off_first().is_some_and(|it| it.is(",")) {
                        break;
                    }
                }
                own.arguments.retain(|it| !it.name.is_empty());
            } else if token.is_word() && !QUALIFIERS.iter().any(|it| token.is(it)) {
                let scope = if is_joined { &own.name[..] } else { "" };
                own = WrittenType { name: join(scope, &token.name()), ..WrittenType::default() };
            }
            is_joined = token.is(".") || token.is("::");
        }
        variables.iter().rfind(|it| it.name == own.name).cloned().unwrap_or(own)
    }

    pub(super) fn is_inferred(&self) -> bool {
        matches!(&self.name[..], "var" | "auto")
    }
}
