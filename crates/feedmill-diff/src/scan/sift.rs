//! Reads a feed past its intact runs, and loads the entries of all that is left.

use std::collections::HashSet;

use feedmill_model::{Code, Error, Mode};
use feedmill_read::{Leftovers, RecordStream};

use crate::context::meter::Meter;
use crate::pipeline::{self, Batch, Known};
use crate::runs::RunTable;
use crate::runs::worth::{Left, head_start};
use crate::snapshot::runs::{NextRuns, RunList};
use crate::snapshot::{Snapshot, UnloadedKeys};
use crate::{Context, Result};

/// What a scan has passed over.
pub struct Sifted {
    /// How many stored records that is.
    pub records: u64,
    pub keys: UnloadedKeys,
    /// It has no runs yet but the intact ones.
    pub runs: NextRuns,
}

/// Returns a stream of the records that are left over, or `None` if the scan has to compare the whole feed after all.
/// The snapshot must have no entries loaded yet.
pub fn sift<'a>(
    cx: &Context,
    meter: &Meter,
    mut stream: Box<dyn RecordStream + 'a>,
    snapshot: &mut Snapshot,
) -> Result<Option<(Box<dyn RecordStream + 'a>, Sifted)>> {
    if stream.identity().mode != Mode::Full || stream.identity().key.is_empty() {
        return Ok(None);
    }
    let log = &snapshot.head.log;
    let table = match RunList::read(&log.runs, snapshot.blocks, |bytes| meter.runs(bytes)) {
        Err(error) if error.code == Code::CorruptState => return Ok(None),
        list => RunTable::new(list?, snapshot.head.seed),
    };
    let mut sieve = Sieve {
        leftovers: Leftovers::new(cx.spool, cx.chunk_size),
        intact: Vec::new(),
        groups: HashSet::new(),
        records: 0,
        left: Left::default(),
    };
    let step = |batch: &mut Batch<Vec<u64>>| {
        batch.chunk.line_offsets(&mut batch.work);
        batch.was_light = true;
        Ok(())
    };
    let least = head_start(cx, log.slots as usize);
    let read = pipeline::run(cx, meter, &mut *stream, Known::Runs(&table), step, |batch| {
        sieve.take(batch, &table.list)?;
        if sieve.left.outweigh(sieve.records.max(least)) {
            return Err(Error::new(Code::Internal, "too few runs are intact"));
        }
        meter.runs(table.memory() + sieve.memory())
    });
    match read {
        Err(error) if matches!(error.code, Code::Busy | Code::Cancelled) => return Err(error),
        // A record that is left over may have an error that comes first.
        Err(_) => return Ok(None),
        Ok(()) if sieve.intact.is_empty() => return Ok(None),
        Ok(()) => {}
    }

    let held = table.memory() + sieve.memory();
    let Sieve { leftovers, intact, groups, .. } = sieve;
    meter.tables(log.slots as usize)?;
    let mut is_passed = vec![false; log.slots as usize];
    let mut records = 0;
    for run in intact.iter().map(|run| *run as usize) {
        for slots in table.list.slots(run) {
            let Some(slots) = is_passed.get_mut(slots.start as usize..slots.end as usize) else {
                return Ok(None);
            };
            // The run has come twice, or a row that is left over belongs to one of its groups.
            if slots.contains(&true) || table.list.groups(run).iter().any(|key| groups.contains(key)) {
                return Ok(None);
            }
            slots.fill(true);
            records += slots.len() as u64;
        }
    }
    let keys = snapshot.load_all_but(&is_passed, records, &|bytes| meter.tables(bytes))?;
    meter.runs(held + keys.memory())?;
    let runs = NextRuns { stored: table.list, intact, ..NextRuns::default() };
    Ok(Some((leftovers.into_stream(stream)?, Sifted { records, keys, runs })))
}

/// What the chunks so far have shown.
struct Sieve {
    leftovers: Leftovers,
    intact: Vec<u32>,
    /// The hashes of the keys of the groups that are left over.
    groups: HashSet<u64>,
    /// How many raw records there were, and those that are left over apart from the first chunk's.
    records: usize,
    left: Left,
}

impl Sieve {
    fn take(&mut self, Batch { chunk, runs, work, .. }: &Batch<Vec<u64>>, list: &RunList) -> Result<()> {
        if chunk.age > 0 {
            return Err(Error::new(Code::Internal, "an earlier walk is compared with the whole index"));
        }
        if self.records > 0 {
            self.left.add(chunk, 0..chunk.count());
        }
        for run in runs.iter().map(|run| *run as usize) {
            let groups = list.groups(run).len();
            self.records += if groups > 0 { groups } else { list.runs[run].records.into() };
        }
        self.intact.extend(runs);
        self.records += chunk.count();
        // The reader of a feed in parts does not count what it passes over.
        chunk.options.check_expanded(self.records as u64)?;
        self.groups.extend((0..chunk.count()).filter_map(|index| chunk.group_key(index)));
        self.leftovers.push(chunk, work)
    }

    fn memory(&self) -> usize {
        self.leftovers.memory() + 2 * size_of_val(&self.intact[..]) + 4 * size_of::<u64>() * self.groups.len()
    }
}
