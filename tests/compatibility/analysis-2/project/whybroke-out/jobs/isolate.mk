# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/culprits
all: artifacts/culprits
artifacts/culprits: artifacts/changes artifacts/bad.build artifacts/bad-1.outcomes artifacts/bad-1.coverage
	$(call run,culprits)
