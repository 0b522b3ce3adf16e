//! The few instructions that a function gets in place of probes while it runs at nearly full speed.

use iced_x86::{Code as Opcode, Encoder, Instruction, OpKind, Register};
use rustc_hash::FxHashMap;
use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::plan::{Layout, Module, Probe, Purpose};
use whybroke_schemas::points::{PointKind, Points, RETURN, Role, ValueKind};

use super::emit::{Code, RAX};
use super::{meter, runtime};

const RCX: u8 = 1;
/// The series of the visits to the points that a survey was asked about. No function has this name.
pub const ASKED_SERIES: &str = "(asked)";

/// What the functions of a run count.
#[derive(Clone)]
pub(crate) enum Metering {
    /// Ticks and visits. Each function also has a copy with probes, for the windows.
    Windows,
    /// Ticks, and these series, by their names.
    Survey { series: FxHashMap<String, usize>, asked: Vec<u32> },
    /// Only the visits to these points, until the one at which a value is to be forced.
    Gates(Vec<u32>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timing {
    /// Only when control comes from outside the function.
    Door,
    Before,
    After,
}

#[derive(Clone, Copy)]
pub(super) enum Hook {
    /// Counts a visit to a point, in this field.
    Visit {
        point: u32,
        field: u32,
    },
    Sum {
        series: u32,
        value: Summand,
    },
    Countdown(u32),
    /// Traps if that field is 0.
    Gate(u32),
}

#[derive(Clone, Copy)]
pub(super) enum Summand {
    Zero,
    /// What the instruction has stored.
    Stored,
    /// The low bits of rax or of xmm0.
    Result {
        is_float: bool,
        bits: u8,
    },
    Field(u32),
}

/// The series that a probe adds to, if its function is surveyed. Addresses differ by themselves, so
/// pointers are only counted.
pub(crate) fn series_name(points: &Points, probe: &Probe) -> Option<String> {
    let point = &points.points[probe.point as usize];
    let function = &points.function_of(point).name;
    match (probe.purpose.variable().map(|index| &point.variables[index]), &point.kind) {
        (None, PointKind::Entry) => Some(function.clone()),
        (None, PointKind::Call(callee) | PointKind::LibraryCall(callee)) => {
            Some(format!("{function}: {callee}()"))
        }
        (Some(variable), kind) => {
            let is_result = *kind == PointKind::Exit && variable.name == RETURN;
            (is_result || variable.role == Role::Write)
                .then(|| format!("{function}: {}", variable.name))
        }
        _ => None,
    }
}

impl Metering {
    /// The hooks that stand for one probe, each with its address. `number` is the probe's among
    /// those of all modules, and `entry` that of its function.
    pub(super) fn hook(
        &self,
        (points, module): (&Points, &Module),
        (probe, number): (&Probe, usize),
        entry: u64,
    ) -> Option<(u64, Timing, Hook)> {
        let point = &points.points[probe.point as usize];
        // A loop may come by an entry, and a jump by the place to which a call returns.
        let (address, timing) = match (probe.purpose, &point.kind) {
            (Purpose::OpenOnce, _) => (entry, Timing::Door),
            (Purpose::Open, PointKind::Returned) => (probe.address, Timing::Door),
            _ => (probe.address, Timing::Before),
        };
        match (self, probe.purpose.variable()) {
            (Metering::Windows, None) => Some((
                address,
                timing,
                Hook::Visit { point: probe.point, field: meter::visits(number) },
            )),
            (Metering::Windows, Some(_)) => None,
            (Metering::Gates(gated), variable) => {
                let field = meter::countdown(gated.iter().position(|&it| it == probe.point)?);
                let hook =
                    if variable.is_some() { Hook::Gate(field) } else { Hook::Countdown(field) };
                Some((address, timing, hook))
            }
            (Metering::Survey { series, asked }, None) if asked.contains(&probe.point) => Some((
                address,
                timing,
                Hook::Sum {
                    series: meter::series(*series.get(ASKED_SERIES)?),
                    value: Summand::Zero,
                },
            )),
            (Metering::Survey { series: all, .. }, variable) => {
                let calls =
                    meter::series(*all.get(&points.function_of(point).name)?) + meter::COUNT;
                let series = meter::series(*all.get(&series_name(points, probe)?)?);
                let capture = module.capture(probe);
                let (timing, value) =
                    match (variable.map(|it| point.variables[it].kind), &capture.word) {
                        // Which call of the function makes a call shows when one is left out.
                        (None, _) if point.kind.is_call() => (timing, Summand::Field(calls)),
                        (
                            None | Some(ValueKind::Pointer | ValueKind::Text | ValueKind::Untyped),
                            _,
                        ) => (timing, Summand::Zero),
                        _ if capture.memory.is_some() => (Timing::After, Summand::Stored),
                        (_, Some(Expr::Register(own @ (register::RAX | register::XMM0)))) => {
                            let bits = match capture.layout {
                                Layout::Integer { bits, .. } => bits,
                                Layout::Float { bytes } => 8 * bytes,
                                _ => 64,
                            };
                            (timing, Summand::Result { is_float: *own == register::XMM0, bits })
                        }
                        _ => (timing, Summand::Zero),
                    };
                Some((address, timing, Hook::Sum { series, value }))
            }
        }
    }
}

impl Code {
    /// `instruction` is the one that the hook belongs to. With `keeps_flags`, the program still needs them.
    pub(super) fn hook(&mut self, hook: Hook, instruction: &Instruction, keeps_flags: bool) {
        match hook {
            Hook::Visit { field, .. } if keeps_flags => self.step_field(field, 1),
            Hook::Visit { field, .. } => self.on_field(&[0x48, 0xff], 0, field), // inc
            Hook::Countdown(field) => self.step_field(field, -1),
            Hook::Sum { .. } if keeps_flags => {}
            Hook::Sum { series, value } => self.sum(series, value, instruction),
            Hook::Gate(field) => {
                let saved = runtime::SAVED + 16;
                self.save(RCX, saved);
                self.restore(RCX, field);
                self.add(&[0xe3, 11]); // jrcxz open
                self.restore(RCX, saved);
                self.add(&[0xeb, 10]); // jmp on
                self.restore(RCX, saved); // open:
                self.add(&[crate::native::tracee::BREAKPOINT]);
            }
        }
    }

    /// Counts a tick, and returns the end of the jump that is taken when the epoch is over.
    pub(super) fn tick(&mut self) -> usize {
        self.on_field(&[0x48, 0xff], 1, meter::TICKS); // dec
        self.relative(&[0x0f, 0x84], 0); // jz
        self.len()
    }

    pub(super) fn end_epoch(&mut self, is_at_entry: bool) {
        self.enter(false);
        self.add(&[0xba, is_at_entry.into(), 0, 0, 0]); // mov edx,
        self.call(runtime::RuntimeRoutine::EndEpoch);
        self.leave(false);
    }

    /// Returns the end of a jump that is taken within a window.
    pub(super) fn jump_if_recording(&mut self) -> usize {
        self.on_field(&[0x80], 7, meter::IS_RECORDING); // cmp byte
        self.add(&[0]);
        self.relative(&[0x0f, 0x85], 0); // jne
        self.len()
    }

    /// Leaves the flags as they are.
    fn step_field(&mut self, field: u32, step: i8) {
        self.save(RAX, runtime::SAVED);
        self.restore(RAX, field);
        self.add(&[0x48, 0x8d, 0x40, step as u8]); // lea rax, [rax + step]
        self.save(RAX, field);
        self.restore(RAX, runtime::SAVED);
    }

    fn sum(&mut self, series: u32, value: Summand, instruction: &Instruction) {
        self.save(RAX, runtime::SAVED);
        self.save(RCX, runtime::SAVED + 16);
        match value {
            Summand::Stored if self.reload(instruction).is_some() => {}
            Summand::Zero | Summand::Stored => self.add(&[0x31, 0xc0]), // xor eax, eax
            Summand::Field(field) => self.restore(RAX, field),
            Summand::Result { is_float, bits } => {
                if is_float {
                    self.add(&[0x66, 0x48, 0x0f, 0x7e, 0xc0]); // movq rax, xmm0
                }
                // The bits above a narrow result are undefined.
                self.add(&[0x48, 0xc1, 0xe0, 64 - bits, 0x48, 0xc1, 0xe8, 64 - bits]); // shl; shr
            }
        }
        self.on_field(&[0x48, 0x03], RAX, series + meter::SUM); // add
        self.save(RAX, series + meter::SUM);
        self.restore(RCX, series + meter::COUNT);
        self.add(&[0x48, 0xff, 0xc1]); // inc rcx
        self.save(RCX, series + meter::COUNT);
        // tzcnt rcx, rcx; mov gs:[8 * rcx + ...], rax
        self.add(&[0xf3, 0x48, 0x0f, 0xbc, 0xc9, 0x65, 0x48, 0x89, 0x04, 0xcd]);
        self.add(&(series + meter::ROUND_SUMS).to_le_bytes());
        self.restore(RCX, runtime::SAVED + 16);
        self.restore(RAX, runtime::SAVED);
    }

    /// Loads into rax what an instruction has just stored.
    fn reload(&mut self, store: &Instruction) -> Option<()> {
        let (opcode, prefix, target): (_, &[u8], _) = match store.memory_size().size() {
            1 => (Opcode::Movzx_r32_rm8, &[0x0f, 0xb6], Register::EAX),
            2 => (Opcode::Movzx_r32_rm16, &[0x0f, 0xb7], Register::EAX),
            4 => (Opcode::Mov_r32_rm32, &[0x8b], Register::EAX),
            _ => (Opcode::Mov_r64_rm64, &[0x48, 0x8b], Register::RAX),
        };
        // An exchange may have overwritten a register of its own address.
        let is_plain = store.op0_kind() == OpKind::Memory && !store.has_lock_prefix();
        (is_plain && store.mnemonic() != iced_x86::Mnemonic::Xchg).then_some(())?;
        if store.is_ip_rel_memory_operand() {
            self.add(prefix);
            self.relative(&[0x05], self.original(store.ip_rel_memory_address()));
            return Some(());
        }
        let mut load = *store;
        load.set_code(opcode);
        load.set_op0_kind(OpKind::Register);
        load.set_op0_register(target);
        load.set_op1_kind(OpKind::Memory);
        let mut encoder = Encoder::new(64);
        encoder.encode(&load, 0).ok()?;
        self.add(&encoder.take_buffer());
        Some(())
    }
}
