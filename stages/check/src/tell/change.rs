//! The change: the statements of the harmful call that could be the place to look first.

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::points::{PointKind, Role};
use whybroke_schemas::strands::Visibility;
use whybroke_schemas::trace::dependences::{Dependence, Operation};

use super::teller::Teller;
use crate::runs::{Handle, Runs, Standing};
use crate::slice::{Episode, Part, Vertex};

/// The most leads that the harm is known to depend on, and the most other tests.
const LEAD_LIMIT: usize = 16;

impl Teller<'_> {
    pub(super) fn add_change(&mut self) -> Option<()> {
        let (root, episode) = self.route.root.zip(self.route.episode.clone())?;
        let inner = self.route.inside.iter().copied().filter(|&index| {
            let vertex = self.vertex(index);
            index > root
                && vertex.side() == Side::Bad
                && vertex.standing != Standing::Agrees
                && self.is_own_statement(vertex)
                && (self.decides(vertex) || self.runs.role(vertex) == Some(Role::Write))
        });
        let mut inner = Vec::from_iter(inner);
        // The culprit may only turn on other lines of the commit.
        let is_own = |own: &Vertex| own.side() == Side::Bad && own.standing == Standing::Alone;
        let way = self.route.onward(root).take_while(|&own| Some(own) != self.route.onset);
        let edited = way.filter(|&own| {
            let vertex = self.vertex(own);
            is_own(vertex) && self.is_own_statement(vertex) && self.is_of_commit(vertex)
        });
        let last = edited.last().unwrap_or(root);
        let start = self.argument(last).unwrap_or(last);
        let nearest = self.nearest_leads(start);
        let is_open = self.is_open(nearest[0]);
        // A test that the passing call makes too has only moved.
        let (mut others, moved) = (self.other_tests(&episode), self.runs.passing_clauses(&episode));
        for group in [&mut inner, &mut others] {
            let clause = |own: usize| self.runs.clause(Side::Bad, &self.vertex(own).node);
            group.retain(|&own| clause(own).is_none_or(|own| !moved.contains(&own.text[..])));
        }
        // One visit to each point is enough, and for the test of an endless loop that is the last.
        let loops =
            (0..self.route.members.len()).filter(|&own| self.route.members[own].part == Part::Loop);
        let (loops, mut points) = (Vec::from_iter(loops), FxHashSet::default());
        let [nearest, inner, others] = [nearest, inner, others].map(|group| {
            let mut added = Vec::new();
            for member in group {
                let point = |own: usize| {
                    let vertex = self.vertex(own);
                    let point = self.runs.point_at(vertex.side(), vertex.position());
                    (vertex.side(), point, vertex.cell().map(|(_, variable)| variable))
                };
                let last = loops.iter().copied().find(|&own| point(own) == point(member));
                if added.len() < LEAD_LIMIT && points.insert(point(member)) {
                    added.extend(self.add_to_change(last.unwrap_or(member), Visibility::Optional));
                }
            }
            added
        });
        let (leads, probes) = (&mut self.strand.leads, &mut self.strand.probes);
        leads.extend(nearest);
        if is_open || leads.is_empty() { leads } else { probes }.extend([inner, others].concat());
        self.add_turned_on(root)
    }

    /// A call that both runs make does its harm by the argument that differs.
    fn argument(&mut self, call: usize) -> Option<usize> {
        let (onset, call) = (self.route.onset?, self.vertex(call));
        let argument = self.runs.in_failing_run(self.vertex(onset))?;
        (call.node.operation == Operation::Call && self.share_line(call, &argument))
            .then(|| self.route.add(self.runs, Some(onset), argument, Link::Data, Part::Inner))
    }

    /// Whether a statement leaves open why it has run: it is a test that is gone, or works from nothing.
    fn is_open(&mut self, lead: usize) -> bool {
        let (copies, vertex) = (self.copies(lead), self.vertex(lead));
        let is_stored = |&own: &usize| self.runs.role(self.vertex(own)) == Some(Role::Write);
        let is_literal = copies.last().is_some_and(|&own| self.is_constant(self.vertex(own)))
            && !copies[1..].iter().any(is_stored)
            && vertex.side() == Side::Bad
            && vertex.node.operation != Operation::Call
            && !self.decides(vertex);
        is_literal
            || vertex.side() == Side::Good && self.decides(vertex)
            || !self.is_statement(vertex)
            || self.ending.as_ref().is_some_and(|own| own.handle == vertex.handle)
    }

    pub(super) fn is_constant(&self, vertex: &Vertex) -> bool {
        vertex.inputs(Dependence::Data).next().is_none()
            && self.runs.role(vertex) != Some(Role::Read)
    }

    pub(super) fn add_to_change(&mut self, member: usize, visibility: Visibility) -> Option<u32> {
        let index = self.add(member, visibility)?;
        let is_failing = self.vertex(member).side() == Side::Bad;
        let step = &mut self.strand.candidates[index as usize].step;
        if step.role != StepRole::Symptom {
            step.role = StepRole::Change;
            // That the passing run does not come to new code goes without saying.
            step.evidence.omission.take_if(|_| is_failing);
        }
        Some(index)
    }

    fn is_own_statement(&self, vertex: &Vertex) -> bool {
        self.is_in_episode(vertex)
            && self.is_statement(vertex)
            && (self.is_new(vertex) || self.is_of_commit(vertex))
    }

    pub(super) fn decides(&self, vertex: &Vertex) -> bool {
        let is_test = self.runs.role(vertex) == Some(Role::Test);
        (is_test || vertex.node.operation == Operation::Branch) && self.is_statement(vertex)
    }

    /// The changed statement that has made the harmful value, past its copies. A constant only raises
    /// the question why, so the test that has chosen it comes first.
    fn nearest_leads(&mut self, root: usize) -> Vec<usize> {
        if matches!(self.route.members[root].part, Part::Use(_)) {
            return vec![root];
        }
        let mut copies = self.copies(root);
        copies.truncate(
            copies.iter().take_while(|&&own| self.is_in_episode(self.vertex(own))).count().max(1),
        );
        let is_lead = |&own: &usize| {
            let vertex = self.vertex(own);
            let is_beside = self.call_of(vertex) == self.call_of(self.vertex(root));
            self.is_statement(vertex)
                && (self.is_changed(vertex) || is_beside && self.is_of_commit(vertex))
        };
        let making = copies.iter().rev().copied().find(is_lead);
        let on_line = self
            .route
            .onward(root)
            .take_while(|&own| self.share_line(self.vertex(own), self.vertex(root)));
        let statement =
            Vec::from_iter(on_line).into_iter().find(|&own| self.is_statement(self.vertex(own)));
        let mut leads = Vec::from_iter(self.decider(&copies).into_iter().chain(making));
        // A call is no constant: it may be made for a good reason, and go wrong within.
        if self.vertex(root).node.operation == Operation::Call {
            leads.reverse();
        }
        if leads.is_empty() { vec![statement.unwrap_or(root)] } else { leads }
    }

    /// If these copies end at a constant: the test that went past a write of one, or else led there.
    fn decider(&mut self, copies: &[usize]) -> Option<usize> {
        let &last = copies.last()?;
        let constant = self.vertex(last);
        // A write that is gone tells more than the test that led to it.
        let is_gone =
            constant.side() == Side::Good && self.runs.role(constant) == Some(Role::Write);
        (self.is_constant(constant) && !is_gone).then_some(())?;
        let omissions = copies.iter().flat_map(|&own| {
            self.vertex(own).inputs(Dependence::Omitted).map(move |test| (own, test, Link::Omitted))
        });
        let control = [(last, constant.control(), Link::Control)];
        let (effect, test, link) = omissions.chain(control).find_map(|(effect, test, link)| {
            let test = self.runs.vertex(test)?;
            (self.decides(&test)
                && self.is_own_statement(&test)
                && test.standing != Standing::Agrees)
                .then_some((effect, test, link))
        })?;
        Some(self.route.add(self.runs, Some(effect), test, link, Part::Inner))
    }

    /// The tests of edited lines that the failing call makes, nearest to its harm first. The
    /// recording cannot know of all that a branch has kept from happening, but a rerun can.
    fn other_tests(&mut self, episode: &Episode) -> Vec<usize> {
        let (runs, Some(centre)) = (self.runs, episode.centre.bad) else { return Vec::new() };
        let mut all = Vec::from_iter(episode.events(Side::Bad));
        all.sort_by_key(|own| own.event.abs_diff(centre.event));
        let mut points = FxHashSet::default();
        all.retain(|&event| {
            points.insert(runs.point_at(Side::Bad, event)) && self.is_edited(Side::Bad, event)
        });
        let values = all.into_iter().flat_map(|event| runs.graphs.bad.values_at(event));
        let values = values.filter_map(|(_, id)| runs.vertex(Handle { side: Side::Bad, id }));
        let tests = Vec::from_iter(values.filter(|own| self.decides(own)).take(LEAD_LIMIT));
        tests
            .into_iter()
            .map(|test| self.route.add(runs, None, test, Link::Control, Part::Aside))
            .collect()
    }

    /// If the change only turns a path on, the statement of that path which computes the harmful value.
    fn add_turned_on(&mut self, root: usize) -> Option<()> {
        let is_own = |own: &Vertex| own.side() == Side::Bad && own.standing == Standing::Alone;
        let path = self.route.onward(root).skip_while(|&own| !is_own(self.vertex(own)));
        let path = path
            .take_while(|&own| is_own(self.vertex(own)) && self.is_in_episode(self.vertex(own)));
        let outermost = path.last().unwrap_or(root);
        let copies = self.copies(outermost);
        let &making = copies.iter().rev().find(|&&own| self.is_statement(self.vertex(own)))?;
        let vertex = self.vertex(making);
        let is_result = self.runs.point(Side::Bad, vertex.position())?.kind == PointKind::Exit;
        let is_computed = (is_result || self.runs.role(vertex) == Some(Role::Write))
            && !self.runs.cells(Side::Bad, &vertex.node).is_empty();
        (is_computed && self.is_own_statement(vertex) && !self.is_changed(vertex)).then_some(())?;
        self.add_to_change(making, Visibility::Always).map(drop)
    }
}

impl Runs<'_> {
    /// Those that the passing run tests in its part of an episode, on lines that the failing run lacks.
    fn passing_clauses(&self, episode: &Episode) -> FxHashSet<&str> {
        let points =
            episode.events(Side::Good).filter_map(|event| self.point_at(Side::Good, event));
        let points =
            FxHashSet::from_iter(points.filter(|&own| self.matching.is_changed(Side::Good, own)));
        let clauses = points.into_iter().flat_map(|point| {
            let variables = 0..self.points.good.points[point as usize].variables.len() as u16;
            variables.filter_map(move |variable| self.points.good.clause(point, variable))
        });
        clauses.map(|clause| &clause.text[..]).collect()
    }
}
