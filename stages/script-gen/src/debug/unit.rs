//! One compilation unit: its line table, and access to its entries.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use gimli::{AttributeValue, ColumnType, DwAt, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;
use whybroke_schemas::build::Build;

use crate::binary::{Binary, Slice};

/// A debugging information entry, as DWARF calls the nodes of its tree.
pub(super) type Die<'u, 'a> = gimli::DebuggingInformationEntry<'u, 'u, Slice<'a>>;

/// Identifies a type by the offset of its entry in the debug information.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TypeId(pub(super) usize);

/// One row of the line table.
#[derive(Clone)]
pub(crate) struct LineRow {
    pub address: u64,
    /// `None` outside the project.
    pub file: Option<Arc<str>>,
    pub line: u32,
    /// In bytes, counted from 1. It is 0 if unknown.
    pub column: u32,
    pub ends_prologue: bool,
}

/// Resolves each path once, since most units name the same headers.
pub(super) struct ProjectFiles<'p> {
    root: &'p Path,
    borrowed: &'p BTreeSet<String>,
    known: Mutex<FxHashMap<PathBuf, Option<Arc<str>>>>,
}

impl<'p> ProjectFiles<'p> {
    pub(super) fn new(build: &'p Build) -> ProjectFiles<'p> {
        ProjectFiles { root: &build.root, borrowed: &build.borrowed, known: Mutex::default() }
    }

    /// `None` for a file outside the project.
    fn relative(&self, path: PathBuf) -> Option<Arc<str>> {
        let resolve = |path: &PathBuf| {
            Some(Path::new(&*self.absolute(path)?).strip_prefix(self.root).ok()?.to_str()?.into())
        };
        self.known.lock().ok()?.entry(path).or_insert_with_key(resolve).clone()
    }

    fn absolute(&self, recorded: &Path) -> Option<Arc<str>> {
        let path = whybroke_schemas::build::source_path(self.root, recorded);
        Some(path.canonicalize().ok()?.to_str()?.into())
    }
}

pub(super) struct CompilationUnit<'u, 'a> {
    pub dwarf: UnitRef<'u, Slice<'a>>,
    pub binary: &'u Binary<'u>,
    pub index: usize,
    /// Whether the compiler says that it optimised the unit. Only gcc records its flags.
    pub optimised: bool,
    /// Whether a draft has taken its code from another build.
    pub is_borrowed: bool,
    /// By the line table's index; `None` for a file outside the project.
    files: Vec<Option<Arc<str>>>,
    /// Ordered by address.
    rows: Vec<LineRow>,
}

impl<'u, 'a> CompilationUnit<'u, 'a> {
    pub(super) fn read(
        dwarf: UnitRef<'u, Slice<'a>>,
        binary: &'u Binary<'u>,
        index: usize,
        project: &ProjectFiles,
    ) -> Result<CompilationUnit<'u, 'a>> {
        let (files, rows) = Default::default();
        let [folder, name] = [dwarf.comp_dir, dwarf.name]
            .map(|it| Path::new(OsStr::from_bytes(it.map_or(&[], |it| it.slice()))));
        let source = project.relative(folder.join(name));
        let is_borrowed = source.as_ref().is_some_and(|it| project.borrowed.contains(&**it));
        // A source that the build compiles is the project's wherever it lies, as a reproducer may.
        let is_built_here = project.relative(folder.to_owned()).is_some();
        let outside = Some(folder.join(name)).filter(|_| source.is_none() && is_built_here);
        let mut unit =
            CompilationUnit { dwarf, binary, index, optimised: false, is_borrowed, files, rows };
        unit.read_lines(project, outside.as_deref())?;
        let producer = unit.text(&unit.root()?, gimli::DW_AT_producer).unwrap_or_default();
        let level = producer.rsplit(' ').find(|flag| flag.starts_with("-O"));
        unit.optimised = level.is_some_and(|flag| flag != "-O0");
        Ok(unit)
    }

    /// `outside` is the unit's own source, if that counts as the project's though it lies elsewhere.
    fn read_lines(&mut self, project: &ProjectFiles, outside: Option<&Path>) -> Result<()> {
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
            let absolute = outside.filter(|&own| own == full).and_then(|own| project.absolute(own));
            self.files.push(file.and_then(|_| absolute.or_else(|| project.relative(full))));
        }
        let mut rows = program.rows();
        let mut sequence = Vec::new();
        while let Some((_, row)) = rows.next_row()? {
            if row.end_sequence() {
                // The linker leaves the lines of code that it discarded at address 0.
                if sequence.first().is_some_and(|first: &LineRow| first.address != 0) {
                    self.rows.append(&mut sequence);
                }
                sequence.clear();
            } else if let Some(line) = row.line() {
                sequence.push(LineRow {
                    address: row.address(),
                    file: self.files.get(row.file_index() as usize).cloned().flatten(),
                    line: line.get() as u32,
                    column: match row.column() {
                        ColumnType::LeftEdge => 0,
                        ColumnType::Column(column) => column.get() as u32,
                    },
                    ends_prologue: row.prologue_end(),
                });
            }
        }
        self.rows.sort_by_key(|row| row.address);
        Ok(())
    }

    pub(super) fn project_files(&self) -> Vec<Arc<str>> {
        self.files.iter().flatten().cloned().collect()
    }

    /// The project's file that an attribute names.
    pub(super) fn file(&self, entry: &Die<'_, 'a>, name: DwAt) -> Option<Arc<str>> {
        let AttributeValue::FileIndex(index) = self.attribute(entry, name)? else { return None };
        self.files.get(index as usize)?.clone()
    }

    pub(super) fn is_from_project(&self, entry: &Die<'_, 'a>) -> bool {
        self.file(entry, gimli::DW_AT_decl_file).is_some()
    }

    pub(super) fn rows(&self, range: &Range<u64>) -> &[LineRow] {
        let index = |address| self.rows.partition_point(|row| row.address < address);
        &self.rows[index(range.start)..index(range.end)]
    }

    pub(super) fn ranges(&self, entry: &Die<'_, 'a>) -> Result<Vec<Range<u64>>> {
        let mut ranges = Vec::new();
        let mut all = self.dwarf.die_ranges(entry)?;
        while let Some(range) = all.next()? {
            ranges.extend(
                (range.begin != 0 && range.begin < range.end).then_some(range.begin..range.end),
            );
        }
        Ok(ranges)
    }

    pub(super) fn address(&self, entry: &Die<'_, 'a>) -> Result<Option<u64>> {
        let Some(value) = entry.attr_value(gimli::DW_AT_low_pc)? else { return Ok(None) };
        Ok(self.dwarf.attr_address(value)?)
    }

    pub(super) fn root(&self) -> Result<Die<'u, 'a>> {
        Ok(self.dwarf.unit.entry(UnitOffset(self.dwarf.header.header_size()))?)
    }

    pub(super) fn children(&self, offset: UnitOffset) -> Result<Vec<Die<'u, 'a>>> {
        let mut tree = self.dwarf.unit.entries_tree(Some(offset))?;
        let mut nodes = tree.root()?.children();
        let mut children = Vec::new();
        while let Some(node) = nodes.next()? {
            children.push(self.dwarf.unit.entry(node.entry().offset())?);
        }
        Ok(children)
    }

    /// An attribute of the entry, or of the declaration that it completes.
    pub(super) fn attribute(
        &self,
        entry: &Die<'_, 'a>,
        name: DwAt,
    ) -> Option<AttributeValue<Slice<'a>>> {
        let origin = |entry: &Die<'_, 'a>| {
            let offset = self.reference(entry, gimli::DW_AT_abstract_origin);
            let offset = offset.or_else(|| self.reference(entry, gimli::DW_AT_specification))?;
            self.dwarf.unit.entry(offset).ok()
        };
        let own = |entry: &Die<'_, 'a>| entry.attr_value(name).ok()?;
        own(entry).or_else(|| {
            std::iter::successors(origin(entry), origin).take(4).find_map(|it| own(&it))
        })
    }

    pub(super) fn has(&self, entry: &Die<'_, 'a>, name: DwAt) -> bool {
        self.attribute(entry, name).is_some()
    }

    pub(super) fn is_declaration(&self, entry: &Die<'_, 'a>) -> bool {
        matches!(entry.attr(gimli::DW_AT_declaration), Ok(Some(_)))
    }

    pub(super) fn number(&self, entry: &Die<'_, 'a>, name: DwAt) -> Option<u64> {
        self.attribute(entry, name)?.udata_value()
    }

    pub(super) fn constant(&self, entry: &Die<'_, 'a>) -> Option<i64> {
        match self.attribute(entry, gimli::DW_AT_const_value)? {
            AttributeValue::Sdata(value) => Some(value),
            other => other.udata_value().map(|value| value as i64),
        }
    }

    fn text(&self, entry: &Die<'_, 'a>, name: DwAt) -> Option<&'a str> {
        self.dwarf.attr_string(self.attribute(entry, name)?).ok()?.to_string().ok()
    }

    pub(super) fn name(&self, entry: &Die<'_, 'a>) -> Option<String> {
        self.text(entry, gimli::DW_AT_name).map(str::to_owned)
    }

    pub(super) fn symbol(&self, entry: &Die<'_, 'a>) -> Option<&'a str> {
        self.text(entry, gimli::DW_AT_linkage_name).or_else(|| self.text(entry, gimli::DW_AT_name))
    }

    pub(super) fn id(&self, offset: UnitOffset) -> TypeId {
        TypeId(offset.to_debug_info_offset(&self.dwarf.header).map_or(0, |it| it.0))
    }

    pub(super) fn type_of(&self, entry: &Die<'_, 'a>) -> Option<TypeId> {
        match self.attribute(entry, gimli::DW_AT_type)? {
            AttributeValue::UnitRef(offset) => Some(self.id(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(TypeId(offset.0)),
            _ => None,
        }
    }

    /// A reference that the entry itself holds.
    pub(super) fn reference(&self, entry: &Die<'_, 'a>, name: DwAt) -> Option<UnitOffset> {
        match entry.attr_value(name).ok()?? {
            AttributeValue::UnitRef(offset) => Some(offset),
            _ => None,
        }
    }
}
