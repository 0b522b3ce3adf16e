# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/again.traces artifacts/invariants artifacts/automata artifacts/unconfirmed artifacts/findings artifacts/impact
all: artifacts/again.traces artifacts/invariants artifacts/automata artifacts/unconfirmed artifacts/findings artifacts/impact
artifacts/again.traces: artifacts/bad-all.plan artifacts/bad-1.outcomes artifacts/reductions artifacts/culprits artifacts/bad.build
	$(call run,again.traces)
artifacts/invariants: artifacts/good-1.invariants
	$(call run,invariants)
artifacts/automata: artifacts/good-1.sequences artifacts/changes
	$(call run,automata)
artifacts/unconfirmed: artifacts/changes artifacts/invariants artifacts/automata artifacts/bad.build artifacts/good.build artifacts/failing.traces artifacts/again.traces artifacts/twin-1.traces artifacts/bad-1.traces artifacts/culprits
	$(call run,unconfirmed)
artifacts/findings: artifacts/unconfirmed artifacts/bad-all.plan artifacts/bad.build artifacts/bad-1.outcomes artifacts/reductions
	$(call run,findings)
artifacts/impact: artifacts/changes artifacts/culprits artifacts/bad.build artifacts/failing.traces
	$(call run,impact)
