//! What the C library's functions do with their arguments. Arguments are counted from 0.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Summary {
    /// Its result, and whatever it writes, depend on its arguments and on what they point to.
    Unknown,
    /// The same, and what the thread has written so far may now be read by another.
    Synchronise,
    /// The same, for all threads of OpenMP's team.
    Team,
    /// The same, for the lock in its first argument.
    Lock,
    Unlock,
    /// The same, and it waits for another thread for as long as that takes.
    Await,
    /// As `Unknown`. It returns a descriptor or a stream, or closes the one in its first argument.
    Open {
        is_stream: bool,
    },
    Close {
        is_stream: bool,
    },
    /// AddressSanitizer's report of an access. Without a size, that is its second argument.
    Report {
        is_write: bool,
        size: u8,
    },
    /// Any other call that a sanitizer has added. It changes nothing of the program's.
    Check,
    /// `memcpy`
    Copy {
        to: u8,
        from: u8,
    },
    /// `strcpy` and `strcat`, with at most as many characters as the third argument if bounded.
    CopyText {
        is_bounded: bool,
        appends: bool,
    },
    /// `strdup`, and `strndup` if bounded.
    Duplicate {
        is_bounded: bool,
    },
    /// `memset`, or `bzero`.
    Fill {
        is_zero: bool,
    },
    /// `strlen`
    Measure,
    /// `strchr`, or `memchr` if counted.
    Find {
        is_counted: bool,
    },
    CompareText {
        is_bounded: bool,
    },
    CompareBytes,
    /// Only reads the strings of its first so many arguments.
    Read(u8),
    /// With the argument that holds the size.
    Allocate(u8),
    AllocateZeroed,
    Reallocate,
    Free,
    Print(Sink, Content),
    /// `fread`, and `fgets`.
    Receive,
    ReceiveLine,
    GetVariable,
    SetVariable,
    /// As `Unknown`, and it changes a part of the process's state, or goes by it.
    Sets(State),
    Uses(State),
    ExitThread,
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    /// The working folder, and the mask for new files.
    Files,
    Locale,
    /// That of the random numbers.
    Seed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sink {
    Stream(u8),
    StandardOutput,
    /// In the first argument. A buffer's size is the second, if bounded.
    Descriptor,
    Buffer {
        is_bounded: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    /// The arguments follow this one, or are in a `va_list` that does.
    Format {
        format: u8,
        is_listed: bool,
    },
    /// In the first argument.
    Text,
    Character,
    Block,
    /// What an `ostream` is given.
    Inserted,
}

/// Those that let another thread go on.
const RELEASES: [&str; 9] = [
    "pthread_",
    "sem_",
    "mtx_",
    "cnd_",
    "thrd_",
    "cxa_guard_",
    "std::thread::",
    "std::condition_variable::",
    "syscall",
];

const RUNTIMES: [&str; 4] = ["__asan_", "__msan_", "__tsan_", "__ubsan_"];

impl Summary {
    pub(crate) fn of(symbol: &str) -> Summary {
        use Content::{Block, Character, Inserted, Text};
        use Summary::*;
        let name = ["__interceptor_", "__asan_", "__msan_", "__tsan_", "__"]
            .iter()
            .find_map(|it| symbol.strip_prefix(it))
            .unwrap_or(symbol);
        let is_checked = name.ends_with("_chk");
        let name = name.trim_end_matches("_chk").trim_end_matches("_unlocked");
        // A checked function takes a flag before its format, and also a size if it fills a buffer.
        let print = |sink: Sink, format: u8| {
            let extra =
                u8::from(is_checked) * if matches!(sink, Sink::Buffer { .. }) { 2 } else { 1 };
            Print(
                sink,
                Content::Format { format: format + extra, is_listed: name.starts_with('v') },
            )
        };
        match name {
            "memcpy" | "memmove" | "mempcpy" => Copy { to: 0, from: 1 },
            "bcopy" => Copy { to: 1, from: 0 },
            "strcpy" | "stpcpy" | "strncpy" | "stpncpy" | "strcat" | "strncat" => {
                CopyText { is_bounded: name.contains('n'), appends: name.ends_with("cat") }
            }
            "strdup" | "strndup" => Duplicate { is_bounded: name == "strndup" },
            "memset" | "bzero" | "explicit_bzero" => Fill { is_zero: name != "memset" },
            "strlen" | "strnlen" => Measure,
            "strchr" | "index" | "strchrnul" | "memchr" => Find { is_counted: name == "memchr" },
            "strcmp" | "strncmp" => CompareText { is_bounded: name == "strncmp" },
            "memcmp" | "bcmp" => CompareBytes,
            "strrchr" | "rindex" | "atoi" | "atol" | "atoll" | "atof" => Read(1),
            "strstr" | "strcasestr" | "strspn" | "strcspn" | "strpbrk" | "strcasecmp"
            | "strncasecmp" | "strcoll" | "fnmatch" => Read(2),
            "malloc" | "operator new" | "operator new[]" => Allocate(0),
            "aligned_alloc" | "memalign" => Allocate(1),
            "calloc" => AllocateZeroed,
            "realloc" => Reallocate,
            "free" | "operator delete" | "operator delete[]" => Free,
            "printf" | "vprintf" => print(Sink::StandardOutput, 0),
            "fprintf" | "vfprintf" => print(Sink::Stream(0), 1),
            "dprintf" | "vdprintf" => print(Sink::Descriptor, 1),
            "sprintf" | "vsprintf" => print(Sink::Buffer { is_bounded: false }, 1),
            "snprintf" | "vsnprintf" => print(Sink::Buffer { is_bounded: true }, 2),
            "puts" => Print(Sink::StandardOutput, Text),
            "fputs" => Print(Sink::Stream(1), Text),
            "putchar" => Print(Sink::StandardOutput, Character),
            "fputc" | "putc" | "_IO_putc" => Print(Sink::Stream(1), Character),
            "fwrite" => Print(Sink::Stream(3), Block),
            "std::operator<<"
            | "std::ostream::operator<<"
            | "std::ostream::write"
            | "std::ostream::put"
            | "std::__ostream_insert" => Print(Sink::StandardOutput, Inserted),
            "fread" if !is_checked => Receive,
            "fgets" => ReceiveLine,
            "getenv" | "secure_getenv" => GetVariable,
            "setenv" | "putenv" | "unsetenv" => SetVariable,
            "chdir" | "fchdir" | "chroot" | "umask" => Sets(State::Files),
            "getcwd"
            | "get_current_dir_name"
            | "realpath"
            | "readlink"
            | "access"
            | "stat"
            | "stat64"
            | "lstat"
            | "lstat64"
            | "mkdir"
            | "rmdir"
            | "unlink"
            | "remove"
            | "rename"
            | "link"
            | "symlink"
            | "chmod"
            | "glob"
            | "scandir"
            | "freopen" => Uses(State::Files),
            "setlocale" | "uselocale" => Sets(State::Locale),
            "localeconv"
            | "nl_langinfo"
            | "strtod"
            | "strftime"
            | "strxfrm"
            | "toupper"
            | "tolower"
            | "ctype_b_loc"
            | "ctype_get_mb_cur_max"
            | "mblen"
            | "mbrlen"
            | "mbtowc"
            | "mbrtowc"
            | "mbstowcs"
            | "wctomb"
            | "wcrtomb"
            | "wcwidth" => Uses(State::Locale),
            "srand" | "srandom" | "srand48" => Sets(State::Seed),
            "rand" | "random" | "drand48" | "lrand48" | "mrand48" => Uses(State::Seed),
            "pthread_exit" | "thrd_exit" => ExitThread,
            "exit" | "_exit" | "_Exit" | "quick_exit" => Exit,
            "pthread_mutex_lock"
            | "pthread_rwlock_rdlock"
            | "pthread_rwlock_wrlock"
            | "pthread_spin_lock"
            | "mtx_lock" => Lock,
            "pthread_mutex_unlock"
            | "pthread_rwlock_unlock"
            | "pthread_spin_unlock"
            | "mtx_unlock" => Unlock,
            "pthread_cond_wait"
            | "cnd_wait"
            | "std::condition_variable::wait"
            | "pthread_join"
            | "thrd_join"
            | "std::thread::join" => Await,
            "open" | "open64" | "openat" | "openat64" | "creat" | "dup" | "socket" | "accept"
            | "mkstemp" => Open { is_stream: false },
            "fopen" | "fopen64" | "tmpfile" | "opendir" | "popen" => Open { is_stream: true },
            "close" | "fdopen" | "fdopendir" => Close { is_stream: false },
            "fclose" | "closedir" | "pclose" => Close { is_stream: true },
            _ if name.starts_with("report_load") || name.starts_with("report_store") => Report {
                is_write: name.contains("store"),
                size: name.trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap_or(0),
            },
            _ if RUNTIMES.iter().any(|it| symbol.starts_with(it))
                && !name.starts_with("atomic") =>
            {
                Check
            }
            _ if name.starts_with("GOMP_") || name.starts_with("kmpc_") => Team,
            _ if RELEASES.iter().any(|it| name.starts_with(it)) => Synchronise,
            _ => Unknown,
        }
    }

    /// How many arguments it is known to use.
    pub(crate) fn arguments(self) -> u8 {
        use Summary::*;
        match self {
            Unknown
            | Synchronise
            | Team
            | Await
            | Sets(_)
            | Uses(_)
            | Check
            | Open { .. }
            | Print(_, Content::Inserted) => 0,
            Lock | Unlock | Close { .. } => 1,
            Report { size, .. } => 1 + u8::from(size == 0),
            Print(_, Content::Format { format, is_listed }) => {
                (format + 1 + u8::from(is_listed)).min(6)
            }
            Print(Sink::Stream(stream), _) => stream + 1,
            Receive => 4,
            Copy { .. }
            | Fill { is_zero: false }
            | CompareBytes
            | ReceiveLine
            | Find { is_counted: true } => 3,
            CopyText { is_bounded, .. } | CompareText { is_bounded } => 2 + u8::from(is_bounded),
            Duplicate { is_bounded } => 1 + u8::from(is_bounded),
            Fill { .. } | Find { .. } | AllocateZeroed | Reallocate => 2,
            Read(strings) => strings,
            Allocate(size) => size + 1,
            Measure | Free | Print(..) | GetVariable | SetVariable | ExitThread | Exit => 1,
        }
    }

    /// Whether the length of this argument's string must be recorded.
    pub(crate) fn measures(self, argument: usize) -> bool {
        match self {
            Summary::Unknown
            | Summary::Sets(_)
            | Summary::Uses(_)
            | Summary::Open { .. }
            | Summary::SetVariable
            | Summary::Print(_, Content::Inserted) => true,
            Summary::CopyText { appends, .. } => argument == 1 || argument == 0 && appends,
            Summary::Duplicate { .. } | Summary::Find { is_counted: false } => argument == 0,
            Summary::Read(strings) => argument < strings.into(),
            _ => false,
        }
    }

    /// How much of a string is measured. A search may stop long before the end of its string.
    pub(crate) fn reach(self) -> u32 {
        match self {
            Summary::Unknown
            | Summary::Sets(_)
            | Summary::Uses(_)
            | Summary::Open { .. }
            | Summary::Find { .. }
            | Summary::Read(_) => 256,
            _ => 1 << 20,
        }
    }

    /// Whether it needs more of the program's memory than probes record.
    pub(crate) fn inspects(self) -> bool {
        matches!(self, Summary::Print(..) | Summary::GetVariable | Summary::SetVariable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checked_and_intercepted_functions_are_known_by_their_plain_names() {
        assert_eq!(Summary::of("__asan_memcpy"), Summary::of("__memcpy_chk"));
        let format = Content::Format { format: 4, is_listed: true };
        assert_eq!(
            Summary::of("__vsnprintf_chk"),
            Summary::Print(Sink::Buffer { is_bounded: true }, format)
        );
        assert_eq!(Summary::of("write_all"), Summary::Unknown);
    }
}
