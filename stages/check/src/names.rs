//! The parts of a variable's expression.

/// The container of an element or a size.
pub(crate) fn object(expression: &str) -> &str {
    expression.split('[').next().unwrap_or(expression).trim_end_matches(".size()")
}

/// The last field or container: `items` in `p->items[i]` and `items.size()`.
pub(crate) fn last_word(expression: &str) -> &str {
    object(expression).rsplit(['.', '>']).next().unwrap_or_default()
}

/// Whether `part` stands whole in an expression, and not as the end of a longer name.
pub(crate) fn holds_word(expression: &str, part: &str) -> bool {
    let is_name = |it: char| it.is_alphanumeric() || it == '_';
    expression.match_indices(part).any(|(at, _)| {
        let before = &expression[..at];
        !before.ends_with(|it| is_name(it) || it == '.')
            && !before.ends_with("->")
            && !expression[at + part.len()..].starts_with(is_name)
    })
}
