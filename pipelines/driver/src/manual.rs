//! `whybroke manual`: the man pages and shell completions, made from the options themselves.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;
use whybroke_schemas::write_atomically;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/whybroke"),
    (Shell::Zsh, "zsh/site-functions/_whybroke"),
    (Shell::Fish, "fish/vendor_completions.d/whybroke.fish"),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder such as ~/.local/share
    share: PathBuf,
}

pub(crate) fn run(args: &Args, mut command: clap::Command) -> Result<()> {
    let pages = args.share.join("man/man1");
    fs::create_dir_all(&pages)
        .and_then(|()| clap_mangen::generate_to(command.clone(), &pages))
        .with_context(|| format!("cannot write to {}", pages.display()))?;
    for (shell, file) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "whybroke", &mut script);
        write_atomically(&args.share.join(file), &script)?;
    }
    Ok(())
}
