//! The system calls of x86-64 that pass unseen. Any call that is neither here nor in `calls` is unknown.

use nix::libc::*;

/// These act on the process itself, on its children, or on a file that it has open already.
#[rustfmt::skip]
pub(crate) const HARMLESS: &[c_long] = &[
    // Open files.
    SYS_read, SYS_write, SYS_close, SYS_fstat, SYS_lseek, SYS_ioctl, SYS_pread64, SYS_pwrite64,
    SYS_readv, SYS_writev, SYS_preadv, SYS_pwritev, SYS_preadv2, SYS_pwritev2, SYS_dup, SYS_dup2,
    SYS_dup3, SYS_sendfile, SYS_fcntl, SYS_flock, SYS_fsync, SYS_fdatasync, SYS_ftruncate,
    SYS_fchdir, SYS_fstatfs, SYS_readahead, SYS_fgetxattr, SYS_flistxattr, SYS_fadvise64,
    SYS_splice, SYS_tee, SYS_vmsplice, SYS_sync_file_range, SYS_fallocate, SYS_sync, SYS_syncfs,
    SYS_copy_file_range, SYS_close_range, SYS_getcwd, SYS_umask, SYS_io_setup, SYS_io_destroy,
    SYS_io_getevents, SYS_io_submit, SYS_io_cancel,
    // Pipes, and sockets that are open.
    SYS_pipe, SYS_pipe2, SYS_socketpair, SYS_accept, SYS_accept4, SYS_sendto, SYS_recvfrom,
    SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg, SYS_shutdown, SYS_listen,
    SYS_getsockname, SYS_getpeername, SYS_setsockopt, SYS_getsockopt,
    // Waiting, and time.
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd, SYS_eventfd2,
    SYS_signalfd, SYS_signalfd4, SYS_inotify_init, SYS_inotify_init1, SYS_inotify_rm_watch,
    SYS_pause, SYS_nanosleep, SYS_clock_nanosleep, SYS_getitimer, SYS_setitimer, SYS_alarm,
    SYS_gettimeofday, SYS_time, SYS_times, SYS_clock_gettime, SYS_clock_getres, SYS_timer_create,
    SYS_timer_settime, SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete,
    SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime, SYS_futex, SYS_futex_waitv,
    SYS_restart_syscall,
    // Memory.
    SYS_mmap, SYS_mprotect, SYS_munmap, SYS_brk, SYS_mremap, SYS_msync, SYS_mincore, SYS_madvise,
    SYS_mlock, SYS_mlock2, SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_mbind,
    SYS_set_mempolicy, SYS_get_mempolicy, SYS_memfd_create, SYS_membarrier, SYS_pkey_mprotect,
    SYS_pkey_alloc, SYS_pkey_free, SYS_mseal, SYS_userfaultfd,
    // Its own signals, threads and children.
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigtimedwait,
    SYS_rt_sigsuspend, SYS_sigaltstack, SYS_clone, SYS_clone3, SYS_fork, SYS_vfork, SYS_exit,
    SYS_exit_group, SYS_wait4, SYS_waitid, SYS_set_tid_address, SYS_set_robust_list,
    SYS_get_robust_list, SYS_rseq, SYS_arch_prctl, SYS_prctl, SYS_personality, SYS_seccomp,
    SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self, SYS_setpgid,
    SYS_setsid, SYS_sched_yield, SYS_getrlimit, SYS_setrlimit, SYS_getrusage, SYS_pidfd_open,
    // Who and where it is.
    SYS_getpid, SYS_gettid, SYS_getppid, SYS_getpgrp, SYS_getpgid, SYS_getsid, SYS_getuid,
    SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_setuid,
    SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setgroups,
    SYS_setfsuid, SYS_setfsgid, SYS_capget, SYS_capset, SYS_uname, SYS_sysinfo, SYS_getcpu,
    SYS_getrandom, SYS_getpriority, SYS_ioprio_get, SYS_sched_getparam, SYS_sched_getscheduler,
    SYS_sched_get_priority_max, SYS_sched_get_priority_min, SYS_sched_rr_get_interval,
    SYS_sched_getaffinity, SYS_sched_getattr,
];

/// These name a process in the given argument. Runtimes aim them at themselves all the time, and
/// no test learns much of another's process by them, so only a confined command has them held.
pub(crate) const AIMED: &[(c_long, usize)] = &[
    (SYS_tkill, 0),
    (SYS_tgkill, 0),
    (SYS_rt_sigqueueinfo, 0),
    (SYS_rt_tgsigqueueinfo, 0),
    (SYS_ptrace, 1),
    (SYS_process_vm_readv, 0),
    (SYS_process_vm_writev, 0),
    (SYS_prlimit64, 0),
    (SYS_setpriority, 1),
    (SYS_ioprio_set, 1),
    (SYS_sched_setparam, 0),
    (SYS_sched_setscheduler, 0),
    (SYS_sched_setaffinity, 0),
    (SYS_sched_setattr, 0),
];

/// The calls that a 32-bit program makes most, by the numbers of i386: `exit`, `read`, `write`,
/// `close`, `brk`, `munmap`, `mprotect`, `writev`, `mmap2`, `futex` and `exit_group`.
pub(crate) const FOREIGN_HARMLESS: &[c_long] = &[1, 3, 4, 6, 45, 91, 125, 146, 192, 240, 252];

/// Those of its calls that Landlock does not cover.
#[rustfmt::skip]
pub(crate) const FOREIGN_REACHING: &[c_long] = &[
    // `ptrace`, `kill`, `socketcall`, `ipc`, `rt_sigqueueinfo`, `tkill`, `tgkill`,
    // `rt_tgsigqueueinfo`, `socket`, `connect`, `pidfd_send_signal` and `io_uring_setup`.
    26, 37, 102, 117, 178, 238, 270, 335, 359, 362, 424, 425,
    // Each form of `chmod`, of `chown`, of `utime`, and of `setxattr` and `removexattr`.
    15, 94, 306, 452,
    16, 95, 182, 198, 207, 212, 298,
    30, 271, 299, 320, 412,
    226, 227, 228, 235, 236, 237, 463, 466,
];
