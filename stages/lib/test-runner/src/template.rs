//! Replaces words in the user's commands: a file's name goes in as text, and a secret comes out.

use std::path::Path;

/// Replaces `{}` and `{.}`. `write` gets the text, and the shell quote that is open at that place.
pub(crate) fn fill(
    template: &str,
    file: &str,
    write: impl Fn(&str, Option<char>) -> String,
) -> String {
    let stem = Path::new(file).with_extension("");
    let placeholders = [("{}", file), ("{.}", stem.to_str().unwrap_or(file))];
    replace(template, &placeholders, |(_, text), quote| write(text, quote))
}

/// The same command, which takes each secret from its variable. One that could be a plain word of
/// the command, or that means something to the shell where it stands, stays as it is.
pub fn conceal(command: &str) -> String {
    let secrets = whybroke_secrets::current();
    conceal_values(command, &Vec::from_iter(secrets.unmistakable_variables()))
}

/// `variables` are values with their names.
fn conceal_values(command: &str, variables: &[(&str, &str)]) -> String {
    replace(command, variables, |&(value, name), quote| match quote {
        Some('\'') if !value.contains('\'') => format!("'\"${{{name}}}\"'"),
        Some('"') if !value.contains(['"', '$', '`', '\\']) => format!("${{{name}}}"),
        None if value.chars().all(|it| it.is_alphanumeric() || "_-+=.,:/@%".contains(it)) => {
            format!("\"${{{name}}}\"")
        }
        _ => value.to_owned(),
    })
}

/// Replaces the first of each pair by what `write` makes of the pair.
fn replace(
    template: &str,
    pairs: &[(&str, &str)],
    write: impl Fn(&(&str, &str), Option<char>) -> String,
) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    // What closes each open quote, subshell and substitution.
    let (mut closers, mut escaped) = (Vec::new(), false);
    while let Some(character) = rest.chars().next() {
        let quote = closers.last().copied().filter(|it| matches!(it, '\'' | '"'));
        if let Some(pair) = pairs.iter().find(|(mark, _)| rest.starts_with(mark)) {
            filled += &write(pair, quote);
            rest = &rest[pair.0.len()..];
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
    fn a_command_means_the_same_without_its_secret() {
        let script = r#"printf '%s ' -ps3cr3t "a s3cr3t" 's3cr3t$x' "$(echo s3cr3t)""#;
        let concealed = conceal_values(script, &[("s3cr3t", "PASS")]);
        let mut shell = std::process::Command::new("sh");
        let said = shell.args(["-c", &concealed]).env("PASS", "s3cr3t").output().unwrap();
        assert!(!concealed.contains("s3cr3t"), "{concealed}");
        assert_eq!(said.stdout, b"-ps3cr3t a s3cr3t s3cr3t$x s3cr3t ");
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
