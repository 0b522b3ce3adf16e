"""Compares each claim of a report with clean builds."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from differential_oracle import Oracle, less_one_hunk, patched
from repository import Tree

Json = dict[str, Any]
REGRESSED = 3  # The exit status that --fail-on-regression asks for.
MOST_HUNKS = 4  # Checking `minimal` takes a build for each hunk.


class Finding(NamedTuple):
    outcome: Literal["right", "missing", "wrong"]
    claim: str
    reason: str = ""


def judged(claim: str, faults: list[str]) -> Finding:
    return Finding("wrong", claim, faults[0]) if faults else Finding("right", claim)


class Analysis(NamedTuple):
    oracle: Oracle
    commits: dict[str, Tree]  # By id, in order, from the good version.
    bad: Tree
    out: Path

    def findings(self, status: int) -> Iterator[Finding]:
        report = json.loads((self.out / "report.json").read_text())
        good, bad = self.oracle.passing(self.trees[0]), self.oracle.passing(self.bad)
        yield self.verdicts(report["tests"], status, good, bad)
        unexplained = good - bad
        for failure in report["failures"]:
            tests, culprit = set(failure["tests"]), failure["culprit"] or {}
            if not tests <= good - bad:
                yield Finding("wrong", "verdicts", f"explains {sorted(tests - (good - bad))}")
                continue
            unexplained -= tests
            yield from self.commit("commit", culprit.get("commit"), tests)
            yield from self.patch("patch", culprit, self.bad, tests)
            if "introduced" in failure:
                yield from self.introduced(failure["introduced"] or {}, tests)
        if unexplained:
            yield Finding("missing", "patch", f"no entry for {sorted(unexplained)}")

    @property
    def trees(self) -> list[Tree]:
        return list(self.commits.values())

    def verdicts(self, said: Json, status: int, good: set[str], bad: set[str]) -> Finding:
        said = {it: sorted(said[it]) for it in ("regressed", "broken", "flaky")} | {
            "passing": said["passing"],
            "the exit status": status,
        }
        truth = {
            "regressed": sorted(good - bad),
            "broken": sorted(self.oracle.tests - good),
            "flaky": [],
            "passing": len(good & bad),
            "the exit status": REGRESSED if good - bad else 0,
        }
        differing = [it for it in truth if said[it] != truth[it]]
        return judged("verdicts", [f"{it} is {said[it]}, not {truth[it]}" for it in differing])

    def position(self, commit: str) -> int | None:
        return next((at for at, it in enumerate(self.commits) if it.startswith(commit)), None)

    def commit(self, claim: str, commit: str | None, tests: set[str]) -> Iterator[Finding]:
        if not commit:
            # No commit is to blame for what only the uncommitted edit broke.
            if not tests & self.oracle.passing(self.trees[-1]):
                yield Finding("missing", claim, f"no commit for {sorted(tests)}")
            return
        at = self.position(commit)
        if not at:
            yield Finding("wrong", claim, f"{commit:.10} is not in the range")
            return
        parent, own, *later = (tests & self.oracle.passing(it) for it in self.trees[at - 1 :])
        faults = [f"{it} passes on {commit:.10}" for it in sorted(own)]
        faults += [f"{it} fails before {commit:.10}" for it in sorted(tests - parent)]
        faults += [f"{it} passes after {commit:.10}" for each in later for it in sorted(each)]
        yield judged(claim, faults)

    def patch(self, claim: str, answer: Json, base: Tree, tests: set[str]) -> Iterator[Finding]:
        name = answer.get("patch")
        if not name:
            yield Finding("missing", claim, f"no patch for {sorted(tests)}")
            return
        twin = patched(base, self.out / name)
        if twin is None:
            yield Finding("wrong", claim, f"{name} does not apply")
            return
        failing = sorted(tests - self.oracle.passing(twin))
        yield judged(claim, [f"{it} fails with {name}" for it in failing])
        if answer.get("minimal") and not failing:
            smaller = list(less_one_hunk(base, twin))
            # Two diffs may cut the same change differently, and then the claim is not about ours.
            if len(smaller) == len(answer["hunks"]) <= MOST_HUNKS:
                idle = [place for place, tree in smaller if tests <= self.oracle.passing(tree)]
                yield judged("minimal", [f"{name} does not need {it}" for it in idle])

    def introduced(self, answer: Json, tests: set[str]) -> Iterator[Finding]:
        commit = answer.get("commit")
        yield from self.commit("introduced.commit", commit, tests)
        if commit and (at := self.position(commit)):
            yield from self.patch("introduced.patch", answer, self.trees[at], tests)
