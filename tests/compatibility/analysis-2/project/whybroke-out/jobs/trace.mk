# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/good.plan artifacts/good-1.traces artifacts/bad.plan artifacts/bad-1.traces artifacts/good-1.invariants artifacts/good-1.sequences artifacts/bad-all.plan artifacts/failing.traces
all: artifacts/good.plan artifacts/good-1.traces artifacts/bad.plan artifacts/bad-1.traces artifacts/good-1.invariants artifacts/good-1.sequences artifacts/bad-all.plan artifacts/failing.traces
artifacts/good.plan: artifacts/changes artifacts/good.build artifacts/culprits
	$(call run,good.plan)
artifacts/good-1.traces: artifacts/good.plan artifacts/good.build artifacts/bad-1.outcomes artifacts/good-1.outcomes artifacts/changes artifacts/bad-1.coverage artifacts/culprits
	$(call run,good-1.traces)
artifacts/bad.plan: artifacts/changes artifacts/bad.build artifacts/culprits
	$(call run,bad.plan)
artifacts/bad-1.traces: artifacts/bad.plan artifacts/bad.build artifacts/bad-1.outcomes artifacts/changes artifacts/bad-1.coverage artifacts/culprits
	$(call run,bad-1.traces)
artifacts/good-1.invariants: artifacts/good-1.traces
	$(call run,good-1.invariants)
artifacts/good-1.sequences: artifacts/good-1.traces
	$(call run,good-1.sequences)
artifacts/bad-all.plan: artifacts/changes artifacts/bad.build artifacts/culprits
	$(call run,bad-all.plan)
artifacts/failing.traces: artifacts/bad-all.plan artifacts/bad-1.outcomes artifacts/reductions artifacts/culprits artifacts/bad.build
	$(call run,failing.traces)
