//! One ELF file: its code, symbols, call frames and debug sections.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::Result;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DwarfSections, EhFrame, EndianSlice, FrameDescriptionEntry,
    LittleEndian, UnwindContext, UnwindSection,
};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::{
    Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SymbolKind,
};
use whybroke_schemas::plan::Origin;

use crate::names::readable;

pub(crate) type Slice<'a> = EndianSlice<'a, LittleEndian>;

pub(crate) struct Binary<'a> {
    file: object::File<'a>,
    debug: DwarfSections<Cow<'a, [u8]>>,
    frames: EhFrame<Slice<'a>>,
    bases: BaseAddresses,
    frame_entries: BTreeMap<u64, FrameDescriptionEntry<Slice<'a>>>,
    /// The address at which the file's first byte is linked.
    base: u64,
    symbols: BTreeMap<u64, &'a str>,
    addresses: HashMap<&'a str, u64>,
    /// The slots that the dynamic loader fills, each with its symbol.
    imports: HashMap<u64, &'a str>,
}

impl<'a> Binary<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Binary<'a>> {
        let file = object::File::parse(bytes)?;
        let debug = DwarfSections::load(|id| {
            file.section_by_name(id.name()).map_or(Ok(Cow::default()), |it| it.uncompressed_data())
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
                frame_entries.insert(entry.initial_address(), entry);
            }
        }

        let defined: Vec<(u64, &str)> = (file.symbols())
            .filter(|it| {
                it.is_definition() && matches!(it.kind(), SymbolKind::Text | SymbolKind::Data)
            })
            .filter_map(|it| Some((it.address(), it.name().ok()?)))
            .collect();
        let imports = file.dynamic_relocations().into_iter().flatten().filter_map(|(slot, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let is_slot = matches!(relocation.flags(), object::RelocationFlags::Elf { r_type }
                if r_type == object::elf::R_X86_64_GLOB_DAT || r_type == object::elf::R_X86_64_JUMP_SLOT);
            let symbol = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
            Some((slot, symbol.name().ok().filter(|_| is_slot)?))
        });
        Ok(Binary {
            imports: imports.collect(),
            base: file.segments().map(|it| it.address() - it.file_range().0).next().unwrap_or(0),
            addresses: defined.iter().map(|&(address, name)| (name, address)).collect(),
            symbols: defined.into_iter().collect(),
            file,
            debug,
            frames,
            bases,
            frame_entries,
        })
    }

    pub(crate) fn is_x86_64(&self) -> bool {
        self.file.architecture() == object::Architecture::X86_64
    }

    pub(crate) fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        self.debug.borrow(|section| EndianSlice::new(section, LittleEndian))
    }

    /// Turns a linked address into an offset from the file's first mapped byte.
    pub(crate) fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.base)
    }

    pub(crate) fn symbols(&self) -> Vec<(u64, String)> {
        self.symbols.iter().map(|(&address, name)| (self.offset(address), readable(name))).collect()
    }

    pub(crate) fn name_at(&self, address: u64) -> Option<String> {
        self.symbols.get(&address).map(|name| readable(name))
    }

    /// The name of the function that a call of `address` reaches, also through the linkage table.
    pub(crate) fn callee(&self, address: u64) -> Option<String> {
        self.name_at(address).or_else(|| {
            let stub = self.instructions(address..address + 16);
            let jump = stub.iter().find(|it| it.mnemonic() == Mnemonic::Jmp)?;
            self.import(jump.ip_rel_memory_address())
        })
    }

    pub(crate) fn import(&self, slot: u64) -> Option<String> {
        self.imports.get(&slot).map(|name| readable(name))
    }

    /// The slot that holds a global's address. The loader may bind it to a copy in another module.
    pub(crate) fn slot_of(&self, symbol: &str) -> Option<u64> {
        self.imports.iter().filter(|import| *import.1 == symbol).map(|import| *import.0).min()
    }

    pub(crate) fn address_of(&self, symbol: &str) -> Option<u64> {
        self.addresses.get(symbol).copied()
    }

    pub(crate) fn instructions(&self, range: Range<u64>) -> Vec<Instruction> {
        let size = range.end - range.start;
        let bytes = self.file.segments().find_map(|it| it.data_range(range.start, size).ok()?);
        let decoder =
            Decoder::with_ip(64, bytes.unwrap_or_default(), range.start, DecoderOptions::NONE);
        decoder.into_iter().collect()
    }

    /// How to find the canonical frame address, from each address on, in the code at `start`.
    pub(crate) fn frame_rules(&self, start: u64) -> Result<Vec<(u64, Option<Origin>)>> {
        let mut rules = Vec::new();
        let entry = self.frame_entries.range(..=start).next_back().map(|it| it.1);
        if let Some(entry) = entry.filter(|entry| entry.contains(start)) {
            let mut context = UnwindContext::new();
            let mut rows = entry.rows(&self.frames, &self.bases, &mut context)?;
            while let Some(row) = rows.next_row()? {
                rules.push(match row.cfa() {
                    CfaRule::RegisterAndOffset { register, offset } => {
                        (row.start_address(), Some(Origin::Register(register.0, *offset)))
                    }
                    CfaRule::Expression(_) => (row.start_address(), None),
                });
            }
        }
        Ok(rules)
    }
}
