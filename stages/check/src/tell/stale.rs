//! Who last wrote the value that a run goes by, in each run. The failing run's may be the older write.

use whybroke_schemas::changes::Side;
use whybroke_schemas::facts::Link;
use whybroke_schemas::points::Role;
use whybroke_schemas::strands::Visibility;

use super::teller::Teller;
use crate::graph::{Event, Vertex, ancestry};
use crate::slice::Member;

/// The most nodes or events of one call that are searched for what it takes in.
const CALL_LIMIT: usize = 2000;

impl<'r> Teller<'_, 'r> {
    /// Tells the write that the first difference comes from, if the passing run has a later one.
    pub(super) fn add_stale(&mut self) -> Option<u32> {
        let (root, onset) = self.route.root.as_ref().zip(self.route.onset.as_ref())?;
        let reader = onset.cause(onset.in_run(Side::Bad)?, Link::Data);
        let write = reader.origin()?;
        let is_stale = match root.side {
            Side::Good => write.call() != root.call() && write.time() <= root.time(),
            Side::Bad => self.add_newer_write(&reader, &write).is_some(),
        };
        is_stale.then(|| self.add_origin(&write, Visibility::Always))?
    }

    /// In place of a read, the passing run may go by something else that a later call has written.
    pub(super) fn add_newer_write(
        &mut self,
        reader: &Member<'r>,
        write: &Member<'r>,
    ) -> Option<u32> {
        let failing =
            reader.call().filter(|&call| reader.is_failing() && write.call() != Some(call))?;
        let passing = failing.counterpart()?;
        // If only the passing run has written that very cell, the way from the change says so.
        let last = reader.partner().and_then(|own| own.data().max());
        last.is_none_or(|own| !own.is_alone() || own.event >= passing).then_some(())?;
        let shared =
            Vec::from_iter(writes_taken_in(failing, Some(reader.vertex)).map(Vertex::identity));
        let others = writes_taken_in(passing, reader.partner())
            .filter(|own| !shared.contains(&own.identity()));
        let newer = others.max().filter(|newer| newer.time() > write.time())?;
        self.add_origin(&Member::aside(newer), Visibility::Always)
    }
}

/// The writes from before a call that its own statements take in for its result, or for one of its vertices.
/// Of the passing run's statements, only those count that the failing run lacks.
fn writes_taken_in<'r>(
    call: Event<'r>,
    end: Option<Vertex<'r>>,
) -> impl Iterator<Item = Vertex<'r>> {
    let exit = call.later().take(CALL_LIMIT).find(|event| event.is_exit());
    let ends = end.into_iter().chain(exit.and_then(|exit| exit.cell(0).vertex()));
    let causes = ancestry(ends, move |own| own.event >= call).take(CALL_LIMIT).map(|(own, _)| own);
    let readers =
        causes.filter(move |own| own.entry() == call && (own.is_failing() || own.is_alone()));
    readers.flat_map(Vertex::data).filter(move |own| own.is(Role::Write) && own.event < call)
}
