//! Words for what tools have said of a failure, and for the uses of memory, descriptors and locks.

use whybroke_schemas::complaints::{Complaint, Source};
use whybroke_schemas::facts::Clash;
use whybroke_schemas::facts::{Resource, Usage};

use crate::count;

pub fn headline(Complaint { source, kind, .. }: &Complaint) -> String {
    match source {
        Source::Sanitizer(tool) => format!("{tool} reports: {kind}"),
        Source::Assertion => format!("the assertion `{kind}` fails"),
        Source::Exception => format!("an exception of type {kind} is not caught"),
        Source::Check => format!("a check fails: {kind}"),
        Source::Compiler => format!("the build fails: {kind}"),
    }
}

/// `doer` is the library function that does it, or else the project's. Threads count from 0 in their process.
pub(crate) fn usage(usage: Usage, doer: &str, thread: u32) -> String {
    let verb = |is_write| if is_write { "writes" } else { "reads" };
    match usage {
        Usage::Acquires(Resource::Block(size)) => {
            format!("{doer} allocates a block of {}", count(size, "byte"))
        }
        Usage::Acquires(Resource::Descriptor) => format!("{doer} opens a descriptor"),
        Usage::Acquires(Resource::Lock) => format!("{} takes a lock", name(thread)),
        Usage::Releases(Resource::Block(_)) => format!("{doer} frees the block"),
        Usage::Releases(Resource::Descriptor) => format!("{doer} closes the descriptor"),
        Usage::Releases(Resource::Lock) => format!("{} releases the lock", name(thread)),
        Usage::Leaks(resource) => format!(
            "{}, which is never released",
            self::usage(Usage::Acquires(resource), doer, thread)
        ),
        Usage::Overruns { is_write, offset, size, block } => format!(
            "heap overrun: {doer} {} {} at offset {offset} of a block of {}",
            verb(is_write),
            count(size, "byte"),
            count(block, "byte")
        ),
        Usage::UsesFreed { is_write } => {
            format!("use after free: {doer} {} the freed block", verb(is_write))
        }
        Usage::FreesAgain => format!("double free: {doer} is given the freed block"),
        Usage::Exhausts => format!("{doer} fails, since the process has no descriptor left"),
        Usage::Synchronises => format!("{} calls {doer}", name(thread)),
        Usage::Shares { is_write, .. } => format!("{} {}", name(thread), verb(is_write)),
        Usage::Waits { holder } if holder == thread => {
            format!("deadlock: {} waits for a lock that it holds itself", name(thread))
        }
        Usage::Waits { holder } => {
            format!("deadlock: {} waits for a lock that {} holds", name(thread), name(holder))
        }
    }
}

/// `access` says what this thread does.
pub(crate) fn clash(access: &str, clash: Clash) -> String {
    match clash {
        Clash::Unordered { other } => format!(
            "data race: {access}, and no lock or join orders that with the access of {}",
            name(other)
        ),
        Clash::Stale { other } => format!(
            "{access}, but {} has written it since this thread read it under the lock",
            name(other)
        ),
    }
}

fn name(thread: u32) -> String {
    if thread == 0 { "the main thread".to_owned() } else { format!("thread {thread}") }
}
