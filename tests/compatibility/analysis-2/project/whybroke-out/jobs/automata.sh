exec /tmp/whybroke/bin/whybroke-infer-fsa '--receipt=jobs/automata.receipt' '--cache=/tmp/cache' artifacts/good-1.sequences artifacts/changes -j1 -o artifacts/automata 2>logs/automata.log
