//! The inputs by which the changes of supplements and overrides reach a primary.
//!
//! An input is stored in the transaction of its cause, with a request for the primary. The primary's merge deletes it in
//! its own commit, so each is applied once and in order, whichever nodes do the work.

use std::collections::HashSet;

use feedmill_model::{MergeInput, SupplementEvent};

use crate::blobs;
use crate::db::{Connection, Row, json, sql};
use crate::error::Result;
use crate::requests::{self, Task};
use crate::state::FeedNo;
use crate::store::Store;

/// An input that has not been merged yet.
#[derive(Clone, Debug)]
pub struct PendingInput {
    no: i64,
    supplement: Option<FeedNo>,
    /// What has happened.
    pub input: MergeInput,
}

impl PendingInput {
    fn override_key(&self) -> Option<&String> {
        if let MergeInput::Override(correction, _) = &self.input { Some(&correction.key) } else { None }
    }
}

/// What one commit means for merges.
#[derive(Debug, Default)]
pub struct MergeWrites {
    /// What a supplement has to tell its primary.
    pub events: Vec<SupplementEvent>,
    /// The inputs that a primary has merged.
    pub merged: Vec<PendingInput>,
    /// The keys of the overrides that it has refused.
    pub refused: Vec<String>,
    /// Whether it asks for a scan of its own.
    pub wants_scan: bool,
}

impl Store {
    /// The inputs for a primary's [`Task::Merge`] or [`Task::Override`], oldest first.
    pub async fn merge_inputs(&self, feed: FeedNo, task: Task) -> Result<Vec<PendingInput>> {
        let mut inputs = read(&mut self.read().await?, feed).await?;
        inputs.retain(|input| input.supplement.is_some() == (task == Task::Merge));
        Ok(inputs)
    }

    /// One of the payloads that an input names.
    pub async fn payload_of(&self, input: &PendingInput, id: u64) -> Result<Vec<u8>> {
        let found =
            blobs::read_payloads(&mut self.read().await?, input.supplement.unwrap_or_default(), &[id])
                .await?;
        Ok(found.into_iter().next().unwrap_or_default())
    }
}

impl MergeWrites {
    /// Whether it adds a request.
    pub fn makes_work(&self) -> bool {
        !self.events.is_empty() || self.wants_scan
    }

    pub(crate) async fn write(&self, db: &mut Connection, feed: FeedNo, id: &str) -> Result<()> {
        for event in &self.events {
            tell_primary(db, feed, id, event.clone()).await?;
        }
        if !self.merged.is_empty() {
            delete(db, &self.merged).await?;
        }
        if !self.refused.is_empty() {
            // An override that has replaced one of these meanwhile is judged by a merge of its own.
            let pending = read(db, feed).await?;
            let pending: HashSet<&String> = pending.iter().filter_map(PendingInput::override_key).collect();
            let keys = Vec::from_iter(self.refused.iter().filter(|key| !pending.contains(key)).cloned());
            db.run(
                sql!("DELETE FROM overrides WHERE feed = ? AND record_key {in texts}").bind(feed).bind(keys),
            )
            .await?;
        }
        if self.wants_scan { requests::add(db, feed, Task::Scan).await } else { Ok(()) }
    }
}

/// Passes an event of the supplement with this number and id to its primary, if it has one.
pub async fn tell_primary(db: &mut Connection, feed: FeedNo, id: &str, event: SupplementEvent) -> Result<()> {
    let input = MergeInput::Supplement(id.to_owned(), event);
    match db.optional(sql!("SELECT primary_feed FROM supplements WHERE feed = ?").bind(feed)).await? {
        Some(link) => {
            let primary = link.get("primary_feed")?;
            add(db, primary, Some(feed), &input).await?;
            requests::add(db, primary, Task::Merge).await
        }
        None => blobs::delete_payloads(db, input.payloads().iter().map(|id| (feed, *id)).collect()).await,
    }
}

pub async fn add(
    db: &mut Connection,
    primary: FeedNo,
    supplement: Option<FeedNo>,
    input: &MergeInput,
) -> Result<()> {
    let insert = sql!("INSERT INTO merge_inputs (feed, supplement, input) VALUES (?, ?, ?)");
    db.run(insert.bind(primary).bind(supplement).bind(json(input))).await
}

pub async fn read(db: &mut Connection, feed: FeedNo) -> Result<Vec<PendingInput>> {
    let rows =
        db.all(sql!("SELECT no, supplement, input FROM merge_inputs WHERE feed = ?").bind(feed)).await?;
    let input = |row: &Row| {
        Ok(PendingInput { no: row.get("no")?, supplement: row.get("supplement")?, input: row.json("input")? })
    };
    let mut inputs = rows.iter().map(input).collect::<Result<Vec<_>>>()?;
    inputs.sort_unstable_by_key(|input| input.no);
    Ok(inputs)
}

pub async fn delete(db: &mut Connection, inputs: &[PendingInput]) -> Result<()> {
    let numbers = Vec::from_iter(inputs.iter().map(|input| input.no));
    db.run(sql!("DELETE FROM merge_inputs WHERE no {in ints}").bind(numbers)).await?;
    let of_input = |it: &PendingInput| {
        Vec::from_iter(it.input.payloads().iter().filter_map(|id| Some((it.supplement?, *id))))
    };
    blobs::delete_payloads(db, inputs.iter().flat_map(of_input).collect()).await
}
