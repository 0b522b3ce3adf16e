//! What the HTML pages share: their frame, style and script, and the list that opens a panel.
//!
//! Pages are written whole, and the script only shows and hides. `maud` escapes all text.

pub mod impact;
mod network;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use whybroke_wording::printable;

/// A content security policy that keeps the page from loading anything.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// An entry of a list, and what selecting it shows.
#[derive(Default)]
pub struct Choice {
    /// What stands in the list just before it.
    pub before: Markup,
    pub label: Markup,
    pub panel: Markup,
}

pub fn document(title: &str, summary: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "whybroke: " (printable(title)) }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    b { "whybroke" }
                    span.summary { (summary) }
                    span.keys { kbd { "↑" } kbd { "↓" } " or " kbd { "j" } kbd { "k" } " to move" }
                    button #theme { "Light / dark" }
                }
                main { (body) }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

/// A list of choices below `lead`. The selected panel appears beside the list, or below its entry
/// on a narrow screen. The Nth has the URL `#NAME-N`.
pub fn chooser(name: &str, lead: Markup, choices: Vec<Choice>) -> Markup {
    html! {
        .chooser style={ "--rows:" (choices.len() + 1) } {
            .lead { (lead) }
            @for (number, choice) in (1..).zip(choices) {
                .entry {
                    (choice.before)
                    // The text of a real button cannot be selected. With an id, the browser would
                    // scroll to the entry, and its panel out of view.
                    .choice data-url={ "#" (name) "-" (number) } role="button" tabindex="0" aria-expanded=(number == 1) {
                        span.number { (number) } span.label { (choice.label) }
                    }
                }
                .panel hidden[number > 1] { (choice.panel) }
            }
        }
    }
}

/// Renders a sentence, with the parts in backquotes as code.
pub fn sentence(text: &str) -> Markup {
    let text = printable(text);
    let is_paired = text.matches('`').count().is_multiple_of(2) && !text.contains('"');
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

pub fn warnings(all: &[String]) -> Markup {
    html! { @for warning in all { p.warning { b { "Warning: " } (sentence(warning)) } } }
}

/// A command, with a button that copies it.
pub fn command(text: &str) -> Markup {
    html! { .command { code { (printable(text)) } button.copy aria-live="polite" { "Copy" } } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backquotes_become_code_and_markup_is_escaped() {
        assert_eq!(sentence("`a<b` & c").into_string(), "<code>a&lt;b</code> &amp; c");
    }

    #[test]
    fn an_unpaired_backquote_stays_text() {
        assert_eq!(sentence("c is '`'").into_string(), "c is '`'");
    }
}
