//! How often a run comes to a line, also where it was not recorded.

use std::collections::BTreeMap;

use whybroke_schemas::changes::Side;
use whybroke_schemas::findings::Moment;
use whybroke_schemas::outcomes::End;
use whybroke_schemas::points::PointKind;
use whybroke_schemas::trace::dependences::Position;
use whybroke_schemas::trace::effects::Ending;
use whybroke_schemas::trace::extent::{Limit, Visits};

use super::visits::Line;
use crate::graph::Event;
use crate::runs::Runs;

pub struct Tally {
    pub times: u64,
    /// Whether there may be more.
    pub is_least: bool,
    /// What has ended the trace before the run's own end.
    pub cut_by: Option<Limit>,
    /// Those of the line.
    pub points: Vec<u32>,
    /// Never empty: with no visit, it holds the thread of the symptom.
    pub threads: Vec<ThreadTally>,
    /// Whether the trace covers the time of the visit that is told.
    pub is_recorded: bool,
}

pub struct ThreadTally {
    /// That of the visit which is told, or else of the thread's start.
    pub moment: Moment,
    pub times: u64,
    pub visit: Option<u64>,
}

impl Runs<'_> {
    /// `told` is the start of the visit that is told.
    pub(super) fn tally(
        &self,
        side: Side,
        line: &Line,
        told: Option<Event>,
        thread: &str,
    ) -> Tally {
        let run = self.traced[side].run();
        let (_, are_all) = self.openers(side, line);
        let mut counts = BTreeMap::<&str, u64>::new();
        match &run.extent.windows {
            Some(windows) => counts.extend(
                windows.totals.iter().map(|(name, all)| (&name[..], self.fewest(side, line, all))),
            ),
            None => {
                line.starts[side].iter().for_each(|it| *counts.entry(it.thread()).or_default() += 1)
            }
        }
        counts.retain(|_, &mut times| times > 0);
        if counts.is_empty() {
            counts.insert(thread, 0);
        }
        let times = counts.values().sum();
        let of_thread = |(name, times): (&str, u64)| {
            let own = told.filter(|it| it.thread() == name);
            let start = Moment { stream: name.to_owned(), ..Moment::default() };
            let visit = own.and_then(|it| self.number_in_thread(line, it));
            ThreadTally { moment: own.and_then(Event::moment).unwrap_or(start), times, visit }
        };
        Tally {
            times,
            is_least: self.is_stopped(side)
                || run.extent.windows.is_some() && !are_all && times > 0,
            cut_by: run.end.truncated.then_some(run.extent.limit.unwrap_or(Limit::Events)),
            points: line.points[side].clone(),
            threads: counts.into_iter().map(of_thread).collect(),
            is_recorded: run.is_whole(),
        }
    }

    /// Whether a limit or a signal from outside has ended the trace. How far the run had come by
    /// then depends on the tracer's speed, so the test's own run may do more.
    fn is_stopped(&self, side: Side) -> bool {
        let end = &self.traced[side].run().end;
        let is_killed = |it: &Ending| !it.is_crash && !matches!(it.end, End::Exited(_));
        end.truncated || self.effects[side].endings.iter().any(is_killed)
    }

    /// Of the visit that holds an event, counted from 1 across all threads.
    pub(super) fn number(&self, line: &Line, event: Event) -> Option<u64> {
        let (side, run) = (event.side, self.traced[event.side].run());
        let Some(windows) = &run.extent.windows else {
            return Some(
                line.starts[side].partition_point(|it| it.position <= event.position) as u64
            );
        };
        let (openers, _) = self.openers(side, line);
        let earlier = windows.totals.iter().take_while(|(name, _)| *name != event.thread());
        Some(
            earlier.map(|(_, all)| sum(all, &openers)).sum::<u64>()
                + self.number_in_thread(line, event)?,
        )
    }

    fn number_in_thread(&self, line: &Line, event: Event) -> Option<u64> {
        let Event { side, position, .. } = event;
        let before = |event: u32| {
            line.starts[side]
                .partition_point(|start| start.position < Position { event, ..position })
        };
        let own = (before(position.event + 1) - before(0)) as u64;
        let Some(window) = event.window() else { return Some(own) };
        let (openers, are_all) = self.openers(side, line);
        are_all.then(|| own + sum(&window.visits, &openers))
    }

    /// The points that start a visit each time that they run, and whether no other ever does. Beyond
    /// the line's first point, only the windows can show that.
    pub(super) fn openers(&self, side: Side, line: &Line) -> (Vec<u32>, bool) {
        let mut starts = BTreeMap::<u32, u32>::new();
        line.starts[side]
            .iter()
            .for_each(|start| *starts.entry(start.point_index()).or_default() += 1);
        let totals = self.traced[side].run().extent.windows.iter().flat_map(|it| &it.totals);
        let point = |index: u32| &self.points[side].points[index as usize];
        let (mut openers, mut are_all) = (Vec::new(), true);
        for &index in &line.points[side] {
            let (point, seen) = (point(index), self.hits[side][index as usize]);
            let started = starts.get(&index).copied().unwrap_or(0);
            if point.part == 0 || seen > 0 && started == seen {
                openers.push(index);
            } else if point.kind == PointKind::Line && (started > 0 || seen == 0) {
                are_all &= totals.clone().all(|(_, all)| all.of(index) == 0);
            }
        }
        let are_enough = |points: &[u32]| {
            totals.clone().all(|(_, all)| sum(all, points) == self.fewest(side, line, all))
        };
        // A `while` starts with a bare jump to its condition, which so runs once in each visit.
        if let [jump, condition, ..] = line.points[side][..]
            && [jump, condition].iter().all(|&it| point(it).kind == PointKind::Line)
            && point(jump).variables.is_empty()
            && are_enough(&[condition])
        {
            return (vec![condition], true);
        }
        are_all &= are_enough(&openers);
        (openers, are_all)
    }

    /// The fewest visits that these counts allow, since no point runs twice in one.
    fn fewest(&self, side: Side, line: &Line, counts: &Visits) -> u64 {
        let mut by_function = BTreeMap::<u32, u64>::new();
        for &index in &line.points[side] {
            let most =
                by_function.entry(self.points[side].points[index as usize].function).or_default();
            *most = counts.of(index).max(*most);
        }
        by_function.values().sum()
    }

    /// Whether the whole run is known never to enter a function.
    pub(super) fn never_enters(&self, side: Side, name: &str) -> bool {
        let (run, points) = (self.traced[side].run(), self.points[side]);
        let mut own =
            (0..).zip(&points.points).filter(|(_, it)| points.function_of(it).name == name);
        let totals = run.extent.windows.iter().flat_map(|it| &it.totals);
        !self.is_stopped(side)
            && own.all(|(index, _)| {
                self.hits[side][index as usize] == 0
                    && totals.clone().all(|(_, all)| all.of(index) == 0)
            })
    }
}

fn sum(visits: &Visits, points: &[u32]) -> u64 {
    points.iter().map(|&it| visits.of(it)).sum()
}
