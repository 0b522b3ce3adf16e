//! Tells the tracker of dependences what the test's programs read, write, start and wait for.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::sync::atomic::Ordering;

use anyhow::Result;
use nix::libc::{self, c_long, user_regs_struct};
use nix::sys::ptrace;
use whybroke_dependences::{Command, Inspector, OpenFile};

use super::signals::STOP_NANOS;
use super::space::AddressSpace;
use super::supervisor::Supervisor;
use super::tracee::Tracee;

const WATCHED: [c_long; 14] = [
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_pwrite64,
    libc::SYS_copy_file_range,
    libc::SYS_splice,
    libc::SYS_sendfile,
    libc::SYS_execve,
    libc::SYS_wait4,
    libc::SYS_openat,
    libc::SYS_socket,
    libc::SYS_exit,
    libc::SYS_exit_group,
];
const PAGE: u64 = 4096;
/// The most bytes that are read of one write or one string.
const SIZE_LIMIT: usize = 64 << 20;
const VECTOR_LIMIT: u64 = 1024;

pub(super) enum AwaitedCall {
    /// With where the bytes go, unless the kernel passes them on.
    Read(OpenFile, Option<u64>),
    /// With where the status goes.
    Wait(u64),
    Open,
}

pub(super) struct StoppedThread {
    pub tracee: Tracee,
    pub standard_output: Option<u64>,
}

impl Inspector for StoppedThread {
    fn word(&self, address: u64) -> Option<u64> {
        self.tracee.word(address)
    }

    fn text(&self, address: u64, limit: usize) -> Vec<u8> {
        self.tracee.text(address, limit)
    }

    fn standard_output(&self) -> Option<u64> {
        self.standard_output
    }
}

impl Supervisor<'_, '_, '_> {
    pub(super) fn inspect(&mut self, tracee: Tracee, space: &AddressSpace) {
        let thread = StoppedThread { tracee, standard_output: space.standard_output };
        self.recorder.tracker.iter_mut().for_each(|it| it.with(tracee.0, |it| it.inspect(&thread)));
    }

    /// A new program is about to run its first instruction.
    pub(super) fn start_program(&mut self, tracee: Tracee, former: Tracee) -> Result<()> {
        let Some(tracker) = &mut self.recorder.tracker else { return Ok(()) };
        if !std::mem::replace(&mut self.is_watching, true) {
            // Without seccomp, values are followed within each process alone.
            let _ = tracee.borrow(|it| it.stop_at(&WATCHED));
        }
        let arguments = tracee.registers()?.rsp + 8;
        let environment = arguments + 8 * (tracee.word(arguments - 8).unwrap_or(0) + 1);
        tracker.executed(tracee.0, former.0);
        tracker.with(tracee.0, |it| it.start(&tracee.command(arguments, environment)));
        Ok(())
    }

    pub(super) fn follow_child(
        &mut self,
        parent: Tracee,
        child: Tracee,
        shares_memory: bool,
    ) -> Result<()> {
        if self.recorder.tracker.is_none() {
            return Ok(());
        }
        self.drain(parent)?;
        let (process, name) = (self.tasks[&child].process, self.recorder.name(child.0).to_owned());
        self.recorder
            .tracker
            .iter_mut()
            .for_each(|it| it.spawned(parent.0, child.0, process, &name, shares_memory));
        let slots = [parent, child]
            .into_iter()
            .filter_map(|it| self.tasks[&it].slot)
            .filter(|_| process != child.0 && self.installer.flow.is_some());
        self.installer
            .arena
            .iter()
            .try_for_each(|arena| slots.clone().try_for_each(|it| arena.order(it)))
    }

    /// A write is noted before it is made, since its reader may come before its end.
    pub(super) fn enter_call(&mut self, tracee: Tracee) -> Result<()> {
        self.drain(tracee)?;
        self.allowance.fetch_add(2 * STOP_NANOS, Ordering::Relaxed);
        let user_regs_struct { orig_rax, rdi, rsi, rdx, r10, fs_base, .. } = tracee.registers()?;
        let Some(tracker) = &mut self.recorder.tracker else { return Ok(tracee.resume(0)?) };
        let number = orig_rax as c_long;
        let file = |descriptor: u64| {
            let is_placed = [libc::SYS_pread64, libc::SYS_pwrite64].contains(&number);
            tracee
                .open_file(descriptor as i32)
                .map(|it| if is_placed { OpenFile { position: Some(r10), ..it } } else { it })
        };
        let awaited = match number {
            libc::SYS_read | libc::SYS_pread64 => {
                file(rdi).map(|it| AwaitedCall::Read(it, Some(rsi)))
            }
            libc::SYS_copy_file_range | libc::SYS_splice => {
                file(rdi).map(|it| AwaitedCall::Read(it, None))
            }
            libc::SYS_sendfile => file(rsi).map(|it| AwaitedCall::Read(it, None)),
            libc::SYS_wait4 => Some(AwaitedCall::Wait(rsi)),
            libc::SYS_openat | libc::SYS_socket => Some(AwaitedCall::Open),
            libc::SYS_exit => {
                tracker.with(tracee.0, |it| it.leave_threads(fs_base));
                None
            }
            libc::SYS_exit_group => return self.end_soon(tracee),
            libc::SYS_execve => {
                tracker.with(tracee.0, |it| it.execute_command(&tracee.command(rsi, rdx)));
                None
            }
            libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_writev => {
                let vector = |index: u64| {
                    tracee.word(rsi + 16 * index).zip(tracee.word(rsi + 16 * index + 8))
                };
                let parts = match number {
                    libc::SYS_writev => (0..rdx.min(VECTOR_LIMIT)).map_while(vector).collect(),
                    _ => vec![(rsi, rdx)],
                };
                let mut file = file(rdi);
                for (address, size) in parts {
                    let mut bytes = vec![0; SIZE_LIMIT.min(size as usize)];
                    if let Some(file) =
                        file.as_mut().filter(|_| size > 0 && tracee.read(address, &mut bytes))
                    {
                        tracker.with(tracee.0, |it| it.write(*file, rdi as i32, address, &bytes));
                        file.position = file.position.map(|it| it + size);
                    }
                }
                None
            }
            _ => None,
        };
        if awaited.is_some() {
            ptrace::syscall(tracee.pid(), None)?
        } else {
            tracee.resume(0)?
        };
        self.tasks.entry(tracee).and_modify(|task| task.call = awaited);
        Ok(())
    }

    pub(super) fn leave_call(&mut self, tracee: Tracee) -> Result<()> {
        let (call, result) =
            (self.tasks.get_mut(&tracee).and_then(|it| it.call.take()), tracee.registers()?.rax);
        match (call, &mut self.recorder.tracker) {
            (Some(AwaitedCall::Open), Some(tracker)) if result as i32 == -libc::EMFILE => {
                tracker.with(tracee.0, |it| it.run_out_of_descriptors())
            }
            _ if (result as i64) < 0 => {}
            (Some(AwaitedCall::Read(file, address)), Some(tracker)) => {
                tracker.with(tracee.0, |it| it.read(file, address, result))
            }
            (Some(AwaitedCall::Wait(address)), Some(tracker))
                if result > 0 && !self.tasks.contains_key(&Tracee(result as i32)) =>
            {
                tracker.reaped(tracee.0, result as i32, address);
            }
            _ => {}
        }
        Ok(tracee.resume(0)?)
    }
}

impl Tracee {
    pub(super) fn standard_files(self) -> [Option<OpenFile>; 2] {
        [1, 2].map(|it| self.open_file(it))
    }

    /// `None` unless it is a pipe, a socket or a regular file.
    fn open_file(self, descriptor: i32) -> Option<OpenFile> {
        let metadata = fs::metadata(format!("/proc/{}/fd/{descriptor}", self.0)).ok()?;
        let (id, kind) = ((metadata.dev(), metadata.ino()), metadata.file_type());
        if !kind.is_file() {
            return (kind.is_fifo() || kind.is_socket()).then_some(OpenFile { id, position: None });
        }
        let state = fs::read_to_string(format!("/proc/{}/fdinfo/{descriptor}", self.0)).ok()?;
        let field = |name, radix| {
            u64::from_str_radix(state.lines().find_map(|it| it.strip_prefix(name))?.trim(), radix)
                .ok()
        };
        let appends = field("flags:", 8)? & libc::O_APPEND as u64 != 0;
        Some(OpenFile {
            id,
            position: if appends { Some(metadata.len()) } else { field("pos:", 10) },
        })
    }

    /// Reads two arrays of strings. An empty string parts them.
    fn command(self, arguments: u64, environment: u64) -> Command {
        let strings = |array: u64| {
            let pointers = (0..).map_while(move |it: u64| {
                self.word(array.wrapping_add(8 * it)).filter(|&it| it != 0)
            });
            pointers.map(move |it| (it, self.text(it, SIZE_LIMIT)))
        };
        strings(arguments).chain([(0, Vec::new())]).chain(strings(environment)).collect()
    }

    pub(super) fn word(self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_le_bytes(bytes))
    }

    pub(super) fn text(self, address: u64, limit: usize) -> Vec<u8> {
        let mut text = Vec::new();
        while text.len() < limit {
            let next = address.wrapping_add(text.len() as u64);
            let part = &mut [0; PAGE as usize][..(PAGE - next % PAGE) as usize];
            let end = if self.read(next, part) { memchr::memchr(0, part) } else { Some(0) };
            text.extend(&part[..end.unwrap_or(part.len())]);
            if end.is_some() {
                break;
            }
        }
        text.truncate(limit);
        text
    }
}
