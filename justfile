set positional-arguments

_list:
    @{{ just_executable() }} --list --unsorted

# Install what the tests lack and run them
test *args:
    scripts/test "$@"

# Check formatting, lints and types
lint:
    scripts/lint

# Run the criterion benchmarks
bench *args:
    cargo bench --workspace --locked --bench '*' -- "$@"

# Build Feedmill and run it, as in `just run check`
run *args:
    cargo run --release --locked --bin feedmill -- "$@"

# Measure Feedmill beside its peers; `just compare --help` has the options
compare *args:
    cargo build --release --locked --bin feedmill
    . scripts/env && python3 -m benches.compare "$@"
