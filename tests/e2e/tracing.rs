//! The programs of `tests/subjects` under both back ends and both compilers.

use std::collections::BTreeMap;

use crate::project::{Project, REPOSITORY};

const COMPILERS: [&str; 4] =
    ["gcc -gdwarf-4", "gcc -gdwarf-5 -no-pie", "clang -gdwarf-4", "clang -gdwarf-5"];

/// The events of each stream, without the stream's name.
type Streams = BTreeMap<String, Vec<String>>;

/// Traces every function of a subject in each way, checks that the back ends agree, and gives the
/// streams and the last line of the run to `check`.
fn trace(subject: &str, test: &str, check: impl Fn(&Streams, &str)) {
    for compiler in COMPILERS {
        let project = Project::new();
        project.sh(&format!("mkdir good bad && cp '{REPOSITORY}/tests/subjects/{subject}' good"));
        project.sh(&format!(
            "whybroke-diff good bad -o changes &&
             whybroke-build good --build '{compiler} {subject} -o subject -pthread -lstdc++' -o build &&
             whybroke-run-tests build --test '{test}' -o outcomes &&
             whybroke-script-gen changes build --library-calls -o plan"
        ));
        let [native, gdb] = ["native", "gdb"].map(|tracer| {
            let text = project.sh(&format!(
                "whybroke-trace-collect plan build outcomes --tracer {tracer} -o traces && whybroke show traces"
            ));
            let mut streams = Streams::new();
            for (name, event) in text.lines().filter_map(|line| line.strip_prefix("  [")?.split_once("] ")) {
                streams.entry(name.to_owned()).or_default().push(event.to_owned());
            }
            (streams, text.lines().last().unwrap().to_owned())
        });
        assert_eq!(Vec::from_iter(native.0.keys()), Vec::from_iter(gdb.0.keys()), "{compiler}");
        for (ours, theirs) in native.0.values().flatten().zip(gdb.0.values().flatten()) {
            assert_eq!(ours, theirs, "{compiler}");
        }
        assert_eq!(native, gdb, "{compiler}");
        println!("with {compiler}");
        check(&native.0, &native.1);
    }
}

/// The events that hold `label`, which must exist.
fn events<'a>(streams: &'a Streams, label: &str) -> Vec<&'a String> {
    let found: Vec<_> = streams.values().flatten().filter(|it| it.contains(label)).collect();
    assert!(!found.is_empty(), "no {label} in {streams:#?}");
    found
}

fn assert_has(event: &str, values: &[&str]) {
    for value in values {
        assert!(format!("{event} ").contains(&format!(" {value} ")), "{value} in {event}");
    }
}

#[test]
fn values_of_every_kind() {
    trace("values.c", "./subject", |streams, end| {
        assert!(end.starts_with("exited with status 0"));
        assert_has(
            events(streams, "measure entry")[0],
            &[
                "colour=BLUE",
                "wide=true",
                "scale=&half",
                "calls=3",
                "shape->corner.x=4",
                "shape->corner.y=1.5",
                "shape->next=null",
                "shape->name=\"caf\\xe9\"",
                "shape->tag=\"abcd\"",
                "shape->visible=1",
                "shape->offset=-3",
            ],
        );
        let last_line = events(streams, ":36 measure line")[0];
        assert_has(
            last_line,
            &["small=-7", "huge=18446744073709551615", "late=2", "nothing=null", "calls=4"],
        );
        assert_has(last_line, &["wild->next=unreadable"]);
        assert!(!last_line.contains("either"), "a union has no one value");
        assert!(!events(streams, ":32 measure line")[0].contains("late="), "late has no value yet");
        assert_has(events(streams, ":36 measure call")[0], &["callee=&half"]);
        assert_has(events(streams, "half exit")[0], &["return=-2.5"]);
        assert_has(events(streams, "measure exit")[0], &["return=-2.0"]);
        assert_eq!(events(streams, "count_down entry").len(), 1, "its loop is no second entry");
        let exits = events(streams, "depth exit");
        assert_eq!(Vec::from_iter(exits.iter().map(|it| &it[..1])), ["4", "3", "2"]);
        assert_has(exits[0], &["return=\"hi \\\"there\\\"\\n\""]);
        events(streams, "main call printf");
    });
}

#[test]
fn classes_and_exceptions() {
    trace("classes.cpp", "./subject", |streams, _| {
        let entries = events(streams, "bank::Account::withdraw entry");
        assert_has(
            entries[0],
            &["amount=30", "this->balance=100", "this->owner=\"Ada\"", "this->kind=Credit"],
        );
        assert_has(entries[0], &["bank::opened=1"]);
        assert_eq!((entries.len(), events(streams, "withdraw exit").len()), (4, 3));
        assert!(
            events(streams, "main call puts")[0].starts_with("1 "),
            "the exception left one call"
        );
        let results = events(streams, "bank::twice exit");
        assert_has(results[0], &["return=30"]);
        assert_has(results[1], &["return=0.5"]);
    });
}

#[test]
fn threads_forks_and_execs_behind_a_pipeline() {
    trace("spawns.c", "./subject | cat", |streams, _| {
        let result = |(name, events): (&String, &Vec<String>)| {
            let exit = events.iter().find(|it| it.contains("sum exit"))?;
            Some(format!("{name} {}", exit.split(' ').find(|it| it.starts_with("return="))?))
        };
        assert_eq!(
            Vec::from_iter(streams.iter().filter_map(result)),
            ["0.1.1 return=210", "0.1.2 return=465", "0.1.3 return=6", "0.1.4 return=3"]
        );
    });
}

#[test]
fn a_crash_keeps_the_trace_up_to_it() {
    trace("crash.c", "./subject; test $? = 139", |streams, _| {
        let last = streams.values().flatten().last().unwrap();
        assert!(last.starts_with("2 crash.c:13 load line"), "{last}");
        assert_has(last, &["pointer=null", "next=42"]);
    });
}
