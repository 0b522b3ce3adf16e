# The salary example through the stage executables alone, with no driver. In an empty folder:
#
#     make -j2 -f path/to/by-hand.mk BIN=path/to/target/release/
#
# Leave BIN out when the executables are on PATH.

EXAMPLE := $(dir $(lastword $(MAKEFILE_LIST)))salary
STAGE = $(BIN)whybroke-
SHARDS = 1 2

report.json: changes bad.build bad.outcomes culprits all.plan twin.plan invariants findings
	$(STAGE)report $^ -o $@

changes:
	$(STAGE)diff $(EXAMPLE)/good $(EXAMPLE)/bad -o $@
%.build:
	$(STAGE)build $(EXAMPLE)/$* --build make -o $@

good.outcomes: good.build
	$(STAGE)run-tests $^ --tests 'tests/*.txt' --run './payroll {}' --expect '{.}.expected' -o $@
bad.outcomes: bad.build good.outcomes
	$(STAGE)run-tests $^ -o $@

coverage.plan: changes bad.build
	$(STAGE)script-gen $^ --coverage -o $@
culprits: changes bad.build bad.outcomes coverage.traces
	$(STAGE)ddmin $^ -o $@
%.plan: changes %.build culprits
	$(STAGE)script-gen $^ -o $@

shard-%.traces: good.plan good.build good.outcomes changes culprits coverage.traces
	$(STAGE)trace-collect $^ --shard $*/$(words $(SHARDS)) -o $@
shard-%.invariants: shard-%.traces
	$(STAGE)infer-invariants $^ -o $@
shard-%.sequences: shard-%.traces
	$(STAGE)infer-fsa $^ --partial -o $@

invariants: $(SHARDS:%=shard-%.invariants)
	$(STAGE)infer-invariants $^ -o $@
automata: changes $(SHARDS:%=shard-%.sequences)
	$(STAGE)infer-fsa $^ -o $@

coverage.traces: coverage.plan bad.build bad.outcomes
	$(STAGE)trace-collect $^ -o $@
passing.traces: bad.plan bad.build bad.outcomes culprits
	$(STAGE)trace-collect $^ --passing -o $@

all.plan: changes bad.build culprits
	$(STAGE)script-gen $^ --all -o $@
twin.plan: culprits
	$(STAGE)script-gen $^ --all --twin 1 -o $@
failing.traces: all.plan bad.build bad.outcomes culprits
	$(STAGE)trace-collect $^ --dependences -o $@
again.traces: all.plan bad.build bad.outcomes culprits
	$(STAGE)trace-collect $^ --randomise -o $@
twin.traces: twin.plan bad.outcomes culprits
	$(STAGE)trace-collect $^ --twin 1 --dependences -o $@

unconfirmed: changes invariants automata passing.traces failing.traces again.traces twin.traces
	$(STAGE)check $^ -o $@
findings: unconfirmed all.plan bad.build bad.outcomes
	$(STAGE)confirm $^ -o $@

.SECONDARY:
