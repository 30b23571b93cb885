set positional-arguments

_list:
    @{{ just_executable() }} --list --unsorted

# Install what the tests lack and run them
test *args:
    scripts/test "$@"

# Run the tests that need only Rust
quick *args:
    scripts/test --quick "$@"

# Run many faults on each database; FAULT_BINARY names a build to test, and FAULT_JOBS sets the parallel rounds
soak faults="2000":
    if [ -n "${FAULT_BINARY:-}" ]; then export FAULT_BINARY="$(realpath "$FAULT_BINARY")"; fi; \
    FAULT_COUNT="$1" FAULT_JOBS="${FAULT_JOBS:-6}" FAULT_SEED="${FAULT_SEED:-$(date +%s)}" \
    scripts/test --test e2e -- --nocapture --test-threads 2 faults::

# Simulate podcasts for 90 days, and print how soon and how cheaply their episodes are seen
podcasts shows="10000":
    PODCAST_SHOWS="$1" cargo test --workspace --locked --lib -- --nocapture podcast_simulation

# Check formatting, lints and types
lint:
    scripts/lint

# Run the criterion benchmarks
bench *args:
    cargo bench --workspace --locked --bench '*' -- "$@"

# Build Feedmill as the tests do and run it, as in `just run check`
run *args:
    cargo run --locked --bin feedmill -- "$@"

# Show the console with simulated feeds
demo *args:
    scripts/demo "$@"

# Build a .deb and a tarball in target/package
package:
    scripts/package

# As root, check a .deb under a booted systemd, and an upgrade to it from the last release's
check-deb old new:
    scripts/check-deb "$@"

# As root, run the image's final stage under runc, from a folder that scripts/image-root laid out
check-image folder:
    scripts/check-image "$@"

# Measure Feedmill beside its peers; `just compare --help` has the options
compare *args:
    cargo build --profile dist --locked --package feedmill --package feedmill-benches
    . scripts/env && python3 -m benches.compare "$@"

# Fuzz one of the reader's targets; this needs nightly Rust and cargo-fuzz
fuzz target seconds="180":
    cd crates/feedmill-read && cargo +nightly fuzz run --sanitizer none {{ target }} -- -dict=fuzz/tokens.dict -max_len=400 -len_control=0 -max_total_time={{ seconds }}
