# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/twin-1-all.plan artifacts/twin-1.traces
all: artifacts/twin-1-all.plan artifacts/twin-1.traces
artifacts/twin-1-all.plan: artifacts/culprits
	$(call run,twin-1-all.plan)
artifacts/twin-1.traces: artifacts/twin-1-all.plan artifacts/bad-1.outcomes artifacts/reductions artifacts/culprits
	$(call run,twin-1.traces)
