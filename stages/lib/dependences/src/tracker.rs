//! The threads and processes of one run.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use whybroke_schemas::facts::Usage;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::trace::dependences::{GraphWriter, NONE, NodeId};
use whybroke_schemas::trace::effects::{Effects, Ending, Misuse};
use whybroke_schemas::trace::extent::Limit;
use whybroke_schemas::trace::objects::Object;
use whybroke_schemas::trace::watches::Inherited;

use crate::channels::{Channels, OpenFile};
use crate::code::Program;
use crate::machine::{Fault, Machine, Thread};
use crate::memory::Space;
use crate::resources::Resources;
use crate::system::Process;

/// The most nodes, which keeps a graph within about 150 MB.
const NODE_LIMIT: NodeId = 30_000_000;

/// Threads and processes go by their ids.
pub struct Tracker<'p> {
    programs: &'p [Program<'p>],
    graph: GraphWriter,
    threads: FxHashMap<i32, Task<'p>>,
    processes: FxHashMap<i32, Process>,
    /// The last of each process.
    signals: FxHashMap<i32, Signal>,
    channels: Channels,
    resources: Resources,
    /// For each process, its threads that have ended while they held a lock or waited for one.
    stands: FxHashMap<i32, Vec<Stand>>,
    endings: Vec<Ending>,
    limit: Option<Limit>,
}

/// Where a signal came.
#[derive(Clone, Copy, Default)]
struct Signal {
    node: NodeId,
    /// Whether the process has brought it on itself.
    is_crash: bool,
    is_in_allocator: bool,
    /// Whether the process has ended within the signal's handler.
    is_last: bool,
}

/// How a thread stood at its end.
struct Stand {
    stream: u32,
    locks: Vec<(u64, u32)>,
    awaited: Option<(NodeId, u64)>,
    /// Whether it could not have gone on by itself.
    is_stuck: bool,
}

#[derive(Default)]
struct Task<'p> {
    process: i32,
    space: Rc<RefCell<Space>>,
    thread: Thread<'p>,
}

impl<'p> Tracker<'p> {
    /// With a program for each module of the plan.
    pub fn new(programs: &'p [Program<'p>]) -> Tracker<'p> {
        let (graph, threads, processes, signals, channels, resources, stands, endings, limit) =
            Default::default();
        Tracker {
            programs,
            graph,
            threads,
            processes,
            signals,
            channels,
            resources,
            stands,
            endings,
            limit,
        }
    }

    pub fn with<T>(&mut self, thread: i32, work: impl FnOnce(&mut Machine<'_, 'p>) -> T) -> T {
        let Task { process, space, thread } = self.threads.entry(thread).or_default();
        let (process, space) =
            (self.processes.entry(*process).or_default(), &mut space.borrow_mut());
        space.bases.resize(self.programs.len(), 0);
        let (programs, graph, channels) = (self.programs, &mut self.graph, &mut self.channels);
        let result = work(&mut Machine {
            programs,
            graph,
            thread,
            process,
            space,
            channels,
            resources: &mut self.resources,
        });
        // A run with gaps does without what it has forgotten.
        let is_full = space.shadow.has_overflowed && !space.has_gaps;
        self.limit = (self.limit.or(is_full.then_some(Limit::Memory)))
            .or((self.graph.latest() > NODE_LIMIT).then_some(Limit::Nodes))
            .or(self.channels.is_full().then_some(Limit::Output));
        result
    }

    /// The one that is reached, so that dependences would be missed from here on.
    pub fn limit(&self) -> Option<Limit> {
        self.limit
    }

    /// The test's first process, with those of its output and error that the verdict looks at.
    pub fn begin(&mut self, process: i32, standard: [Option<OpenFile>; 2], are_judged: [bool; 2]) {
        self.threads.insert(process, Task { process, ..Task::default() });
        self.processes.entry(process).or_default().name = "0".to_owned();
        self.name_standard("0", standard);
        self.channels.judged.extend(
            standard
                .iter()
                .zip(are_judged)
                .filter(|it| it.1)
                .filter_map(|it| Some(it.0.as_ref()?.id)),
        );
    }

    /// The thread `parent` has started a thread of `process`, or that process itself.
    pub fn spawned(
        &mut self,
        parent: i32,
        child: i32,
        process: i32,
        name: &str,
        shares_memory: bool,
    ) {
        let origin = self.with(parent, |it| it.cause());
        let clock = (child != process)
            .then(|| self.with(parent, |it| it.space.sharing.spawn(&mut it.thread.clock)));
        let parent = &self.threads[&parent];
        let space =
            if shares_memory { parent.space.clone() } else { Rc::new((*parent.space).clone()) };
        let mut thread = if child == process { parent.thread.clone() } else { Thread::default() };
        if !shares_memory {
            (space.borrow_mut().sharing, thread.clock) = Default::default();
        }
        if child == process {
            let own = &self.processes[&parent.process];
            self.processes.insert(process, own.forked(name));
        } else {
            (thread.origin, thread.position, thread.clock) =
                (origin, parent.thread.position, clock.unwrap_or_default());
        }
        self.threads.insert(child, Task { process, space, thread });
    }

    /// The process has called `exec`, from the thread `former`.
    pub fn executed(&mut self, process: i32, former: i32) {
        let (mut thread, own) = (Thread::default(), self.processes.entry(process).or_default());
        own.is_inner |= own.is_own;
        *own = own.replaced();
        let old = self.threads.remove(&former).unwrap_or_default();
        (thread.origin, thread.position, thread.attention) =
            (own.exec, old.thread.position, old.thread.attention);
        let space = Space { has_gaps: old.space.borrow().has_gaps, ..Space::default() };
        self.threads.insert(process, Task { process, space: Rc::new(space.into()), thread });
    }

    /// The thread's process has these modules at these addresses.
    pub fn mapped(
        &mut self,
        thread: i32,
        bases: &[(usize, u64)],
        allocators: &[(u64, &'static str)],
        standard: [Option<OpenFile>; 2],
    ) {
        let outermost = self.with(thread, |it| {
            for &(module, base) in bases {
                it.space.bases.get_mut(module).into_iter().for_each(|own| *own = base);
            }
            it.space.allocators = allocators.to_vec();
            let is_new = !bases.is_empty() && !std::mem::replace(&mut it.process.is_own, true);
            if is_new {
                it.process.status = NONE;
            }
            (is_new && !it.process.is_inner).then(|| it.process.name.clone())
        });
        outermost.into_iter().for_each(|name| self.name_standard(&name, standard));
    }

    /// The thread has waited for `child`, and has its status at `address`.
    pub fn reaped(&mut self, thread: i32, child: i32, address: u64) {
        let status = self.processes.remove(&child).map_or(NONE, |it| it.status);
        self.with(thread, |it| it.reap(status, address));
    }

    /// A signal reaches the thread, at an address of a module or else in a library.
    pub fn signalled(&mut self, thread: i32, address: Option<u64>, is_crash: bool) {
        // A handler may end the process by raising its signal again.
        if self.with(thread, |it| it.thread.fault.is_some()) {
            return;
        }
        let node = self.with(thread, |it| {
            let node = it.halt(address);
            if is_crash && node != NONE {
                let (open_calls, interrupted) = (it.thread.frames.len(), it.thread.run.take());
                it.thread.fault = Some(Fault { node, open_calls, interrupted });
            }
            node
        });
        let is_in_allocator = is_crash
            && self.with(thread, |it| it.library_call().is_some_and(|it| it.is_of_allocator()));
        self.signals.insert(
            self.threads[&thread].process,
            Signal { node, is_crash, is_in_allocator, is_last: false },
        );
    }

    /// A process ends with its first thread.
    pub fn ended(&mut self, thread: i32, end: End) {
        let halt = self.with(thread, |it| it.halt(None));
        let stand = self.with(thread, |it| Stand {
            stream: it.thread.position.stream,
            locks: std::mem::take(&mut it.thread.locks),
            awaited: it.awaited_lock(),
            is_stuck: it.thread.frames.is_empty()
                || it.library_call().is_some_and(|it| it.is_blocking()),
        });
        let Task { process, thread: Thread { fault, .. }, .. } =
            self.threads.remove(&thread).unwrap_or_default();
        self.signals.entry(process).and_modify(|it| it.is_last |= fault.is_some());
        if !stand.locks.is_empty() || stand.awaited.is_some() {
            self.stands.entry(process).or_default().push(stand);
        }
        let Some(own) = self.processes.get_mut(&process).filter(|_| thread == process) else {
            return;
        };
        let signal = self.signals.remove(&process).filter(|it| match end {
            End::Exited(_) => it.is_last,
            end => end != End::TimedOut,
        });
        let status = Some(own.status).filter(|&it| it != NONE && matches!(end, End::Exited(_)));
        let Signal { node, is_crash, is_in_allocator, .. } =
            signal.unwrap_or(Signal { node: status.unwrap_or(halt), ..Signal::default() });
        own.status = node;
        if own.is_own {
            self.endings.push(Ending {
                process: own.name.clone(),
                end,
                node,
                is_crash,
                is_inner: own.is_inner,
                is_in_allocator,
            });
        }
    }

    pub fn take_inherited(&mut self) -> Vec<Inherited> {
        std::mem::take(&mut self.resources.inherited)
    }

    /// `processes` has a number for each stream's process.
    pub fn finish(self, processes: Vec<u32>) -> (GraphWriter, Effects, Vec<Object>) {
        let Tracker {
            mut graph,
            channels,
            resources: Resources { tenures, misuses, synchronisations, races, objects, .. },
            stands,
            endings,
            ..
        } = self;
        let deadlock = |own: &Stand, all: &[Stand]| {
            let (node, lock) = own.awaited?;
            let held = |it: &Stand| Some((it.stream, it.locks.iter().find(|it| it.0 == lock)?.1));
            let (holder, tenure) = all.iter().filter(|it| it.is_stuck).find_map(held)?;
            Some(Misuse {
                usage: Usage::Waits { holder },
                node,
                tenure: Some(tenures[tenure as usize]),
            })
        };
        let mut misuses = Vec::from(misuses);
        misuses
            .extend(stands.values().flat_map(|all| all.iter().filter_map(|it| deadlock(it, all))));
        misuses.sort_by_key(|it| it.node);
        let races = races.finish(&mut graph);
        (
            graph,
            Effects {
                outputs: channels.finish(),
                endings,
                processes,
                tenures,
                misuses,
                synchronisations,
                races,
                ..Effects::default()
            },
            objects,
        )
    }

    fn name_standard(&mut self, process: &str, standard: [Option<OpenFile>; 2]) {
        let files = Vec::from_iter(
            (1..).zip(standard).filter_map(|(descriptor, it)| Some((it?.id, descriptor))),
        );
        for &(id, descriptor) in files.iter().rev() {
            if self.channels.standard.get(&id).is_none_or(|it| it.0 != "0" || process == "0") {
                self.channels.standard.insert(id, (process.to_owned(), descriptor));
            }
        }
    }
}
