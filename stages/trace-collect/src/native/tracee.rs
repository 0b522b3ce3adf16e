//! One traced thread, and the system calls that control it. All of the project's `unsafe` is here.
//!
//! nix's `waitpid` and `ptrace::cont` cannot name real-time signals, which thread libraries use.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use nix::errno::Errno;
use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace::{self, Options};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

pub(super) const BREAKPOINT: u8 = 0xcc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tracee(pub i32);

#[derive(Debug)]
pub(super) enum Stop {
    Exited(i32),
    Killed(i32),
    Signal(i32),
    /// One of the `PTRACE_EVENT` constants.
    Event(i32),
}

pub(super) fn trace_from_start(command: &mut Command) {
    let prepare = || {
        whybroke_process::fix_addresses();
        Ok(ptrace::traceme()?)
    };
    // SAFETY: `prepare` makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(prepare) };
}

/// The next stop of `which`, or of any tracee of this thread; `None` when there are none left.
pub(super) fn wait(which: Option<Tracee>) -> io::Result<Option<(Tracee, Stop)>> {
    let mut status = 0;
    let flags = libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: `status` outlives the call.
    let result = unsafe { libc::waitpid(which.map_or(-1, |it| it.0), &mut status, flags) };
    let stop = match Errno::result(result) {
        Err(Errno::ECHILD) => return Ok(None),
        Err(Errno::EINTR) => return wait(which),
        Err(error) => return Err(error.into()),
        Ok(_) if libc::WIFEXITED(status) => Stop::Exited(libc::WEXITSTATUS(status)),
        Ok(_) if libc::WIFSIGNALED(status) => Stop::Killed(libc::WTERMSIG(status)),
        Ok(_) if status >> 16 != 0 => Stop::Event(status >> 16),
        Ok(_) => Stop::Signal(libc::WSTOPSIG(status)),
    };
    Ok(Some((Tracee(result), stop)))
}

impl Tracee {
    pub(super) fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    pub(super) fn follow_descendants(self) -> nix::Result<()> {
        let spawns = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE;
        ptrace::setoptions(
            self.pid(),
            spawns | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL,
        )
    }

    /// Delivers `signal`, unless it is 0.
    pub(super) fn resume(self, signal: i32) -> nix::Result<()> {
        // SAFETY: this request takes no pointer.
        Errno::result(unsafe { libc::ptrace(libc::PTRACE_CONT, self.0, 0usize, signal as usize) })
            .map(drop)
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

    /// Reads as the thread itself could: a guard page is unreadable.
    pub(super) fn read(self, address: u64, buffer: &mut [u8]) -> bool {
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        process_vm_readv(self.pid(), &mut [IoSliceMut::new(buffer)], &[remote]) == Ok(remote.len)
    }

    /// The process's memory, writable even where it holds code.
    pub(super) fn memory(self) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(format!("/proc/{}/mem", self.0))
    }

    /// From the exec event, which lies inside the system call, to just before the first instruction.
    pub(super) fn finish_exec(self) -> Result<()> {
        ptrace::syscall(self.pid(), None)?;
        self.expect_trap()
    }

    /// Has the thread map executable memory. No other thread may be running where it stands.
    pub(super) fn map_code(self, address: u64, size: u64) -> Result<()> {
        const SYSCALL: [u8; 3] = [0x0f, 0x05, BREAKPOINT];
        let (saved, memory) = (self.registers()?, self.memory()?);
        let mut code = [0; SYSCALL.len()];
        memory.read_exact_at(&mut code, saved.rip)?;
        memory.write_all_at(&SYSCALL, saved.rip)?;
        let mask = self.replace_signal_mask(!(1 << (libc::SIGTRAP - 1)))?;
        self.set_registers(user_regs_struct {
            rax: libc::SYS_mmap as u64,
            rdi: address,
            rsi: size,
            rdx: (libc::PROT_READ | libc::PROT_EXEC) as u64,
            r10: (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE) as u64,
            r8: u64::MAX,
            r9: 0,
            ..saved
        })?;
        self.resume(0)?;
        self.expect_trap()?;
        let result = self.registers()?.rax;
        memory.write_all_at(&code, saved.rip)?;
        self.replace_signal_mask(mask)?;
        self.set_registers(saved)?;
        ensure!(
            result == address,
            "the traced process cannot map memory for probes: {}",
            Errno::from_raw(-(result as i32))
        );
        Ok(())
    }

    fn expect_trap(self) -> Result<()> {
        match wait(Some(self))? {
            Some((_, Stop::Signal(libc::SIGTRAP))) => Ok(()),
            other => {
                bail!("the traced process was interrupted while its probes were set: {other:?}")
            }
        }
    }

    fn replace_signal_mask(self, new: u64) -> nix::Result<u64> {
        let mut old = 0u64;
        // SAFETY: each request takes the size of a mask, and a mask that outlives the call.
        unsafe {
            Errno::result(libc::ptrace(libc::PTRACE_GETSIGMASK, self.0, 8usize, &raw mut old))?;
            Errno::result(libc::ptrace(libc::PTRACE_SETSIGMASK, self.0, 8usize, &raw const new))?;
        }
        Ok(old)
    }
}
