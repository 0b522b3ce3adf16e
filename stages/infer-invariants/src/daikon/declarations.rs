//! The program points that Daikon's files declare.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use whybroke_invariants::SiteLayout;
use whybroke_schemas::invariants::{Column, Sort, Spot};
use whybroke_schemas::points::{Enumerators, Value};
use whybroke_wording::printable;

use super::records::{DaikonRecord, DaikonRecords};
use super::values::{parse, unescape};

/// The most variables that a point may have. The evidence about pairs grows with its square.
const VARIABLE_LIMIT: usize = 1000;

/// The declared points, by the name that samples use for them.
#[derive(Clone, Default)]
pub(crate) struct Declarations(pub(super) FxHashMap<Vec<u8>, Arc<Declared>>);

#[derive(PartialEq)]
pub(super) struct Declared {
    pub function: Arc<str>,
    pub spot: Spot,
    /// Each variable, with the name that samples use for it.
    pub variables: Vec<(Vec<u8>, Column)>,
    pub constants: Enumerators,
}

impl Declarations {
    /// Reads the `.decls` files, and returns the others.
    pub(crate) fn gather(mut paths: Vec<PathBuf>) -> Result<(Declarations, Vec<PathBuf>)> {
        let mut all = Declarations::default();
        for path in paths.extract_if(.., |it| super::extension(it) == Some("decls")) {
            let mut records = DaikonRecords::open(&path)?;
            while let Some(mut record) = records.next()? {
                if !all.read(&mut record)? {
                    return Err(
                        record.error("this is no declaration; samples belong in a .dtrace file")
                    );
                }
            }
        }
        Ok((all, paths))
    }

    /// Reads the first line, and returns whether the record is a declaration.
    pub(super) fn read(&mut self, record: &mut DaikonRecord) -> Result<bool> {
        match split(record.next().unwrap_or_default()) {
            (b"ppt", name) => {
                let (start, name) = (record.clone(), unescape(name));
                let point = Arc::new(point(&name, record)?);
                if *self.0.entry(name).or_insert(point.clone()) != point {
                    return Err(start.error("this point was declared before, with other variables"));
                }
            }
            (b"decl-version", b"2.0")
            | (b"input-language" | b"var-comparability" | b"ListImplementors", _) => {}
            (b"decl-version" | b"DECLARE" | b"VarComparability", _) => {
                return Err(record.error("only version 2.0 of Daikon's format can be read"));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn point(name: &[u8], record: &mut DaikonRecord) -> Result<Declared> {
    let name = String::from_utf8_lossy(name);
    let (function, spot) = match name.rsplit_once(":::") {
        Some((function, "ENTER")) => (function, Spot::Entry),
        Some((function, tag)) if tag.starts_with("EXIT") => (function, Spot::Exit),
        _ => (&name[..], Spot::Other),
    };
    let mut point =
        Declared { function: function.into(), spot, variables: Vec::new(), constants: Vec::new() };
    while let Some(line) = record.next() {
        match split(line) {
            (b"ppt-type" | b"flags" | b"parent", _) => {}
            (b"variable", name) => variable(unescape(name), record, &mut point)?,
            _ => {
                return Err(record
                    .error(format_args!("expected a variable, not `{:.60}`", printable(line))));
            }
        }
        if point.variables.len() > VARIABLE_LIMIT {
            return Err(
                record.error(format_args!("a point may have at most {VARIABLE_LIMIT} variables"))
            );
        }
    }
    Ok(point)
}

fn variable(name: Vec<u8>, record: &mut DaikonRecord, point: &mut Declared) -> Result<()> {
    let mut column = SiteLayout::scalar(String::from_utf8_lossy(&name).into_owned(), Sort::Ignored);
    let (start, mut constant) = (record.clone(), None);
    while let Some(line) = record.clone().next().filter(|it| split(it).0 != b"variable") {
        record.next();
        let unknown =
            |what: &str| record.error(format_args!("`{:.60}` is no {what}", printable(line)));
        match split(line) {
            (b"rep-type", text) => {
                let element = text.strip_suffix(b"[]").or(text.strip_suffix(b"[..]"));
                column.is_sequence = element.is_some();
                column.sort = sort(element.unwrap_or(text)).ok_or_else(|| unknown("known type"))?;
            }
            (b"comparability", key) => {
                let own = key
                    .split(|&it| it == b'[')
                    .next()
                    .and_then(|it| str::from_utf8(it).ok()?.parse().ok());
                column.class = Some(own.ok_or_else(|| unknown("comparability"))?);
            }
            (b"constant", text) => constant = Some(text),
            (
                b"var-kind" | b"enclosing-var" | b"reference-type" | b"array" | b"dec-type"
                | b"flags" | b"parent" | b"function-args" | b"min-value" | b"max-value"
                | b"min-length" | b"max-length" | b"valid-values",
                _,
            ) => {}
            _ => return Err(unknown("field of a variable")),
        }
    }
    column.labels = if column.sort == Sort::Label { SiteLayout::truths() } else { Vec::new() };
    match constant.map(|it| parse(&column, it)) {
        _ if column.sort == Sort::Ignored => {
            return Err(start.error("this variable has no rep-type"));
        }
        None => point.variables.push((name, column)),
        Some(Some(Value::Integer(number))) => {
            point.constants.extend(i64::try_from(number).map(|it| (it, column.name)))
        }
        Some(_) => {}
    }
    Ok(())
}

fn sort(name: &[u8]) -> Option<Sort> {
    Some(match name {
        b"int" | b"long" | b"short" | b"byte" | b"char" | b"integer" => Sort::Integer,
        b"boolean" => Sort::Label,
        b"double" | b"float" => Sort::Float,
        b"hashcode" | b"address" | b"pointer" => Sort::Pointer,
        b"java.lang.String" | b"string" | b"String" => Sort::Text,
        _ => return None,
    })
}

/// The first word of a line, and the rest.
fn split(line: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) =
        line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
    (word, rest.trim_ascii())
}
