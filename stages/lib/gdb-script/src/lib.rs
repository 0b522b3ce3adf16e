//! Writes a plan as a GDB script: a fixed runtime, then one line a probe.

mod claims;
mod moment;

use std::fmt::Write;

use whybroke_schemas::expr::{Expr, Operator, register};
use whybroke_schemas::plan::{Capture, Layout, Module, Plan, Probe, Purpose};
use whybroke_schemas::points::{Points, TEXT_LIMIT};

pub use crate::claims::claims;
pub use crate::moment::{Rerun, stopping_script};

const RUNTIME: &str = include_str!("runtime.py");
const HEAD: &str = "\
# Prints each probed line of a program with its values. In the root of the build, run:
#
#     gdb -q -batch -x THIS_FILE --args PROGRAM ARGUMENT...
#
# It needs a GDB with Python. The probes follow the runtime, below; delete any that you do not want.
python
";

fn declaration(module: &Module) -> String {
    let paths = Vec::from_iter(module.paths().map(|it| bytes(it.as_os_str().as_encoded_bytes())));
    format!("module({})", paths.join(", "))
}

/// Writes the script. Where several probes share an address, it reports them in the plan's order.
pub fn script(plan: &Plan) -> String {
    let mut text = format!("{HEAD}{RUNTIME}\n\nTEXT_LIMIT = {TEXT_LIMIT}\n");
    for module in &plan.modules {
        let _ = writeln!(text, "\n{}", declaration(module));
        for routine in &module.routines {
            let _ = writeln!(text, "\nfunction({:#x})", routine.ranges[0].start);
            for index in routine.ranges.iter().flat_map(|it| module.probes_in(it.clone())) {
                let _ = writeln!(text, "{}", line(&plan.points, module, &module.probes[index]));
            }
        }
    }
    text + "\nrun()\nend\n"
}

fn line(points: &Points, module: &Module, probe: &Probe) -> String {
    let (point, address) = (&points.points[probe.point as usize], probe.address);
    let Capture { word, layout, guard, .. } = module.capture(probe);
    let (Some(index), word) = (probe.purpose.variable(), word.as_ref().map(expression)) else {
        let name = &points.function_of(point).name;
        let label = format!("{}:{} {name} {}", points.file_of(point), point.line, point.kind);
        let frame = word.as_ref().map(expression).unwrap_or_default();
        return format!("event({address:#x}, {}, {})", quoted(&label), quoted(&frame));
    };
    let variable = &point.variables[index];
    let reader = match layout {
        Layout::Integer { bits, signed: true } => format!("signed({bits})"),
        Layout::Integer { bits, signed: false } => format!("unsigned({bits})"),
        Layout::Float { bytes } => format!("real({bytes})"),
        Layout::Pointer | Layout::Word => "POINTER".to_owned(),
        Layout::Text { limit } => format!("text({limit})"),
        Layout::CountedText(length) => format!("counted({})", quoted(&expression(length))),
    };
    let mut line = format!("value({address:#x}, {}, {reader}", quoted(&variable.key()));
    let mut add = |key: &str, text: &str| line += &format!(", {key}={}", quoted(text));
    match (probe.purpose, &word) {
        (Purpose::FillByName(_), _) => {}
        (_, word) => add("word", word.as_deref().unwrap_or_default()),
    }
    guard.iter().for_each(|guard| add("guard", &expression(guard)));
    line + ")"
}

/// Writes an expression in GDB's C syntax, so that it has the type `unsigned long`.
fn expression(expr: &Expr) -> String {
    match expr {
        Expr::Register(number) => match register::GENERAL.get(usize::from(*number)) {
            Some(name) => format!("(unsigned long)${name}"),
            None => format!("(unsigned long)$xmm{}.v2_int64[0]", number - register::XMM0),
        },
        Expr::Module(offset) => format!("($base + {offset:#x})"),
        Expr::Constant(value @ 0..) => format!("{value}UL"),
        Expr::Constant(value) => format!("-{}UL", value.unsigned_abs()),
        Expr::Condition(code) => {
            const LESS: &str = "((int)$eflags >> 7 ^ (int)$eflags >> 11) & 1";
            let test = match code >> 1 {
                6 => LESS.to_owned(),
                7 => format!("(int)$eflags & 0x40 | {LESS}"),
                plain => format!(
                    "(int)$eflags & {:#x}",
                    [0x800, 1, 0x40, 0x41, 0x80, 4][usize::from(plain) % 6]
                ),
            };
            format!("(unsigned long)(({test}) {} 0)", if code & 1 == 0 { "!=" } else { "==" })
        }
        Expr::Load(address, bytes) => {
            let size = ["char", "short", "int", "long"][bytes.ilog2() as usize % 4];
            let widen = if *bytes == 8 { "" } else { "(unsigned long)" };
            format!("{widen}*(unsigned {size} *){}", expression(address))
        }
        Expr::Binary(operator, left, right) => {
            let (left, right) = (expression(left), expression(right));
            let sign = match operator {
                Operator::Add => "+",
                Operator::Subtract => "-",
                Operator::Multiply => "*",
                Operator::Divide => "/",
                Operator::And => "&",
                Operator::Or => "|",
                Operator::Xor => "^",
                Operator::ShiftLeft => return format!("({left} << ({right} & 63))"),
                Operator::ShiftRight => return format!("({left} >> ({right} & 63))"),
                Operator::Above => return format!("(unsigned long)({left} > {right})"),
            };
            format!("({left} {sign} {right})")
        }
    }
}

fn bytes(text: &[u8]) -> String {
    format!("b\"{}\"", text.escape_ascii())
}

/// A JSON string is also a Python string, and stays on one line.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_load_is_widened_without_its_sign() {
        let load = Expr::Module(16).load(4);
        assert_eq!(expression(&load), "(unsigned long)*(unsigned int *)($base + 0x10)");
    }

    #[test]
    fn the_least_constant_does_not_overflow() {
        assert_eq!(expression(&Expr::Constant(i64::MIN)), "-9223372036854775808UL");
    }

    #[test]
    fn a_name_cannot_end_its_string_or_its_line() {
        assert_eq!(quoted("a\"\nend"), r#""a\"\nend""#);
        assert_eq!(bytes(b"\xff\"\n"), r#"b"\xff\"\n""#);
    }
}
