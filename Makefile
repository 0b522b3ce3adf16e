# `make analyze` explains the example; `make analyze PROJECT=dir` a project with a whybroke.toml.

PROJECT = pipelines/examples/salary
# Options for `whybroke analyze`.
ARGS =
PREFIX = $(HOME)/.local
# Where `make dist` puts the tarball and the Debian package.
DIST = target/dist
RELEASE = $(abspath $(or $(CARGO_TARGET_DIR),target))/release

# Paths reach the shell through its environment, so that they may hold spaces and quotes.
export WHYBROKE_PROJECT = $(value PROJECT)
export WHYBROKE_OUT = $(CURDIR)/whybroke-out
export WHYBROKE_BIN = $(RELEASE)
# The user's own build must not inherit ours.
unexport PROJECT ARGS PREFIX DIST

.PHONY: analyze release test lint bench install dist packages

analyze: release
	@cd "$$WHYBROKE_PROJECT" && "$$WHYBROKE_BIN/whybroke" analyze --out "$$WHYBROKE_OUT" $(ARGS)

release:
	cargo build --release --locked

# Many tests only wait: for Slurm, or for a program that hangs.
test: packages
	RUST_TEST_THREADS=$$((3 * $$(nproc))) tests/in-memory cargo test --workspace --locked

lint: packages
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	tests/lint-python
	NODE_PATH=/usr/share/nodejs eslint --format unix stages/lib/page/src/page.js

bench: release
	@tests/install-packages --bench
	WHYBROKE_THOROUGH=1 WHYBROKE_NETWORKS=40 cargo test --locked --test e2e -- claims:: example:: failures:: faults:: impact:: tracing::
	python3 tests/bench/reducer.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/diagnostics.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/seeded_lines.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/tracing.py "$$WHYBROKE_BIN"
	python3 tests/bench/inference.py "$$WHYBROKE_BIN"
	python3 tests/bench/localize.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/seeded.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/seeded_claims.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/construct_claims.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/conditions.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/long_tests.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/regressions.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/suites.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/saves.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/impact.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/history.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/overhead.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/flaky.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/slowdowns.py "$$WHYBROKE_BIN/whybroke"
	python3 tests/bench/differential.py "$$WHYBROKE_BIN/whybroke" 0 500 --jobs 2
	python3 tests/bench/links_test.py
	python3 tests/bench/links.py "$$WHYBROKE_BIN/whybroke"

install:
	cargo install --locked --path . --root "$(PREFIX)"
	"$(PREFIX)/bin/whybroke" manual "$(PREFIX)/share"

dist: release
	@pipelines/dist "$$WHYBROKE_BIN" "$(DIST)"

packages:
	@tests/install-packages
