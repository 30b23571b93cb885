//! Splitting and parsing on one thread, beside the plain parser of each format.

use criterion::{BatchSize, Criterion, Throughput};
use feedmill_read::{Chunk, Output, Parser, ReadSpec, RecordStream};
use feedmill_spool::SpoolDir;
use feedmill_testkit::{Catalogue, Layout};
use quick_xml::events::Event;

use crate::PRODUCTS;

fn open(body: Vec<u8>) -> Box<dyn RecordStream> {
    feedmill_read::open(
        body.into(),
        feedmill_read::OpenOptions::new(&ReadSpec::default(), &SpoolDir::default()),
        &mut Vec::new(),
    )
    .unwrap()
}

fn plain_count(layout: Layout, body: &[u8]) -> usize {
    if layout == Layout::Csv {
        let mut reader = csv::Reader::from_reader(body);
        let mut row = csv::ByteRecord::new();
        return std::iter::from_fn(|| reader.read_byte_record(&mut row).unwrap().then_some(())).count();
    }
    let mut reader = quick_xml::Reader::from_reader(body);
    let events =
        std::iter::from_fn(|| Some(reader.read_event().unwrap()).filter(|event| *event != Event::Eof));
    events.filter(|event| matches!(event, Event::Start(tag) if tag.as_bytes() == b"product")).count()
}

pub fn split(criterion: &mut Criterion) {
    for layout in [Layout::Xml, Layout::Csv] {
        let body = Catalogue::new(PRODUCTS, 1).bytes(layout);
        let mut group = criterion.benchmark_group(format!("split/{}", layout.extension()));
        group.throughput(Throughput::Bytes(body.len() as u64));
        let split = |reader: &mut Box<dyn RecordStream>| {
            let mut chunk = Chunk::default();
            let mut records = 0;
            while reader.next_chunk(&mut chunk).unwrap() {
                records += chunk.count();
            }
            assert_eq!(records, PRODUCTS);
        };
        group.bench_function("feedmill", |run| {
            run.iter_batched_ref(|| open(body.clone()), split, BatchSize::PerIteration)
        });
        group.bench_function("plain", |run| run.iter(|| assert_eq!(plain_count(layout, &body), PRODUCTS)));
    }
}

pub fn parse(criterion: &mut Criterion) {
    for layout in [Layout::Xml, Layout::Csv] {
        let body = Catalogue::new(PRODUCTS, 1).bytes(layout);
        let mut group = criterion.benchmark_group(format!("parse/{}", layout.extension()));
        group.throughput(Throughput::Bytes(body.len() as u64));
        let mut reader = open(body);
        let next = || {
            let mut chunk = Chunk::default();
            reader.next_chunk(&mut chunk).unwrap().then_some(chunk)
        };
        let chunks: Vec<_> = std::iter::from_fn(next).collect();
        let raws = || {
            chunks
                .iter()
                .flat_map(|chunk| (0..chunk.count()).map(|index| (&chunk.options, chunk.bytes(index))))
        };
        let mut parser = Parser::default();
        let mut output = Output::default();
        group.bench_function("whole", |run| {
            run.iter(|| {
                let keyed = raws().filter(|(options, raw)| {
                    output.clear();
                    let record = parser.parse(options, raw, &mut output).unwrap();
                    !output.key(&record).is_empty()
                });
                assert_eq!(keyed.count(), PRODUCTS);
            })
        });
        group.bench_function("key only", |run| {
            run.iter(|| {
                assert_eq!(raws().filter_map(|(options, raw)| options.extract_key(raw)).count(), PRODUCTS)
            })
        });
    }
}
