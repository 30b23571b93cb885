//! Reads several tables as one feed. Each has its own header, and the first decides the identity.

use std::sync::Arc;

use feedmill_model::{Error, Identity, Problem};
use feedmill_spool::{Data, Paging, SpoolDir};

use crate::bytes::Text;
use crate::load::Watch;
use crate::name_check::NameCheck;
use crate::reader::Reader;
use crate::sheet::{Selection, Sheet};
use crate::{Chunk, Finding, OpenOptions, ReadSpec, RecordStream, Result, StreamSummary};

pub struct Parts<'a> {
    reader: Reader<'a>,
    /// The name of the current part, if there are several.
    name: Option<Arc<str>>,
    waiting: std::vec::IntoIter<Sheet>,
    spec: ReadSpec,
    spool: SpoolDir,
    chunk_size: usize,
    watch: Watch<'a>,
    names: Option<Arc<NameCheck>>,
    problems: Vec<Problem>,
    /// The size of the downloaded body, and of the text of the finished parts, the current one and all of them.
    body_bytes: u64,
    text_bytes: [u64; 3],
    share: f64,
}

impl<'a> Parts<'a> {
    pub fn open(
        selection: Selection,
        body_bytes: u64,
        options: OpenOptions,
        names: Option<Arc<NameCheck>>,
        findings: &mut Vec<Finding>,
        watch: Watch<'a>,
    ) -> Result<Parts<'a>> {
        let total = selection.sheets.iter().map(|sheet| sheet.part.bytes).sum();
        let mut waiting = selection.sheets.into_iter();
        let first = waiting.next().expect("a selection has a sheet");
        let (name, text_bytes) =
            ((waiting.len() > 0).then(|| first.name.into()), [0, first.part.bytes, total]);
        let text = Text::open(first.part, options.spec, options.spool, watch)?;
        let reader = Reader::open(text, options, Paging::default(), names.clone(), findings);
        Ok(Parts {
            reader: reader.map_err(|error| in_part(error, &name))?,
            name,
            waiting,
            spec: options.spec.clone(),
            spool: options.spool.clone(),
            chunk_size: options.chunk_size,
            watch,
            names,
            problems: selection.passed_over.into_iter().collect(),
            body_bytes,
            text_bytes,
            share: 0.0,
        })
    }

    fn open_next(&mut self, sheet: Sheet) -> Result<()> {
        let [done, current, total] = self.text_bytes;
        (self.name, self.text_bytes) = (Some(sheet.name.into()), [done + current, sheet.part.bytes, total]);
        // A first part without records leaves the identity open.
        let stored = Some(self.reader.identity()).filter(|identity| !identity.key.is_empty());
        let options =
            OpenOptions { stored, chunk_size: self.chunk_size, ..OpenOptions::new(&self.spec, &self.spool) };
        let text = Text::open(sheet.part, &self.spec, &self.spool, self.watch)?;
        let mut next = Reader::open(text, options, Paging::default(), self.names.clone(), &mut Vec::new())?;
        next.continue_from(&mut self.reader);
        self.reader = next;
        Ok(())
    }
}

fn in_part(error: Error, name: &Option<Arc<str>>) -> Error {
    match (name, &error.place) {
        (Some(name), Some(place)) => {
            let place = format!("{place} of {name:?}");
            error.at(place)
        }
        _ => error,
    }
}

impl RecordStream for Parts<'_> {
    fn identity(&self) -> &Identity {
        self.reader.identity()
    }

    fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        while !self.reader.next_chunk(chunk).map_err(|error| in_part(error, &self.name))? {
            let Some(sheet) = self.waiting.next() else { return Ok(false) };
            self.open_next(sheet).map_err(|error| in_part(error, &self.name))?;
        }
        let [done, current, total] = self.text_bytes.map(|bytes| bytes as f64);
        self.share = (done + chunk.share * current) / total;
        // An offset must point into the one body that `data` returns.
        chunk.offset = chunk.offset.filter(|_| self.name.is_none());
        (chunk.share, chunk.part) = (self.share, self.name.clone());
        Ok(true)
    }

    fn bytes_read(&self) -> u64 {
        (self.body_bytes as f64 * self.share) as u64
    }

    fn data(&self) -> Arc<Data> {
        self.reader.data()
    }

    fn encoding(&self) -> Option<Finding> {
        None
    }

    fn finish(self: Box<Self>) -> StreamSummary {
        let mut summary = Box::new(self.reader).finish();
        summary.problems.extend(self.problems);
        summary
    }
}
