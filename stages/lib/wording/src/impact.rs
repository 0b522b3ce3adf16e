//! How far a defect spreads, in words.

use whybroke_schemas::impact::{Defect, Impact, Interaction, Verdict};

/// When the end is reached.
pub fn end_reached(verdict: &Verdict) -> &'static str {
    match (verdict.must_end, verdict.may_end) {
        (true, _) => "always",
        _ if !verdict.complete => "unknown",
        (_, true) => "sometimes",
        _ => "never",
    }
}

/// Says whether the model stalls, ends, and has the user's property.
pub fn summary(verdict: &Verdict) -> String {
    let stalls = match (verdict.stalls, verdict.complete) {
        (true, _) => "can stall",
        (_, true) => "never stalls",
        _ => "may or may not stall, as the search is incomplete",
    };
    let property = match verdict.property.as_ref().map(|it| it.holds) {
        None => "",
        Some(Some(true)) => "; the LTL property holds",
        Some(Some(false)) => "; the LTL property is violated",
        Some(None) => "; the search for the LTL property is incomplete",
    };
    format!("the model {stalls}; end reached: {}{property}", end_reached(verdict))
}

pub fn defect_name(impact: &Impact, defect: &Defect) -> String {
    match defect.edge.map(|it| &impact.network.edges[it]) {
        Some(edge) => format!("{}->{}", impact.name(edge.from), impact.name(edge.to)),
        None => impact.name(defect.node).to_owned(),
    }
}

pub fn interaction(impact: &Impact, Interaction { edge, is_defect }: Interaction) -> String {
    let (from, to) = impact.ends(edge);
    let site = impact.network.edges[edge].site.as_ref();
    let site = site.map(|it| format!(" ({} at {}:{})", it.callee, it.file, it.line));
    let message = if is_defect { "defect" } else { "ok" };
    format!("{} -> {}: {message}{}", impact.name(from), impact.name(to), site.unwrap_or_default())
}

/// Completes "a defect in X ...".
pub fn harm(impact: &Impact, Verdict { affected, must, complete, .. }: &Verdict) -> String {
    let (all, others) = (affected.len(), impact.network.nodes.len() - 1);
    let others =
        if others == 1 { "1 other node".to_owned() } else { format!("{others} other nodes") };
    match (all, complete) {
        (0, true) => "reaches nothing else".to_owned(),
        (_, true) => match must.len() {
            0 => format!("may reach {all} of {others}"),
            sure if sure == all => format!("must reach {all} of {others}"),
            sure => {
                format!("must reach {sure}, and may reach {all}, of {others}")
            }
        },
        (_, false) => format!("may reach at least {all} of {others}; the search is incomplete"),
    }
}
