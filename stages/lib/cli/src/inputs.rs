//! A stage's input files, sorted by the kind that each says it is.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use whybroke_schemas::build::Build;
use whybroke_schemas::culprits::Culprits;
use whybroke_schemas::outcomes::{Outcome, Outcomes};
use whybroke_schemas::{Artifact, Digest, Header, Kind};

use crate::wrong_call;

pub struct Inputs {
    files: Vec<(Kind, PathBuf)>,
    digests: Vec<Digest>,
}

impl Inputs {
    /// Refuses a file whose kind is not among those `accepted`.
    pub fn open(paths: &[PathBuf], accepted: &[Kind]) -> Result<Inputs> {
        let mut files = Vec::new();
        let mut digests = Vec::new();
        for path in paths {
            let kind = Header::read(path)?.kind;
            if !accepted.contains(&kind) {
                let kinds: Vec<String> = accepted.iter().map(Kind::to_string).collect();
                bail!("{} holds {kind}; this stage reads {}", path.display(), kinds.join(", "));
            }
            digests.push(Header::digest_of_body(path)?);
            files.push((kind, path.clone()));
        }
        digests.sort();
        Ok(Inputs { files, digests })
    }

    /// For the header of the output. They do not depend on the order of the files.
    pub fn digests(&self) -> &[Digest] {
        &self.digests
    }

    pub fn paths(&self, kind: Kind) -> Vec<&Path> {
        self.files.iter().filter(|file| file.0 == kind).map(|file| file.1.as_path()).collect()
    }

    pub fn all<A: Artifact>(&self) -> Result<Vec<A>> {
        self.paths(A::KIND).into_iter().map(A::read).collect()
    }

    pub fn optional<A: Artifact>(&self) -> Result<Option<A>> {
        match self.paths(A::KIND)[..] {
            [] => Ok(None),
            [path] => A::read(path).map(Some),
            [first, second, ..] => Err(wrong_call!(
                "{} and {} both hold {}; give only one",
                first.display(),
                second.display(),
                A::KIND
            )),
        }
    }

    pub fn one<A: Artifact>(&self) -> Result<A> {
        self.optional()?.ok_or_else(|| Inputs::missing(A::KIND))
    }

    /// The one build; or with `twin`, that of this culprit, counted from 1.
    pub fn build_or_twin(&self, twin: Option<usize>) -> Result<Build> {
        let Some(number) = twin else { return self.one() };
        let culprit = self.one::<Culprits>()?.culprits.into_iter().nth(number.wrapping_sub(1));
        let twin = culprit.and_then(|it| it.twin);
        twin.map(|it| it.build)
            .ok_or_else(|| wrong_call!("the culprits hold no twin number {number}"))
    }

    pub fn missing(kind: Kind) -> anyhow::Error {
        wrong_call!("no input holds {kind}; add a file that {} wrote", kind.producer())
    }

    /// The outcomes of all shards that tested the sources with this digest, ordered by name.
    pub fn outcomes_of(&self, tree: Digest) -> Result<Vec<Outcome>> {
        Ok(self.outcomes(Some(tree))?.1)
    }

    /// As [`Inputs::outcomes_of`]. With no digest given, that of the first shard is taken.
    pub fn outcomes(&self, tree: Option<Digest>) -> Result<(Digest, Vec<Outcome>)> {
        let mut shards: Vec<Outcomes> = self.all()?;
        let tree = tree.or(shards.first().map(|it| it.tree));
        shards.retain(|shard| Some(shard.tree) == tree);
        let Some(tree) = tree.filter(|_| !shards.is_empty()) else {
            return Err(wrong_call!(
                "no input holds outcomes of this version; add what whybroke-run-tests wrote for it"
            ));
        };
        let mut outcomes: Vec<Outcome> = shards.into_iter().flat_map(|s| s.outcomes).collect();
        outcomes.sort_by(|a, b| a.test.name.cmp(&b.test.name));
        Ok((tree, outcomes))
    }
}

/// The digest of the sources that all traces and partial models of an inference stage came from.
pub fn common_tree(mut trees: impl Iterator<Item = Digest>) -> Result<Digest> {
    let first = trees.next().ok_or_else(|| Inputs::missing(Kind::Traces))?;
    anyhow::ensure!(
        trees.all(|tree| tree == first),
        "the inputs come from different versions; give the traces and models of one"
    );
    Ok(first)
}
