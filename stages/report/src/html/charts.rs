//! The charts of the page, as SVG.

use maud::{Markup, html};
use whybroke_schemas::culprits::{Trial, TrialResult};
use whybroke_schemas::findings::Range;
use whybroke_wording::{count, printable};

/// The plot's edges, in a picture that is 440 wide.
const LEFT: f64 = 50.0;
const RIGHT: f64 = 400.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = 110.0;

/// The colour and the words for each result.
const RESULTS: [(TrialResult, &str, &str); 4] = [
    (TrialResult::Passes, "good", "passes"),
    (TrialResult::Fails, "bad", "fails"),
    (TrialResult::Unresolved, "amber", "fails otherwise"),
    (TrialResult::NoBuild, "faint", "does not build"),
];

pub(super) fn range(Range { name, failing, least, greatest }: &Range) -> Markup {
    // A value just outside a wide range must be seen to lie outside.
    let margin = greatest / 20.0 - least / 20.0;
    let drawn = match *failing {
        own if own < *least => own.min(least - margin),
        own if own > *greatest => own.max(greatest + margin),
        own => own,
    }
    .clamp(f64::MIN, f64::MAX);
    let (low, high) = (least.min(drawn), greatest.max(drawn));
    // Halves, so that the difference of two floats is finite.
    let share = |value: f64| {
        if low == high { 0.5 } else { (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0) }
    };
    let x = |value: f64| between(LEFT, RIGHT, share(value));
    let passing = match least == greatest {
        true => format!("passing tests: always {}", number(*least)),
        false => format!("passing tests: {} to {}", number(*least), number(*greatest)),
    };
    let anchor = |x: f64| {
        if x < 150.0 {
            "start"
        } else if x > 300.0 {
            "end"
        } else {
            "middle"
        }
    };
    let (own, middle) = (x(drawn), f64::midpoint(x(*least), x(*greatest)));
    html! {
        h3 { code { (printable(name)) } " against its range in the passing tests" }
        svg.chart.range viewBox="0 0 440 54" role="img" aria-label={ (number(*failing)) "; " (passing) } {
            path.faint d="M20 27H430" {}
            g.good {
                rect.band x=(x(*least) - 3.0) y="20" width=(x(*greatest) - x(*least) + 6.0) height="14" rx="3" {}
                text x=(middle) y="49" text-anchor=(anchor(middle)) { (passing) }
            }
            g.bad {
                circle cx=(own) cy="27" r="5" {}
                text x=(own) y="14" text-anchor=(anchor(own)) { "this run: " (number(*failing)) }
            }
        }
    }
}

/// One bar for each trial, as tall as the logarithm of its hunks. A commit is a dot.
pub(super) fn search(all: usize, trials: &[Trial]) -> Markup {
    let whole = Trial { hunks: Some(all), result: TrialResult::Passes };
    let step = ((RIGHT - LEFT) / (trials.len() + 1) as f64).min(36.0);
    let y =
        |hunks: usize| between(BOTTOM, TOP, (hunks as f64).ln_1p() / (all.max(1) as f64).ln_1p());
    let used = RESULTS
        .iter()
        .filter(|it| it.0 == whole.result || trials.iter().any(|own| own.result == it.0));
    html! {
        p.faint { "Each bar is a version with so many hunks reverted, from the good version through " (count(trials.len(), "trial")) "." }
        svg.chart viewBox="0 0 440 116" role="img" aria-label="Hunks reverted in each trial" {
            (axes(&[(TOP, all as u64), (y(1), 1)]))
            @for (index, trial) in [&whole].into_iter().chain(trials).enumerate() {
                @let x = LEFT + 3.0 + index as f64 * step;
                @for (_, class, words) in RESULTS.iter().filter(|it| it.0 == trial.result) {
                    g class=(class) {
                        @if let Some(hunks) = trial.hunks {
                            title { (count(hunks, "hunk")) " reverted: " (words) }
                            rect x=(x) y=(y(hunks)) width=(step * 0.8) height=(BOTTOM - y(hunks)) {}
                        } @else {
                            title { "a commit: " (words) }
                            circle cx=(x + step * 0.4) cy=(BOTTOM - 6.0) r=((step * 0.4).min(5.0)) {}
                        }
                    }
                }
            }
        }
        p.legend {
            @for (_, class, words) in used { span class=(class) { "■ " (words) } " " }
            @if trials.iter().any(|it| it.hunks.is_none()) { span { "● a commit" } }
        }
    }
}

/// `curve` holds pairs of runs and of what `noun` names.
pub(super) fn convergence(curve: &[(u64, u64)], noun: &str) -> Markup {
    let most = curve.iter().map(|it| it.1).max().unwrap_or(0);
    let Some(&(runs, last)) = curve.last().filter(|_| curve.len() > 1 && most > 0) else {
        return html! {};
    };
    let points = curve.iter().map(|it| {
        (
            between(LEFT, RIGHT, it.0 as f64 / runs.max(1) as f64),
            between(BOTTOM, TOP, it.1 as f64 / most as f64),
        )
    });
    let line = Vec::from_iter(points.clone().map(|(x, y)| format!("{x},{y}"))).join(" ");
    html! {
        section.card.convergence {
            h2 { "Have the models settled?" }
            p.faint {
                (count(runs, "passing run")) " gave " (last) " " (noun) ". A curve that ends flat means that more tests would change little."
            }
            svg.chart viewBox="0 0 440 130" role="img" aria-label={ (noun) " by passing runs" } {
                (axes(&[(TOP, most), (BOTTOM, 0)]))
                text.faint x=(RIGHT) y="126" text-anchor="end" { (count(runs, "run")) }
                g.accent {
                    polyline points=(line) {}
                    @for (x, y) in points { circle cx=(x) cy=(y) r="2.5" {} }
                }
            }
        }
    }
}

/// With these numbers at these heights.
fn axes(marks: &[(f64, u64)]) -> Markup {
    html! {
        g.faint {
            path d=(format!("M{LEFT} {TOP}V{BOTTOM}H{RIGHT}")) {}
            @for (y, number) in marks { text x=(LEFT - 6.0) y=(y + 4.0) text-anchor="end" { (number) } }
        }
    }
}

fn between(from: f64, to: f64, share: f64) -> f64 {
    (from + (to - from) * share).round()
}

fn number(value: f64) -> String {
    Some(value.to_string()).filter(|it| it.len() <= 15).unwrap_or_else(|| format!("{value:.4e}"))
}
