//! Puts the source beside the lines of a listing, with the passing version's lines where they stood.

use std::rc::Rc;

use serde_json::{Value, json};
use whybroke_differ::Carrier;
use whybroke_schemas::changes::{Hunk, HunkKind, Side, Sides};
use whybroke_schemas::findings::{Basis, Finding, Place};
use whybroke_schemas::strands::Listing;
use whybroke_wording::claims::Ledger;
use whybroke_wording::one_line;

use crate::analysis::Analysis;
use crate::failure::Failure;
use crate::forward::carry_place;
use crate::wording::is_remark;

/// Up to so many lines of code between two listed ones are shown too.
const FILLER: usize = 2;
/// Values stand beside a line that is at most so long, and otherwise below it.
const SOURCE_WIDTH: usize = 56;

pub(crate) struct Excerpt {
    /// In the bad version.
    pub place: Place,
    /// The passing version's function, if that has another name or lies in another file.
    predecessor: Option<Place>,
    caller: Option<Place>,
    pub rows: Vec<Row>,
}

pub(crate) struct Row {
    /// In the versions that have run.
    lines: Sides<Option<u32>>,
    /// In the bad version.
    pub number: Option<u32>,
    /// `+` for a line that the commit has brought, `-` for one that only the passing version has, and
    /// `~` for one that was edited after the commit.
    pub mark: char,
    pub source: String,
    pub values: Sides<Option<String>>,
    is_repeated: bool,
    pub follows_gap: bool,
}

impl Analysis {
    /// The change as it ran.
    pub(crate) fn excerpts(&self, failure: &Failure) -> Vec<Excerpt> {
        let listings = failure.chain.iter().flat_map(|chain| &chain.listings);
        listings
            .map(|listing| self.excerpt(failure, listing))
            .filter(|own| !own.rows.is_empty())
            .collect()
    }

    /// A step's line as it ran, which may be one of the passing version.
    pub(crate) fn line_of(&self, failure: &Failure, step: &Finding) -> Option<(Side, String)> {
        let own = step.evidence.statement.as_ref().filter(|own| own.side == Side::Good);
        let (side, place) = own.map_or((Side::Bad, &step.place), |own| (own.side, &own.place));
        let mut lines = self.merged(failure, &place.file).into_iter();
        let (numbers, text) = lines.find(|(numbers, _)| numbers[side] == Some(place.line))?;
        Some((if numbers.bad.is_some() { Side::Bad } else { side }, text.trim().to_owned()))
    }

    /// The line that a step's values are compared with, if the passing version has it otherwise.
    pub(crate) fn predecessor_of(&self, failure: &Failure, step: &Finding) -> Option<String> {
        let place = &step.evidence.predecessor.as_ref()?.place;
        let mut lines = self.merged(failure, &place.file).into_iter();
        let (_, text) = lines.find(|(numbers, _)| numbers.good == Some(place.line))?;
        Some(text.trim().to_owned())
    }

    /// The line of one of a crash's callers as it ran, with its values.
    pub(crate) fn caller_line(&self, failure: &Failure, depth: usize) -> Option<String> {
        let visit = failure.chain.as_ref()?.stack.get(depth)?;
        let mut lines = self.merged(failure, &visit.statement.as_ref()?.place.file).into_iter();
        let (_, text) = lines.find(|(numbers, _)| numbers.bad == Some(visit.line))?;
        let values = whybroke_wording::listings::values(visit, &Ledger::default());
        let remark = if values.is_empty() { values } else { format!("  // {values}") };
        Some(format!("{:.120}{remark}", text.trim()))
    }

    fn excerpt(&self, failure: &Failure, listing: &Listing) -> Excerpt {
        let (file, pair) = (&listing.place.file, &failure.pair);
        let carrier = pair.since.as_ref().map(|since| Carrier::new(&since.files));
        let mut lines = self.merged(failure, file);
        lines.retain(|(_, text)| !is_remark(text.as_bytes()));
        // The lines of a function that has come from another file have no place among those of this one.
        let mut files = pair.changes.iter().flat_map(|changes| &changes.files);
        let old =
            files.find(|change| change.path() == file).and_then(|change| change.good.as_ref());
        let is_here =
            |place: &Place| place.file == *file || old.is_some_and(|old| old.path == place.file);
        let passing = listing.passing_place.as_ref();
        let visit = |numbers: Sides<Option<u32>>, side: Side| {
            let line = numbers[side].filter(|_| side == Side::Bad || passing.is_some_and(is_here));
            listing.lines.iter().find(|own| own.side == side && Some(own.line) == line)
        };
        let is_listed =
            |&index: &usize| Side::BOTH.iter().any(|&side| visit(lines[index].0, side).is_some());
        let mut shown = Vec::<usize>::new();
        for index in (0..lines.len()).filter(is_listed) {
            let first = shown.last().map(|last| last + 1).filter(|next| index - next <= FILLER);
            // A function's name may stand above its brace.
            let name =
                index.checked_sub(1).filter(|_| shown.is_empty() && lines[index].1.trim() == "{");
            shown.extend(first.or(name).unwrap_or(index)..=index);
        }
        let indent =
            |&index: &usize| lines[index].1.len() - lines[index].1.trim_ascii_start().len();
        let indent = shown.iter().map(indent).min().unwrap_or(0);
        let is_added = |line: u32| {
            pair.changes
                .as_ref()
                .is_some_and(|own| own.line_map(Side::Bad, file).get(line).is_none())
        };
        let row = |(order, &index): (usize, &usize)| {
            let (numbers, text) = &lines[index];
            let carried =
                numbers.bad.zip(carrier.as_ref()).and_then(|(line, own)| own.line(file, line));
            let visits = Sides::from_fn(|side| visit(*numbers, side));
            Row {
                lines: *numbers,
                number: carried.as_ref().map(|&(_, line, _)| line).or(numbers.bad),
                mark: match numbers.bad {
                    None => '-',
                    Some(_) if carried.is_some_and(|(.., was_edited)| was_edited) => '~',
                    Some(line) if is_added(line) => '+',
                    Some(_) => ' ',
                },
                source: format!("{:.160}", &text[indent..]),
                values: Sides::from_fn(|side| {
                    Some(one_line(whybroke_wording::listings::values(
                        visits[side]?,
                        &Ledger::default(),
                    )))
                }),
                is_repeated: visits.bad.or(visits.good).is_some_and(|own| own.is_repeated),
                follows_gap: order > 0 && shown[order - 1] + 1 < index,
            }
        };
        let rows = shown.iter().enumerate().map(row).collect();
        let (mut place, mut caller) = (listing.place.clone(), listing.caller.clone());
        if let Some(carrier) = &carrier {
            caller.iter_mut().chain([&mut place]).for_each(|own| carry_place(own, carrier));
        }
        let predecessor =
            passing.filter(|own| !is_here(own) || own.function != listing.place.function).cloned();
        Excerpt { place, predecessor, caller, rows }
    }

    /// The lines of a file in both versions that have run, in the order of a diff.
    fn merged(&self, failure: &Failure, file: &str) -> Vec<(Sides<Option<u32>>, String)> {
        let (source, pair) = (self.traced_source(failure, file), &failure.pair);
        let text = |line: &[u8]| one_line(line.trim_ascii_end()).replace('\t', "    ");
        let mut own = (1..).zip(source.split_inclusive(|&byte| byte == b'\n'));
        let (mut merged, mut passing, mut done) = (Vec::new(), 1.., 0);
        let files = pair.changes.iter().flat_map(|changes| &changes.files);
        let change = files.enumerate().find(|(_, change)| change.path() == file);
        let mut hunks = Vec::from_iter(failure.reverted_hunks().filter(|hunk| {
            hunk.kind == HunkKind::Lines && change.is_some_and(|(index, _)| index == hunk.file)
        }));
        hunks.sort_by_key(|hunk| (hunk.lines.bad.start, hunk.lines.bad.end));
        let old = change.map(|(_, change)| change.lines(Side::Good)).unwrap_or_default();
        for hunk in hunks.into_iter().map(Some).chain([None]) {
            let kept =
                hunk.map_or(usize::MAX, |hunk| hunk.span(Side::Bad).start.saturating_sub(done));
            for (line, bytes) in own.by_ref().take(kept) {
                merged.push((Sides { bad: Some(line), good: passing.next() }, text(bytes)));
            }
            let Some(hunk) = hunk else { break };
            let restored = hunk.restored(&old).into_iter();
            merged.extend(
                restored.map(|bytes| (Sides { bad: None, good: passing.next() }, text(bytes))),
            );
            let added = own.by_ref().take(hunk.lines.bad.len());
            merged.extend(
                added.map(|(line, bytes)| (Sides { bad: Some(line), good: None }, text(bytes))),
            );
            done = hunk.span(Side::Bad).end;
        }
        let is_added = change.is_some_and(|(index, change)| {
            change.good.is_none() && failure.reverted_hunks().any(|hunk| hunk.file == index)
        });
        // What a build generates may be another file in the passing version, and that is not kept.
        if is_added || self.is_generated(file) && change.is_none() {
            merged.iter_mut().for_each(|(numbers, _)| numbers.good = None);
        }
        merged
    }

    /// Of the version in which the failing run was traced.
    fn traced_source(&self, failure: &Failure, file: &str) -> Rc<[u8]> {
        let later = failure.pair.since.iter().flat_map(|since| &since.files);
        let old = later.filter_map(|change| change.good.as_ref()).find(|old| old.path == file);
        match (old, &failure.pair.build) {
            (Some(old), _) => old.bytes[..].into(),
            (None, Some(build)) if self.is_generated(file) => {
                crate::analysis::read_source(build, file).into()
            }
            _ => self.source(file),
        }
    }

    fn is_generated(&self, file: &str) -> bool {
        self.outer.build.as_ref().is_some_and(|build| !build.source.join(file).exists())
    }
}

impl Failure {
    /// Those that turn the version of the failing run into that of the passing run.
    fn reverted_hunks(&self) -> impl Iterator<Item = &Hunk> {
        let basis = self.chain.as_ref().map(|chain| chain.basis);
        let all = self.pair.changes.iter().flat_map(|changes| &changes.hunks);
        let culprit = self.pair.culprits.iter().find(|own| own.tests.contains(&self.tests[0]));
        let culprit = culprit.filter(|_| basis == Some(Basis::Twin));
        let own = culprit.into_iter().flat_map(|culprit| &culprit.hunks).map(|own| &own.hunk);
        own.chain(all.filter(move |_| culprit.is_none()))
    }
}

impl Excerpt {
    pub(crate) fn title(&self) -> String {
        let caller = self.caller.as_ref().map(|Place { file, line, function }| {
            format!(", called from {function} at {file}:{line}")
        });
        let predecessor = self
            .predecessor
            .as_ref()
            .map(|Place { file, function, .. }| format!(" (passing: {function} in {file})"));
        let Place { file, function, .. } = &self.place;
        let [predecessor, caller] = [predecessor, caller].map(Option::unwrap_or_default);
        one_line(format!("{function} in {file}{predecessor}{caller}"))
    }

    /// Each line of text, with the row's mark: the margin, the source and the values.
    pub(crate) fn layout(&self) -> Vec<(char, [String; 3])> {
        let digits =
            self.rows.iter().filter_map(|row| row.number).max().unwrap_or(0).to_string().len();
        let lengths = self.rows.iter().map(|row| row.source.chars().count());
        let width = lengths.filter(|&length| length <= SOURCE_WIDTH).max().unwrap_or(0);
        let mut lines = Vec::new();
        for row in &self.rows {
            let blank = format!("{:digits$}  ", "");
            lines.extend(
                row.follows_gap.then(|| (' ', [blank.clone(), "...".into(), String::new()])),
            );
            let number = row.number.map(|line| line.to_string()).unwrap_or_default();
            let (margin, remark) = (format!("{number:>digits$} {}", row.mark), row.remark());
            if remark.is_empty() {
                lines.push((row.mark, [margin, row.source.clone(), remark]));
            } else if row.source.chars().count() <= width {
                lines.push((
                    row.mark,
                    [margin, format!("{:width$}", row.source), format!("  // {remark}")],
                ));
            } else {
                lines.push((row.mark, [margin, row.source.clone(), String::new()]));
                lines.push((' ', [blank, format!("{:width$}", ""), format!("  // {remark}")]));
            }
        }
        lines
    }

    pub(crate) fn text(&self) -> String {
        let lines = self.layout().into_iter();
        Vec::from_iter(
            lines.map(|(_, [margin, source, values])| format!("{margin} {source}{values}")),
        )
        .join("\n")
    }

    /// What the marks mean that a diff does not have.
    pub(crate) fn legend(excerpts: &[Excerpt]) -> Option<String> {
        let mut rows = excerpts.iter().flat_map(|excerpt| &excerpt.rows);
        let repeated = rows.clone().any(|row| row.remark().starts_with('*'));
        let repeated =
            repeated.then_some("* one of several visits in this call, the nearest to the harm");
        let edited =
            rows.any(|row| row.mark == '~').then_some("~ as it was at that commit; edited since");
        repeated
            .into_iter()
            .chain(edited)
            .map(str::to_owned)
            .reduce(|one, other| format!("{one}. {other}"))
    }

    pub(crate) fn json(&self) -> Value {
        let row = |row: &Row| {
            json!({
                "line": row.number,
                "passing_line": row.lines.good,
                "source": row.source.trim_start(),
                "failing": row.values.bad,
                "passing": row.values.good,
                "repeated": row.is_repeated,
            })
        };
        json!({
            "file": self.place.file,
            "function": self.place.function,
            "caller": self.caller,
            "lines": Value::from_iter(self.rows.iter().map(row)),
        })
    }
}

impl Row {
    fn remark(&self) -> String {
        let passing = self
            .values
            .good
            .as_ref()
            .filter(|own| !own.is_empty())
            .map(|own| format!("passing: {own}"));
        let failing = self.values.bad.clone().filter(|own| !own.is_empty());
        let all = Vec::from_iter(failing.into_iter().chain(passing)).join("; ");
        if self.is_repeated && !all.is_empty() { format!("* {all}") } else { all }
    }
}
