//! The old side of a `diff`: each key, the hash of its raw record, and where to read that again.

use std::ops::Range;
use std::sync::Arc;

use feedmill_model::{Code, Error};
use feedmill_read::{Flaws, Output, Parser, Reader, Recipe, Record};
use feedmill_spool::{Data, Spool};

use crate::pipeline::{self, Batch};
use crate::table::{Keys, RawHash, RawHasher, RawTable, Slot};
use crate::tally::{Tally, Verdict};
use crate::{Context, Result};

#[derive(Clone, Copy)]
pub struct Place {
    offset: u64,
    length: u32,
    recipe: u32,
    is_spooled: bool,
    pub flaws: Flaws,
}

pub struct Old {
    pub keys: Keys,
    pub raws: RawTable,
    pub places: Vec<Place>,
    /// Slots that lost to an earlier record with their key, and are never looked up.
    pub duplicates: Vec<Slot>,
    /// Whether any of the places has.
    pub has_flaws: bool,
    recipes: Vec<(Arc<Recipe>, RawHasher)>,
    data: Arc<Data>,
    /// The records of a body that had to be unpacked, decoded or regrouped.
    spool: Spool,
}

#[derive(Default)]
struct Skimmed {
    keys: String,
    records: Vec<(RawHash, Range<usize>, Flaws)>,
}

impl Old {
    pub fn read(cx: &Context, reader: &mut Reader) -> Result<Old> {
        let (mut keys, mut hashes, mut places) = (Keys::new(cx.seed), Vec::new(), Vec::new());
        let (mut recipes, mut spool, mut tally) =
            (Vec::<(Arc<Recipe>, _)>::new(), Spool::new(cx.spool), Tally::default());
        let take = |Batch { chunk, work, .. }: &Batch<Skimmed>| {
            if recipes.last().is_none_or(|(last, _)| !Arc::ptr_eq(last, &chunk.recipe)) {
                recipes.push((chunk.recipe.clone(), RawHasher::new(cx.seed, chunk)));
            }
            for (index, (hash, key, flaws)) in work.records.iter().enumerate() {
                let key = &work.keys[key.clone()];
                if tally.admit(chunk, index, key, *flaws) != Verdict::Good {
                    continue;
                }
                let (raw, in_body) = (chunk.raw(index), chunk.offset(index));
                let offset = in_body.map_or_else(|| spool.append(raw), Ok)?;
                let (length, recipe) = (raw.len() as u32, recipes.len() as u32 - 1);
                places.push(Place { offset, length, recipe, is_spooled: in_body.is_none(), flaws: *flaws });
                hashes.push(*hash);
                keys.append(key);
            }
            Ok(())
        };
        pipeline::run(cx, reader, |batch| skim(batch, cx.seed), take)?;
        tally.check_key(&reader.identity)?;
        let has_flaws = places.iter().any(|place| place.flaws != Flaws::default());
        let link = || keys.link_all(0..places.len() as Slot);
        let (duplicates, mut raws) = pipeline::both(cx, places.len(), link, || RawTable::new(hashes));
        duplicates.iter().for_each(|slot| raws.forget(*slot));
        Ok(Old { keys, raws, places, duplicates, has_flaws, recipes, data: reader.data(), spool })
    }

    /// `raw` is a buffer to read into.
    pub fn parse(
        &self,
        slot: Slot,
        raw: &mut Vec<u8>,
        parser: &mut Parser,
        output: &mut Output,
    ) -> Result<Record> {
        let place = self.places[slot as usize];
        let (recipe, hasher) = &self.recipes[place.recipe as usize];
        raw.resize(place.length as usize, 0);
        match place.is_spooled {
            true => self.spool.read_exact_at(raw, place.offset),
            false => self.data.read_exact_at(raw, place.offset),
        }?;
        if hasher.hash(raw) != self.raws.hash(slot) {
            return Err(Error::new(Code::Truncated, "the old file was being written while it was read"));
        }
        parser.parse(recipe, raw, output)
    }
}

fn skim(batch: &mut Batch<Skimmed>, seed: u64) -> Result<()> {
    let hasher = RawHasher::new(seed, &batch.chunk);
    batch.work.keys.clear();
    batch.work.records.clear();
    for index in 0..batch.chunk.count() {
        let (start, mut flaws) = (batch.work.keys.len(), Flaws::default());
        if let Some(key) = batch.chunk.recipe.skim(batch.chunk.raw(index)) {
            batch.work.keys.push_str(key);
        } else {
            batch.output.clear();
            let record = batch.parse(index)?;
            batch.work.keys.push_str(batch.output.key(&record));
            flaws = record.flaws;
        }
        batch.work.records.push((hasher.hash(batch.chunk.raw(index)), start..batch.work.keys.len(), flaws));
    }
    Ok(())
}
