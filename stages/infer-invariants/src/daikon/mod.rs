//! Gathers the evidence in Daikon's `.dtrace` files, version 2.0. Each file is one run.

mod declarations;
mod records;
mod values;

use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::{FxBuildHasher, FxHashMap};
use whybroke_invariants::{CallStack, Row, SiteLayout, Surroundings};
use whybroke_schemas::invariants::{Column, Invariants, Site, Spot};
use whybroke_schemas::points::{Function, Value};
use whybroke_wording::printable;

pub(crate) use self::declarations::Declarations;
use self::declarations::Declared;
use self::records::{DaikonRecord, DaikonRecords};
use self::values::{parse, unescape};
use crate::learn::SiteLearner;
use crate::share::{WorkShare, fold_of};

/// The most columns that a point may have, derived ones included, since evidence is kept for every
/// pair.
const COLUMN_LIMIT: usize = 2048;

pub(crate) fn is_named(path: &Path) -> bool {
    matches!(extension(path), Some("decls" | "dtrace"))
}

/// A file's extension, ignoring a final `.gz`.
fn extension(path: &Path) -> Option<&str> {
    let extension = path.extension()?.to_str()?;
    if extension == "gz" {
        Path::new(path.file_stem()?).extension()?.to_str()
    } else {
        Some(extension)
    }
}

/// A point that has had a sample.
struct Visited {
    declared: Arc<Declared>,
    function: u32,
    /// `None` if another thread's share has this point.
    learning: Option<(SiteLayout, SiteLearner, Vec<u16>)>,
}

pub(crate) fn learn(
    path: &Path,
    declarations: &Declarations,
    share: WorkShare,
) -> Result<Invariants> {
    let (mut records, mut declarations) = (DaikonRecords::open(path)?, declarations.clone());
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let fold = fold_of(name.strip_suffix(b".gz").unwrap_or(name));
    let (mut points, mut indexes) = (Vec::<Visited>::new(), FxHashMap::<Vec<u8>, usize>::default());
    let (mut functions, mut names) = (FxHashMap::default(), Vec::new());
    let (mut stack, mut own, mut events) = (CallStack::default(), Vec::new(), 0);
    while let Some(mut record) = records.next()? {
        let name = record.clone().next().unwrap_or_default();
        let index = match indexes.get(name) {
            Some(&index) if record.takes(name) => index,
            _ if declarations.read(&mut record)? => continue,
            _ => {
                let declared = declarations.0.get(&unescape(name)).ok_or_else(|| {
                    record.error(format_args!(
                        "the point `{:.80}` is not declared; give its .decls file too",
                        printable(name)
                    ))
                })?;
                let function = *functions.entry(declared.function.clone()).or_insert_with(|| {
                    names.push(declared.function.clone());
                    names.len() as u32 - 1
                });
                // An exit needs the values of its entry, so all points of a function go to the same
                // share.
                let is_own = share.has(function as usize);
                let learning = is_own.then(|| start(declared, &declarations)).transpose()?;
                points.push(Visited { declared: declared.clone(), function, learning });
                *indexes.entry(name.to_vec()).or_insert(points.len() - 1)
            }
        };
        let Visited { declared, function, learning } = &mut points[index];
        let nonce =
            record.takes(b"this_invocation_nonce").then(|| FxBuildHasher.hash_one(record.next()));
        own.clear();
        if learning.is_some() {
            read_values(&mut record, declared, &mut own)?;
        }
        let around = match declared.spot {
            Spot::Entry => stack.enter(*function, nonce.unwrap_or(0), &own),
            Spot::Exit => stack.exit(*function, nonce.unwrap_or(0)),
            _ => Surroundings::default(),
        };
        if let Some((layout, learner, all)) = learning {
            layout.derive(&own, &around, &names, drop);
            learner.add(fold, &Row { own: &own, derived: layout.derived(), fresh: [all, &[]] });
            events += 1;
        }
    }
    ensure!(!declarations.0.is_empty(), "{} is empty; trace the program again", path.display());
    let points = points.into_iter().filter_map(|it| Some(it.learning?.1.finish())).collect();
    let mut part = Invariants { events, points, ..Invariants::default() };
    part.runs[fold] = u64::from(share.has(0));
    Ok(part)
}

fn start(declared: &Declared, all: &Declarations) -> Result<(SiteLayout, SiteLearner, Vec<u16>)> {
    let columns =
        |it: &Declared| -> Vec<Column> { it.variables.iter().map(|it| it.1.clone()).collect() };
    let entry = all.0.get(format!("{}:::ENTER", declared.function).as_bytes());
    let layout = SiteLayout::new(
        declared.spot,
        columns(declared),
        &entry.map(|it| columns(it)).unwrap_or_default(),
    );
    let name = declared.function.to_string();
    ensure!(
        layout.columns.len() <= COLUMN_LIMIT,
        "{:.80} has more than {COLUMN_LIMIT} variables with those that are derived; declare fewer",
        printable(&name)
    );
    let site = Site {
        function: Function { file: String::new(), line: 0, name, one_sided: false },
        spot: declared.spot,
        columns: layout.columns.clone(),
        constants: declared.constants.clone(),
    };
    let all = (0..layout.columns.len() as u16).collect();
    Ok((layout, SiteLearner::new(site), all))
}

#[inline]
fn read_values(record: &mut DaikonRecord, point: &Declared, values: &mut Vec<Value>) -> Result<()> {
    for (name, column) in &point.variables {
        let expected = |record: &DaikonRecord, what: &str, found: Option<&[u8]>| {
            let found = found.map_or("the end of the sample".to_owned(), |it| {
                format!("`{:.60}`", printable(it))
            });
            record.error(format_args!(
                "expected {what} {}, and found {found}",
                printable(&column.name)
            ))
        };
        if !record.takes(name) {
            let found = record.next();
            if found.map(unescape).as_ref() != Some(name) {
                return Err(expected(record, "the variable", found));
            }
        }
        let text = record.next();
        values.push(
            text.and_then(|it| parse(column, it))
                .ok_or_else(|| expected(record, "a value of the type of", text))?,
        );
        match record.next() {
            Some(b"0" | b"1" | b"2") => {}
            found => return Err(expected(record, "the flag 0, 1 or 2 of", found)),
        }
    }
    record.next().map_or(Ok(()), |_| {
        Err(record.error("the sample has more variables than its point; is a blank line missing?"))
    })
}
