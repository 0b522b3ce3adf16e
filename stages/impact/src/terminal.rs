//! What `whybroke impact` prints.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use whybroke_schemas::impact::{Impact, Interaction, Verdict};
use whybroke_wording::impact::{defect_name, harm, interaction, summary};
use whybroke_wording::{count, printable};

use crate::study::Study;

/// How much of each list is shown. The JSON has all of it.
const SHOWN: usize = 10;

pub(crate) fn print(study: &Study, out: &Path) -> Result<()> {
    let (impact, network) = (&study.impact, &study.impact.network);
    let mut lines = vec![format!(
        "{} and {}",
        count(network.nodes.len(), "node"),
        count(network.edges.len(), "edge")
    )];
    if study.binaries > 0 {
        lines[0] += &format!(", checked against {}", count(study.binaries, "built file"));
    }
    if study.calls > 0 {
        let example = study
            .unresolved
            .first()
            .map(|it| format!(", such as at {}:{}", it.0, it.1))
            .unwrap_or_default();
        lines[0] += &format!(
            "; {} of {} could not be resolved{example}",
            study.unresolved.len(),
            count(study.calls, "call")
        );
    }
    if let Some(sound) = &study.sound {
        lines.push(format!("\nWith no defect, {}", summary(sound)));
        lines.extend(trails(impact, sound));
        lines.push("\nThe most harmful places for a defect:".to_owned());
        lines.extend(
            impact
                .defects
                .iter()
                .take(SHOWN)
                .map(|it| format!("  {} {}", defect_name(impact, it), harm(impact, &it.verdict))),
        );
    }
    for defect in impact.defects.iter().filter(|_| study.sound.is_none()) {
        let verdict @ Verdict { affected, must, .. } = &defect.verdict;
        lines.push(format!(
            "\nA defect in {} {}",
            defect_name(impact, defect),
            harm(impact, verdict)
        ));
        let may =
            Vec::from_iter(affected.iter().copied().filter(|it| must.binary_search(it).is_err()));
        for (label, nodes) in
            [("must", must), ("may", &may)].into_iter().filter(|it| !it.1.is_empty())
        {
            let more = if nodes.len() > SHOWN { ", ..." } else { "" };
            lines.push(format!(
                "  {label}: {}{more}",
                impact.names(&nodes[..nodes.len().min(SHOWN)]).join(", ")
            ));
        }
        lines.push(format!("  {}", summary(verdict)));
        lines.extend(trails(impact, verdict));
    }
    lines.extend(run(impact, "a random run", &study.simulation));
    lines.push(String::new());
    lines.extend(impact.warnings.iter().take(SHOWN).map(|it| format!("warning: {it}")));
    lines.extend((impact.warnings.len() > SHOWN).then(|| {
        format!("... and {} in impact.json", count(impact.warnings.len() - SHOWN, "more warning"))
    }));
    lines.push(format!("model.pml, impact.html and impact.json are in {}.", out.display()));
    Ok(writeln!(std::io::stdout(), "{}", printable(lines.join("\n")))?)
}

fn trails(impact: &Impact, verdict: &Verdict) -> Vec<String> {
    let violation = verdict
        .property
        .iter()
        .flat_map(|it| run(impact, "a run that violates the property", &it.trail));
    run(impact, "a run that stalls", &verdict.trail).into_iter().chain(violation).collect()
}

fn run(impact: &Impact, title: &str, trail: &[Interaction]) -> Vec<String> {
    let steps = trail.iter().map(|&it| format!("    {}", interaction(impact, it)));
    (!trail.is_empty()).then(|| format!("  {title}:")).into_iter().chain(steps).collect()
}
