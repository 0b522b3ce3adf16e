//! Reads and rewrites the arguments of a compiler.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use whybroke_schemas::build::DEBUG_ROOT;
use whybroke_syntax::Language;

/// Parts of the paths of the test programs that autoconf, CMake and Meson compile.
const PROBE_NAMES: &[&str] =
    &["conftest", "CMakeTmp", "CMakeScratch", "CompilerId", "CMakeDetermine", "meson-private"];

/// The linker's flags that drop debug information or local symbols.
const STRIPPING: &[&str] = &["-s", "-S", "-x", "--strip-all", "--strip-debug", "--discard-all"];
/// How the flags start that only the link takes, and those that are the same to a unit on its own.
const LINKING: &[&str] =
    &["-o", "-l", "-L", "-Wl,", "-shared", "-static", "-rdynamic", "-pie", "-no-pie", "-fuse-l"];
const COMPILING: &[&str] = &[
    "-D",
    "-U",
    "-I",
    "-isystem",
    "-iquote",
    "-include",
    "-O",
    "-g",
    "-W",
    "-w",
    "-f",
    "-m",
    "-std",
    "-pedantic",
    "-pthread",
    "-pipe",
];
/// These have the compiler record its command, or use other files whose names may follow from the output's.
const AUXILIARY: &[&str] = &[
    "-Wp,",
    "-Wa,",
    "-flto",
    "-fprofile",
    "-fauto-profile",
    "-fbranch-prob",
    "-ftest-coverage",
    "-fdump",
    "-fstack-usage",
    "-fcallgraph",
    "-ftime-trace",
    "-fsave",
    "-fopt-info",
    "-fmodule",
    "-frecord",
];
/// Alone, these take the next argument for their value.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "-o", "-l", "-L", "-D", "-U", "-I", "-isystem", "-iquote", "-include", "-imacros", "-mllvm",
    "-wrapper", "-MT", "-MQ", "-MF", "-Xclang", "-Xlinker", "-Xpreprocessor", "-Xassembler",
];
/// GCC gives up on response files that nest deeper than this too.
const NESTING: usize = 16;

/// How the shim changes a compiler's arguments, besides asking for debug information.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Rewrite {
    #[arg(long)]
    pub keep_optimisation: bool,
    #[arg(long)]
    pub ignore_warnings: bool,
    #[arg(long)]
    pub lean: bool,
}

impl Rewrite {
    /// That of the build from which a draft borrows.
    pub(crate) fn of_lender(self) -> Rewrite {
        Rewrite { keep_optimisation: true, lean: true, ..self }
    }

    pub(crate) fn apply(self, given: &[OsString]) -> Vec<OsString> {
        // A build that is not optimised stays as it is, and so shares its objects.
        let lowers = !self.keep_optimisation && is_optimised(given);
        let mut arguments = Vec::<OsString>::new();
        for argument in &expanded(given) {
            let passed_on =
                arguments.last().is_some_and(|it| it.as_encoded_bytes().starts_with(b"-X"));
            match argument.to_str().unwrap_or_default() {
                flag if passed_on
                    && STRIPPING.contains(&flag)
                    && arguments.last().is_some_and(|it| it == "-Xlinker") =>
                {
                    _ = arguments.pop()
                }
                _ if passed_on => arguments.push(argument.clone()),
                "-s"
                | "-gsplit-dwarf"
                | "-gline-tables-only"
                | "-g0"
                | "-g1"
                | "-fdebug-types-section" => {}
                flag if flag.starts_with("-gsplit-dwarf=")
                    || flag.contains("-compilation-dir=") => {}
                flag if flag.starts_with("-gz") || flag.starts_with("-fdebug-prefix-map=") => {}
                flag if flag.starts_with("-ffile-prefix-map=") => {
                    arguments.push(flag.replacen("file", "macro", 1).into());
                }
                flag if flag.starts_with("-Wl,") => {
                    let kept: Vec<&str> =
                        flag.split(',').filter(|it| !STRIPPING.contains(it)).collect();
                    arguments.extend((kept.len() > 1).then(|| kept.join(",").into()));
                }
                "-Werror" if self.ignore_warnings => {}
                flag if flag.starts_with("-Werror=") && self.ignore_warnings => {
                    arguments.push(flag.replacen("error=", "", 1).into())
                }
                // With the optimiser off, glibc answers `_FORTIFY_SOURCE` with a warning.
                flag if lowers && (optimises(flag) || flag.contains("-D_FORTIFY_SOURCE")) => {}
                _ => arguments.push(argument.clone()),
            }
        }
        // A test may read the debug information that its project asks for.
        let has_own = words(&arguments).iter().any(|it| it.starts_with("-g"));
        let is_lean = self.lean && self.keep_optimisation && is_optimised(given) && !has_own;
        arguments.push(if is_lean { "-g1" } else { "-g" }.into());
        if lowers {
            // Last, to override any in a response file.
            arguments.extend(["-O0".into(), "-fno-omit-frame-pointer".into()]);
        }
        arguments
    }
}

fn optimises(flag: &str) -> bool {
    flag.starts_with("-O") && flag != "-O0"
        || flag.starts_with("-flto")
        || flag == "-fomit-frame-pointer"
}

pub(crate) fn is_optimised(arguments: &[OsString]) -> bool {
    let words = words(arguments);
    let level = words.iter().rfind(|it| it.starts_with("-O"));
    words.iter().filter(|it| !it.starts_with("-O")).chain(level).any(|it| optimises(it))
}

/// Whether the object holds the compiler's own packed form of the program, and not machine code.
pub(crate) fn is_for_link_time(arguments: &[OsString]) -> bool {
    words(arguments).iter().any(|it| it.starts_with("-flto") || it == "-emit-llvm")
}

/// With the words of each response file in its place. One without flags may be too long for that.
pub(crate) fn expanded(arguments: &[OsString]) -> Vec<OsString> {
    let words = |argument: OsString| {
        let text = argument
            .as_encoded_bytes()
            .strip_prefix(b"@")
            .and_then(|it| std::fs::read(OsStr::from_bytes(it)).ok());
        let has_flags =
            |all: &Vec<Vec<u8>>| all.iter().any(|it| it.starts_with(b"-") || it.starts_with(b"@"));
        match text.and_then(|it| shlex::bytes::split(&it)).filter(has_flags) {
            Some(words) => words.into_iter().map(OsString::from_vec).collect(),
            None => vec![argument],
        }
    };
    (0..NESTING).fold(arguments.to_vec(), |all, _| all.into_iter().flat_map(words).collect())
}

/// Less the values of `-Xlinker` and the like.
fn words(arguments: &[OsString]) -> Vec<String> {
    let (mut words, mut arguments) = (Vec::new(), expanded(arguments).into_iter());
    while let Some(argument) = arguments.next() {
        match argument.to_string_lossy() {
            word if word.starts_with("-X") => _ = arguments.next(),
            word => words.push(word.into_owned()),
        }
    }
    words
}

/// Whether the compiler is to make code from files, as opposed to answering a question.
pub(crate) fn makes_code(arguments: &[OsString]) -> bool {
    let is_input = |it: &OsString| {
        Language::of(it).is_some()
            || Path::new(it).is_file()
            || it.as_encoded_bytes().starts_with(b"@")
    };
    let asks = |it: &OsString| {
        ["-E", "-M", "-MM", "-fsyntax-only", "-"].iter().any(|flag| it == flag)
            || Path::new(it).starts_with("/dev")
    };
    arguments.iter().any(is_input) && !arguments.iter().any(asks)
}

/// For a command that links, the flags with which it compiles its sources. `None` for any other
/// command, and if compiling them apart is not known to give the same.
pub(crate) fn for_each_unit(arguments: &[OsString]) -> Option<Vec<OsString>> {
    let (mut flags, mut rest) = (Vec::new(), arguments.iter());
    while let Some(argument) = rest.next() {
        let text = argument.to_str()?;
        let value = if WITH_VALUE.contains(&text) { Some(rest.next()?) } else { None };
        let is_of = |kind: &[&str]| kind.iter().any(|it| text.starts_with(it));
        if text.starts_with(['-', '@']) && !is_of(LINKING) {
            (is_of(COMPILING) && !is_of(AUXILIARY)).then_some(())?;
            flags.extend([argument].into_iter().chain(value).cloned());
        }
    }
    Some(flags)
}

/// For a command with `-c`, one that prints the preprocessed text and writes no file. `None` if
/// that is not known to be all that the compiler goes by.
pub(crate) fn preprocessing(arguments: &[OsString]) -> Option<Vec<OsString>> {
    let rest = without(arguments, |it| it == "-c" || it.starts_with("-M"));
    let operands = without(arguments, |it| it.starts_with('-'));
    // Assembly that needs no preprocessor would pass for an empty text.
    (crate::mix::sources(&operands).count() == operands.len()).then_some(())?;
    Some([for_each_unit(&rest)?, vec!["-E".into()], operands].concat())
}

pub(crate) fn without_definitions(arguments: &[OsString]) -> Vec<OsString> {
    without(arguments, |it| it.starts_with("-D"))
}

/// Leaves out these flags, with their values.
fn without(arguments: &[OsString], is_unwanted: impl Fn(&str) -> bool) -> Vec<OsString> {
    let flag_of = |index: usize| &arguments[index - usize::from(is_value(arguments, index))];
    let kept = (0..arguments.len()).filter(|&it| !flag_of(it).to_str().is_some_and(&is_unwanted));
    kept.map(|it| arguments[it].clone()).collect()
}

/// Whether the argument belongs to the flag before it.
pub(crate) fn is_value(arguments: &[OsString], index: usize) -> bool {
    arguments[..index].last().is_some_and(|flag| WITH_VALUE.iter().any(|it| flag == it))
}

/// Keeps the root out of the debug information, or with `macro` out of `__FILE__`. GCC and Clang
/// disagree on a path that has an `=`.
pub(crate) fn hiding(kind: &str, root: &Path) -> Option<OsString> {
    let name = format!("-f{kind}-prefix-map=");
    let flag = [name.as_ref(), root.as_os_str(), "=".as_ref(), DEBUG_ROOT.as_ref()];
    (!root.as_os_str().as_bytes().contains(&b'=')).then(|| OsString::from_iter(flag))
}

/// Whether the name is that of an object or a library.
pub(crate) fn is_compiled(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "o" || it == "a" || it == "so")
}

pub(crate) fn is_probe(path: &OsStr) -> bool {
    PROBE_NAMES.iter().any(|name| path.to_string_lossy().contains(name))
}

/// The value of a flag, given as one argument or as two.
pub(crate) fn value_of<'a>(arguments: &'a [OsString], flag: &str) -> Option<&'a OsStr> {
    (0..arguments.len()).rev().find_map(|index| {
        match arguments[index].to_str()?.strip_prefix(flag)? {
            "" => arguments.get(index + 1).map(OsString::as_os_str),
            joined => Some(joined.as_ref()),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(line: &str, keep_optimisation: bool, ignore_warnings: bool) -> String {
        let given: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        let arguments = Rewrite { keep_optimisation, ignore_warnings, lean: false }.apply(&given);
        arguments.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn release_flags_become_debug_flags() {
        let release = "-O2 -s -Werror -Werror=shadow -flto=auto -Wl,-s,--as-needed -Wl,-S a.c";
        assert_eq!(
            rewritten(release, true, false),
            "-O2 -Werror -Werror=shadow -flto=auto -Wl,--as-needed a.c -g"
        );
        assert_eq!(
            rewritten(release, false, true),
            "-Wshadow -Wl,--as-needed a.c -g -O0 -fno-omit-frame-pointer"
        );
    }

    #[test]
    fn a_lean_build_takes_away_no_debug_information_of_the_projects_own() {
        let lean = Rewrite { keep_optimisation: true, ignore_warnings: false, lean: true };
        for (flag, expected) in [("-O2", "-g1"), ("-O2 -ggdb", "-g"), ("-O0", "-g")] {
            let given = Vec::from_iter(flag.split(' ').map(OsString::from));
            assert_eq!(lean.apply(&given).last().unwrap(), expected, "{flag}");
        }
    }

    #[test]
    fn only_a_link_with_plain_flags_is_taken_apart() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        let plain = words("-O2 -I inc -DX a.c b.o -o out -L lib -lm -Wl,-x -Wall -fuse-ld=lld");
        assert_eq!(for_each_unit(&plain), Some(words("-O2 -I inc -DX -Wall")));
        for flag in ["-c", "-S", "-MMD", "-Wp,-MD,a.d", "-xc++", "--coverage", "-flto", "@more"] {
            assert_eq!(for_each_unit(&words(&format!("a.c {flag} -o out"))), None, "{flag}");
        }
    }

    #[test]
    fn preprocessing_keeps_the_definitions_and_writes_nothing() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        let command = words("-DA=1 -D B -Xlinker -Dx -O2 -MT a.o -MD -MF a.d -c a.c -o a.o");
        assert_eq!(without_definitions(&command), command[3..]);
        let command = words("-DA=1 -D B -O2 -MT a.o -MD -MF a.d -c a.c -o a.o");
        assert_eq!(preprocessing(&command), Some(words("-DA=1 -D B -O2 -E a.c")));
        for other in ["--coverage", "b.s"] {
            assert_eq!(preprocessing(&words(&format!("-DA -c a.c {other}"))), None);
        }
    }

    #[test]
    fn what_is_not_optimised_stays_as_it_is() {
        assert_eq!(rewritten("-Xlinker -O1 a.o", false, false), "-Xlinker -O1 a.o -g");
        assert_eq!(rewritten("-O2 -O0 a.c", false, false), "-O2 -O0 a.c -g");
    }
}
