//! The samples follow what the tools print for a program `a.c`, with shorter addresses.

use super::*;

const FREED: &str = "\
=================================================================
==71==ERROR: AddressSanitizer: heap-use-after-free on address 0x6011 at pc 0x53df bp 0x7a00 sp 0x79f8
READ of size 1 at 0x6011 thread T0
    #0 0x53de in Cart::total(int (*)(int)) const ./a.c:8:13
    #1 0x53ff in main ./a.c:20
    #2 0x7249 in __libc_start_call_main ../sysdeps/nptl/libc_start_call_main.h:58
    #3 0x5150 in _start (./program+0x1150)

0x6011 is located 1 bytes inside of 8-byte region [0x6010,0x6018)
freed by thread T0 here:
    #0 0x76a8 in __interceptor_free ../../../../src/libsanitizer/asan/asan_malloc_linux.cpp:52
    #1 0x53a2 in drop ./a.c:4

SUMMARY: AddressSanitizer: heap-use-after-free ./a.c:8 in main
";
const LEAK: &str = "\
==32==ERROR: LeakSanitizer: detected memory leaks

Direct leak of 8 byte(s) in 1 object(s) allocated from:
    #0 0x79cf in __interceptor_malloc ../../../../src/libsanitizer/asan/asan_malloc_linux.cpp:69
    #1 0x52bb in make ./a.c:7

SUMMARY: AddressSanitizer: 8 byte(s) leaked in 1 allocation(s).
";
const RACE: &str = "\
WARNING: ThreadSanitizer: data race (pid=56)
  Read of size 4 at 0x5084 by main thread:
    #0 count ./a.c:10 (program+0x13f5)

  Previous write of size 4 at 0x5084 by thread T1:
    #0 add ./a.c:6 (program+0x1248)

  Thread T1 (tid=62, finished) created by main thread at:
    #0 pthread_create ../../../../src/libsanitizer/tsan/tsan_interceptors_posix.cpp:1001 (libtsan.so.2+0x5e686)
    #1 main ./a.c:30 (program+0x13e6)

SUMMARY: ThreadSanitizer: data race ./a.c:10 in count
";
const MEMCHECK: &str = "\
==85== Invalid read of size 1
==85==    at 0x109227: peek (a.c:12)
==85==  Address 0x4a41041 is 1 bytes inside a block of size 8 free'd
==85==    at 0x484417B: free (in /usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so)
==85==    by 0x10921E: lose (a.c:14)
==85== \n";
const UNDEFINED: &str = "a.c:9:24: runtime error: index 5 out of bounds for type 'int [4]'\n";

fn found(output: &[u8]) -> Vec<Complaint> {
    read(&[output], &|it| it.ends_with("a.c").then(|| "a.c".to_owned()))
}

fn outline(output: &str) -> String {
    let [Complaint { kind, details, stacks, .. }] = &found(output.as_bytes())[..] else {
        panic!("{output}")
    };
    let frames = |it: &Backtrace| {
        String::from_iter(it.frames.iter().map(|it| format!(" {}:{}", it.function, it.line)))
    };
    let stacks = String::from_iter(stacks.iter().map(|it| format!("<{}{}>", it.title, frames(it))));
    format!("{kind} {details:?} {stacks}")
}

#[test]
fn each_tool_gives_its_kind_its_details_and_the_projects_frames() {
    for (output, wanted) in [
        (
            FREED,
            r#"heap-use-after-free ["READ of size 1", "the address is 1 bytes inside of 8-byte region"] < Cart::total:8 main:20><freed by thread T0 here drop:4>"#,
        ),
        (
            LEAK,
            r#"memory leak ["8 byte(s) leaked in 1 allocation(s)"] <Direct leak of 8 byte(s) in 1 object(s) allocated from make:7>"#,
        ),
        (
            RACE,
            "data race [] <Read of size 4 by main thread count:10><Previous write of size 4 by thread T1 add:6>",
        ),
        (
            MEMCHECK,
            r#"Invalid read ["Invalid read of size 1"] < peek:12><the address is 1 bytes inside a block of size 8 free'd lose:14>"#,
        ),
        (UNDEFINED, r#"index out of bounds ["index 5 out of bounds for type 'int [4]'"] < :9>"#),
        ("p: a.c:9: int main(int, char**): Assertion `c == 5' failed.\n", "c == 5 [] < :9>"),
        (
            "a.c:5: FAILED:\n  CHECK( f(3) == 6 )\nwith expansion:\n  9 == 6\n\n====\n",
            r#"CHECK( f(3) == 6 ) ["with expansion:", "9 == 6"] < :5>"#,
        ),
        (
            "a.c:21:test_twice:FAIL: Expected 6 Was 9\na.c:30:test_half:PASS\n",
            r#"test_twice ["Expected 6 Was 9"] < :21>"#,
        ),
    ] {
        assert_eq!(outline(output), wanted);
    }
}

#[test]
fn talk_of_failures_is_no_complaint() {
    let output = "built with AddressSanitizer: yes\n==5== Process terminating with default action of signal 6\n\
        ==5==    at 0x1: main (a.c:3)\nscript.lua:3: Failure\nexpected\nLOG ERROR: x(1) is wrong\n\
        ==7==WARNING: AddressSanitizer failed to allocate 0xffff bytes\n";
    assert_eq!(found(output.as_bytes()), []);
}

#[test]
fn a_linkers_reason_is_the_cause_of_its_failure() {
    let output = b"cc -Werror=x -c error.c\nld: t.o: in function `main':\nt.c:4: undefined reference to `twice'\ncollect2: error: ld returned 1 exit status\n";
    assert_eq!(
        build_excerpt(output),
        ["ld: t.o: in function `main':", "t.c:4: undefined reference to `twice'"]
    );
    assert_eq!(build_errors(output, &|_| None)[0].kind, "undefined reference to `twice'");
}

/// Whatever is found must be part of what one of the reports has said.
#[test]
fn coloured_cut_and_interleaved_reports_give_nothing_false_and_damage_never_panics() {
    let samples = [FREED, LEAK, RACE, MEMCHECK, UNDEFINED];
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..3000 {
        let chosen = random.choose_multiple(samples, 2);
        let mut rests = [chosen[0], chosen[1], "log: 1 ERROR: none\n\n#7 of 9\n"]
            .map(|it| it.split_inclusive('\n').peekable());
        let (mut output, mut own) = (Vec::new(), 0);
        while rests.iter_mut().any(|it| it.peek().is_some()) {
            own = if random.u8(..6) == 0 { random.usize(..3) } else { own };
            let Some(line) = rests[own].next() else { continue };
            output.extend(
                if random.bool() {
                    format!("\x1b[1m\x1b[31m{line}\x1b[0m")
                } else {
                    line.replace('\n', "\r\n")
                }
                .bytes(),
            );
        }
        output.truncate(random.usize(..2 * output.len()));
        let wholes = Vec::from_iter(chosen.iter().flat_map(|it| found(it.as_bytes())));
        for own in found(&output) {
            let context = format!("{own:#?}\n{}", plain(&output));
            let whole = wholes
                .iter()
                .find(|it| (&it.source, &it.kind) == (&own.source, &own.kind))
                .expect(&context);
            let has = |own: &Backtrace| {
                whole
                    .stacks
                    .iter()
                    .any(|it| it.title == own.title && it.frames.starts_with(&own.frames))
            };
            assert!(own.stacks.iter().all(has), "{context}");
        }
        let size = output.len();
        (0..size / 20).for_each(|_| output[random.usize(..size)] = random.u8(..));
        found(&output);
        build_errors(&output, &|it| Some(it.to_owned()));
    }
}
