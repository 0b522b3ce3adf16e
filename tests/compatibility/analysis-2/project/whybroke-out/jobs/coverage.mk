# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/coverage.plan artifacts/bad-1.coverage
all: artifacts/coverage.plan artifacts/bad-1.coverage
artifacts/coverage.plan: artifacts/changes artifacts/bad.build
	$(call run,coverage.plan)
artifacts/bad-1.coverage: artifacts/coverage.plan artifacts/bad.build artifacts/bad-1.outcomes
	$(call run,bad-1.coverage)
