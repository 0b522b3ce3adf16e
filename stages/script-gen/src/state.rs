//! The variables to record where a function starts and ends, and on lines that the optimiser has
//! left with no memory to watch.

use whybroke_schemas::expr::Expr;
use whybroke_schemas::points::{RETURN, Role};

use crate::context::FunctionContext;
use crate::debug::functions::{LocalVariable, covers};
use crate::debug::locations::Storage;
use crate::debug::types::DwarfType;
use crate::leaves::{LeafWalk, Object, WalkDepth};
use crate::names::is_reserved;
use crate::value_probe::ValueProbe;

/// The most values at one point.
const MENTIONED_LIMIT: usize = 48;
/// Variables that the function never mentions fill a point only up to this many values.
const UNMENTIONED_LIMIT: usize = 24;

/// The values to record at an entry: the arguments, and for a target function also their fields and
/// the globals.
pub(crate) fn entry(context: &FunctionContext, body: usize, address: u64) -> Vec<ValueProbe> {
    let mut value_probes = arguments(context, body, address, is_constructor(context, body));
    // The prologue has stored these.
    for value_probe in &mut value_probes {
        let is_own = |it: &LocalVariable| it.body == body && it.name == value_probe.name;
        if let Some(Expr::Load(slot, bytes)) = &value_probe.capture.word
            && slot.as_register_offset().is_some()
            && context.function.variables.iter().any(is_own)
        {
            value_probe.capture.memory = Some((*slot.clone(), *bytes));
        }
    }
    value_probes
}

/// The values to record at an exit: the result, and for a target function also all that its entry
/// records.
pub(crate) fn exit(context: &FunctionContext, address: u64) -> Vec<ValueProbe> {
    let (types, result) = (&context.program.types, context.function.result);
    let scalar =
        types.scalar(result).filter(|_| !matches!(types.get(result), DwarfType::Reference(_)));
    let result = scalar.map(|scalar| ValueProbe::result(RETURN.to_owned(), Role::State, scalar));
    let is_destructor = context.function.bodies[0].name.contains("::~");
    let state = context.is_target(0).then(|| arguments(context, 0, address, is_destructor));
    result.into_iter().chain(state.into_iter().flatten()).collect()
}

/// The variables that a line names and that have no fixed home in memory.
pub(crate) fn line(context: &FunctionContext, address: u64) -> Vec<ValueProbe> {
    if context.roaming.is_empty() {
        return Vec::new();
    }
    let (body, file, line) = context.function.place(address);
    let words = context.sources.lines(file, line..=line);
    let mut walk = LeafWalk::new(&context.program.types, &words, WalkDepth::Near);
    for variable in context.roaming.iter().rev() {
        if variable.body == body
            && (variable.is_parameter || variable.line < line)
            && words.all.contains(&variable.name[..])
            && covers(&variable.scope, address)
        {
            walk.object(&object(context, variable, address));
        }
    }
    let found = walk.found.into_iter().take(MENTIONED_LIMIT);
    found.map(|(_, value_probe)| ValueProbe { role: Role::Read, ..value_probe }).collect()
}

/// The values of the arguments. `unborn` says that `this` is not yet constructed or already
/// destroyed, so that its fields mean nothing.
fn arguments(
    context: &FunctionContext,
    body: usize,
    address: u64,
    unborn: bool,
) -> Vec<ValueProbe> {
    let words = context.words(body);
    let reach = if context.is_target(body) { WalkDepth::Far } else { WalkDepth::Near };
    let mut walk = LeafWalk::new(&context.program.types, words, reach);
    for variable in &context.function.variables {
        let is_this = variable.name == "this";
        if variable.body == body && variable.is_parameter && !is_reserved(&variable.name) {
            let mut object = object(context, variable, address);
            object.mentioned = is_this || words.all.contains(&variable.name[..]);
            walk.object(&object);
        }
    }
    let globals = &context.program.globals[context.function.unit];
    for global in globals.iter().filter(|_| reach == WalkDepth::Far) {
        let place = Storage::Memory(global.address.clone());
        let mut object = Object::new(global.name.clone(), Some(place), global.type_of);
        object.mentioned = words.all.contains(global.name.rsplit("::").next().unwrap_or_default());
        object.by_name = context.is_plain();
        if object.mentioned || (walk.found.len() < UNMENTIONED_LIMIT && !global.name.contains('<'))
        {
            walk.object(&object);
        }
    }
    let mut found = walk.found;
    found.retain(|(_, value_probe)| !(unborn && value_probe.name.starts_with("this->")));
    found.sort_by_key(|(depth, value_probe)| (value_probe.role == Role::Unmentioned, *depth));
    let mentioned = found.partition_point(|(_, value_probe)| value_probe.role == Role::State);
    found.truncate(mentioned.clamp(UNMENTIONED_LIMIT, MENTIONED_LIMIT));
    found.into_iter().map(|(_, value_probe)| value_probe).collect()
}

fn object(context: &FunctionContext, variable: &LocalVariable, address: u64) -> Object {
    let place = variable.location.at(address, &context.frames.frame(address));
    let mut object = Object::new(variable.name.clone(), place, variable.type_of);
    object.by_name = context.is_plain();
    object
}

fn is_constructor(context: &FunctionContext, body: usize) -> bool {
    let mut scopes = context.function.bodies[body].name.rsplit("::");
    scopes.next() == scopes.next()
}
