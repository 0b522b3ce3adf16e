//! Values and names as they stand in a sentence.

use whybroke_schemas::points::{
    Point, PointKind, Points, RETURN, Role, TEXT_LIMIT, Value, Variable,
};

/// A string comes with its length, since two may print alike. A pointer's number would mean
/// nothing to the reader.
pub(super) fn shown(points: &Points, variable: &Variable, value: &Value) -> String {
    match value {
        Value::Text(text) if text.len() < TEXT_LIMIT => format!("{value} (length {})", text.len()),
        Value::Address(_) => "a pointer".to_owned(),
        _ => points.describe(variable.kind, value),
    }
}

/// A condition stands in backquotes, since it may hold spaces and words of its own.
pub(super) fn name(variable: &Variable) -> String {
    match variable.role {
        Role::Test if variable.name != "the condition" => format!("`{}`", variable.name),
        _ => variable.name.clone(),
    }
}

/// What an event says of one of its values.
pub(super) fn fact(points: &Points, point: &Point, variable: &Variable, value: &Value) -> String {
    statement(points, point, variable, &shown(points, variable, value))
}

/// As [`fact`], with the value in words.
pub(super) fn statement(
    points: &Points,
    point: &Point,
    variable: &Variable,
    value: &str,
) -> String {
    let (function, name) = (short(&points.function_of(point).name), name(variable));
    match (&point.kind, variable.role) {
        (PointKind::Exit, _) if name == RETURN => format!("{function} returns {value}"),
        (PointKind::Entry, _) => format!("{function} is called with {name} = {value}"),
        (PointKind::Returned, Role::Result) => format!("{name} returns {value}"),
        (_, Role::Write) => format!("{name} becomes {value}"),
        _ => format!("{name} is {value}"),
    }
}

pub(super) fn callee(point: &Point) -> Option<&str> {
    match &point.kind {
        PointKind::Call(name) | PointKind::LibraryCall(name) => Some(name),
        _ => None,
    }
}

/// A method with its class, and without the namespaces.
pub(super) fn short(function: &str) -> &str {
    function.rmatch_indices("::").nth(1).map_or(function, |(at, _)| &function[at + 2..])
}

/// Whether a condition only compares a variable with a constant, so that its value says it all.
pub(super) fn is_about(condition: &str, variable: &str) -> bool {
    let words = condition
        .trim_start_matches('!')
        .strip_prefix(variable)
        .map(|rest| Vec::from_iter(rest.split(' ')));
    match words.as_deref() {
        Some([""]) => true,
        Some(["", _, constant]) => !constant.starts_with(char::is_lowercase),
        _ => false,
    }
}
