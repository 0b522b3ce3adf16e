# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/reductions
all: artifacts/reductions
artifacts/reductions: artifacts/good.build artifacts/bad.build artifacts/bad-1.outcomes artifacts/culprits
	$(call run,reductions)
