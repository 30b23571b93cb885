//! Criterion benchmarks of each stage on its own. Each checks its answer.

#![expect(clippy::disallowed_methods, reason = "a benchmark commits at the real time")]

mod commit;
mod diff;
mod read;

const PRODUCTS: usize = 20_000;

criterion::criterion_group! {
    name = stages;
    config = criterion::Criterion::default().sample_size(20);
    targets = read::split, read::parse, diff::diff, diff::scan, commit::commit
}
criterion::criterion_main!(stages);
