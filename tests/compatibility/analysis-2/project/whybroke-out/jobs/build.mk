# Written by whybroke. Time stamps cannot see a moved branch, so every job runs every time.
run = @+sh jobs/$1.sh && echo ':done' || { echo ':failed $1'; exit 1; }
.PHONY: all artifacts/good.build artifacts/bad.build artifacts/changes
all: artifacts/good.build artifacts/bad.build artifacts/changes
artifacts/good.build: 
	$(call run,good.build)
artifacts/bad.build: 
	$(call run,bad.build)
artifacts/changes: 
	$(call run,changes)
