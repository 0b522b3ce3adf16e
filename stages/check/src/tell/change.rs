//! The change: the statements of the harmful call that could be the place to look first.

use rustc_hash::FxHashSet;
use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::findings::StepRole;
use whybroke_schemas::points::Role;
use whybroke_schemas::strands::Visibility;
use whybroke_schemas::trace::dependences::{Dependence, Operation};

use super::teller::Teller;
use crate::graph::{Cell, Vertex};
use crate::slice::Member;

/// The most leads that the harm is known to depend on, and the most other tests.
const LEAD_LIMIT: usize = 16;

impl<'r> Teller<'_, 'r> {
    pub(super) fn add_change(&mut self) -> Option<()> {
        let (route, root) = (self.route, self.route.root.as_ref()?);
        // The culprit may only turn on other lines of the commit.
        let way = root.onward().take_while(|&own| Some(own) != route.onset.as_ref());
        let edited = way.filter(|own| {
            own.is_extra()
                && self.is_own_statement(own.vertex)
                && own.statement().is_edited(self.judge)
        });
        let nearest = self.nearest_leads(edited.last().unwrap_or(root));
        let is_open = self.is_open(&nearest[0]);
        let mut groups = [nearest, self.inner_statements(), self.edited_tests()];
        self.drop_moved(&mut groups[1..]);
        let mut points = FxHashSet::default();
        let [nearest, others @ ..] = groups.map(|group| {
            // One visit to each point is enough, and for the test of an endless loop that is the last.
            let point =
                |own: &Member| (own.side, own.point_index(), own.cell().map(|cell| cell.index));
            let added = group.iter().filter(|own| points.insert(point(own))).filter_map(|member| {
                let last = route.endless.as_ref().filter(|test| point(test) == point(member));
                self.add_to_change(last.unwrap_or(member), Visibility::Optional)
            });
            Vec::from_iter(added.take(LEAD_LIMIT))
        });
        let (leads, probes) = (&mut self.strand.leads, &mut self.strand.probes);
        leads.extend(nearest);
        if is_open || leads.is_empty() { leads } else { probes }.extend(others.concat());
        self.add_turned_on(root)
    }

    fn add_to_change(&mut self, member: &Member<'r>, visibility: Visibility) -> Option<u32> {
        self.add(member, visibility).inspect(|&index| self.cast(index, StepRole::Change))
    }

    fn is_own_statement(&self, vertex: Vertex<'r>) -> bool {
        self.route.episode.holds(vertex.event)
            && vertex.is_statement()
            && vertex.statement().is_new(self.judge)
    }

    /// The changed statement that has made the harmful value, past its copies. A constant only raises
    /// the question why, so the test that has chosen it comes first.
    fn nearest_leads(&self, root: &Member<'r>) -> Vec<Member<'r>> {
        if self.route.usage(root).is_some() {
            return vec![root.clone()];
        }
        let mut copies = root.copies();
        copies.truncate(
            1 + copies[1..].iter().take_while(|own| self.route.episode.holds(own.event)).count(),
        );
        let making = copies.iter().rfind(|own| {
            let is_beside = own.call() == root.call() && own.statement().is_edited(self.judge);
            own.is_statement() && (own.statement().is_changed() || is_beside)
        });
        let mut leads = Vec::from_iter(self.decider(&copies).into_iter().chain(making.cloned()));
        let mut line = root.onward().take_while(|own| own.shares_line(root.vertex));
        leads.extend(
            leads.is_empty().then(|| line.find(|own| own.is_statement()).unwrap_or(root).clone()),
        );
        leads
    }

    /// If these copies end at a constant: the test that went past a write of one, or else led there.
    fn decider(&self, copies: &[Member<'r>]) -> Option<Member<'r>> {
        let constant = copies.last().filter(|last| last.is_constant())?;
        let omissions = copies.iter().flat_map(|own| {
            own.inputs_of(Dependence::Omitted).map(|test| own.cause(test, Link::Omitted))
        });
        let mut tests =
            omissions.chain(constant.control().map(|test| constant.cause(test, Link::Control)));
        tests.find(|test| test.decides() && self.is_own_statement(test.vertex) && !test.agrees())
    }

    /// Whether a statement leaves open why it has run: it is a test that is gone, or works from nothing.
    fn is_open(&self, lead: &Member<'r>) -> bool {
        let copies = lead.copies();
        let is_literal = copies.last().is_some_and(|last| last.is_constant())
            && !copies[1..].iter().any(|own| own.is(Role::Write))
            && lead.operation != Operation::Call;
        let is_open =
            if lead.is_failing() { is_literal && !lead.decides() } else { lead.decides() };
        is_open || !lead.is_statement() || self.ending() == Some(lead)
    }

    /// The failing call's other tests and writes that the harm depends on, nearest first.
    fn inner_statements(&self) -> Vec<Member<'r>> {
        let path = FxHashSet::from_iter(self.route.path.iter().map(|own| own.vertex));
        let inner = self.route.inside.iter().filter(|own| {
            own.is_failing()
                && (own.is(Role::Write) || own.decides())
                && self.is_own_statement(own.vertex)
                && !own.agrees()
                && !path.contains(&own.vertex)
        });
        inner.cloned().collect()
    }

    /// The tests of edited lines that the failing call makes, nearest to its harm first. The
    /// recording cannot know of all that a branch has kept from happening, but a rerun can.
    fn edited_tests(&self) -> Vec<Member<'r>> {
        let (episode, mut points) = (&self.route.episode, FxHashSet::default());
        let mut events = Vec::from_iter(episode.events(Side::Bad));
        events.sort_by_key(|own| episode.centre.map(|centre| own.distance(centre)));
        events.retain(|own| points.insert(own.point_index()) && own.is_edited(self.judge));
        let tests = events.into_iter().flat_map(|own| own.vertices()).filter(|own| own.decides());
        tests.take(LEAD_LIMIT).map(Member::aside).collect()
    }

    /// A test that the passing call makes too, on a line that the failing one lacks, has only moved.
    fn drop_moved(&self, groups: &mut [Vec<Member<'r>>]) {
        let gone = self.route.episode.events(Side::Good).filter(|event| event.is_changed());
        let clauses = gone.flat_map(|event| event.cells()).filter_map(Cell::clause);
        let moved = FxHashSet::from_iter(clauses.map(|clause| &clause.text));
        for group in groups {
            group.retain(|own| own.clause().is_none_or(|own| !moved.contains(&own.text)));
        }
    }

    /// If the change only turns a path on, the statement of that path which computes the harmful value.
    fn add_turned_on(&mut self, root: &Member<'r>) -> Option<()> {
        let path = root.onward().skip_while(|own| !own.is_extra());
        let path = path.take_while(|own| own.is_extra() && self.route.episode.holds(own.event));
        let making =
            path.last().unwrap_or(root).copies().into_iter().rfind(|own| own.is_statement())?;
        let is_computed =
            (making.is_exit() || making.is(Role::Write)) && !making.operands().is_empty();
        let is_turned_on = making.is_failing()
            && self.is_own_statement(making.vertex)
            && !making.statement().is_changed();
        (is_computed && is_turned_on).then(|| _ = self.add_to_change(&making, Visibility::Always))
    }
}
