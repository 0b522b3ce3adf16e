//! One compilation unit's debug information: its lines, functions and globals.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gimli::{AttributeValue, DwAt, UnitOffset, UnitRef};

use crate::binary::Slice;

pub(crate) type Entry<'u, 'a> = gimli::DebuggingInformationEntry<'u, 'u, Slice<'a>>;

pub(crate) struct Unit<'u, 'a> {
    pub dwarf: UnitRef<'u, Slice<'a>>,
    /// By the line table's index; `None` for a file outside the project.
    files: Vec<Option<String>>,
    /// Ordered by address.
    rows: Vec<Row>,
    pub functions: Vec<Function>,
    pub globals: Vec<Global>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub address: u64,
    pub file: u64,
    pub line: u32,
    pub ends_prologue: bool,
}

/// A function with code, from a file of the project.
pub(crate) struct Function {
    pub entry: UnitOffset,
    /// The first holds the entry point.
    pub ranges: Vec<Range<u64>>,
    pub file: String,
    pub line: u32,
}

pub(crate) struct Global {
    pub name: String,
    /// With its namespaces and classes.
    pub qualified: String,
    /// The definition, if the unit has it; else the declaration.
    pub entry: UnitOffset,
}

impl<'u, 'a> Unit<'u, 'a> {
    pub(crate) fn read(dwarf: UnitRef<'u, Slice<'a>>, root: &Path) -> Result<Unit<'u, 'a>> {
        let (files, rows, functions, globals) = Default::default();
        let mut unit = Unit { dwarf, files, rows, functions, globals };
        unit.read_lines(root)?;
        if unit.files.iter().any(Option::is_some) {
            unit.read_entries()?;
        }
        Ok(unit)
    }

    fn read_lines(&mut self, root: &Path) -> Result<()> {
        let Some(program) = self.dwarf.line_program.clone() else { return Ok(()) };
        let header = program.header();
        let path = |text: Slice| PathBuf::from(OsStr::from_bytes(text.slice()));
        // DWARF 4 counts files from 1, and DWARF 5 from 0.
        for file in (0..=header.file_names().len() as u64).map(|index| header.file(index)) {
            let mut full = self.dwarf.comp_dir.map(path).unwrap_or_default();
            for part in
                file.iter().flat_map(|it| it.directory(header).into_iter().chain([it.path_name()]))
            {
                full.push(path(self.dwarf.attr_string(part)?));
            }
            let relative =
                || Some(full.canonicalize().ok()?.strip_prefix(root).ok()?.to_str()?.to_owned());
            self.files.push(file.and_then(|_| relative()));
        }
        let mut rows = program.rows();
        let mut sequence = Vec::new();
        while let Some((_, row)) = rows.next_row()? {
            if row.end_sequence() {
                // The linker leaves the lines of code that it discarded at address 0.
                if sequence.first().is_some_and(|first: &Row| first.address != 0) {
                    self.rows.append(&mut sequence);
                }
                sequence.clear();
            } else if let Some(line) = row.line() {
                sequence.push(Row {
                    address: row.address(),
                    file: row.file_index(),
                    line: line.get() as u32,
                    ends_prologue: row.prologue_end(),
                });
            }
        }
        self.rows.sort_by_key(|row| row.address);
        Ok(())
    }

    fn read_entries(&mut self) -> Result<()> {
        // For each open entry, the prefix of the names in it; `None` inside a function.
        let mut scopes: Vec<Option<String>> = Vec::new();
        let mut declared: HashMap<UnitOffset, usize> = HashMap::new();
        let mut depth = 0;
        let mut cursor = self.dwarf.unit.entries();
        while let Some((step, entry)) = cursor.next_dfs()? {
            depth += step;
            scopes.truncate(depth as usize);
            let prefix = scopes.last().map_or(Some(""), |scope| scope.as_deref());
            let mut inner = None;
            match (entry.tag(), prefix) {
                (gimli::DW_TAG_subprogram, _) => self.functions.extend(self.function(entry)?),
                (gimli::DW_TAG_compile_unit, _) => inner = Some(String::new()),
                (gimli::DW_TAG_namespace, Some(prefix)) => {
                    inner = Some(
                        self.name(entry).map_or(prefix.to_owned(), |it| format!("{prefix}{it}::")),
                    );
                }
                (gimli::DW_TAG_variable, Some(prefix)) => {
                    let declaration = self.own_reference(entry, gimli::DW_AT_specification);
                    if let Some(declaration) = declaration {
                        if let Some(&index) = declared.get(&declaration) {
                            self.globals[index].entry = entry.offset();
                        }
                    } else if let (Some(name), true) =
                        (self.name(entry), self.is_from_project(entry))
                    {
                        declared.insert(entry.offset(), self.globals.len());
                        let qualified = format!("{prefix}{name}");
                        self.globals.push(Global { name, qualified, entry: entry.offset() });
                    }
                }
                _ => {}
            }
            scopes.push(inner);
        }
        Ok(())
    }

    fn function(&self, entry: &Entry<'_, 'a>) -> Result<Option<Function>> {
        let ranges = self.ranges(entry)?;
        let Some(first) = ranges.first().and_then(|range| self.rows(range).first()) else {
            return Ok(None);
        };
        let file = self.file(first.file).map(str::to_owned);
        Ok(file.map(|file| Function { entry: entry.offset(), ranges, file, line: first.line }))
    }

    fn is_from_project(&self, entry: &Entry<'_, 'a>) -> bool {
        matches!(self.attribute(entry, gimli::DW_AT_decl_file),
            Some(AttributeValue::FileIndex(index)) if self.file(index).is_some())
    }

    pub(crate) fn file(&self, index: u64) -> Option<&str> {
        self.files.get(index as usize)?.as_deref()
    }

    pub(crate) fn rows(&self, range: &Range<u64>) -> &[Row] {
        let index = |address| self.rows.partition_point(|row| row.address < address);
        &self.rows[index(range.start)..index(range.end)]
    }

    pub(crate) fn row_at(&self, address: u64) -> Option<&Row> {
        self.rows[..self.rows.partition_point(|row| row.address <= address)].last()
    }

    pub(crate) fn ranges(&self, entry: &Entry<'_, 'a>) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        let mut all = self.dwarf.die_ranges(entry)?;
        while let Some(range) = all.next()? {
            ranges.extend(
                (range.begin != 0 && range.begin < range.end).then_some(range.begin..range.end),
            );
        }
        Ok(ranges)
    }

    pub(crate) fn entry(&self, offset: UnitOffset) -> Result<Entry<'u, 'a>> {
        Ok(self.dwarf.unit.entry(offset)?)
    }

    pub(crate) fn children(&self, offset: UnitOffset) -> Result<Vec<Entry<'u, 'a>>> {
        let mut tree = self.dwarf.unit.entries_tree(Some(offset))?;
        let mut nodes = tree.root()?.children();
        let mut children = Vec::new();
        while let Some(node) = nodes.next()? {
            children.push(self.entry(node.entry().offset())?);
        }
        Ok(children)
    }

    /// An attribute of the entry, or of the declaration that it completes.
    pub(crate) fn attribute(
        &self,
        entry: &Entry<'_, 'a>,
        name: DwAt,
    ) -> Option<AttributeValue<Slice<'a>>> {
        let origin = |entry: &Entry<'_, 'a>| {
            let offset = self.own_reference(entry, gimli::DW_AT_abstract_origin);
            self.entry(offset.or_else(|| self.own_reference(entry, gimli::DW_AT_specification))?)
                .ok()
        };
        let own = |entry: &Entry<'_, 'a>| entry.attr_value(name).ok()?;
        own(entry).or_else(|| {
            std::iter::successors(origin(entry), origin).take(4).find_map(|it| own(&it))
        })
    }

    pub(crate) fn number(&self, entry: &Entry<'_, 'a>, name: DwAt) -> Option<u64> {
        self.attribute(entry, name)?.udata_value()
    }

    pub(crate) fn text(&self, entry: &Entry<'_, 'a>, name: DwAt) -> Option<String> {
        Some(
            self.dwarf
                .attr_string(self.attribute(entry, name)?)
                .ok()?
                .to_string_lossy()
                .into_owned(),
        )
    }

    pub(crate) fn name(&self, entry: &Entry<'_, 'a>) -> Option<String> {
        self.text(entry, gimli::DW_AT_name)
    }

    pub(crate) fn type_of(&self, entry: &Entry<'_, 'a>) -> Option<UnitOffset> {
        as_reference(self.attribute(entry, gimli::DW_AT_type)?)
    }

    /// Whether the compiler says that it optimised this unit. Only gcc records its flags.
    pub(crate) fn is_optimised(&self) -> bool {
        let mut cursor = self.dwarf.unit.entries();
        let root = cursor.next_dfs().ok().flatten();
        let producer = root.and_then(|(_, root)| self.text(root, gimli::DW_AT_producer));
        producer.is_some_and(|it| {
            it.rsplit(' ').find(|flag| flag.starts_with("-O")).is_some_and(|flag| flag != "-O0")
        })
    }

    fn own_reference(&self, entry: &Entry<'_, 'a>, name: DwAt) -> Option<UnitOffset> {
        as_reference(entry.attr_value(name).ok()??)
    }
}

fn as_reference(value: AttributeValue<Slice>) -> Option<UnitOffset> {
    match value {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}
