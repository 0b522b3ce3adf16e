//! Cuts the events of a run into calls, each a sequence of lines and callees.

use rustc_hash::FxHashSet;
use whybroke_schemas::automata::Step;
use whybroke_schemas::points::{PointKind, Points, Value};
use whybroke_schemas::trace::Event;

/// Receives the steps of each call, in the order in which they happened. Calls whose entry was not
/// traced are left out.
pub trait Observer {
    type State;

    /// Begins a call, and returns the state to keep for it. `None` ignores the call.
    fn enter(&mut self, function: u32) -> Option<Self::State>;

    /// Receives one step, which happened on `line`. A call's last step is [`Step::Return`] or
    /// [`Step::Abandon`].
    fn step(&mut self, call: &mut Self::State, step: &Step, line: u32);
}

struct OpenCall<State> {
    function: u32,
    line: u32,
    /// An inlined call has no exit event, so its return must be inferred.
    is_inlined: bool,
    state: Option<State>,
    /// Whether it has just called a function that the other version lacks.
    in_one_sided_callee: bool,
}

pub struct Calls<'a, State> {
    points: &'a Points,
    one_sided: FxHashSet<&'a str>,
    /// The open calls of each stream.
    stacks: Vec<Vec<OpenCall<State>>>,
}

impl<'a, State> Calls<'a, State> {
    pub fn new(points: &'a Points) -> Self {
        let named = |one_sided| {
            points
                .functions
                .iter()
                .filter(move |it| it.one_sided == one_sided)
                .map(|it| it.name.as_str())
        };
        // A name counts as added or removed only if all of its overloads are. Otherwise a new
        // overload would hide the calls of the old ones.
        let one_sided = &named(true).collect::<FxHashSet<_>>() - &named(false).collect();
        Calls { points, one_sided, stacks: Vec::new() }
    }

    pub fn event(&mut self, event: &Event, observer: &mut impl Observer<State = State>) {
        let point = &self.points.points[event.point as usize];
        let (stream, depth) = (event.stream as usize, (event.depth as usize).max(1));
        self.stacks.resize_with(self.stacks.len().max(stream + 1), Vec::new);
        let stack = &mut self.stacks[stream];
        let entering = point.kind == PointKind::Entry;
        let continues =
            !entering && stack.get(depth - 1).is_some_and(|it| it.function == point.function);
        abandon(stack, depth - usize::from(!continues), observer);
        if !continues {
            let state = entering.then(|| observer.enter(point.function)).flatten();
            stack.push(OpenCall {
                function: point.function,
                line: point.line,
                is_inlined: point.inlined > 0,
                state,
                in_one_sided_callee: false,
            });
        }

        let step = match (&point.kind, event.values) {
            (
                PointKind::Entry
                | PointKind::Rest
                | PointKind::Returned
                | PointKind::LibraryCall(_),
                _,
            ) => return,
            _ if point.included.is_some() && point.kind == PointKind::Line => return,
            (PointKind::Line, _) => Step::Line(point.line),
            (PointKind::Exit, _) => Step::Return,
            (PointKind::Call(name), _) => Step::Call(name.clone()),
            (PointKind::IndirectCall, [Value::Symbol(name)]) => Step::Call(name.to_string()),
            (PointKind::IndirectCall, _) => Step::UnknownCall,
        };
        let [outer @ .., call] = &mut stack[..] else { return };
        call.line = point.line;
        call.in_one_sided_callee =
            matches!(&step, Step::Call(name) if self.one_sided.contains(&name[..]));
        if call.in_one_sided_callee {
            return;
        }
        tell(call, &step, observer);
        // The calls that an added or removed function makes count as its caller's.
        if matches!(step, Step::Call(_) | Step::UnknownCall) {
            let mut callee = call.function;
            for caller in outer.iter_mut().rev() {
                if !(caller.in_one_sided_callee && self.points.functions[callee as usize].one_sided)
                {
                    break;
                }
                tell(caller, &step, observer);
                callee = caller.function;
            }
        }
        if step == Step::Return {
            stack.pop();
        }
    }

    /// Ends the calls that are still open when a run ends by itself.
    pub fn abandon_all(&mut self, observer: &mut impl Observer<State = State>) {
        self.stacks.iter_mut().for_each(|stack| abandon(stack, 0, observer));
    }
}

fn abandon<O: Observer>(stack: &mut Vec<OpenCall<O::State>>, keep: usize, observer: &mut O) {
    for mut call in stack.drain(keep.min(stack.len())..).rev() {
        let last = if call.is_inlined { Step::Return } else { Step::Abandon };
        tell(&mut call, &last, observer);
    }
}

fn tell<O: Observer>(call: &mut OpenCall<O::State>, step: &Step, observer: &mut O) {
    if let Some(state) = &mut call.state {
        observer.step(state, step, call.line);
    }
}
