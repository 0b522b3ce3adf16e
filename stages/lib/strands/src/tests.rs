use whybroke_schemas::findings::{Change, Force, Moment, Place};

use super::*;

/// Lines 1 and 2 are leads, and line 0 is the origin of line 2. Line 3 is the onset, and line 9 the symptom.
/// The lines count from `base`.
fn strand(base: u32) -> Strand {
    let force = Force { moment: Moment::every(base), variable: 0, change: Change::Flip };
    let candidate = |line: u32, visibility, effect: Option<u32>| Candidate {
        step: Finding {
            place: Place { line: base + line, ..Place::default() },
            remedies: vec![vec![force.clone()]],
            ..Finding::default()
        },
        time: base + line,
        visibility,
        is_changed: (1..3).contains(&line),
        effect: effect.map(|index| (index, Link::Data)),
        ..Candidate::default()
    };
    let mut candidates = vec![
        candidate(0, Visibility::Optional, Some(2)),
        candidate(1, Visibility::Optional, Some(3)),
        candidate(2, Visibility::Optional, Some(3)),
        candidate(3, Visibility::Folded, Some(4)),
        candidate(9, Visibility::Always, None),
    ];
    candidates[2].origin = Some((0, Link::Address));
    Strand { candidates, leads: vec![1, 2], onset: Some(3), symptom: Some(4), ..Strand::default() }
}

fn proven(mut strand: Strand, index: usize) -> Strand {
    strand.candidates[index].step.proof = Some(Proof::Alone);
    strand
}

/// The lines of the steps. `!` marks the one to look at first.
fn chosen(strands: impl Into<Vec<Strand>>) -> String {
    let mut chain = Chain { strands: strands.into(), ..Chain::default() };
    choose(&mut chain);
    let line =
        |step: &Finding| format!("{}{}", step.place.line, if step.is_key { "!" } else { "" });
    Vec::from_iter(chain.steps.iter().map(line)).join(" ")
}

#[test]
fn a_lead_is_chosen_by_its_rerun_then_by_unusualness_and_then_by_distance() {
    let mut unusual = strand(0);
    unusual.candidates[2].step.unusualness = 0.95;
    assert_eq!(chosen([proven(strand(0), 3)]), "1! 3 9");
    assert_eq!(chosen([unusual.clone()]), "0 2! 3 9");
    assert_eq!(chosen([proven(unusual, 1)]), "1! 9");
    assert_eq!(chosen([proven(strand(0), 2)]), "0 2! 9");
}

#[test]
fn after_a_proven_lead_only_proven_steps_are_told_and_the_others_are_folded() {
    assert_eq!(chosen([proven(proven(strand(0), 1), 3)]), "1! 3 9");
    let mut chain = Chain { strands: vec![proven(strand(0), 1)], ..Chain::default() };
    choose(&mut chain);
    let folded = Vec::from_iter(chain.folded.iter().map(|(next, step)| (*next, step.place.line)));
    assert_eq!((folded, chain.steps[1].follows), (vec![(1, 3)], Some((0, Link::Data))));
}

#[test]
fn a_cure_elsewhere_in_the_call_replaces_a_test_but_no_computation() {
    let with_lead = |deed: Deed| {
        let mut own = Strand { leads: vec![1], probes: vec![2], ..proven(strand(0), 2) };
        own.candidates[1].step.fact =
            Fact::Observed { deed, operands: Vec::new(), doer: Doer::Both };
        own
    };
    assert_eq!(chosen([with_lead(Deed::Compute)]), "1! 3 9");
    assert_eq!(chosen([with_lead(Deed::Pass(None))]), "0 2! 9");
    assert_eq!(
        chosen([with_lead(Deed::Branch { clause: None, ways: Sides::default() })]),
        "0 2! 9"
    );
}

#[test]
fn no_place_is_named_among_rivals_without_evidence() {
    assert_eq!(chosen([strand(0), strand(10)]), "1 3 9");
    assert_eq!(chosen([Strand { is_unrivalled: true, ..strand(0) }, strand(10)]), "1! 3 9");
}

#[test]
fn the_earliest_call_whose_undoing_cures_the_test_is_told() {
    assert_eq!(chosen([strand(10), proven(strand(20), 3)]), "21! 23 29");
    assert_eq!(chosen([proven(strand(20), 3), proven(strand(10), 3)]), "11! 13 19");
}

#[test]
fn a_proven_carrier_gives_way_to_an_unrivalled_call_that_could_not_be_tested() {
    let carrier = Strand { is_carrier: true, ..proven(strand(10), 3) };
    let mut untested = strand(0);
    untested.candidates[3].step.remedies.clear();
    assert_eq!(chosen([untested.clone(), carrier.clone()]), "11! 13 19");
    untested.is_unrivalled = true;
    assert_eq!(chosen([untested, carrier.clone()]), "1! 3 9");
    assert_eq!(chosen([strand(0), carrier]), "11! 13 19");
}

#[test]
fn only_a_rerun_bridges_a_gap() {
    let mut gapped = Strand { past_gap: Some(4), is_unrivalled: true, ..strand(0) };
    gapped.candidates[3].effect = None;
    for (strand, link, flaw) in [
        (gapped.clone(), None, Some(Flaw::Unbridged(2))),
        (proven(gapped, 3), Some((1, Link::Rerun)), None),
    ] {
        let mut chain = Chain { strands: vec![strand], ..Chain::default() };
        choose(&mut chain);
        assert_eq!(
            (chain.steps[2].follows, chain.flaw, chain.steps[0].is_key),
            (link, flaw, flaw.is_none())
        );
    }
}
