# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/good-1.outcomes artifacts/bad-1.outcomes
all: artifacts/good-1.outcomes artifacts/bad-1.outcomes
artifacts/good-1.outcomes: artifacts/good.build artifacts/suite
	$(call run,good-1.outcomes)
artifacts/bad-1.outcomes: artifacts/bad.build artifacts/good.build artifacts/good-1.outcomes
	$(call run,bad-1.outcomes)
