//! The old feed of a `diff`: each record's key, its raw hash, and where its bytes can be read again.

use std::ops::Range;
use std::sync::Arc;

use feedmill_model::Identity;
use feedmill_model::{Code, Error};
use feedmill_read::{Output, Parser, ProblemSet, Record, RecordStream, Source};
use feedmill_spool::{Data, ReadWindow, Spool};

use crate::context::join;
use crate::context::meter::Meter;
use crate::matching::counter::RecordCounter;
use crate::pipeline::{self, Batch, Known, hash_to_store};
use crate::snapshot::tables::keys::KeyTable;
use crate::snapshot::tables::raw_table::{RawHash, RawHasher, RawTable};
use crate::snapshot::tables::slot_table::Slot;
use crate::{Context, Result};

/// Where the raw bytes of an old record are. How to parse them is in the [`Run`] of its slot.
#[derive(Clone, Copy)]
pub struct OldRecord {
    offset: u64,
    length: u32,
    problems: ProblemSet,
}

/// Consecutive slots whose records are read and parsed in the same way.
struct Run {
    first: Slot,
    source: Source,
    hasher: RawHasher,
    /// Whether their offsets point into the spool and not into the downloaded body.
    is_spooled: bool,
}

/// An index of the old feed. It holds no parsed records, since only those that changed need parsing.
pub struct OldFeed {
    pub identity: Identity,
    pub keys: KeyTable,
    pub raws: RawTable,
    pub records: Vec<OldRecord>,
    /// The slots whose key an earlier record has. No lookup returns them.
    pub duplicates: Vec<Slot>,
    /// Whether any record has a problem. If none has, `problems` need not read `records`.
    has_problems: bool,
    runs: Vec<Run>,
    data: Arc<Data>,
    /// Where the last record in `data` ends.
    data_end: u64,
    /// Copies of the raw records, if the body had to be unpacked, decoded or regrouped to get them.
    spool: Spool,
    /// The memory of all of the above.
    pub memory: usize,
    /// The most memory that it takes to parse any chunk of the feed again.
    pub parse_memory: usize,
}

/// One thread's buffers for reading old records, which mostly follow each other when many have changed.
#[derive(Default)]
pub struct OldReader {
    raw: Vec<u8>,
    of_data: ReadWindow,
    of_spool: ReadWindow,
}

/// The keys of one chunk end to end, and each record's raw hash, key range and problems.
#[derive(Default)]
struct ChunkKeys {
    keys: String,
    records: Vec<(RawHash, Range<usize>, ProblemSet)>,
}

impl OldFeed {
    pub fn read(cx: &Context, meter: &Meter, mut stream: Box<dyn RecordStream + '_>) -> Result<OldFeed> {
        let mut keys = KeyTable::new(cx.seed);
        let mut hashes = Vec::new();
        let mut records = Vec::new();
        let mut runs = Vec::<Run>::new();
        let mut spool = Spool::new(cx.spool);
        let mut counter = RecordCounter::default();
        let mut spooled = 0;
        let mut data_end = 0;
        let mut parse_memory = 0;
        let take = |Batch { chunk, work, .. }: &Batch<ChunkKeys>| {
            spooled += if chunk.offset(0).is_none() { chunk.memory() } else { 0 };
            parse_memory = parse_memory.max(chunk.parse_memory(0));
            let count = records.len() + chunk.count();
            let lists = count * (size_of::<OldRecord>() + size_of::<RawHash>() + size_of::<u32>());
            let lists = lists + keys.text_bytes() + work.keys.len();
            meter.growing_tables(
                lists + Spool::memory(spooled),
                lists + count * KeyTable::BYTES_PER_KEY,
                chunk.share,
            )?;
            let is_spooled = chunk.offset(0).is_none();
            let source = chunk.source();
            if runs.last().is_none_or(|run| run.source != source || run.is_spooled != is_spooled) {
                let hasher = RawHasher::new(cx.seed, source.fingerprint());
                runs.push(Run { first: records.len() as Slot, source, hasher, is_spooled });
            }
            for (index, (hash, key, problems)) in work.records.iter().enumerate() {
                let key = &work.keys[key.clone()];
                if !counter.admit(chunk, index, key, *problems) || problems.drops_record() {
                    continue;
                }
                let raw = chunk.bytes(index);
                let offset = chunk.offset(index).map_or_else(|| spool.append(raw), Ok)?;
                data_end = if is_spooled { data_end } else { offset + raw.len() as u64 };
                records.push(OldRecord { offset, length: raw.len() as u32, problems: *problems });
                hashes.push(*hash);
                keys.append(key);
            }
            Ok(())
        };
        let known = Known::Records { raws: &RawTable::new(Vec::new()), seed: cx.seed };
        pipeline::run(cx, meter, &mut *stream, known, extract_keys, take)?;
        counter.check_key(stream.identity())?;
        let tables = keys.memory(0, 0) + RawTable::memory(records.len());
        let memory = size_of_val(&records[..]) + size_of_val(&hashes[..]) + tables + Spool::memory(spooled);
        meter.tables(memory)?;
        meter.end_reader();
        let has_problems = records.iter().any(|record| record.problems != ProblemSet::default());
        let link = || keys.link_all(0..records.len() as Slot);
        let (duplicates, mut raws) = join(cx, records.len(), link, || RawTable::new(hashes));
        duplicates.iter().for_each(|slot| raws.forget(*slot));
        Ok(OldFeed {
            identity: stream.identity().clone(),
            keys,
            raws,
            records,
            duplicates,
            has_problems,
            runs,
            data: stream.data(),
            data_end,
            spool,
            memory,
            parse_memory,
        })
    }

    #[inline]
    pub fn problems(&self, slot: Slot) -> ProblemSet {
        if self.has_problems { self.records[slot as usize].problems } else { ProblemSet::default() }
    }

    /// Reads a record again, and parses it.
    pub fn parse(
        &self,
        slot: Slot,
        OldReader { raw, of_data, of_spool }: &mut OldReader,
        parser: &mut Parser,
        output: &mut Output,
    ) -> Result<Record> {
        let record = self.records[slot as usize];
        let Run { source, hasher, is_spooled, .. } =
            &self.runs[self.runs.partition_point(|run| run.first <= slot) - 1];
        raw.resize(record.length as usize, 0);
        match is_spooled {
            true => of_spool.read_exact_at(&self.spool, raw, record.offset),
            false => of_data.read_with(
                |buffer, at| self.data.read_exact_at(buffer, at),
                self.data_end,
                raw,
                record.offset,
            ),
        }?;
        if hasher.hash(raw) != self.raws.hash(slot) {
            return Err(Error::new(Code::Truncated, "the old file was being written while it was read"));
        }
        parser.parse(&source.options, &source.raw(raw), output)
    }
}

/// Finds the key and raw hash of each record, and parses only those that the fast path cannot handle.
fn extract_keys(batch: &mut Batch<ChunkKeys>) -> Result<()> {
    batch.work.keys.clear();
    batch.work.records.clear();
    for index in 0..batch.chunk.count() {
        let start = batch.work.keys.len();
        let mut problems = ProblemSet::default();
        let mut hash = batch.found[index].0.with_length(batch.chunk.bytes(index).len());
        if !batch.chunk.extract_key(index, &mut batch.work.keys) {
            batch.output.clear();
            let record = batch.parse(index)?;
            batch.work.keys.push_str(batch.output.key(&record));
            problems = record.problems;
            hash = hash_to_store(&batch.chunk, index, hash);
        }
        batch.work.records.push((hash, start..batch.work.keys.len(), problems));
    }
    Ok(())
}
