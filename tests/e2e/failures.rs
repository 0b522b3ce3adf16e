//! Each kind of failure gets its symptom and its telling lines, under GCC and Clang.
//!
//! A file of `tests/failures` is a good version. Its first comment holds the `edit` that breaks it,
//! and then a paragraph for each way to run it: perhaps `flags`, a `test`, `options` and `only` one
//! compiler; the `symptom`; what the terminal `says`; and each `step` that the chain must have, in
//! order and up to its last.

use std::fs;

use crate::project::{Project, REPOSITORY, chain, compilers_for, culprit};

fn check(file: &str) {
    let text = fs::read_to_string(format!("{REPOSITORY}/tests/failures/{file}")).unwrap();
    let (header, source) = text
        .split_at(text.lines().take_while(|it| it.starts_with("//")).map(|it| it.len() + 1).sum());
    let (edit, ways) = header.split_once("\n//\n").unwrap();
    let (old, new) = edit.strip_prefix("// edit: ").unwrap().split_once(" => ").unwrap();
    let (name, compilers) = if file.ends_with(".c") {
        ("main.c", ["gcc", "clang"])
    } else {
        ("main.cpp", ["g++", "clang++"])
    };
    for way in ways.split("//\n") {
        let given = |key: &str| {
            Vec::from_iter(way.lines().filter_map(|it| it.strip_prefix(&format!("// {key}: "))))
        };
        let [flags, options] = ["flags", "options"].map(|it| given(it).concat());
        let mut tried = Vec::from_iter(["gcc", "clang"].into_iter().zip(compilers));
        tried.retain(|(family, _)| given("only").iter().all(|it| it == family));
        // The compilers word their errors differently, and such a case costs little.
        if given("symptom") != ["build"] {
            tried = compilers_for(file, tried);
        }
        for (_, compiler) in tried {
            let project = Project::with_good(&[(name, source)]);
            project.edit(name, old, new);
            let test = given("test").pop().unwrap_or("./program");
            // Valgrind 3.19 cannot read Clang's DWARF 5.
            let flags = if test.starts_with("valgrind") { "-gdwarf-4" } else { &flags };
            let said = project.sh(&format!(
                "whybroke analyze --good good --build '{compiler} {name} -o program {flags}' --test '{test}' --no-impact --no-rerun {options}"
            ));
            let (failure, context) = (
                project.json("whybroke-out/report.json")["failures"][0].take(),
                format!("{compiler}\n{way}{said}"),
            );
            assert_eq!(failure["symptom"]["kind"], given("symptom")[0], "{context}");
            assert_eq!(culprit(&failure).len(), 1, "{context}");
            assert!(given("says").iter().all(|it| said.contains(it)), "{context}");
            project.check_claims("");
            let steps = chain(&failure);
            let mut rest = &steps[..];
            let holds =
                |step: &String, pattern: &str| pattern.split(" ... ").all(|it| step.contains(it));
            for pattern in given("step") {
                rest = &rest[rest
                    .iter()
                    .position(|it| holds(it, pattern))
                    .unwrap_or_else(|| panic!("no {pattern} with {context}"))..];
            }
            assert!(
                given("step").last().is_none_or(|it| holds(steps.last().unwrap(), it)),
                "{context}"
            );
            assert!(
                !steps.iter().any(|it| it.contains("san_")) && !said.contains("when traced"),
                "{context}"
            );
        }
    }
}

macro_rules! failures {
    ($($name:ident.$extension:ident)*) => {
        $(#[test]
        fn $name() {
            check(concat!(stringify!($name), ".", stringify!($extension)));
        })*
    };
}

failures! {
    assertion.c compile_error.c corruption.c descriptor_leak.c doctest.cpp double_free.c
    exception.cpp gtest.cpp hang.c held_lock.c leak.c link_error.c lock_order.cpp new_warning.c
    check_then_act.c dropped_lock.c missing_join.cpp slower.c null.c overrun.c race.c reused_block.c undefined.c unwritten.c use_after_free.c
}
