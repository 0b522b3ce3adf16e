//! Reads where the functions of each translation unit start in a program.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};
use gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::read::ReadCache;
use object::{Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use whybroke_schemas::build::source_path;

/// How GCC and Clang start the names of the functions that initialise a unit's globals.
const INITIALISERS: [&str; 3] =
    ["_GLOBAL__sub_I", "_Z41__static_initialization_and_destruction_0", "__cxx_global_var_init"];

pub(crate) struct Unit {
    /// In the tree.
    pub path: String,
    /// Offsets from the program's first byte.
    pub functions: Vec<u64>,
    pub initialisers: Vec<u64>,
}

/// Only of the units that lie in the tree.
pub(crate) fn of(root: &Path, program: &Path) -> Result<Vec<Unit>> {
    let bytes = ReadCache::new(File::open(root.join(program))?);
    let file = object::File::parse(&bytes)?;
    ensure!(file.architecture() == Architecture::X86_64, "it cannot be traced");
    let base = file.segments().map(|it| it.address() - it.file_range().0).next().unwrap_or(0);
    let functions = file.symbols().filter(|it| it.is_definition() && it.kind() == SymbolKind::Text);
    let mut functions = Vec::from_iter(functions.map(|it| (it.address(), it.name().unwrap_or(""))));
    functions.sort_unstable();

    let sections = DwarfSections::load(|id| {
        let section = file.section_by_name(id.name());
        section.map_or(Ok(Cow::default()), |it| it.uncompressed_data())
    })?;
    let dwarf = sections.borrow(|section| EndianSlice::new(section, LittleEndian));
    let (mut headers, mut units) = (dwarf.units(), Vec::new());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let [folder, name] = [unit.comp_dir, unit.name]
            .map(|it| Path::new(OsStr::from_bytes(it.map_or(&[], |it| it.slice()))));
        let whole = source_path(root, &folder.join(name)).canonicalize().unwrap_or_default();
        let Some(path) = whole.strip_prefix(root).ok().and_then(Path::to_str) else { continue };
        let mut own =
            Unit { path: path.to_owned(), functions: Vec::new(), initialisers: Vec::new() };
        let mut ranges = dwarf.unit_ranges(&unit)?;
        while let Some(range) = ranges.next()? {
            // The linker leaves the code that it has discarded at address 0.
            let end = if range.begin == 0 { 0 } else { range.end };
            let later = &functions[functions.partition_point(|it| it.0 < range.begin)..];
            for (address, name) in later.iter().take_while(|it| it.0 < end) {
                match INITIALISERS.iter().any(|it| name.starts_with(it)) {
                    true => own.initialisers.push(address - base),
                    false => own.functions.push(address - base),
                }
            }
        }
        units.push(own);
    }
    Ok(units)
}
