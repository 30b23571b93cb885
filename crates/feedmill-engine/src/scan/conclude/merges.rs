//! What a task means for a feed's primary, for its own merges, and for its past.

use feedmill_diff::{MergeReport, merge_problems};
use feedmill_model::{ChangeCause, Code, Error, Event, MergeInput, Problems, Reason, SupplementEvent, clip};
use feedmill_store::{PastVersion, Reading, Task};

use super::draft::Draft;
use crate::scan::snapshot::{Changes, StagedPayload};

impl Draft<'_> {
    /// Sends what merging a task's inputs has changed, and answers the commands among them.
    pub(super) fn merged(&mut self, mut changes: Changes, task: Task) {
        let merged = std::mem::take(&mut changes.merged);
        for position in std::mem::take(&mut changes.report.merge.unknown_keys) {
            let MergeInput::Override(correction, request) = &merged[position].input else { continue };
            self.requests.retain(|waiting| waiting != request);
            let error = unknown_key(self.feed.id(), &correction.key);
            self.send_answering(Event::CommandRejected(error), request.clone());
            self.conclusion.merging.refused.push(correction.key.clone());
        }
        self.conclusion.merging.merged = merged;
        self.requests.retain(Option::is_some);
        let earlier = problems_of_merge(self.reading).counts;
        self.apply(
            changes,
            Some(if task == Task::Merge { ChangeCause::Supplement } else { ChangeCause::Override }),
        );
        if !self.requests.is_empty() || problems_of_merge(self.reading).counts != earlier {
            self.report_finished(self.outcome());
        }
    }

    pub(super) fn note_merge(&mut self, merge: MergeReport) {
        self.reading.merge_head = merge.head.or(self.reading.merge_head.take());
        if merge.needs_reading || merge.distrusts_cache {
            self.distrust_cache();
        }
        self.conclusion.merging.wants_scan |= merge.needs_reading && self.feed.settings.url().expose() != "-";
    }

    /// Passes a supplement's changes to its primary, in place of the app.
    pub(super) fn tell_primary(&mut self, payloads: &[StagedPayload], reason: Reason) {
        let mapping = self.reading.identity.as_ref().and_then(|identity| identity.mapping.as_ref());
        let has_rule =
            self.feed.settings.fields.as_ref().is_some_and(|fields| fields.contains_key("availability"));
        self.conclusion.merging.events.push(SupplementEvent::Changed {
            only_counts: !has_rule && mapping.is_some_and(|it| !it.sources.contains_key("availability")),
            payloads: payloads.iter().map(|payload| payload.id).collect(),
            is_whole: reason != Reason::Scan,
            key_fields: self.reading.identity.iter().flat_map(|identity| identity.key.clone()).collect(),
        });
    }

    pub(super) fn tell_primary_of_health(&mut self, was_failing: bool) {
        let state = &self.feed.state;
        if self.feed.settings.primary.is_some() && state.failing.is_some() != was_failing {
            let good_at = state.good_at.unwrap_or_default().0;
            let event =
                if was_failing { SupplementEvent::Recovered } else { SupplementEvent::Failing { good_at } };
            self.conclusion.merging.events.push(event);
        }
    }

    /// Adds this version to the feed's past, if it keeps one. `is_first` says that it had no snapshot before.
    pub(super) fn keep_in_past(
        &mut self,
        payloads: Vec<u64>,
        is_first: bool,
        reason: Reason,
        cause: Option<ChangeCause>,
    ) {
        if self.feed.settings.keep_history().is_none() || payloads.is_empty() && !is_first {
            return;
        }
        if is_first {
            self.feed.state.past_since = Some(self.now.0);
        }
        // The version is used up even if no message has it, so that the next entry of the past gets another.
        self.feed.version = self.version;
        let reason = if reason == Reason::First { "first" } else { "scan" }.to_owned();
        let cause = cause.map(|cause| cause.as_str().to_owned());
        self.conclusion.past =
            Some(PastVersion { version: self.version, at: self.now, reason, cause, payloads });
    }
}

/// The keys of a primary's supplements that match none of its records, or several.
pub fn problems_of_merge(reading: &Reading) -> Problems {
    let mut problems = Problems::default();
    merge_problems(reading.merge_head.as_deref(), None, &mut problems);
    problems
}

/// The error for an override of a record that the feed lacks.
pub fn unknown_key(feed: &str, key: &str) -> Error {
    Error::new(Code::UnknownKey, format!("{feed} has no record with the key {:?}", clip(key, 100)))
        .hint("`feedmill export FEED --search TEXT` finds a record's key")
}
