//! What a compiler writes is used as it is.

use crate::project::{Project, chain, culprit};
use crate::tiny::{assert_found, tiny};

#[test]
fn compressed_debug_sections_give_the_same_chain() {
    let project = tiny(&[]);
    let steps = |options: &str| chain(&project.analyze(options)["failures"][0]);
    let expected = steps("--test ./app");
    assert!(expected.iter().any(|it| it.contains("main:3")), "{expected:?}");
    let build = "make CFLAGS=-Wa,--compress-debug-sections=zlib";
    assert_eq!(steps(&format!("--test ./app --build '{build}'")), expected);
}

#[test]
fn a_module_of_gcc_serves_each_copy() {
    let project = Project::with_good(&[
        ("one.cpp", "export module one;\nexport int one() { return 1; }\n"),
        ("main.cpp", "import one;\nint main() {\n    return one() - 1;\n}\n"),
    ]);
    project.edit("main.cpp", "- 1", "+ 1");
    let build = "for it in one main; do g++ -std=c++20 -fmodules-ts -c $it.cpp; done && g++ *.o";
    let report =
        project.analyze(&format!("--good good --build '{build}' --test ./a.out --no-impact"));
    assert_eq!(culprit(&report["failures"][0]), ["main.cpp:3"]);
    assert!(!report["warnings"].to_string().contains("--plain"), "{report:#}");
}

#[test]
fn a_source_that_a_flag_includes_is_not_compiled_alone() {
    let report = tiny(&[]).analyze("--build 'cc -include value.c main.c -o app' --test ./app");
    assert_found(&report);
    assert!(!report["warnings"].to_string().contains("--plain"), "{report:#}");
}

#[test]
fn an_object_serves_other_definitions_only_if_its_unit_does_not_use_them() {
    let packed = "#pragma pack(SIZE)\nint packed = sizeof(struct { char a; int b; });\n";
    let project = Project::with_good(&[
        ("size", "4"),
        ("idle.c", "int idle;\n"),
        ("packed.c", packed),
        ("main.c", "extern int packed;\nint main(void) {\n    return SIZE + packed != 12;\n}\n"),
    ]);
    project.write("size", "1");
    let build = "for it in *.c; do clang -DSIZE=$(cat size) -c $it; done && clang *.o";
    project.analyze(&format!("--good good --build '{build}' --test ./a.out -j1 --commit-only"));
    // An object from the cache comes with the time that it once took.
    let time = |side: &str, unit: &str| {
        let build = project.show_json(&format!("whybroke-out/artifacts/{side}.build"));
        let mut all = build["compilations"].as_array().unwrap().iter();
        all.find(|it| it["units"][0] == unit).unwrap()["time"].clone()
    };
    let shared = ["idle.c", "packed.c", "main.c"].map(|it| time("good", it) == time("bad", it));
    assert_eq!(shared, [true, false, false]);
}
