//! Puts a file's name into the user's template, as text.

use std::path::Path;

/// Replaces `{}` and `{.}`. `write` gets the text, and the shell quote that is open at that place.
pub(crate) fn fill(
    template: &str,
    file: &str,
    write: impl Fn(&str, Option<char>) -> String,
) -> String {
    let stem = Path::new(file).with_extension("");
    let placeholders = [("{}", file), ("{.}", stem.to_str().unwrap_or(file))];
    let (mut filled, mut rest) = (String::new(), template);
    // What closes each open quote, subshell and substitution.
    let (mut closers, mut escaped) = (Vec::new(), false);
    while let Some(character) = rest.chars().next() {
        let quote = closers.last().copied().filter(|it| matches!(it, '\'' | '"'));
        if let Some((mark, text)) = placeholders.iter().find(|(mark, _)| rest.starts_with(mark)) {
            filled += &write(text, quote);
            rest = &rest[mark.len()..];
            continue;
        }
        match (quote, character) {
            _ if escaped => {}
            _ if closers.last() == Some(&character) => _ = closers.pop(),
            (None, '\'' | '"' | '`') | (Some('"'), '`') => closers.push(character),
            (None, '(') => closers.push(')'),
            (Some('"'), '(') if filled.ends_with('$') => closers.push(')'),
            _ => {}
        }
        escaped = !escaped && character == '\\' && quote != Some('\'');
        filled.push(character);
        rest = &rest[character.len_utf8()..];
    }
    filled
}

/// Quotes `text`, also where the user has already put quotes around the placeholder.
pub(crate) fn shell_word(text: &str, open_quote: Option<char>) -> String {
    let word = shlex::try_quote(text).expect("a file name holds no NUL");
    match open_quote {
        Some(quote) if word != text => format!("{quote}{word}{quote}"),
        _ => word.into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_name_stays_one_word_however_the_template_quotes_it() {
        let name = "it's $HOME \"{.}\" é.txt";
        for template in ["run {} {.}.out", "run \"{}\" \"{.}.out\"", "run '{}' '{.}'.out"] {
            let words = shlex::split(&fill(template, name, shell_word)).unwrap();
            assert_eq!(words, ["run", name, "it's $HOME \"{.}\" é.out"]);
        }
    }

    #[test]
    fn a_command_substitution_starts_its_quoting_afresh() {
        let name = "a b $(echo ran)";
        for template in [r#"echo "$(echo {})""#, r#"echo "$( (echo "{}") )""#, "echo \"`echo {}`\""]
        {
            let script = fill(template, name, shell_word);
            let said = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(said.stdout, format!("{name}\n").as_bytes(), "{script}");
        }
    }
}
