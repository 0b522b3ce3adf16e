//! Collects a child's output, within limits on time and size.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use whybroke_schemas::outcomes::End;

/// For standard output and standard error together.
const OUTPUT_LIMIT: usize = 128 << 20;

pub struct Captured {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The limit that ended the child.
    pub cut: Option<End>,
}

/// Reads until both pipes close. Past a limit it calls `stop`, which must end the child.
/// The time limit may grow while the child runs.
pub fn capture(
    child: &mut Child,
    limit: impl Fn() -> Duration,
    stop: impl FnOnce(),
) -> Result<Captured> {
    let start = Instant::now();
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut open: Vec<(usize, File)> =
        (0..).zip(pipes).filter_map(|(index, pipe)| Some((index, File::from(pipe?)))).collect();
    let mut output = [Vec::new(), Vec::new()];
    let mut buffer = vec![0; 1 << 16];
    let mut cut = None;
    while !open.is_empty() {
        let left = limit().saturating_sub(start.elapsed());
        let flooded = output[0].len() + output[1].len() > OUTPUT_LIMIT;
        if left.is_zero() || flooded {
            cut = Some(if flooded { End::Flooded } else { End::TimedOut });
            stop();
            break;
        }
        let mut polled: Vec<PollFd> =
            open.iter().map(|(_, pipe)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
        match poll(&mut polled, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        let ready: Vec<bool> = polled.iter().map(|pipe| pipe.any() != Some(false)).collect();
        for position in (0..open.len()).rev().filter(|&position| ready[position]) {
            let (index, pipe) = &mut open[position];
            match pipe.read(&mut buffer)? {
                0 => drop(open.remove(position)),
                size => output[*index].extend(&buffer[..size]),
            }
        }
    }
    let [stdout, stderr] = output;
    Ok(Captured { stdout, stderr, cut })
}
