//! Reads the errors of gcc, clang, javac, the linker and Make.

use std::sync::LazyLock;

use regex::Regex;

/// Later errors mostly follow from earlier ones.
const ERROR_LIMIT: usize = 50;

static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\S*ld(?:\.\w+)?: )?([^:]+):(\d+):"));
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\berror: |undefined reference to|multiple definition of|No rule to make|Cannot find source",
    )
});
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"[‘'`"]([^’'`"]+)[’'"]|(?:undefined symbol|symbol:\s+\w+|error: method|error: constructor):? (\S+)|error: (\S+): No such"#,
    )
});
/// Arguments, template arguments and an extension say nothing of which name is meant.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(\w+)(?:\[abi:\w+\])?(?:\(.*|\.\w+|[ *&]*)$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}

/// One error, with its notes.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Diagnostic {
    /// Paths as the tool wrote them, with lines.
    pub places: Vec<(String, u32)>,
    pub names: Vec<String>,
}

fn is_error(line: &str) -> bool {
    ERROR.is_match(line)
}

pub(crate) fn diagnostics(output: &str) -> Vec<Diagnostic> {
    let mut found: Vec<Diagnostic> = Vec::new();
    let mut in_error = false;
    for line in output.lines() {
        if is_error(line) {
            found.push(Diagnostic::default());
            in_error = true;
        } else if !line.contains("note: ") && !line.trim_start().starts_with("symbol:") {
            in_error &= !line.contains("warning: ");
            continue;
        }
        let Some(diagnostic) = found.last_mut().filter(|_| in_error) else { continue };
        let place =
            PLACE.captures(line).and_then(|it| Some((it[1].to_owned(), it[2].parse().ok()?)));
        diagnostic.places.extend(place);
        let facts = line.split("did you mean").next().unwrap_or(line);
        for quoted in
            QUOTED.captures_iter(facts).filter_map(|it| it.iter().skip(1).flatten().next())
        {
            let name = quoted.as_str().split('(').next().and_then(|it| NAME.captures(it));
            diagnostic.names.extend(name.map(|it| it[1].to_owned()));
        }
    }
    found.retain(|it| *it != Diagnostic::default());
    found.truncate(ERROR_LIMIT);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_give_their_places_and_names() {
        let output = "\
a.c:3:5: warning: unused variable ‘spare’
a.c:1:1: note: about ‘spare’
src/a.h:7:12: error: ‘struct list’ has no member named ‘size’; did you mean ‘side’?
    7 | #define SIZE(l) ((l)->size)
src/a.c:20:9: note: in expansion of macro 'SIZE'
/usr/bin/ld: /x/b.cpp:9: undefined reference to `geo::Box::area(int) const'
collect2: error: ld returned 1 exit status
b.c:1:10: fatal error: lib/gone.h: No such file or directory
src/A.java:4: error: cannot find symbol
  symbol:   method total(int)
make: *** No rule to make target 'extra.o'.  Stop.";
        let found: Vec<String> = diagnostics(output)
            .iter()
            .map(|it| format!("{:?} {}", it.places, it.names.join(" ")))
            .collect();
        assert_eq!(
            found,
            [
                r#"[("src/a.h", 7), ("src/a.c", 20)] list size SIZE"#,
                r#"[("/x/b.cpp", 9)] area"#,
                r#"[("b.c", 1)] gone"#,
                r#"[("src/A.java", 4)] total"#,
                "[] extra",
            ]
        );
    }
}
