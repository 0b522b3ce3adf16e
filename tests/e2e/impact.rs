//! `whybroke impact`, with real SPIN.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::example::example;
use crate::project::{Project, REPOSITORY, executables};

fn road() -> Project {
    let project = Project::new();
    project.sh(&format!("cp -r '{REPOSITORY}/pipelines/examples/road' ."));
    project
}

fn impact(project: &Project, options: &str) -> Value {
    project.sh(&format!("whybroke impact {options}"));
    project.json("whybroke-out/impact.json")
}

#[test]
fn the_papers_classes_give_its_network_and_its_verdicts() {
    let project = road();
    project.sh("javac -d ../classes road/*.java");
    let sound = impact(&project, "road --ltl '<> end_reached' --simulate");
    let edges = sound["edges"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}", it["from"], it["to"], it["mandatory"]).replace('"', ""));
    let expected = [
        "Car Status",
        "Driver Car",
        "Driver Manufacturer",
        "Manufacturer Car",
        "RoadUsers Driver",
        "RoadUsers Manufacturer",
    ];
    assert_eq!(Vec::from_iter(edges), expected.map(|it| format!("{it} true")));
    assert_eq!(
        [&sound["sound"]["stalls"], &sound["sound"]["complete"], &sound["sound"]["ltl"]["holds"]],
        [false, true, true]
    );
    assert_eq!(sound["simulation"].as_array().unwrap().len(), 6);
    let ranking = Vec::from_iter(sound["defects"].as_array().unwrap().iter().map(|it| &it["node"]));
    assert_eq!(ranking, ["RoadUsers", "Driver", "Manufacturer", "Car", "Status"]);
    assert!(project.sh("cd whybroke-out && spin -run model.pml").contains("errors: 0"));
    let mut page = Browser::open(&project, "whybroke-out/impact.html");
    page.click(".choice", 2);
    assert_eq!(page.texts(".node.bad text"), ["Car", "Status"]);
    assert_eq!(page.texts(".taken").len(), 2);

    for encoding in ["paper", "compact"] {
        let found = impact(
            &project,
            &format!(
                "road --encoding {encoding} --defect Manufacturer --defect 'Driver->Car' --ltl '<> done(Status)'"
            ),
        );
        for defect in found["defects"].as_array().unwrap() {
            assert_eq!([&defect["affected"], &defect["must"]], [&json!(["Car", "Status"]); 2]);
            assert_eq!(
                [&defect["stalls"], &defect["complete"], &defect["ltl"]["holds"]],
                [true, true, false]
            );
            assert_eq!(defect["end_reached"], "never");
            for trail in [&defect["trail"], &defect["ltl"]["trail"]] {
                assert_eq!(
                    trail.as_array().unwrap().last().unwrap(),
                    "Car -> Status: defect (new at Car.java:3)",
                    "{defect:#}"
                );
            }
        }
    }
    let callers = impact(
        &project,
        "road --defect Manufacturer --direction callers --ltl '[] !affected(Status)'",
    );
    assert_eq!(callers["defects"][0]["affected"], json!(["Driver", "RoadUsers"]));
    assert_eq!(callers["defects"][0]["ltl"]["holds"], true);
}

struct Network {
    /// From, to, and `!` for mandatory, `?` for possible or `|` for one of its node's choice.
    edges: Vec<(usize, usize, char)>,
    needs_any: Vec<bool>,
}

impl Network {
    fn random(random: &mut fastrand::Rng) -> Network {
        let (nodes, is_cyclic) = (random.usize(3..7), random.bool());
        let mut pairs = Vec::from_iter((0..nodes * nodes).map(|it| (it / nodes, it % nodes)));
        pairs.retain(|it| it.0 < it.1 || is_cyclic && it.0 > it.1);
        random.shuffle(&mut pairs);
        let edges = pairs
            .iter()
            .take(random.usize(3..10))
            .map(|it| (it.0, it.1, random.choice(['!', '!', '?', '|', '|']).unwrap()));
        Network {
            edges: edges.collect(),
            needs_any: (0..nodes).map(|_| random.u8(..3) == 0).collect(),
        }
    }

    fn json(&self) -> String {
        let edges = self.edges.iter().map(|&(from, to, kind)| {
            json!({ "from": from.to_string(), "to": to.to_string(), "mandatory": kind == '!', "choice": (kind == '|').then_some(0) })
        });
        let names = (0..self.needs_any.len()).map(|it| it.to_string());
        let any = names.clone().zip(&self.needs_any).filter(|it| *it.1).map(|it| it.0);
        json!({ "nodes": Vec::from_iter(names), "edges": Vec::from_iter(edges), "any": Vec::from_iter(any) }).to_string()
    }

    /// Tries every set of edges, with every set of nodes that give in to a defect though they need not.
    fn oracle(&self, source: usize) -> [Value; 2] {
        let (nodes, mut runs) = (self.needs_any.len(), Vec::<BTreeSet<usize>>::new());
        for bits in 0..1u32 << (self.edges.len() + nodes) {
            let edges = || self.edges.iter().zip((nodes..).map(|it| bits >> it & 1 == 1));
            let is_met = |from| edges().any(|(it, taken)| it.0 == from && it.2 == '|' && taken);
            if !edges().all(|(it, taken)| taken || it.2 == '?' || it.2 == '|' && is_met(it.0)) {
                continue;
            }
            let mut bad = BTreeSet::from([source]);
            for node in (0..nodes * nodes).map(|it| it % nodes) {
                let inputs = || edges().filter(|it| it.0.1 == node);
                let gives_in = !self.needs_any[node]
                    || bits >> node & 1 == 1
                    || inputs().all(|it| bad.contains(&it.0.0));
                if gives_in && inputs().any(|(it, taken)| taken && bad.contains(&it.0)) {
                    bad.insert(node);
                }
            }
            runs.push(bad);
        }
        let in_runs = |least: usize| {
            let others = (0..nodes).filter(|it| {
                *it != source && runs.iter().filter(|run| run.contains(it)).count() >= least
            });
            Value::from_iter(others.map(|it| it.to_string()))
        };
        [in_runs(1), in_runs(runs.len())]
    }
}

#[test]
fn both_encodings_agree_with_an_oracle_on_random_networks() {
    let project = Project::new();
    let rounds = std::env::var("WHYBROKE_NETWORKS").map_or(5, |it| it.parse().unwrap());
    for seed in 0..rounds {
        let network = Network::random(&mut fastrand::Rng::with_seed(seed));
        project.write("network", network.json());
        let ranked = impact(&project, "--network network --encoding paper");
        assert_eq!(
            [&ranked["sound"]["stalls"], &ranked["sound"]["complete"]],
            [false, true],
            "{}",
            network.json()
        );
        let named = impact(&project, "--network network --encoding paper --defect 0 --defect 1");
        for defect in [&ranked, &named].into_iter().flat_map(|it| it["defects"].as_array().unwrap())
        {
            let [may, must] = network.oracle(defect["node"].as_str().unwrap().parse().unwrap());
            let expected = [&may, &must, &json!(may != json!([])), &json!(true)];
            assert_eq!(
                ["affected", "must", "stalls", "complete"].map(|it| &defect[it]),
                expected,
                "{defect}\n{}",
                network.json()
            );
        }
    }
}

#[test]
fn any_name_works_and_a_saved_network_reads_like_a_clean_one() {
    let project = Project::new();
    let text = "# A comment.\ninit -> chan, Gr\u{f6}\u{df}e?\nchan -> \u{8eca} | a.Gre\n\u{8eca} -> */len\na.Gre -> */len\nGr\u{f6}\u{df}e -> linux\n";
    project.write("clean", text);
    project.write("saved", format!("\u{feff}{}", text.trim().replace('\n', " \r\n")));
    for options in ["clean --encoding paper", "saved --encoding compact"] {
        let found = impact(
            &project,
            &format!("--network {options} --defect init --ltl '<> affected(*/len)'"),
        )["defects"][0]
            .take();
        assert_eq!(
            (&found["must"], found["affected"].as_array().unwrap().len()),
            (&json!(["chan", "*/len"]), 6)
        );
        assert_eq!(found["ltl"]["holds"], true, "{options}");
    }
    project.write("wrong", "a -> b\nb -> c -> d\n");
    project.refuses("whybroke impact --network wrong", 1, &["wrong is no network", "line 2"]);
    project.refuses(
        "whybroke impact --network clean --defect chain",
        2,
        &["the nearest name is chan"],
    );
    project.refuses(
        "whybroke impact --network clean --ltl '} c_code {'",
        2,
        &["cannot read `} c_code {`"],
    );
    project.refuses("whybroke impact --network clean --ltl '<> && true'", 1, &["spin", "error"]);
}

#[test]
fn a_search_that_is_cut_short_or_never_made_is_no_pass() {
    let project = road();
    project.write("star", String::from_iter((0..40).map(|it| format!("hub -> n{it}?\n"))));
    let found = impact(
        &project,
        "--network star --defect hub --encoding paper --max-time 0.3 --ltl '[] !affected(hub)'",
    )["defects"][0]
        .take();
    assert_eq!(
        [&found["complete"], &found["must"], &found["ltl"]["holds"]],
        [&json!(false), &json!([]), &Value::Null]
    );

    let bare = format!("PATH='{}' whybroke impact road --defect Car", executables().display());
    project.refuses(&bare, 1, &["model.pml is written", "apt-get install spin"]);
    assert!(project.read("whybroke-out/model.pml").contains("Car_to_Status!defect"));
    assert_eq!(project.json("whybroke-out/impact.json")["defects"][0]["complete"], false);
}

#[test]
fn a_report_leads_to_what_depends_on_its_culprit() {
    let project = example();
    let expected = json!(["src/main.cpp"]);
    let report = project.analyze("--no-reduce");
    assert_eq!(
        (&report["impact"][0]["node"], &report["impact"][0]["affected"]),
        (&json!("Payroll"), &expected)
    );
    let checked = impact(&project, "bad --report whybroke-out/report.json --direction callers");
    for field in ["affected", "must"] {
        assert_eq!(checked["defects"][0][field], report["impact"][0][field]);
    }
}

#[test]
fn traces_add_calls_through_pointers_and_show_what_is_always_called() {
    let project = Project::new();
    project.write("src/a.c", "int b(void), c(void);\nint main(int count, char **words) {\n    int (*own)(void) = b;\n    return own() + (count > 1 ? c() : 0);\n}\n");
    project.write("src/b.c", "int b(void) {\n    return 0;\n}\n");
    project.write("src/c.c", "int c(void) {\n    return 0;\n}\n");
    project.sh("whybroke-build src --build 'cc *.c' -o build && whybroke-script-gen build --all -o plan && \
                whybroke-run-tests build --test ./a.out --test './a.out 1' --test './a.out 2' -o outcomes && \
                whybroke-trace-collect plan build outcomes -o traces");
    let found = impact(&project, "src --defect a --traces traces");
    assert_eq!(
        [&found["defects"][0]["affected"], &found["defects"][0]["must"]],
        [&json!(["b.c", "c.c"]), &json!(["b.c"])]
    );
    assert_eq!(found["unresolved"], json!([{ "file": "a.c", "line": 4 }]));
}

#[test]
fn a_build_corrects_the_edges_that_names_suggest() {
    let project = Project::new();
    project.write("log.cpp", "int log_it(int it) { return it; }\n");
    project.write(
        "main.cpp",
        "int log_it(int);
        namespace other { struct Text { Text() {} }; }
        struct Plain { int size() { return 1; } };
        struct Wide { int size() { return 2; } virtual int depth() { return 3; } };
        template <class T> struct Box { T own; int size() { return own.size(); } };
        struct Deep { static int of(Wide &it) { return it.depth(); } };
        struct Unused { int f() { return Plain().size(); } };
        typedef int Text; struct Lost { int f() { return Text(); } };
        int main() { Wide wide; return log_it(Box<Plain>().size() + Deep::of(wide)); }
        ",
    );
    let edges =
        |kind: &str| {
            project.sh("whybroke impact . --defect Deep");
            let all = project.json("whybroke-out/impact.json")[kind].take();
            Vec::from_iter(all.as_array().unwrap().iter().map(|it| {
                format!("{} {}", it["from"].as_str().unwrap(), it["to"].as_str().unwrap())
            }))
        };
    let guessed = edges("edges");
    assert!(
        guessed.contains(&"Unused Plain".to_owned())
            && !guessed.iter().any(|it| it.contains("Text") || it == "Box Plain"),
        "{guessed:?}"
    );
    project.sh("mkdir build && cd build && c++ -g -shared -fPIC ../log.cpp -o liblog.so && c++ -g ../main.cpp -L. -llog -o app");
    assert_eq!(edges("edges"), ["Box Plain", "main.cpp Box", "main.cpp Deep", "main.cpp log.cpp"]);
    assert_eq!(edges("dispatch"), ["Deep Wide"]);
    project.sh("touch -d tomorrow main.cpp");
    assert_eq!(edges("edges"), guessed);
    assert!(project.read("whybroke-out/impact.json").contains("app is older than main.cpp"));
}
