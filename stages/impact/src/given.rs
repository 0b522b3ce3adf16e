//! Reads a network that the user has written, as lines of text or in the form of `impact.json`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use whybroke_schemas::impact::{Edge, Network, Node};

#[derive(Default, Deserialize)]
struct NetworkFile {
    #[serde(default)]
    nodes: Vec<String>,
    edges: Vec<Link>,
    #[serde(default)]
    dispatch: Vec<Link>,
    #[serde(default)]
    any: Vec<String>,
}

#[derive(Deserialize)]
struct Link {
    from: String,
    to: String,
    mandatory: Option<bool>,
    choice: Option<usize>,
}

pub(crate) fn network(path: &Path) -> Result<Network> {
    parse(&whybroke_cli::read_text(path)?)
        .with_context(|| format!("{} is no network", path.display()))
}

pub(crate) fn parse(text: &str) -> Result<Network> {
    let mut listing = NetworkFile::default();
    if text.trim_start().starts_with('{') {
        listing = serde_json::from_str(text)?;
    } else {
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            let line = line.split('#').next().unwrap_or_default();
            listing.add(line, number).with_context(|| format!("line {number}"))?;
        }
    }
    listing.network()
}

impl NetworkFile {
    fn add(&mut self, line: &str, number: usize) -> Result<()> {
        let Some((from, targets)) = line.split_once("->") else {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [] => {}
                [node] => self.nodes.push(name(node)?),
                [node, "needs", "any"] => self.any.push(name(node)?),
                _ => bail!("write `A -> B`, `A -> B?`, `A -> B | C`, `A needs any` or one name"),
            }
            return Ok(());
        };
        let choice = targets.contains('|').then_some(number);
        for target in targets.split(if choice.is_some() { '|' } else { ',' }).map(str::trim) {
            let mandatory = Some(choice.is_none() && !target.ends_with('?'));
            self.edges.push(Link {
                from: name(from)?,
                to: name(target.trim_end_matches('?'))?,
                mandatory,
                choice,
            });
        }
        Ok(())
    }

    fn network(self) -> Result<Network> {
        let mut nodes: IndexMap<String, bool> =
            self.nodes.into_iter().map(|it| (it, true)).collect();
        let mut edges: IndexMap<(usize, usize), Edge> = IndexMap::new();
        let links = self
            .edges
            .into_iter()
            .map(|it| (it, false))
            .chain(self.dispatch.into_iter().map(|it| (it, true)));
        for (Link { from, to, mandatory, choice }, is_dispatch) in links {
            let title = format!("{from} -> {to}");
            let (from, to) = (nodes.insert_full(from, true).0, nodes.insert_full(to, true).0);
            let mandatory = mandatory.unwrap_or(true) && choice.is_none();
            let earlier = edges
                .insert((from, to), Edge { from, to, mandatory, choice, is_dispatch, site: None });
            ensure!(
                earlier.is_none_or(|it| (it.mandatory, it.choice) == (mandatory, choice)),
                "{title} is given in two ways"
            );
        }
        for name in self.any {
            *nodes
                .get_mut(&name)
                .with_context(|| format!("{name} needs any input, but is in no edge"))? = false;
        }
        ensure!(!nodes.is_empty(), "it names no node");
        // An edge from a node to itself cannot spread a defect, so it is dropped. It does satisfy
        // any choice that it is part of.
        let met = Vec::from_iter(
            edges.values().filter(|it| it.from == it.to).map(|it| (it.from, it.choice)),
        );
        edges.retain(|ends, _| ends.0 != ends.1);
        edges
            .values_mut()
            .filter(|it| met.contains(&(it.from, it.choice)))
            .for_each(|it| it.choice = None);
        let nodes = nodes.into_iter().map(|(name, needs_all)| Node { name, needs_all }).collect();
        Ok(Network { nodes, edges: edges.into_values().collect() })
    }
}

fn name(text: &str) -> Result<String> {
    let name = text.trim();
    let is_plain = !name.is_empty() && !name.contains([' ', '\t', ',', '|', '?', '>', ';']);
    ensure!(is_plain, "`{name}` is not one name; write one edge a line, as `A -> B`");
    Ok(name.to_owned())
}
