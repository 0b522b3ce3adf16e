//! `report.html` in a real browser.

use serde_json::json;

use crate::browser::Browser;
use crate::example::example;
use crate::project::{Project, wait_until};
use crate::shop::shop;

#[test]
fn a_reader_clicks_and_keys_through_the_example() {
    let project = example();
    let report = project.analyze("--no-reduce");
    let steps = report["failures"][0]["chain"].as_array().unwrap();
    let mut page = Browser::open(&project, "whybroke-out/report.html");
    assert_eq!(page.texts("h1"), ["tests/former-worker.txt regressed"]);
    assert!(page.texts(".hunk .added")[0].contains("return -1;"));
    assert!(page.holds(
        "document.querySelectorAll('.choice')[2].getBoundingClientRect().bottom < innerHeight"
    ));
    assert_eq!(page.texts(".values code")[..3], ["return", "-1", "0"]);
    assert!(page.texts(".sides .removed")[0].contains("return 0;"));
    assert!(page.texts(".range")[0].contains("passing tests: 0 to "));
    assert!(page.texts(".stack")[0].contains("Payroll::getAverageSalary"));
    assert_eq!([".search svg", ".convergence svg"].map(|it| page.texts(it).len()), [1, 1]);

    for (index, step) in steps.iter().enumerate() {
        page.click(".choice", index);
        assert_eq!(page.texts(".here i"), [step["line"].to_string()]);
        assert!(!page.texts(".automaton .bad path, .sides").is_empty(), "{step}");
    }
    page.click(".choice", 0);
    for (key, step) in [("ArrowDown", 1), ("j", 2), ("k", 1), ("ArrowUp", 0), ("k", 0), ("j", 1)] {
        page.press(key);
        assert_eq!(page.texts("[aria-expanded=true] .number"), [(step + 1).to_string()]);
    }
    assert!(page.holds("document.querySelector('.sides .onward') !== null"));
    assert!(page.texts(".listing pre")[0].contains("returns -1 (passing: 0)"));
    page.assert_accessible();

    let colour = "getComputedStyle(document.body).backgroundColor";
    let light = page.eval(colour);
    page.call(
        "Emulation.setEmulatedMedia",
        json!({ "features": [{ "name": "prefers-color-scheme", "value": "dark" }] }),
    );
    assert_ne!(page.eval(colour), light);
    page.assert_accessible();
    page.click("#theme", 0);
    assert_eq!(page.eval(colour), light);

    page.reload();
    assert_eq!(
        (page.eval(colour), page.texts("[aria-expanded=true] .number")),
        (light, vec!["2".to_owned()])
    );

    page.resize(390, 700);
    assert!(page.holds("document.documentElement.scrollWidth <= innerWidth"));
    let is_whole = "it => !it.checkVisibility() || it.scrollWidth <= it.clientWidth";
    assert!(
        page.holds(&format!("[...document.querySelectorAll('.source, th')].every({is_whole})"))
    );
    assert_eq!(page.eval("performance.getEntriesByType('resource').length"), 0);
}

#[test]
fn a_step_has_the_other_ways_of_passing_tests_beside_it() {
    let source = "#include <stdio.h>\nstatic int rate(int size) {\n    return size;\n}\nint main(int count, char **words) {\n    \
                  int fee = rate(count) * 3;\n    if (count > 1)\n        fee = 0;\n    printf(\"%d\\n\", fee);\n}\n";
    let project = Project::with_good(&[("main.c", source)]);
    project.edit("main.c", "return size", "return size + 1");
    project.analyze(
        "--good good --build 'cc main.c' --test ./a.out --test './a.out free' --same-output",
    );
    let mut page = Browser::open(&project, "whybroke-out/report.html#step-1-2");
    assert_eq!(page.texts(".here i"), ["6"]);
    assert!(page.holds("document.querySelector('.automaton .faint path') !== null"));
}

#[test]
fn localize_colours_the_source_by_suspicion() {
    let project = shop();
    project.sh("whybroke localize");
    let suspects = project.json("whybroke-out/report.json")["suspects"].take();
    let mut page = Browser::open(&project, "whybroke-out/report.html");
    page.click(".choice", 1);
    assert_eq!(page.texts(".here.suspect i"), [suspects[1]["line"].to_string()]);
    let colours = "new Set([...document.querySelectorAll('.suspect')].map(it => getComputedStyle(it).backgroundColor)).size";
    assert!(page.eval(colours).as_u64() > Some(1));
    page.assert_accessible();
    crate::reports::assert_valid_sarif(&project);
}

#[test]
fn each_step_of_several_failures_has_a_link_and_the_keys_follow_the_focus() {
    let function = |name: &str| {
        let steps = String::from_iter((1..16).map(|it| {
            format!(
                "    int {name}{it} = 0;\n    if ({name}{} > 1)\n        {name}{it} = {it} + 1;\n",
                it - 1
            )
        }));
        format!(
            "void {name}(void) {{\n    int {name}0 = 1;\n{steps}    printf(\"%d\\n\", {name}15);\n}}\n"
        )
    };
    let main = "int main(int count, char **words) {\n    count > 1 ? a() : b();\n}\n";
    let project = Project::with_good(&[(
        "main.c",
        &format!("#include <stdio.h>\n{}{}{main}", function("a"), function("b")),
    )]);
    project.edit("main.c", "a0 = 1;", "a0 = 2;");
    project.edit("main.c", "b0 = 1;", "b0 = 2;");
    let out = project.root.join("whybroke-out");
    project.analyze(&format!("--good good --build 'cc main.c -o app' --test './app a' --test ./app --same-output --no-impact --out {}", out.display()));
    assert!(!project.read("whybroke-out/report.html").contains(project.root.to_str().unwrap()));

    let mut page = Browser::open(&project, "whybroke-out/report.html#step-2-2");
    page.resize(1280, 800);
    let focus = "document.activeElement.dataset.url";
    assert_eq!(page.eval(focus), "#step-2-2");
    let is_in_view = "{ const box = document.activeElement.parentElement.nextElementSibling.querySelector('.here').getBoundingClientRect(); box.top >= 0 && box.bottom <= innerHeight }";
    for key in ["ArrowUp"; 12].into_iter().chain(["ArrowDown"; 20]) {
        page.press(key);
        assert!(page.holds(is_in_view), "{}", page.eval(focus));
    }
    page.eval("document.querySelector('.choice').focus()");
    page.press("ArrowDown");
    assert_eq!(page.eval("location.hash"), "#step-1-2");
    page.click(".panel:not([hidden]) .values a", 0);
    wait_until("the value has opened its step", || page.eval(focus) == "#step-1-1");

    page.eval("Object.defineProperty(navigator, 'clipboard', {}) && 0");
    page.click(".copy", 0);
    wait_until("Copy has given a sign", || page.texts(".copy")[0] == "Press Ctrl+C");
    page.press("ArrowDown");
    assert_eq!(page.eval(focus), "#step-1-2");

    assert!(page.texts(".folded li").is_empty());
    page.click(".folded summary", 0);
    assert!(page.texts(".folded li")[0].contains("main.c:"));
    page.assert_accessible();
    page.call("Emulation.setEmulatedMedia", json!({ "media": "print" }));
    assert_eq!(page.texts(".panel").len(), page.texts(".choice").len());
}
