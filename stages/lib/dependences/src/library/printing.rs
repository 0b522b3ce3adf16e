//! The library calls at which a thread stops, so that its memory can be read: those that print, and
//! those that use the environment.

use whybroke_schemas::trace::dependences::Dependence::{self, Address, Data};
use whybroke_schemas::trace::dependences::{NONE, NodeId};

use super::LibraryCall;
use super::format::{Count, Directive, directives};
use super::summaries::{Content, Sink, Summary};
use crate::code::slot;
use crate::machine::Machine;

/// The offsets of `_IO_write_base`, `_IO_write_ptr` and `_fileno` in glibc's `FILE`.
pub const WRITE_BASE: u64 = 32;
pub const WRITE_POINTER: u64 = 40;
const DESCRIPTOR: u64 = 112;
const TEXT_LIMIT: usize = 1 << 20;
/// In the area where a variadic function saves its registers, the general ones end here, and the
/// vector ones there.
const GENERAL_END: u64 = 48;
const VECTOR_END: u64 = 176;

/// A stopped thread.
pub trait Inspector {
    fn word(&self, address: u64) -> Option<u64>;
    /// Up to the first zero, or to what cannot be read.
    fn text(&self, address: u64, limit: usize) -> Vec<u8>;
    /// The address of the `FILE`.
    fn standard_output(&self) -> Option<u64>;

    /// How many bytes a `FILE` has yet to write.
    fn waiting_bytes(&self, file: u64) -> Option<u64> {
        let field = |offset| self.word(file.wrapping_add(offset));
        Some(field(WRITE_POINTER)?.saturating_sub(field(WRITE_BASE)?))
    }
}

/// A `va_list`. The arguments of the call itself have no saved area.
struct Arguments {
    general: u64,
    vector: u64,
    stack: u64,
    saved: Option<u64>,
}

impl Machine<'_, '_> {
    /// The thread stands just before a call that has asked for this.
    pub fn inspect(&mut self, memory: &impl Inspector) {
        self.reach(u64::MAX);
        self.with_library_call(|machine, call| {
            let name = || {
                memory
                    .text(call.words[0], TEXT_LIMIT)
                    .split(|&it| it == b'=')
                    .next()
                    .unwrap_or_default()
                    .to_vec()
            };
            match call.summary {
                Summary::Print(sink, content) => machine.print(call, sink, content, memory),
                Summary::SetVariable => {
                    let (name, node) = (name(), machine.inputs_of(call));
                    machine.process.variables.insert(name, node);
                }
                Summary::GetVariable => {
                    machine.thread.depend(
                        Data,
                        machine.process.variables.get(&name()).copied().unwrap_or(NONE),
                    );
                    call.inputs = machine.summarise(call, &[Address]);
                }
                _ => {}
            }
        });
    }

    fn print(
        &mut self,
        call: &mut LibraryCall,
        sink: Sink,
        content: Content,
        memory: &impl Inspector,
    ) {
        let [first, second, third, ..] = call.words;
        let (runs, rest) = match content {
            Content::Format { format, is_listed } => {
                self.formatted(call, format.into(), is_listed, memory)
            }
            Content::Text => {
                let length = memory.text(first, TEXT_LIMIT).len() as u64;
                self.use_memory(Address, first.wrapping_add(length), 1);
                let how = self.summarise(call, &[Address]);
                (self.sent(first, length, how), how)
            }
            Content::Character => (Vec::new(), self.summarise(call, &[Data])),
            Content::Block => {
                let how = self.summarise(call, &[Address; 3]);
                (self.sent(first, second.wrapping_mul(third), how), how)
            }
            Content::Inserted => {
                // The stream's earlier text is no input of this one.
                call.words[0] = 0;
                call.arguments.iter_mut().take(1).for_each(|it| *it = NONE);
                (Vec::new(), self.inputs_of(call))
            }
        };
        (call.inputs, call.words[0]) = (rest, first);
        let file = match sink {
            Sink::Buffer { .. } => return call.printed = runs,
            Sink::Descriptor => return self.process.buffer(first as i32, 0, runs, rest),
            Sink::Stream(index) => Some(call.words[usize::from(index)]),
            Sink::StandardOutput => memory.standard_output(),
        };
        let state =
            |file: u64| memory.word(file.wrapping_add(DESCRIPTOR)).zip(memory.waiting_bytes(file));
        if let Some((descriptor, waiting)) = file.and_then(state) {
            self.process.buffer(descriptor as i32, waiting, runs.clone(), rest);
        }
        call.printed = runs;
    }

    /// The runs of what is printed as far as their lengths are known, and the tag of the rest.
    fn formatted(
        &mut self,
        call: &LibraryCall,
        index: usize,
        is_listed: bool,
        memory: &impl Inspector,
    ) -> (Vec<(u64, NodeId)>, NodeId) {
        let (format, list) = (call.words[index], call.words[index + 1]);
        let field = |offset| memory.word(list.wrapping_add(offset)).unwrap_or(0);
        let mut arguments = match is_listed {
            true => Arguments {
                general: field(0) & 0xffff_ffff,
                vector: field(0) >> 32,
                stack: field(8),
                saved: Some(field(16)),
            },
            false => Arguments {
                general: 8 * (index as u64 + 1),
                vector: GENERAL_END,
                stack: call.words[slot::STACK],
                saved: None,
            },
        };
        self.thread.depend(Address, call.arguments[index]);
        if matches!(call.summary, Summary::Print(Sink::Buffer { .. }, _)) {
            self.thread.depend(Dependence::Target, call.arguments[0]);
        }
        let plain = self.summarise(call, &[]);
        let (mut runs, mut unplaced) = (Vec::new(), Vec::new());
        for directive in directives(&memory.text(format, TEXT_LIMIT)) {
            let own = match directive {
                Directive::Literal(range) => {
                    Ok(self.sent(format + range.start as u64, range.len() as u64, plain))
                }
                Directive::Other => {
                    call.arguments
                        .iter()
                        .chain(&call.floats)
                        .for_each(|&it| self.thread.depend(Data, it));
                    Err(self.summarise(call, &[]))
                }
                Directive::Conversion(it) => {
                    let mut next = |is_float, role| {
                        self.next_argument(call, &mut arguments, is_float, role, memory)
                    };
                    let mut count = |count| match count? {
                        Count::Written(count) => Some(count as i64),
                        Count::Argument => Some((next(false, Address) as i32).into()),
                    };
                    let (width, precision) = (
                        count(it.width),
                        count(it.precision).and_then(|it| u64::try_from(it).ok()),
                    );
                    let word = next(it.is_float(), if it.letter == b's' { Address } else { Data });
                    let text = (it.letter == b's' && word != 0).then(|| {
                        memory.text(word, precision.map_or(TEXT_LIMIT, |it| it as usize)).len()
                            as u64
                    });
                    if let Some(length) = text.filter(|&it| Some(it) != precision) {
                        self.use_memory(Address, word + length, 1);
                    }
                    self.thread.depend(Address, plain);
                    let node = self.summarise(call, &[]);
                    text.or(it.length(word, precision)).ok_or(node).map(|length| {
                        let own = if text.is_some() {
                            self.sent(word, length, node)
                        } else {
                            vec![(length, node)]
                        };
                        let padding =
                            vec![(width.unwrap_or(0).unsigned_abs().saturating_sub(length), node)];
                        let is_left = it.is_left_aligned() || width < Some(0) && width.is_some();
                        if is_left { [own, padding] } else { [padding, own] }.concat()
                    })
                }
            };
            match own {
                Ok(own) if unplaced.is_empty() => runs.extend(own),
                Ok(own) => unplaced.extend(own.iter().map(|it| it.1)),
                Err(node) => unplaced.push(node),
            }
        }
        if unplaced.is_empty() {
            return (runs, plain);
        }
        unplaced.into_iter().for_each(|it| self.thread.depend(Data, it));
        (runs, self.summarise(call, &[]))
    }

    /// Takes the next argument as an input, and returns its word.
    fn next_argument(
        &mut self,
        call: &LibraryCall,
        list: &mut Arguments,
        is_float: bool,
        role: Dependence,
        memory: &impl Inspector,
    ) -> u64 {
        let (offset, end, step) = if is_float {
            (&mut list.vector, VECTOR_END, 16)
        } else {
            (&mut list.general, GENERAL_END, 8)
        };
        let own = std::mem::replace(offset, *offset + step);
        let address = match list.saved {
            _ if own >= end => {
                list.stack = list.stack.wrapping_add(8);
                list.stack.wrapping_sub(8)
            }
            Some(saved) => saved.wrapping_add(own),
            None => {
                let index = if is_float { (own - GENERAL_END) / step } else { own / step } as usize;
                let tag = if is_float { &call.floats } else { &call.arguments }.get(index);
                self.thread.depend(role, tag.copied().unwrap_or(NONE));
                return call.words[index];
            }
        };
        self.use_memory(role, address, 8);
        memory.word(address).unwrap_or(0)
    }

    /// Returns the tag of the result.
    pub(super) fn end_printing(
        &mut self,
        call: &mut LibraryCall,
        sink: Sink,
        result: u64,
    ) -> NodeId {
        let [first, second, ..] = call.words;
        match (sink, call.summary) {
            (Sink::Buffer { is_bounded }, _) => {
                let mut left =
                    (u64::from(result as u32) + 1).min(if is_bounded { second } else { u64::MAX });
                self.check_argument(call, 0, left, true);
                let mut runs = [&call.printed[..], &[(u64::MAX, call.inputs)]].concat();
                for (length, _) in &mut runs {
                    *length = left.min(*length);
                    left -= *length;
                }
                self.space.shadow.lay(first, &runs);
            }
            // The stream may be one into a string or a file, which keeps the text for later.
            (_, Summary::Print(_, Content::Inserted)) => {
                self.thread.depend(Data, self.space.handed.get(&first).copied().unwrap_or(NONE));
                self.thread.depend(Data, call.inputs);
                let node = self.summarise(call, &[]);
                self.space.hand(first, node);
                return NONE;
            }
            _ => {}
        }
        call.printed
            .iter()
            .map(|it| it.1)
            .chain([call.inputs])
            .for_each(|it| self.thread.depend(Data, it));
        self.summarise(call, &[])
    }
}
