//! Encodes changes as the payload of an outbox row, and decodes a row into messages again.
//!
//! A payload is one zstd frame with a checksum. In it, each change ends with a line feed and each message with a
//! record separator, neither of which can occur in compact JSON. One payload holds many messages, so `batch = 1`
//! costs the database little more than `batch = 500`.

use std::cell::RefCell;
use std::io;

use feedmill_model::{Code, EncodedMessage, Error, Time};
use serde_json::{Map, Value};
use uuid::Uuid;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::CParameter;

use super::rows::OutboxRow;

const END_OF_CHANGE: u8 = b'\n';
const END_OF_MESSAGE: u8 = 0x1e;

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// Room for a message's other fields, with the longest feed id and `request`.
const ENVELOPE_BYTES: usize = 4 << 10;
const PAYLOAD_BYTES: usize = 256 << 10;
/// More than the largest change takes. A payload that claims more is damaged.
const MAX_PAYLOAD_BYTES: u64 = 1 << 30;
/// Feeds take turns in delivery a row at a time, so this bounds how many messages another feed waits for.
const PAYLOAD_MESSAGES: u64 = 32;
/// The zstd level. It is faster than level 1 and takes a quarter more space, which is kept only for `retain`.
const LEVEL: i32 = -3;
/// The level for a feed's past. It is the quickest that codes digits in fewer bits.
const PAST_LEVEL: i32 = 1;
/// The changes of a feed's past are never sent, so the sink's `batch` need not limit them.
const PAST_BATCH: usize = 4096;

thread_local! {
    /// These are reused, because making one takes longer than the work on a small payload.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// Groups changes into messages, and messages into payloads.
pub struct PayloadEncoder {
    batch: usize,
    room: usize,
    level: i32,
    body: Vec<u8>,
    messages: u64,
    /// Where the open message starts, and how many changes it has.
    start: usize,
    changes: usize,
}

/// The changes of one outbox row, before they are compressed.
pub struct PlainPayload {
    level: i32,
    body: Vec<u8>,
    messages: u64,
}

/// The compressed changes of one outbox row.
pub struct Payload {
    /// The zstd frame.
    pub data: Vec<u8>,
    /// How many messages it holds.
    pub messages: u64,
    /// Its size before compression.
    pub bytes: u64,
}

impl PayloadEncoder {
    /// Each message gets up to `batch` changes, and leaves room for a `meta` of `meta_bytes`.
    pub fn new(batch: usize, meta_bytes: usize) -> PayloadEncoder {
        let room = MAX_MESSAGE_BYTES.saturating_sub(ENVELOPE_BYTES + meta_bytes);
        PayloadEncoder { batch, room, level: LEVEL, body: Vec::new(), messages: 0, start: 0, changes: 0 }
    }

    /// An encoder of the changes that a feed's past keeps.
    pub fn for_past() -> PayloadEncoder {
        PayloadEncoder { level: PAST_LEVEL, ..PayloadEncoder::new(PAST_BATCH, 0) }
    }

    /// Adds a change as compact JSON, and returns a payload if one was completed before it.
    pub fn push(&mut self, change: &[u8]) -> Option<PlainPayload> {
        let mut payload = None;
        let is_full = self.changes >= self.batch || self.body.len() - self.start + change.len() > self.room;
        if self.changes > 0 && is_full {
            self.end_message();
            if self.body.len() >= PAYLOAD_BYTES || self.messages >= PAYLOAD_MESSAGES {
                payload = Some(self.take(self.body.len().min(MAX_MESSAGE_BYTES) * 9 / 8));
            }
        }
        self.body.extend_from_slice(change);
        self.body.push(END_OF_CHANGE);
        self.changes += 1;
        payload
    }

    /// Returns the last payload. With `even_if_empty` there always is one, which may hold a message without
    /// changes.
    pub fn finish(&mut self, even_if_empty: bool) -> Option<PlainPayload> {
        if self.changes == 0 && !even_if_empty {
            return None;
        }
        self.end_message();
        Some(self.take(0))
    }

    fn end_message(&mut self) {
        self.body.push(END_OF_MESSAGE);
        (self.start, self.changes) = (self.body.len(), 0);
        self.messages += 1;
    }

    /// The next payload starts with room for `capacity` bytes.
    fn take(&mut self, capacity: usize) -> PlainPayload {
        self.start = 0;
        let body = std::mem::replace(&mut self.body, Vec::with_capacity(capacity));
        PlainPayload { level: self.level, body, messages: std::mem::take(&mut self.messages) }
    }
}

impl PlainPayload {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.body.len()
    }

    /// Compresses it, which may be left to any thread.
    pub fn compress(self) -> Result<Payload, Error> {
        let mut data = self.frame().map_err(|error| Error::new(Code::Internal, error.to_string()))?;
        data.shrink_to_fit();
        Ok(Payload { data, messages: self.messages, bytes: self.body.len() as u64 })
    }

    fn frame(&self) -> io::Result<Vec<u8>> {
        COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_parameter(CParameter::CompressionLevel(self.level))?;
            compressor.include_checksum(true)?;
            compressor.compress(&self.body)
        })
    }
}

impl Payload {
    /// The changes in a payload's `data`, each on a line of its own. This is CPU work.
    pub fn lines(data: &[u8]) -> Result<Vec<u8>, Error> {
        let damaged = || Error::new(Code::CorruptState, "stored changes are missing or damaged");
        let bytes = zstd::zstd_safe::get_frame_content_size(data).ok().flatten();
        let bytes = bytes.filter(|bytes| *bytes <= MAX_PAYLOAD_BYTES).ok_or_else(damaged)?;
        let mut body = DECOMPRESSOR
            .with_borrow_mut(|zstd| zstd.decompress(data, bytes as usize))
            .map_err(|_| damaged())?;
        let ends = Vec::from_iter(memchr::memchr_iter(END_OF_MESSAGE, &body));
        ends.into_iter().rev().for_each(|at| _ = body.remove(at));
        Ok(body)
    }
}

/// An outbox row with its message parsed and its payload decompressed.
pub struct DecodedRow {
    /// The first message, without its changes.
    pub head: Map<String, Value>,
    body: Option<Vec<u8>>,
    job: Option<String>,
}

impl OutboxRow {
    /// Parses the message and decompresses the payload. This is CPU work, so call it off the async threads.
    pub fn decode(&self) -> Result<DecodedRow, Error> {
        let decompress = |data: &Vec<u8>| match zstd::zstd_safe::get_frame_content_size(data) {
            // Checking the size first keeps a damaged one from being allocated.
            Ok(Some(bytes)) if bytes == self.bytes => {
                DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(data, bytes as usize)).map_err(damaged)
            }
            _ => Err(damaged("its changes are missing, or have the wrong size")),
        };
        let head: Map<_, _> = serde_json::from_str(&self.message).map_err(damaged)?;
        let has_changes = head.get("type").is_some_and(|kind| kind == "changes");
        let row = DecodedRow {
            head,
            job: self.job.clone(),
            body: self.payload.as_ref().map(decompress).transpose()?,
        };
        let messages = if has_changes { row.batches().count() as u64 } else { u64::from(row.body.is_none()) };
        if messages == self.messages { Ok(row) } else { Err(damaged("it has the wrong number of messages")) }
    }
}

impl DecodedRow {
    /// The changes of all its messages.
    pub fn changes(&self) -> impl Iterator<Item = &[u8]> {
        self.batches().flat_map(|batch| pieces(batch, END_OF_CHANGE))
    }

    /// Its messages, which come out the same every time.
    pub fn messages(&self) -> Result<Vec<EncodedMessage>, Error> {
        let text = |name: &str| self.head.get(name).and_then(Value::as_str).unwrap_or_default();
        let (first_id, at) = (text("id"), text("at").parse::<Time>().map_err(damaged)?);
        let traceparent = self.head.get("traceparent").and_then(Value::as_str).map(str::to_owned);
        let shared = EncodedMessage { at, traceparent, job: self.job.clone(), ..EncodedMessage::default() };
        if self.body.is_none() {
            let json = serde_json::to_vec(&self.head).map_err(damaged)?;
            return Ok(vec![EncodedMessage { id: first_id.to_owned(), json, ..shared }]);
        }
        let first_part = self.head.get("part").and_then(Value::as_u64).unwrap_or(1);
        let mut head = self.head.clone();
        let message = |(batch, index): (&[u8], u64)| {
            let id = nth_id(first_id, index).ok_or_else(|| damaged("bad id"))?;
            head.insert("id".to_owned(), id.as_str().into());
            head.insert("part".to_owned(), first_part.saturating_add(index).into());
            let mut json = Vec::with_capacity(batch.len() + 256);
            serde_json::to_writer(&mut json, &head).map_err(damaged)?;
            json.pop();
            json.extend_from_slice(br#","changes":["#);
            for change in pieces(batch, END_OF_CHANGE) {
                json.extend_from_slice(change);
                json.push(b',');
            }
            json.pop_if(|last| *last == b',');
            json.extend_from_slice(b"]}");
            Ok(EncodedMessage { id, json, ..shared.clone() })
        };
        self.batches().zip(0..).map(message).collect()
    }

    fn batches(&self) -> impl Iterator<Item = &[u8]> {
        pieces(self.body.as_deref().unwrap_or_default(), END_OF_MESSAGE)
    }
}

fn pieces(bytes: &[u8], end: u8) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(end, bytes).map(move |at| &bytes[std::mem::replace(&mut start, at + 1)..at])
}

/// The id of a row's message number `index`. It counts up in the last group of the first message's id, so that it
/// is the same each time the row is decoded.
fn nth_id(first: &str, index: u64) -> Option<String> {
    const LAST_GROUP: u128 = (1 << 48) - 1;
    let first = Uuid::try_parse(first).ok()?.as_u128();
    Some(Uuid::from_u128(first & !LAST_GROUP | first.wrapping_add(index.into()) & LAST_GROUP).to_string())
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::CorruptState, format!("a message in the outbox is damaged: {cause}"))
}

#[cfg(test)]
mod tests {
    use feedmill_model::{Event, Message, Reason};

    use super::*;

    /// Packs changes of the given sizes, and returns the messages that come out.
    fn messages(batch: usize, sizes: &[usize]) -> Vec<EncodedMessage> {
        let mut encoder = PayloadEncoder::new(batch, 0);
        let change = |size: &usize| format!("\"{}\"", "x".repeat(*size));
        let mut bodies: Vec<_> =
            sizes.iter().filter_map(|size| encoder.push(change(size).as_bytes())).collect();
        bodies.extend(encoder.finish(true));
        let mut part = 1;
        let unpack = |Payload { data, messages, bytes }| {
            let event = Event::Changes { reason: Reason::First, part, parts: 0, cause: None };
            let message =
                serde_json::to_string(&Message::new(event, Time(0), feedmill_model::random())).unwrap();
            part += messages;
            let row = OutboxRow {
                no: 1,
                seq: 0,
                messages,
                bytes,
                message,
                payload: Some(data),
                skipped: 0,
                job: None,
            };
            row.decode().unwrap().messages().unwrap()
        };
        bodies.into_iter().map(|body| body.compress().unwrap()).flat_map(unpack).collect()
    }

    fn lengths(messages: &[EncodedMessage]) -> Vec<usize> {
        let parsed = messages.iter().map(|message| serde_json::from_slice::<Value>(&message.json).unwrap());
        parsed.map(|message| message["changes"].as_array().unwrap().len()).collect()
    }

    #[test]
    fn messages_hold_a_batch_within_a_mebibyte_and_a_larger_change_travels_alone() {
        assert_eq!(lengths(&messages(2, &[1; 5])), [2, 2, 1]);
        assert_eq!(lengths(&messages(500, &[])), [0]);
        assert_eq!(lengths(&messages(500, &[1, 2 << 20, 1, 1])), [1, 1, 2]);
        let big = messages(500, &[10_000; 400]);
        assert_eq!(lengths(&big).iter().sum::<usize>(), 400);
        assert!(big.iter().all(|message| message.json.len() <= MAX_MESSAGE_BYTES));
    }

    #[test]
    fn parts_count_up_and_ids_differ_across_bodies() {
        let messages = messages(1, &[1000; 700]);
        let mut ids = std::collections::HashSet::new();
        for (message, part) in messages.iter().zip(1..) {
            let parsed: Value = serde_json::from_slice(&message.json).unwrap();
            assert_eq!((&parsed["part"], &parsed["id"]), (&part.into(), &message.id.as_str().into()));
            ids.insert(&message.id);
        }
        assert_eq!(ids.len(), 700);
    }
}
