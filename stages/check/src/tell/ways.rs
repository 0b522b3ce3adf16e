//! What a run does after a branch.

use whybroke_schemas::facts::Way;
use whybroke_schemas::points::{Role, ValueKind};
use whybroke_schemas::spellings::Guard;

use crate::graph::Event;

/// How many events of the branch's own call are looked at.
const REACH: usize = 32;

impl Event<'_> {
    pub(super) fn way(self, guard: Option<&Guard>) -> Option<Way> {
        let line = |event: &Event| event.point().line;
        let condition = guard.map_or(line(&self)..=line(&self), |guard| guard.condition.clone());
        let events = Vec::from_iter(self.later().take(REACH));
        let start = events.iter().position(|own| !condition.contains(&line(own)));
        let (clauses, after) = start.map_or((&[][..], &[][..]), |start| events.split_at(start));
        let tests = |own: &Event| own.cells().filter(|cell| cell.role() == Role::Test).count();
        // A later clause of the condition has yet to decide.
        let is_undecided = clauses.iter().any(|own| (1..own.cells().count()).contains(&tests(own)));
        (guard.is_none() || self.is_shared() || !is_undecided).then_some(())?;
        let (next, is_statement) = (after.first().map(line), guard.is_some());
        // A body on the line of its condition cannot be told from it.
        let guard = guard.filter(|own| {
            own.body.start() > own.condition.end() || own.body.end() < own.condition.start()
        });
        let is_entered = guard.zip(next).map(|(guard, next)| guard.body.contains(&next));
        if guard.is_some_and(|guard| guard.is_loop) {
            return is_entered
                .map(|is_entered| if is_entered { Way::Loops } else { Way::EndsLoop });
        }
        // What both runs go on to do is not the branch's doing. In changed code only its body is known to be.
        let is_its_own = |event: &&Event| match guard.filter(|_| !self.is_shared()) {
            Some(guard) => is_entered == Some(true) && guard.body.contains(&line(event)),
            None => self.is_shared() && !event.is_shared(),
        };
        let body = if guard.is_some() && start.is_some() { after } else { &events };
        let (own, rest) = body.split_at(body.iter().take_while(is_its_own).count());
        let is_leaving = !own.is_empty()
            && rest.iter().take(2).any(|own| own.is_exit())
            && guard.is_some_and(|guard| line(&rest[0]) > guard.body.end() + 1);
        let skipped = guard.filter(|_| is_entered == Some(false) && self.is_failing());
        // The closing brace is no place to go on at.
        let is_end = after.iter().take(2).any(|own| own.is_exit() && Some(line(own)) == next)
            && after[0].cells().next().is_none();
        let onward = next.filter(|_| self.is_failing()).map(Way::GoesTo);
        (own.iter().find_map(|&event| deed(event)))
            .or(is_leaving.then_some(Way::Returns))
            .or(skipped.map(|guard| Way::Skips(*guard.body.start(), *guard.body.end())))
            .or(if is_end { is_statement.then_some(Way::Returns) } else { onward })
    }
}

fn deed(event: Event) -> Option<Way> {
    let mut variables = event.point().variables.iter();
    let written = variables.find(|own| own.role == Role::Write && own.kind != ValueKind::Untyped);
    (event.is_throw().then_some(Way::Throws))
        .or(event.callee().map(Way::Calls))
        .or(written.map(|variable| Way::Sets(variable.name.clone())))
        .or(event.is_exit().then_some(Way::Returns))
}
