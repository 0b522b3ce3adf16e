//! Each way to install gives a copy that an ordinary user can run outside the checkout.

use std::path::Path;

use crate::project::{Project, REPOSITORY, culprit, executables};

/// `prefix` is in the project's scratch folder.
fn explains_the_example(project: &Project, prefix: &str) {
    project.sh(&format!("cp -R '{REPOSITORY}/pipelines/examples/salary/.' . && chmod -R a+rwX .."));
    let nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    let user = if project.sh("id -u").trim() == "0" { nobody } else { "" };
    project.sh(&format!("{user} env -i HOME=\"$PWD/../home\" PATH=\"$PWD/{prefix}/bin:/usr/bin:/bin\" whybroke analyze"));
    let failure = &project.json("whybroke-out/report.json")["failures"][0];
    assert_eq!(culprit(failure), ["src/payroll.cpp:16"]);
    assert_eq!(failure["chain"][0]["confirmed"], true);
}

#[test]
fn from_the_tarball_and_the_debian_package() {
    let project = Project::new();
    project.sh(&format!(
        "GZIP=-1 DPKG_DEB_COMPRESSOR_LEVEL=0 make -C '{REPOSITORY}' -o release dist RELEASE='{}' DIST=\"$PWD/..\" && \
         mkdir ../local && tar -xf ../whybroke-*.tar.gz -C ../local --strip-components=1",
        executables().display()
    ));
    explains_the_example(&project, "../local");
    project.sh(
        "dpkg-deb --extract ../whybroke_*.deb ../system && diff -r ../system/usr/bin ../local/bin",
    );
    assert_eq!(project.sh("dpkg-deb --field ../whybroke_*.deb Package"), "whybroke\n");
    assert!(project.read("../local/share/man/man1/whybroke-analyze.1").contains("good"));
    let complete = ". ../local/share/bash-completion/completions/whybroke; COMP_WORDS=(whybroke ana); \
                    COMP_CWORD=1; _whybroke whybroke ana whybroke; echo $COMPREPLY";
    assert_eq!(project.sh(&format!("bash -c '{complete}'")), "analyze\n");
}

/// The commit is the same while the sources are, so that a second run compiles nothing.
#[test]
fn by_cargo_from_git() {
    let (project, kept) = (Project::new(), Path::new(env!("CARGO_TARGET_TMPDIR")).display());
    project.sh(&format!(
        "export GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000' && rm -rf '{kept}/repository' && \
         git init -q '{kept}/repository' && cd '{kept}/repository' && \
         (cd '{REPOSITORY}' && cp -R Cargo.toml Cargo.lock schemas stages pipelines \"$OLDPWD\") && \
         git add -A && git commit -qm sources"
    ));
    // Cargo takes what it has built from one revision of a repository for that of any other.
    project.sh(&format!(
        "cd '{kept}' && git -C repository rev-parse HEAD >now && \
         {{ cmp -s now built || rm -rf install/debug/.fingerprint/whybroke*; }} && mv now built"
    ));
    project.sh(&format!(
        "cargo install --locked --git 'file://{kept}/repository' --root ../local --target-dir '{kept}/install' \
         --debug --config profile.dev.opt-level=0 --config 'profile.dev.package.\"*\".opt-level=0'"
    ));
    explains_the_example(&project, "../local");
}
