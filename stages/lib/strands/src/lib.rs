//! Chooses the steps of a chain among its candidates. `check` does so first, and `confirm` again once
//! it has the results of its reruns. Only those results, unusualness and distance count.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use whybroke_schemas::changes::{Side, Sides};
use whybroke_schemas::facts::{Deed, Doer, Fact, Link};
use whybroke_schemas::findings::{Chain, Finding, Flaw, Proof, StepRole};
use whybroke_schemas::strands::{Candidate, LineVisit, Listing, Strand, Visibility};

/// A value is unusual if harmless runs have one as rare less than once in ten times.
pub const UNUSUAL: f64 = 0.9;
/// How many lines of each run are shown, in each listing.
pub const LISTED_LINES: [Sides<usize>; 4] = [
    Sides { bad: 13, good: 5 },
    Sides { bad: 6, good: 2 },
    Sides { bad: 5, good: 1 },
    Sides { bad: 4, good: 0 },
];

/// The index of a strand, and that of one of its candidates.
type Key = (usize, u32);

/// Replaces the chain's steps, unless it has no strand.
pub fn choose(chain: &mut Chain) {
    let Some(main) = best_strand(&chain.strands) else { return };
    let (strands, strand) = (&chain.strands, &chain.strands[main]);
    let candidate = |(strand, index): Key| &strands[strand].candidates[index as usize];
    let lead = best_lead(strand);
    let mut keys = Vec::from_iter(shown(strand, lead).into_iter().map(|index| (main, index)));
    // A second fault is told by the steps without which no rerun passes.
    for (number, other) in strands.iter().enumerate() {
        for (index, Candidate { step, .. }) in (0..).zip(&other.candidates) {
            let is_told = keys.iter().any(|&key| candidate(key).step.remedies == step.remedies);
            keys.extend(
                (step.proof == Some(Proof::Together) && !is_told).then_some((number, index)),
            );
        }
    }
    keys.sort_by_key(|&key| (candidate(key).time, std::cmp::Reverse(key.1)));

    let number = |key: Key| keys.iter().position(|&other| other == key).map(|found| found as u32);
    let mut steps = Vec::from_iter(keys.iter().map(|&key| candidate(key).step.clone()));
    for (cause, effect, link) in links(strand, main, &keys) {
        if let Some((cause, effect)) = number(cause).zip(number(effect)).filter(|(a, b)| a < b) {
            steps[effect as usize].follows = Some((cause, link));
        }
    }
    let is_founded = |&index: &u32| {
        let is_joined = strand.past_gap.is_none();
        is_proven(strand)
            || is_joined && (strand.is_unrivalled || is_unusual(candidate((main, index))))
    };
    if let Some(key) = lead.filter(is_founded).and_then(|index| number((main, index))) {
        steps[key as usize].is_key = true;
    }
    let [past_gap, symptom] = [strand.past_gap, strand.symptom].map(|own| number((main, own?)));
    let is_bridged = bridge(&mut steps, past_gap.or(symptom));
    let folded = strand.candidates.iter().filter(|own| own.visibility == Visibility::Folded);
    let mut folded = Vec::from_iter(
        folded.filter(|own| keys.iter().all(|&key| !std::ptr::eq(candidate(key), *own))),
    );
    folded.sort_by_key(|own| own.time);
    let next_step = |time: u32| {
        keys.partition_point(|&key| candidate(key).time <= time).min(keys.len().saturating_sub(1))
    };
    chain.folded =
        folded.iter().map(|own| (next_step(own.time) as u32, own.step.clone())).collect();
    chain.omitted = folded.len() as u64;
    chain.flaw = past_gap.filter(|_| !is_bridged).map(Flaw::Unbridged).or(strand.flaw);
    let own = keys.iter().filter(|key| key.0 == main).map(|key| key.1);
    let rivals = strands.iter().filter(|own| !own.is_carrier && !std::ptr::eq(*own, strand));
    chain.listings = listings(strand, &Vec::from_iter(lead.into_iter().chain(own)), rivals);
    chain.stack = strand.stack.clone();
    chain.steps = steps;
}

/// The strand whose call first does harm. Without reruns that is the first, which is the nearest.
pub fn best_strand(strands: &[Strand]) -> Option<usize> {
    let rank = |&index: &usize| {
        let strand = &strands[index];
        let onset = strand.onset.map(|own| &strand.candidates[own as usize]);
        // A carrier's proof says nothing against an earlier call that has no rival, and that no rerun could test.
        let is_untested = index == 0
            && strand.is_unrivalled
            && onset.is_none_or(|own| own.step.remedies.is_empty());
        let proof = onset.filter(|own| own.step.proof == Some(Proof::Alone));
        // A test that is turned may only lead around the harm, so it proves less than an onset.
        let class = match is_proven(strand) {
            true if !strand.is_carrier && (index == 0 || proof.is_some()) => 0,
            _ if is_untested => 1,
            true => 2,
            false => 3,
        };
        let cure = proof.map(|own| (own.step.remedies[0].len() > 1, own.time));
        (class, cure.is_none(), cure)
    };
    (0..strands.len()).min_by_key(rank)
}

/// Whether a rerun has shown that its call does harm.
pub fn is_proven(strand: &Strand) -> bool {
    let mut own = strand.onset.iter().chain(&strand.leads).chain(&strand.probes);
    own.any(|&index| strand.candidates[index as usize].step.proof.is_some())
}

fn is_unusual(candidate: &Candidate) -> bool {
    candidate.step.unusualness >= UNUSUAL
}

fn best_lead(strand: &Strand) -> Option<u32> {
    let candidate = |index: u32| &strand.candidates[index as usize];
    let best = strand.leads.iter().copied().min_by_key(|&index| {
        let lead = candidate(index);
        (lead.step.proof.is_none(), !lead.is_changed, !is_unusual(lead))
    })?;
    // A test may only react to an earlier one, and a statement that is gone may lie under a new one.
    let Finding { fact, proof, .. } = &candidate(best).step;
    let gives_way = proof.is_none()
        && matches!(
            fact,
            Fact::Observed { deed: Deed::Branch { .. } | Deed::Pass(_), .. }
                | Fact::Observed { doer: Doer::Passing { .. }, .. }
        );
    let cures = |&index: &u32| candidate(index).is_changed && candidate(index).step.proof.is_some();
    Some(strand.probes.iter().copied().find(cures).filter(|_| gives_way).unwrap_or(best))
}

fn shown(strand: &Strand, lead: Option<u32>) -> BTreeSet<u32> {
    let candidate = |index: u32| &strand.candidates[index as usize];
    let all = 0..strand.candidates.len() as u32;
    let mut shown =
        BTreeSet::from_iter(all.filter(|&index| candidate(index).visibility == Visibility::Always));
    // A proof needs no way to back it, so a step that only hands the harm on is then folded.
    let is_proven = |index: u32| candidate(index).step.proof.is_some();
    let is_wanted = |&index: &u32| is_proven(index) || !lead.is_some_and(is_proven);
    shown.extend(strand.onset.filter(is_wanted));
    // The first difference outside the change mostly tells all. A later one must be unusual.
    let is_told = strand.onset.is_some_and(|own| candidate(own).step.role == StepRole::Effect);
    let effects = strand.effects.iter().copied().filter(is_wanted);
    let effects = effects.filter(|&index| !is_told || is_unusual(candidate(index)));
    shown.extend(effects.min_by_key(|&index| (!is_proven(index), !is_unusual(candidate(index)))));
    let origins = successors(lead, |&index| candidate(index).origin.map(|(origin, _)| origin));
    shown.extend(origins.take(strand.candidates.len()));
    if !shown.iter().any(|&index| candidate(index).is_changed) {
        let mut all = strand.onset.iter().chain(&strand.leads).chain(&strand.probes);
        shown.extend(all.find(|&&index| candidate(index).is_changed));
    }
    shown
}

/// Each cause with its effect. Of an effect's causes, the last is the one to name.
fn links(strand: &Strand, number: usize, keys: &[Key]) -> Vec<(Key, Key, Link)> {
    let candidate = |index: u32| &strand.candidates[index as usize];
    let shown = Vec::from_iter(keys.iter().filter(|key| key.0 == number).map(|key| key.1));
    let (mut links, mut ways) = (Vec::new(), Vec::new());
    for &index in &shown {
        links.extend(candidate(index).origin.map(|(origin, link)| (origin, index, link)));
        let onward = successors(candidate(index).effect, |&(effect, link)| {
            candidate(effect).effect.map(|(next, other)| (next, link.max(other)))
        });
        let next = onward.take(strand.candidates.len()).find(|(effect, _)| shown.contains(effect));
        ways.extend(next.map(|(effect, link)| (index, effect, link)));
    }
    // The way from changed code has the last word.
    let mut is_from_change = BTreeMap::<u32, bool>::new();
    for &(cause, effect, _) in &ways {
        let own = *is_from_change.entry(cause).or_default() || candidate(cause).is_changed;
        is_from_change.insert(cause, own);
        *is_from_change.entry(effect).or_default() |= own;
    }
    ways.sort_by_key(|(cause, ..)| is_from_change[cause]);
    let keyed = |(cause, effect, link)| ((number, cause), (number, effect), link);
    links.into_iter().chain(ways).map(keyed).collect()
}

/// A proven step leads to the failure, and so to a step that no recorded way leads to.
fn bridge(steps: &mut [Finding], unreached: Option<u32>) -> bool {
    let Some((earlier, [step, ..])) = unreached.map(|index| steps.split_at_mut(index as usize))
    else {
        return false;
    };
    let proven = earlier.iter().rposition(|step| step.proof.is_some());
    step.follows = step.follows.or(proven.map(|index| (index as u32, Link::Rerun)));
    proven.is_some()
}

/// Those that hold these candidates, and then calls of other functions: the rivals' and the grounds.
/// Each is cut to its best lines.
fn listings<'s>(
    strand: &'s Strand,
    shown: &[u32],
    rivals: impl Iterator<Item = &'s Strand>,
) -> Vec<Listing> {
    let shown = Vec::from_iter(shown.iter().map(|&index| &strand.candidates[index as usize]));
    let listing = |&index: &u32| &strand.listings[index as usize];
    let mut own = Vec::from_iter(shown.iter().filter_map(|own| own.listing.as_ref()).map(listing));
    own.extend(strand.listings.first().filter(|_| own.is_empty()));
    let mut chosen = Vec::<&Listing>::new();
    for call in own {
        chosen.extend(chosen.iter().all(|&other| !std::ptr::eq(other, call)).then_some(call));
    }
    for call in
        rivals.filter_map(|own| own.listings.first()).chain(strand.grounds.iter().map(listing))
    {
        chosen.extend(chosen.iter().all(|other| other.place != call.place).then_some(call));
    }
    let is_step = |visit: &LineVisit| {
        let mut statements = shown.iter().filter_map(|own| own.step.evidence.statement.as_ref());
        visit.statement.as_ref().is_some_and(|own| {
            statements.any(|step| (step.side, &step.place) == (own.side, &own.place))
        })
    };
    let cut = |(listing, mut room): (&Listing, Sides<usize>)| {
        let mut listing = listing.clone();
        listing.lines.sort_by_key(|visit| !is_step(visit));
        listing.lines.retain(|visit| {
            let rest = room[visit.side].checked_sub(1);
            room[visit.side] = rest.unwrap_or(0);
            rest.is_some() || is_step(visit)
        });
        listing.lines.sort_by_key(|visit| (visit.side == Side::Bad, visit.line));
        listing
    };
    chosen.into_iter().zip(LISTED_LINES).map(cut).collect()
}
