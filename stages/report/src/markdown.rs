//! `report.md`: a summary that fits a comment on a pull request.

use whybroke_schemas::findings::Place;
use whybroke_schemas::outcomes::Class;
use whybroke_wording::{count, finding_text, one_line, suspect_text};

use crate::analysis::Analysis;
use crate::excerpts::Excerpt;
use crate::failure::Failure;
use crate::inputs;

/// How much of each list is shown.
const FAILURES: usize = 5;
const SUSPECTS: usize = 10;
const HUNKS: usize = 3;
const LINES: usize = 12;

pub(crate) fn report(analysis: &Analysis) -> String {
    let mut blocks = vec![format!("## whybroke: {}", analysis.summary())];
    blocks.extend(
        analysis.all_clear().map(|(title, advice)| format!("**{title}**: {}", text(&advice))),
    );
    blocks.extend(analysis.failures.iter().take(FAILURES).flat_map(|it| failure(analysis, it)));
    blocks.extend(rest(analysis.failures.len(), FAILURES, "more failure"));
    if let Some((suspects, test)) =
        analysis.suspects.as_ref().zip(analysis.tests(Class::Regressed).first())
    {
        blocks.push(format!("### The lines most likely to make {} fail", code(test)));
        blocks.push(numbered(suspects.iter().take(SUSPECTS).map(|it| {
            format!("{} (score {:.2}): {}", place(&it.place), it.score, text(&suspect_text(it)))
        })));
    }
    let actions = analysis.next_actions(analysis.portable_folder());
    blocks.extend(
        actions.iter().map(|(purpose, command)| format!("**Next**, {purpose}: {}", code(command))),
    );
    blocks.extend(
        analysis
            .broken()
            .iter()
            .take(FAILURES)
            .map(|it| format!("**Broken:** {} {}.", code(&it.test), text(&it.reason))),
    );
    blocks.extend(analysis.warnings.iter().map(|it| format!("> **Warning:** {}", text(it))));
    blocks.join("\n\n") + "\n"
}

fn failure(analysis: &Analysis, failure: &Failure) -> Vec<String> {
    let others = match failure.tests.len() - 1 {
        0 => String::new(),
        more => format!(", with {}", count(more, "more test")),
    };
    let mut blocks = vec![format!("### {} regressed{others}", code(&failure.tests[0]))];
    let facts = analysis.symptom(failure).map(|it| it.facts).unwrap_or_default();
    blocks.push(bullets(facts.iter().map(|(label, fact)| {
        format!("{label}{}{}", if label.is_empty() { "" } else { ": " }, code(fact))
    })));
    blocks.push(bullets(
        failure.history().iter().map(|(label, fact)| text(&format!("{label}: {fact}"))),
    ));
    blocks.extend(failure.first_place().map(|it| format!("**Look first:** {}", text(&it))));
    let excerpts = analysis.excerpts(failure);
    for excerpt in &excerpts {
        blocks.push(format!("**The change, as it ran:** {}.", text(&excerpt.title())));
        blocks.push(fenced("", &excerpt.text()));
    }
    blocks.extend(Excerpt::legend(&excerpts).map(|legend| text(&legend)));
    for revert in failure.reverts_to_show() {
        let title = if revert.is_at_commit { "Introduced" } else { "Culprit" };
        blocks.push(format!("**{title}:** {}.", analysis.claim(revert)));
        for hunk in revert.hunks().take(HUNKS) {
            let lines = revert
                .diff(hunk, LINES)
                .into_iter()
                .map(|it| format!("\n{}{}", it.mark(), it.text));
            blocks.push(fenced(
                "diff",
                &format!("@@ {} @@{}", revert.heading(hunk), String::from_iter(lines)),
            ));
        }
        blocks.extend(rest(revert.hunks().count(), HUNKS, "more hunk"));
        blocks.push(bullets(analysis.notes(revert).iter().map(|it| text(it))));
    }
    if let Some(other) = failure.comparison().filter(|_| !failure.steps().is_empty()) {
        let weakness =
            failure.weakness().map(|it| format!(" It is weaker: {it}.")).unwrap_or_default();
        blocks.push(format!("**Chain:** the failing run against {other}.{weakness}"));
        blocks.push(numbered(failure.steps().iter().map(|step| {
            let proof = if step.proof.is_some() { " **(confirmed)**" } else { "" };
            let (role, told) = (crate::wording::role(step.role), text(&finding_text(step)));
            format!("{}: {told} ({role}){proof}", place(&step.place))
        })));
    }
    blocks.extend(
        failure
            .condition()
            .map(|condition| format!("**Condition:** {}.", text(&condition.sentence()))),
    );
    if let Some((_, input)) = &failure.input {
        blocks.push(format!("**Input:** {}.", text(&inputs::shrinkage(input))));
        blocks.extend(inputs::text(&input.content, LINES).map(|it| fenced("", &it)));
    }
    if let Some(input) = failure.passing_input() {
        blocks.push(format!("**The nearest input that passes** is in {}.", text(&input.path)));
        blocks.extend(inputs::text(input.content, LINES).map(|it| fenced("", &it)));
    }
    blocks.retain(|it| !it.is_empty());
    blocks
}

fn rest(total: usize, shown: usize, noun: &str) -> Option<String> {
    (total > shown).then(|| format!("The JSON report has {}.", count(total - shown, noun)))
}

fn bullets(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items.map(|it| format!("- {it}"))).join("\n")
}

fn numbered(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter((1..).zip(items).map(|(number, it)| format!("{number}. {it}"))).join("\n")
}

fn place(place: &Place) -> String {
    code(&format!("{}:{}", place.file, place.line))
}

fn text(text: &str) -> String {
    let escaped = |it: char| match it {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '#' | '|' | '~' | '$' | '@' => format!("\\{it}"),
        _ => it.to_string(),
    };
    one_line(text).chars().map(escaped).collect()
}

/// More backquotes than any run of them in the text.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|it| it != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let (text, fence) = (one_line(text), fence(text, 1));
    let space = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

fn fenced(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}
