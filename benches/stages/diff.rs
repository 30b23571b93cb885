//! Comparing two versions, with and without a snapshot, on all cores.

use criterion::{BatchSize, Criterion, Throughput};
use feedmill_diff::{
    CHUNK_SIZE, Change, ChangeBuffer, ChangeWriter, CompareProgress, CompareSpec, Context, Previous,
    ReadSpec, ScratchBlocks,
};
use feedmill_model::{Error, Settings, Time};
use feedmill_spool::SpoolDir;
use feedmill_testkit::{Catalogue, Layout};

use crate::PRODUCTS;

/// Counts the changes, and writes the JSON of each as a real caller would.
#[derive(Default)]
struct Count {
    changes: usize,
    json: Vec<u8>,
}

impl ChangeBuffer for Count {
    fn discard(&mut self) -> Result<(), Error> {
        *self = Count::default();
        Ok(())
    }
}

impl ChangeWriter for Count {
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        self.changes += 1;
        self.json.clear();
        change.write_json(&mut self.json);
        Ok(())
    }
}

/// Calls `bench` with the old and new body of each case, and the number of changes between them.
fn each_case(
    criterion: &mut Criterion,
    name: &str,
    bench: impl Fn(&mut criterion::Bencher, &Context, [&[u8]; 2], usize),
) {
    let cx = Context {
        budget: &feedmill_diff::Unlimited,
        spec: CompareSpec::new(&Settings::default()),
        spool: &SpoolDir::default(),
        pool: &rayon::ThreadPoolBuilder::new().build().unwrap(),
        progress: &CompareProgress::default(),
        seed: 1,
        now: Time(1),
        version: 1,
        chunk_size: CHUNK_SIZE,
        redactor: feedmill_model::Redactor::NONE,
    };
    for (layout, churn) in
        [Layout::Xml, Layout::Csv].into_iter().flat_map(|layout| [(layout, 0.01), (layout, 1.0)])
    {
        let mut catalogue = Catalogue::new(PRODUCTS, 1);
        let old = catalogue.bytes(layout);
        let truth = catalogue.evolve(churn);
        let new = catalogue.bytes(layout);
        let changes = truth.added.len() + truth.updated.len() + truth.removed.len();
        let mut group = criterion.benchmark_group(format!("{name}/{}", layout.extension()));
        group.throughput(Throughput::Bytes(new.len() as u64));
        group.bench_function(format!("{}% churn", churn * 100.0), |run| {
            bench(run, &cx, [&old, &new], changes)
        });
    }
}

pub fn diff(criterion: &mut Criterion) {
    let read = ReadSpec::default();
    each_case(criterion, "diff", |run, cx, bodies, changes| {
        let compare = |[old, new]: [Vec<u8>; 2]| {
            let mut count = Count::default();
            feedmill_diff::diff(cx, &read, old.into(), new.into(), &mut count).unwrap();
            assert_eq!(count.changes, changes);
        };
        run.iter_batched(|| bodies.map(<[u8]>::to_vec), compare, BatchSize::PerIteration);
    });
}

pub fn scan(criterion: &mut Criterion) {
    let read = ReadSpec::default();
    each_case(criterion, "scan", |run, cx, [old, new], changes| {
        let store = || {
            let mut blocks = ScratchBlocks::new(cx.spool);
            let first = feedmill_diff::scan(
                cx,
                &read,
                old.to_vec().into(),
                None,
                true,
                &mut blocks,
                &mut Count::default(),
            );
            (first.unwrap().head.unwrap(), blocks, new.to_vec())
        };
        let rescan = |(head, mut blocks, new): (Vec<u8>, ScratchBlocks, Vec<u8>)| {
            let previous = Previous { head: &head, scanned_at: cx.now, guards: Default::default() };
            let mut count = Count::default();
            feedmill_diff::scan(cx, &read, new.into(), Some(previous), true, &mut blocks, &mut count)
                .unwrap();
            assert_eq!(count.changes, changes);
        };
        run.iter_batched(store, rescan, BatchSize::PerIteration);
    });
}
