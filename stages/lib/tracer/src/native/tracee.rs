//! One traced thread, and the system calls that control it.
//!
//! nix's `waitpid` and `ptrace::cont` cannot name real-time signals, which thread libraries use.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io::{self, IoSliceMut};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace::{self, Options};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

pub(super) const BREAKPOINT: u8 = 0xcc;
const PTRACE_FORBIDDEN: &str = "ptrace is forbidden here, so nothing can be traced; give a \
    container the capability SYS_PTRACE, or set kernel.yama.ptrace_scope to 1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Tracee(pub i32);

#[derive(Debug)]
pub(super) enum WaitStatus {
    Exited(i32),
    Killed(i32),
    Signal(i32),
    /// One of the `PTRACE_EVENT` constants.
    Event(i32),
    /// A signal has stopped its whole process.
    Paused,
}

/// The next stop of `which`, or of any tracee of this thread; `None` when there are none left.
pub(super) fn wait(which: Option<Tracee>) -> io::Result<Option<(Tracee, WaitStatus)>> {
    wait_with(which, 0)
}

/// A stop that has already come.
pub(super) fn poll() -> io::Result<Option<(Tracee, WaitStatus)>> {
    wait_with(None, libc::WNOHANG)
}

fn wait_with(which: Option<Tracee>, flags: i32) -> io::Result<Option<(Tracee, WaitStatus)>> {
    let mut status = 0;
    let flags = flags | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: `status` outlives the call.
    let result = unsafe { libc::waitpid(which.map_or(-1, |it| it.0), &mut status, flags) };
    let stop = match Errno::result(result) {
        Ok(0) | Err(Errno::ECHILD) => return Ok(None),
        Err(Errno::EINTR) => return wait_with(which, flags),
        Err(error) => return Err(error.into()),
        Ok(_) if libc::WIFEXITED(status) => WaitStatus::Exited(libc::WEXITSTATUS(status)),
        Ok(_) if libc::WIFSIGNALED(status) => WaitStatus::Killed(libc::WTERMSIG(status)),
        Ok(_)
            if status >> 16 == libc::PTRACE_EVENT_STOP
                && libc::WSTOPSIG(status) != libc::SIGTRAP =>
        {
            WaitStatus::Paused
        }
        Ok(_) if status >> 16 != 0 => WaitStatus::Event(status >> 16),
        Ok(_) => WaitStatus::Signal(libc::WSTOPSIG(status)),
    };
    Ok(Some((Tracee(result), stop)))
}

/// Keeps the descriptors that we have inherited, such as Make's, from the tests. Their own would
/// otherwise get other numbers than under a debugger.
pub(super) fn withhold_descriptors() {
    // SAFETY: it takes no pointer, and closes nothing. An old kernel refuses it, at no harm.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
}

impl Tracee {
    pub(super) fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// Starts to trace a running process, and all that it spawns.
    pub(super) fn seize(self) -> Result<()> {
        let spawns = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE;
        let options = spawns
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACESECCOMP
            | Options::PTRACE_O_EXITKILL;
        ptrace::seize(self.pid(), options).context(PTRACE_FORBIDDEN)
    }

    /// Delivers `signal`, unless it is 0.
    pub(super) fn resume(self, signal: i32) -> nix::Result<()> {
        self.restart(libc::PTRACE_CONT, signal)
    }

    /// Like [`Tracee::resume`], but runs only one instruction.
    pub(super) fn step(self, signal: i32) -> nix::Result<()> {
        self.restart(libc::PTRACE_SINGLESTEP, signal)
    }

    /// Leaves a thread in [`WaitStatus::Paused`] until SIGCONT.
    pub(super) fn listen(self) -> nix::Result<()> {
        self.restart(libc::PTRACE_LISTEN, 0)
    }

    fn restart(self, request: libc::c_uint, signal: i32) -> nix::Result<()> {
        // SAFETY: these requests take no pointer.
        Errno::result(unsafe { libc::ptrace(request, self.0, 0usize, signal as usize) }).map(drop)
    }

    pub(super) fn registers(self) -> nix::Result<user_regs_struct> {
        ptrace::getregs(self.pid())
    }

    pub(super) fn set_registers(self, registers: user_regs_struct) -> nix::Result<()> {
        ptrace::setregs(self.pid(), registers)
    }

    /// The low half of an SSE register.
    pub(super) fn vector_register(self, index: usize) -> Option<u64> {
        let words = ptrace::getregset::<ptrace::regset::NT_PRFPREG>(self.pid()).ok()?.xmm_space;
        Some(u64::from(*words.get(4 * index)?) | u64::from(*words.get(4 * index + 1)?) << 32)
    }

    pub(super) fn set_vector_register(self, index: usize, word: u64) -> nix::Result<()> {
        let mut all = ptrace::getregset::<ptrace::regset::NT_PRFPREG>(self.pid())?;
        all.xmm_space[4 * (index % 16)..][..2].copy_from_slice(&[word as u32, (word >> 32) as u32]);
        ptrace::setregset::<ptrace::regset::NT_PRFPREG>(self.pid(), all)
    }

    /// Reads memory with the thread's own permissions, so a guard page is unreadable.
    pub(super) fn read(self, address: u64, buffer: &mut [u8]) -> bool {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        process_vm_readv(self.pid(), &mut [IoSliceMut::new(buffer)], &[remote]) == Ok(remote.len)
    }

    /// Whether the thread is in a system call, or about to make one.
    pub(super) fn is_at_system_call(self, registers: &user_regs_struct) -> bool {
        let mut code = [0; 2];
        let is_next = self.read(registers.rip, &mut code) && code == [0x0f, 0x05];
        is_next || registers.orig_rax as i64 >= 0
    }

    /// The process's memory, writable even where it holds code.
    pub(super) fn memory(self) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(format!("/proc/{}/mem", self.0))
    }

    /// Advances from the exec event, which is reported inside the system call, to just before the
    /// new program's first instruction.
    pub(super) fn finish_exec(self) -> Result<()> {
        ptrace::syscall(self.pid(), None)?;
        self.expect_trap()
    }

    pub(super) fn expect_trap(self) -> Result<()> {
        match wait(Some(self))? {
            Some((_, WaitStatus::Signal(libc::SIGTRAP))) => Ok(()),
            other => {
                bail!("the traced process was interrupted while its probes were set: {other:?}")
            }
        }
    }

    pub(super) fn replace_signal_mask(self, new: u64) -> nix::Result<u64> {
        let mut old = 0u64;
        // SAFETY: each request takes the size of a mask, and a mask that outlives the call.
        unsafe {
            Errno::result(libc::ptrace(libc::PTRACE_GETSIGMASK, self.0, 8usize, &raw mut old))?;
            Errno::result(libc::ptrace(libc::PTRACE_SETSIGMASK, self.0, 8usize, &raw const new))?;
        }
        Ok(old)
    }
}
