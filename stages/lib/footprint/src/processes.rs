//! What `/proc` says of the processes of a watched command. They all descend from this one.

use std::fs;

/// A field of `/proc/THREAD/status`.
pub(crate) fn status_number(thread: i32, field: &str) -> Option<i32> {
    number_in(&format!("/proc/{thread}/status"), field)
}

/// The process that a descriptor from `pidfd_open` stands for.
pub(crate) fn of_descriptor(thread: i32, descriptor: i32) -> Option<i32> {
    number_in(&format!("/proc/{thread}/fdinfo/{descriptor}"), "Pid")
}

fn number_in(file: &str, field: &str) -> Option<i32> {
    let text = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines().find_map(|it| it.strip_prefix(field)?.strip_prefix(":\t")?.parse().ok())
}

/// Whether a thread or a process is the command's.
pub(crate) fn is_own(thread: i32) -> bool {
    let parent = |it: &i32| status_number(*it, "PPid").filter(|&it| it > 0);
    std::iter::successors(parent(&thread), parent).any(|it| it as u32 == std::process::id())
}

/// Whether a call that names this target, as `kill` does, may reach a process of another's.
pub(crate) fn is_foreign(target: i32) -> bool {
    let is_strangers = |it: i32| status_number(it, "Tgid").is_some() && !is_own(it);
    match target {
        0 => false,
        -1 => true,
        // A group may outlive its leader.
        group if group < 0 => all().any(|it| is_in_group(it, -group) && !is_own(it)),
        process => is_strangers(process),
    }
}

fn is_in_group(process: i32, group: i32) -> bool {
    let found = nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(process)));
    found.is_ok_and(|it| it.as_raw() == group)
}

fn all() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.parse().ok())
}

/// Whether some socket listens on this TCP port, and all that do are the command's.
pub(crate) fn listens_on(port: u16) -> bool {
    const LISTENING: &str = "0A";
    let tables = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")));
    let inode = |row: &str| match Vec::from_iter(row.split_whitespace())[..] {
        [_, address, _, LISTENING, _, _, _, _, _, inode, ..] => {
            address.ends_with(&format!(":{port:04X}")).then(|| format!("socket:[{inode}]"))
        }
        _ => None,
    };
    let sockets =
        Vec::from_iter(tables.iter().flatten().flat_map(|it| it.lines()).filter_map(inode));
    let folders =
        all().filter(|&it| is_own(it)).flat_map(|it| fs::read_dir(format!("/proc/{it}/fd")));
    let open = Vec::from_iter(folders.flatten().filter_map(|it| it.ok()?.path().read_link().ok()));
    !sockets.is_empty() && sockets.iter().all(|it| open.contains(&it.into()))
}
