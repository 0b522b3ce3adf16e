//! Prints traces in Daikon's format, version 2.0.
//!
//! Daikon wants all exits of a function to have the same variables, those of its entry first. So a
//! function's points share their declarations, and a variable that one lacks is `nonsensical` there.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use whybroke_schemas::points::{Point, PointKind, Points, Role, Value, ValueKind, Variable};
use whybroke_schemas::trace::{Event, Item, TraceReader};

/// The name and type of each variable.
type Variables = IndexMap<String, &'static str>;

struct Export<'e, W> {
    out: W,
    points: &'e Points,
    /// By the name of the point.
    declared: IndexMap<String, Variables>,
    /// For each point with any: its declaration, and where each of those variables is in its events.
    layouts: Vec<Option<(usize, Vec<Option<usize>>)>>,
    /// The function and nonce of the call at each stream and depth.
    calls: HashMap<(u32, u32), (u32, u64)>,
    nonce: u64,
    symbols: IndexSet<String>,
}

pub(crate) fn write(path: &Path, out: &mut impl Write) -> Result<()> {
    let (preamble, mut reader) = TraceReader::open(path)?;
    let mut export = Export::new(&preamble.points, out);
    export.declarations()?;
    while let Some(item) = reader.next_item()? {
        match item {
            Item::Event(event) => export.sample(&event)?,
            Item::Run(_) | Item::End(_) => export.calls.clear(),
        }
    }
    Ok(())
}

impl<'e, W: Write> Export<'e, W> {
    fn new(points: &'e Points, out: W) -> Self {
        let mut declared: IndexMap<String, Variables> = IndexMap::new();
        for point in points.points.iter().filter(|it| it.kind == PointKind::Entry) {
            let variables = declared.entry(name(points, point, &point.kind)).or_default();
            add(variables, point);
        }
        for point in points.points.iter().filter(|it| is_sampled(it) && it.kind != PointKind::Entry)
        {
            let entry = declared.get(&name(points, point, &PointKind::Entry));
            let start =
                entry.filter(|_| point.kind == PointKind::Exit).cloned().unwrap_or_default();
            add(declared.entry(name(points, point, &point.kind)).or_insert(start), point);
        }
        let layout = |point: &Point| {
            let (index, _, variables) = declared
                .get_full(&name(points, point, &point.kind))
                .filter(|_| is_sampled(point))?;
            let place = |(name, own): (&String, &&str)| {
                point.variables.iter().position(|it| key(it) == *name && type_of(it) == Some(own))
            };
            Some((index, variables.iter().map(place).collect()))
        };
        let layouts = points.points.iter().map(layout).collect();
        Export {
            out,
            points,
            declared,
            layouts,
            calls: HashMap::new(),
            nonce: 0,
            symbols: IndexSet::new(),
        }
    }

    fn declarations(&mut self) -> io::Result<()> {
        writeln!(self.out, "decl-version 2.0\ninput-language C/C++\nvar-comparability none")?;
        for (name, variables) in &self.declared {
            let kind = match name.rsplit(":::").next() {
                Some("ENTER") => "enter",
                Some("POINT") => "point",
                _ => "subexit",
            };
            writeln!(self.out, "\nppt {name}\nppt-type {kind}")?;
            for (name, own) in variables {
                let kind = if name == "return" { "return" } else { "variable" };
                writeln!(
                    self.out,
                    "variable {name}\n  var-kind {kind}\n  dec-type {own}\n  rep-type {own}\n  comparability -1"
                )?;
            }
        }
        Ok(())
    }

    fn sample(&mut self, event: &Event) -> io::Result<()> {
        let Some((index, places)) = &self.layouts[event.point as usize] else { return Ok(()) };
        let (point, call) =
            (&self.points.points[event.point as usize], (event.stream, event.depth));
        let nonce = match point.kind {
            PointKind::Entry => {
                self.nonce += 1;
                self.calls.insert(call, (point.function, self.nonce));
                Some(self.nonce)
            }
            // A forked child leaves calls that it never entered, which Daikon refuses.
            PointKind::Exit => match self.calls.remove(&call) {
                Some((function, nonce)) if function == point.function => Some(nonce),
                _ => return Ok(()),
            },
            _ => None,
        };
        let Some((name, variables)) = self.declared.get_index(*index) else { return Ok(()) };
        writeln!(self.out, "\n{name}")?;
        nonce.iter().try_for_each(|it| writeln!(self.out, "this_invocation_nonce\n{it}"))?;
        for ((name, &own), place) in variables.iter().zip(places) {
            match place.and_then(|it| text(&event.values[it], own, &mut self.symbols)) {
                Some(text) => writeln!(self.out, "{name}\n{text}\n1")?,
                None => writeln!(self.out, "{name}\nnonsensical\n2")?,
            }
        }
        Ok(())
    }
}

fn is_sampled(point: &Point) -> bool {
    let has_values =
        !point.kind.is_call() && point.variables.iter().any(|it| type_of(it).is_some());
    has_values || matches!(point.kind, PointKind::Entry | PointKind::Exit)
}

/// Of the point, if it were of this kind.
fn name(points: &Points, point: &Point, kind: &PointKind) -> String {
    let function = points.function_of(point);
    let (file, line) = (points.file_of(point), point.line);
    let own = format!("{}:{}.{}", function.file, function.line, function.name);
    escape(&match kind {
        PointKind::Entry => format!("{own}():::ENTER"),
        PointKind::Exit => format!("{own}():::EXIT0"),
        _ => format!("{file}:{line}:{}.{}():::POINT", point.part, function.name),
    })
}

fn add(variables: &mut Variables, point: &Point) {
    for (variable, own) in point.variables.iter().filter_map(|it| Some((it, type_of(it)?))) {
        variables.entry(key(variable)).or_insert(own);
    }
}

fn key(variable: &Variable) -> String {
    escape(&if variable.role == Role::Test {
        format!("({})", variable.name)
    } else {
        variable.key()
    })
}

fn escape(name: &str) -> String {
    name.replace('\\', "\\\\").replace(char::is_whitespace, "\\_")
}

fn type_of(variable: &Variable) -> Option<&'static str> {
    match variable.kind {
        ValueKind::Integer | ValueKind::Enum(_) => Some("int"),
        ValueKind::Boolean => Some("boolean"),
        ValueKind::Float => Some("double"),
        ValueKind::Pointer => Some("hashcode"),
        ValueKind::Text => Some("java.lang.String"),
        ValueKind::Untyped => None,
    }
}

/// Symbols get the odd numbers, and other pointers the even ones.
fn text(value: &Value, own: &str, symbols: &mut IndexSet<String>) -> Option<String> {
    Some(match (value, own) {
        (Value::Integer(number), "int") => number.to_string(),
        (Value::Integer(number), "boolean") => u8::from(*number != 0).to_string(),
        (Value::Float(bits), _) => {
            format!("{:?}", f64::from_bits(*bits)).replace("inf", "Infinity")
        }
        (Value::Null, "hashcode") => "null".to_owned(),
        (Value::Address(number), "hashcode") => (2 * number + 2).to_string(),
        (Value::Symbol(name), "hashcode") => {
            (2 * symbols.insert_full(name.to_string()).0 + 1).to_string()
        }
        (Value::Text(bytes), _) => {
            let character = |&byte: &u8| match byte {
                b'"' | b'\\' | b'\n' | b'\r' => byte.escape_ascii().to_string(),
                b' '..=b'~' => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            };
            format!("\"{}\"", String::from_iter(bytes.iter().map(character)))
        }
        _ => return None,
    })
}
