//! One ELF file: its code, symbols, call frames and debug sections.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::{Result, ensure};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DwEhPe, DwarfSections, EhFrame, EhFrameOffset, EndianSlice,
    LittleEndian, Pointer, Reader, UnwindContext, UnwindSection,
};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::{
    Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SymbolKind,
};
use whybroke_schemas::expr::{Expr, register};
use whybroke_schemas::plan::Routine;

use crate::names::readable;

pub(crate) type Slice<'a> = EndianSlice<'a, LittleEndian>;

pub(crate) fn is_x86_64(bytes: &[u8]) -> bool {
    object::File::parse(bytes).is_ok_and(|it| it.architecture() == object::Architecture::X86_64)
}

pub(crate) struct Binary<'a> {
    /// The addresses of each segment, and its bytes in the file.
    segments: Vec<(Range<u64>, &'a [u8])>,
    debug: DwarfSections<Cow<'a, [u8]>>,
    frames: EhFrame<Slice<'a>>,
    bases: BaseAddresses,
    frame_entries: BTreeMap<u64, EhFrameOffset>,
    /// The address at which the file's first byte is linked.
    base: u64,
    symbols: BTreeMap<u64, &'a str>,
    addresses: HashMap<&'a str, u64>,
    /// The slots that the dynamic loader fills, each with its symbol.
    imports: BTreeMap<u64, &'a str>,
    slots: HashMap<&'a str, u64>,
    /// The sections of the procedure linkage table.
    stubs: Vec<Range<u64>>,
    /// Where the thread-local variables start, counted from the thread pointer. Only a program
    /// has them at a fixed place.
    pub thread_block: Option<i64>,
}

impl<'a> Binary<'a> {
    /// `debug_bytes` hold the symbols and the debug sections: the same file, or a separate one.
    pub(crate) fn parse(bytes: &'a [u8], debug_bytes: &'a [u8]) -> Result<Binary<'a>> {
        let (file, debug_file) = (object::File::parse(bytes)?, object::File::parse(debug_bytes)?);
        let debug = DwarfSections::load(|id| {
            let section = debug_file.section_by_name(id.name());
            section.map_or(Ok(Cow::default()), |it| it.uncompressed_data())
        })?;
        let section = file.section_by_name(".eh_frame");
        let bases =
            BaseAddresses::default().set_eh_frame(section.as_ref().map_or(0, |it| it.address()));
        let frames = EhFrame::new(section.map_or(Ok(&[][..]), |it| it.data())?, LittleEndian);
        let mut frame_entries = BTreeMap::new();
        let mut entries = frames.entries(&bases);
        while let Some(entry) = entries.next()? {
            if let CieOrFde::Fde(partial) = entry {
                let entry = partial.parse(EhFrame::cie_from_offset)?;
                frame_entries.insert(entry.initial_address(), EhFrameOffset(entry.offset()));
            }
        }

        let mut defined: Vec<(u64, &str)> = (debug_file.symbols())
            .filter(|it| {
                it.is_definition() && matches!(it.kind(), SymbolKind::Text | SymbolKind::Data)
            })
            .filter_map(|it| Some((it.address(), own_name(it.name().ok()?, it.kind()))))
            .collect();
        // Of several names for one address, such as `_IO_printf` and `printf`, the last is kept.
        defined.sort_by_key(|(_, name)| !name.starts_with('_'));
        let imports = file.dynamic_relocations().into_iter().flatten().filter_map(|(slot, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let is_slot = matches!(relocation.flags(), object::RelocationFlags::Elf { r_type }
                if r_type == object::elf::R_X86_64_GLOB_DAT || r_type == object::elf::R_X86_64_JUMP_SLOT);
            let symbol = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
            Some((slot, symbol.name().ok().filter(|_| is_slot)?))
        });
        let imports: BTreeMap<u64, &str> = imports.collect();
        let segment =
            |it: object::Segment<'a, '_>| Ok((it.address()..it.address() + it.size(), it.data()?));
        let stubs = file.sections().filter(|it| it.name().is_ok_and(|it| it.starts_with(".plt")));
        Ok(Binary {
            thread_block: thread_block(&file),
            stubs: stubs.map(|it| it.address()..it.address() + it.size()).collect(),
            slots: imports.iter().map(|(&slot, &symbol)| (symbol, slot)).collect(),
            imports,
            base: file.segments().map(|it| it.address() - it.file_range().0).next().unwrap_or(0),
            addresses: defined.iter().map(|&(address, name)| (name, address)).collect(),
            symbols: defined.into_iter().collect(),
            segments: file.segments().map(segment).collect::<Result<_>>()?,
            debug,
            frames,
            bases,
            frame_entries,
        })
    }

    pub(crate) fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        self.debug.borrow(|section| EndianSlice::new(section, LittleEndian))
    }

    /// Turns a linked address into an offset from the file's first mapped byte.
    pub(crate) fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.base)
    }

    /// Whether a number is an address in a program that is linked to a fixed place.
    pub(crate) fn holds(&self, address: u64) -> bool {
        self.base != 0 && self.segments.iter().any(|it| it.0.contains(&address))
    }

    pub(crate) fn symbols(&self) -> Vec<(u64, String)> {
        self.symbols.iter().map(|(&address, name)| (self.offset(address), readable(name))).collect()
    }

    /// The stubs and the slots through which calls leave the module, with their functions.
    pub(crate) fn imported(&self) -> Vec<(u64, String)> {
        // A stub takes 16 bytes, or 8 where it is bound at once.
        let starts = self.stubs.iter().flat_map(|it| it.clone().step_by(8));
        let stubs = starts.filter_map(|it| Some((it, self.callee(it)?)));
        let all = BTreeMap::from_iter(stubs.chain(self.imports.clone()));
        all.into_iter().map(|(address, name)| (self.offset(address), readable(name))).collect()
    }

    pub(crate) fn routine(&self, ranges: &[Range<u64>], frames: &Frames) -> Routine {
        Routine {
            ranges: ranges.iter().map(|it| self.offset(it.start)..self.offset(it.end)).collect(),
            landing_pads: frames.landing_pads.iter().map(|&it| self.offset(it)).collect(),
        }
    }

    pub(crate) fn symbol_at(&self, address: u64) -> Option<&'a str> {
        self.symbols.get(&address).copied()
    }

    /// The function that a call of `address` reaches, directly or through the procedure linkage
    /// table.
    pub(crate) fn callee(&self, address: u64) -> Option<&'a str> {
        self.symbol_at(address).or_else(|| {
            let stub = self.instructions(address..address + 16);
            let jump = stub.iter().find(|it| it.mnemonic() == Mnemonic::Jmp)?;
            self.import(jump.ip_rel_memory_address())
        })
    }

    pub(crate) fn import(&self, slot: u64) -> Option<&'a str> {
        self.imports.get(&slot).copied()
    }

    /// The slot of the global offset table that holds a symbol's address.
    pub(crate) fn slot_of(&self, symbol: &str) -> Option<u64> {
        self.slots.get(symbol).copied()
    }

    pub(crate) fn address_of(&self, symbol: &str) -> Option<u64> {
        self.addresses.get(symbol).copied()
    }

    /// Whether the file defines or imports the symbol.
    pub(crate) fn knows(&self, symbol: &str) -> bool {
        self.address_of(symbol).or(self.slot_of(symbol)).is_some()
    }

    pub(crate) fn instructions(&self, range: Range<u64>) -> Vec<Instruction> {
        let bytes = self.bytes_from(range.start).get(..(range.end - range.start) as usize);
        let decoder =
            Decoder::with_ip(64, bytes.unwrap_or_default(), range.start, DecoderOptions::NONE);
        decoder.into_iter().collect()
    }

    /// The bytes from `address` to the end of its segment.
    fn bytes_from(&self, address: u64) -> &'a [u8] {
        let segment = self.segments.iter().find(|it| it.0.contains(&address));
        segment.and_then(|it| it.1.get((address - it.0.start) as usize..)).unwrap_or_default()
    }

    /// The frames of the code in these ranges.
    pub(crate) fn frames(&self, ranges: &[Range<u64>]) -> Result<Frames> {
        let mut frames = Frames { rules: Vec::new(), landing_pads: Vec::new() };
        for range in ranges {
            let parse = |it| self.frames.fde_from_offset(&self.bases, it, EhFrame::cie_from_offset);
            let offset = self.frame_entries.range(..=range.start).next_back().map(|it| *it.1);
            let entry = offset.map(parse).transpose()?;
            let Some(entry) = entry.filter(|entry| entry.contains(range.start)) else { continue };
            let mut context = UnwindContext::new();
            let mut rows = entry.rows(&self.frames, &self.bases, &mut context)?;
            while let Some(row) = rows.next_row()? {
                let rule = match *row.cfa() {
                    CfaRule::RegisterAndOffset { register, offset } => (register.0, offset),
                    CfaRule::Expression(_) => FRAME_POINTER,
                };
                frames.rules.push((row.start_address(), rule));
            }
            if let Some(Pointer::Direct(table)) = entry.lsda().filter(|it| it.pointer() != 0) {
                let pads = landing_pads(Slice::new(self.bytes_from(table), LittleEndian));
                frames.landing_pads.extend(pads?.iter().map(|pad| entry.initial_address() + pad));
            }
        }
        frames.rules.sort_by_key(|rule| rule.0);
        frames.landing_pads.sort_unstable();
        frames.landing_pads.dedup();
        Ok(frames)
    }
}

fn thread_block(file: &object::File) -> Option<i64> {
    let object::File::Elf64(elf) = file else { return None };
    let endian = elf.endian();
    let header = |kind| elf.elf_program_headers().iter().find(|it| it.p_type.get(endian) == kind);
    let is_program =
        file.kind() == object::ObjectKind::Executable || header(object::elf::PT_INTERP).is_some();
    let block = header(object::elf::PT_TLS).filter(|_| is_program)?;
    let size = block.p_memsz.get(endian).checked_next_multiple_of(block.p_align.get(endian))?;
    (size as i64).checked_neg()
}

/// Clang names a static local `function.name`, and gcc `name.0`.
fn own_name(symbol: &str, kind: SymbolKind) -> &str {
    match symbol.split_once('.') {
        Some((_, name)) if kind == SymbolKind::Data && !name.starts_with(char::is_numeric) => name,
        _ => symbol,
    }
}

/// A frame that is aligned at run time has no simple rule, but keeps its frame pointer.
const FRAME_POINTER: (u16, i64) = (register::RBP, 16);

pub(crate) struct Frames {
    /// The register and offset that give the canonical frame address, from each address on.
    rules: Vec<(u64, (u16, i64))>,
    /// The addresses at which exception handling resumes, in order.
    pub landing_pads: Vec<u64>,
}

impl Frames {
    pub(crate) fn rule(&self, address: u64) -> (u16, i64) {
        let started = &self.rules[..self.rules.partition_point(|rule| rule.0 <= address)];
        started.last().map_or(FRAME_POINTER, |rule| rule.1)
    }

    pub(crate) fn frame(&self, address: u64) -> Expr {
        let (register, offset) = self.rule(address);
        Expr::Register(register).plus(offset)
    }
}

/// Reads the call-site table of the Itanium C++ ABI. Pads are offsets from the function's start.
fn landing_pads(mut table: Slice) -> Result<Vec<u64>> {
    ensure!(DwEhPe(table.read_u8()?).is_absent(), "its exception tables have an unknown form");
    if !DwEhPe(table.read_u8()?).is_absent() {
        table.read_uleb128()?;
    }
    let (encoding, length) = (DwEhPe(table.read_u8()?), table.read_uleb128()?);
    let mut sites = table.split(length as usize)?;
    let mut pads = Vec::new();
    while !sites.is_empty() {
        let mut field = || match encoding {
            gimli::DW_EH_PE_uleb128 => sites.read_uleb128(),
            _ => sites.read_u32().map(u64::from),
        };
        let (_start, _length, pad) = (field()?, field()?, field()?);
        let _action = sites.read_uleb128()?;
        pads.extend(Some(pad).filter(|&pad| pad != 0));
    }
    Ok(pads)
}
