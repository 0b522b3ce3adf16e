exec /tmp/whybroke/bin/whybroke-infer-invariants '--receipt=jobs/invariants.receipt' '--cache=/tmp/cache' artifacts/good-1.invariants -j1 -o artifacts/invariants 2>logs/invariants.log
