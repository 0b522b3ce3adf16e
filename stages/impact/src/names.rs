//! Finds the nodes and edges that the user names.

use anyhow::Result;
use whybroke_cli::wrong_call;
use whybroke_schemas::impact::{Defect, Impact, Network};

/// `name` is that of a node, or two of those with `->` between them.
pub(crate) fn find_defect(impact: &Impact, name: &str) -> Result<Defect> {
    let Some((from, to)) = name.split_once("->") else {
        return Ok(Defect { node: find_node(&impact.network, name)?, ..Defect::default() });
    };
    let ends = (find_node(&impact.network, from)?, find_node(&impact.network, to)?);
    let edge = impact.network.edges.iter().position(|it| (it.from, it.to) == ends);
    let edge = edge.ok_or_else(|| {
        wrong_call!("{} does not call {}", impact.name(ends.0), impact.name(ends.1))
    })?;
    Ok(Defect { node: impact.ends(edge).0, edge: Some(edge), ..Defect::default() })
}

/// Finds a node by name. The user may leave out its package, namespace or folder, and a file's
/// extension.
pub(crate) fn find_node(network: &Network, name: &str) -> Result<usize> {
    let (name, names) = (name.trim(), || network.nodes.iter().map(|it| &it.name[..]).enumerate());
    let ends_in = |own: &str| {
        own.strip_suffix(name).is_some_and(|it| it.is_empty() || it.ends_with(['.', ':', '/']))
    };
    let is_stem = |own: &str| file_stem(own).is_some_and(ends_in);
    let tests: [&dyn Fn(&str) -> bool; 3] = [&|it| it == name, &ends_in, &is_stem];
    let found = tests
        .iter()
        .map(|fits| Vec::from_iter(names().filter(|it| fits(it.1))))
        .find(|it| !it.is_empty());
    match found.as_deref() {
        Some([only]) => Ok(only.0),
        Some([first, second, ..]) => {
            Err(wrong_call!("{name} may mean {} or {}; give the whole name", first.1, second.1))
        }
        _ => {
            let likeness = |own: &str| {
                let parts = own.split(['.', ':', '/']).chain([own]);
                parts
                    .map(|it| {
                        (strsim::jaro_winkler(&it.to_lowercase(), &name.to_lowercase()) * 1000.0)
                            as u32
                    })
                    .max()
            };
            let nearest = names().map(|it| it.1).max_by_key(|it| likeness(it)).unwrap_or_default();
            Err(wrong_call!(
                "there is no class or file {name} in the network; the nearest name is {nearest}"
            ))
        }
    }
}

/// The name of a file's node without its extension, or `None` for the node of a class.
pub(crate) fn file_stem(name: &str) -> Option<&str> {
    whybroke_syntax::Language::of(name).and(name.rsplit_once('.')).map(|it| it.0)
}
