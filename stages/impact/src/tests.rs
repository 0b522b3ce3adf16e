//! The networks of small sources. `tests/e2e/impact.rs` has the models, with real SPIN.

use crate::extract::Extraction;

/// `->` is mandatory, `?` possible, `|` one of a choice, and `~` a dispatch.
fn edges(files: &[(&str, &str)]) -> (Vec<String>, Extraction) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let found = Extraction::of(folder.path(), &Default::default(), &[], 1).unwrap();
    let all = found.network.edges.iter().map(|it| {
        let [from, to] = [it.from, it.to].map(|it| &found.network.nodes[it].name);
        let kind = if it.mandatory {
            "->"
        } else if it.choice.is_some() {
            "|"
        } else {
            "?"
        };
        format!("{from} {}{kind} {to}", if it.is_dispatch { "~" } else { "" })
    });
    (all.collect(), found)
}

#[test]
fn control_flow_says_which_calls_are_certain() {
    for (body, expected) in [
        ("b.go(); c.go();", "A -> B, A -> C"),
        ("if (x) b.go(); c.go();", "A ? B, A -> C"),
        ("if (x) b.go(); else c.go();", "A | B, A | C"),
        ("if (x) { b.go(); return; } c.go();", "A | B, A | C"),
        ("if (x) { b.go(); c.go(); } else b.go();", "A -> B, A ? C"),
        ("if (x) throw new Error(); b.go();", "A -> B"),
        ("while (b.go()) { if (x) break; c.go(); }", "A -> B, A ? C"),
        ("x = b.go() && c.go();", "A -> B, A ? C"),
        ("switch (1) { case 1: b.go(); break; default: c.go(); }", "A | B, A | C"),
        ("switch (1) { case 1: b.go(); break; case 2: c.go(); }", "A ? B, A ? C"),
        ("try { b.go(); } catch (Error e) { c.go(); }", "A -> B, A ? C"),
        ("Runnable r = () -> b.go(); r = c::go;", "A ? B, A ? C"),
        ("if (x) help(); } private void help() { b.go();", "A ? B"),
        ("help(); } private void help() { b.go();", "A -> B"),
        ("C b = null; b.go(); /* this.b.go() */", "A -> C"),
    ] {
        let source = format!(
            "class A {{ B b; C c; boolean x; void run() {{ {body} }} }} class B {{ boolean go() {{}} }} class C {{ boolean go() {{}} }}"
        );
        assert_eq!(edges(&[("A.java", &source)]).0.join(", "), expected, "{body}");
    }
}

#[test]
fn java_names_go_through_packages_generics_and_interfaces() {
    let (all, found) = edges(&[
        ("1.java", "package p; public class Box<T> { public T get() {} public static class Lid { public static void lift() {} } }"),
        ("2.java", "package p; public interface Shape { int area(); } class Dot implements Shape { public int area() {} } class Item { void use() {} }"),
        ("3.java", "package q; public class Item { void use() {} } class Shelf extends p.Box<Item> {}"),
        (
            "4.java",
            "package r; import p.*; import q.Item; import q.Shelf; import static p.Box.Lid.lift;
             class A { void f(Shelf s) { var it = s.get(); it.use(); } }
             class B { java.util.List<Shape> all; void f() { lift(); all.get(0).area(); all.forEach(it -> it.area()); } }",
        ),
    ]);
    assert_eq!(
        all,
        [
            "q.Shelf -> p.Box",
            "r.A -> q.Item",
            "r.A -> q.Shelf",
            "r.B -> p.Box.Lid",
            "r.B ~-> p.Dot",
            "r.B -> p.Shape"
        ]
    );
    assert_eq!(found.unresolved, [("4.java".to_owned(), 3)]);
}

#[test]
fn cpp_has_classes_and_c_has_files() {
    let header = "namespace n { struct Base { virtual int f() = 0; }; class One : public Base { int f() override; };
                  struct Two : Base { int f() { return 2; } }; using Ptr = std::unique_ptr<Base>; struct Data { int x; };
                  class Owner { std::vector<Ptr> all; public: int sum(); }; }";
    let source = "using namespace n;\nint One::f() { return twice(1); }\nint Owner::sum() { Data d; return all[0]->f(); }\nint main() { Owner o; return o.sum(); }";
    let c = "#define LOG(x) note(x)\nstatic int own(int x) { return x; }\nint twice(int x) { int (*p)(int) = own; LOG(x); return p(x) + own(x); }";
    let (all, found) = edges(&[
        ("a.h", header),
        ("a.cpp", source),
        ("b.c", c),
        ("c.c", "static int own(void) {}\nvoid note(int x) {}"),
    ]);
    let expected = "a.cpp -> n::Owner, b.c ? c.c, n::One -> b.c, n::One -> n::Base, n::Owner -> n::Base, n::Owner ~? n::One, n::Owner ~? n::Two, n::Two -> n::Base";
    assert_eq!((all.join(", "), found.unresolved.len()), (expected.to_owned(), 1));
}

#[test]
fn broken_and_deep_files_are_named_and_the_rest_is_read() {
    let deep = format!("class D {{ int x = {}1{}; }}", "(".repeat(50_000), ")".repeat(50_000));
    let long = format!(
        "class A {{ int x = B.f(){}; }} class B extends B {{ static int f() {{}} }}",
        " + 1".repeat(3000)
    );
    let (all, found) = edges(&[
        ("A.java", &long),
        ("Bad.java", "\nclass Bad { void f( {"),
        ("D.java", &deep),
        ("e.c", "int f( { ] }"),
    ]);
    assert_eq!(all, ["A -> B"]);
    let named = Vec::from_iter(found.warnings.iter().map(|it| it.split(',').next().unwrap()));
    assert_eq!(
        named,
        [
            "Bad.java does not parse at line 2",
            "D.java does not parse at line 1",
            "e.c does not parse at line 1"
        ]
    );
}
