//! Reads the direct calls of one x86-64 program or library, with their places in the sources.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Loader, Location};
use anyhow::{Result, anyhow, ensure};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use object::{
    Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, ReadCache,
    RelocationTarget, SymbolKind,
};

/// A stub of the procedure linkage table has its jump within so many bytes.
const STUB_BYTES: u64 = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SourceLine {
    /// Relative to the project.
    pub file: Arc<str>,
    pub line: u32,
}

/// By its symbol.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Callee {
    /// With a line of its code.
    Local(String, SourceLine),
    Imported(String),
}

#[derive(Default)]
pub(super) struct MachineCode {
    /// Those from the project's own lines, inlined ones included.
    pub calls: BTreeSet<(SourceLine, Callee)>,
    pub exports: BTreeMap<String, SourceLine>,
    /// The files of the project that have code here.
    pub sources: BTreeSet<String>,
}

/// Knows which paths of the debug information lie in the project.
struct Sources<'s> {
    root: &'s Path,
    known: HashMap<String, Option<Arc<str>>>,
}

impl Sources<'_> {
    fn line(&mut self, location: Option<&Location>) -> Option<SourceLine> {
        let (path, line) = location.and_then(|it| it.file.zip(it.line))?;
        if !self.known.contains_key(path) {
            let whole =
                whybroke_schemas::build::source_path(self.root, path.as_ref()).canonicalize().ok();
            let own = whole.as_ref().and_then(|it| it.strip_prefix(self.root).ok()?.to_str());
            self.known.insert(path.to_owned(), own.map(Arc::from));
        }
        Some(SourceLine { file: self.known[path].clone()?, line })
    }

    /// Each function that is open at an address, innermost first, with its symbol.
    fn frames(&mut self, debug: &Loader, address: u64) -> Vec<(String, Option<SourceLine>)> {
        let mut frames = debug.find_frames(address).ok();
        let frames = std::iter::from_fn(|| frames.as_mut()?.next().ok()?);
        let name =
            |it: &addr2line::FunctionName<_>| it.raw_name().map(String::from).unwrap_or_default();
        frames
            .map(|it| {
                (
                    it.function.as_ref().map(name).unwrap_or_default(),
                    self.line(it.location.as_ref()),
                )
            })
            .collect()
    }
}

impl MachineCode {
    /// `None` if it has no debug information.
    pub(super) fn read(path: &Path, root: &Path) -> Result<Option<MachineCode>> {
        let bytes = ReadCache::new(File::open(path)?);
        let file = object::File::parse(&bytes)?;
        ensure!(
            file.architecture() == Architecture::X86_64 && file.kind() != ObjectKind::Relocatable
        );
        if !file.has_debug_symbols() {
            return Ok(None);
        }
        let debug = Loader::new(path).map_err(|error| anyhow!("{error}"))?;
        let (mut sources, mut code) =
            (Sources { root, known: HashMap::new() }, MachineCode::default());

        let functions = Vec::from_iter(
            file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.is_definition()),
        );
        let mut starts = HashMap::new();
        for function in &functions {
            if let Some((_, Some(start))) = sources.frames(&debug, function.address()).pop() {
                code.exports.extend(
                    function
                        .is_global()
                        .then(|| (function.name().unwrap_or_default().to_owned(), start.clone())),
                );
                starts.insert(function.address(), (function.name()?, start));
            }
        }
        let imports = HashMap::<_, _>::from_iter(
            file.dynamic_relocations().into_iter().flatten().filter_map(|(slot, it)| {
                let RelocationTarget::Symbol(index) = it.target() else { return None };
                Some((slot, file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?))
            }),
        );
        let instructions = |address: u64, size: u64| {
            let bytes = file.sections().find_map(|it| {
                let left = (it.address() + it.size()).checked_sub(address).filter(|&it| it > 0)?;
                it.data_range(address, size.min(left)).ok()?.filter(|_| it.address() > 0)
            });
            Decoder::with_ip(64, bytes.unwrap_or_default(), address, DecoderOptions::NONE)
                .into_iter()
        };
        let import = |it: &Instruction| {
            imports.get(&it.ip_rel_memory_address()).filter(|_| it.is_ip_rel_memory_operand())
        };

        for function in &functions {
            let own = function.address()..function.address() + function.size();
            for instruction in instructions(own.start, function.size())
                .filter(|it| it.flow_control() != FlowControl::Next)
            {
                let target = instruction.near_branch_target();
                let stub = || {
                    instructions(target, STUB_BYTES)
                        .find(|it| it.flow_control() != FlowControl::Next)
                };
                let callee = match starts.get(&target) {
                    _ if own.contains(&target) => None,
                    Some((name, start)) => Some(Callee::Local((*name).to_owned(), start.clone())),
                    None if target == 0 => {
                        import(&instruction).map(|it| Callee::Imported((*it).to_owned()))
                    }
                    None => stub()
                        .as_ref()
                        .and_then(import)
                        .map(|it| Callee::Imported((*it).to_owned())),
                };
                let site = || debug.find_location(instruction.ip()).ok().flatten();
                code.calls.extend(
                    callee.and_then(|callee| Some((sources.line(site().as_ref())?, callee))),
                );
            }
            for (address, ..) in debug.find_location_range(own.start, own.end).into_iter().flatten()
            {
                for [(name, inner), (_, outer)] in sources
                    .frames(&debug, address)
                    .windows(2)
                    .map(|it| [it[0].clone(), it[1].clone()])
                {
                    code.calls.extend(
                        outer.zip(inner).map(|(site, inner)| (site, Callee::Local(name, inner))),
                    );
                }
            }
        }
        code.sources = sources.known.into_values().flatten().map(|it| it.to_string()).collect();
        Ok(Some(code))
    }
}
