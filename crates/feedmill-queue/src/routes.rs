//! What the `[[routes]]` make of the sink's settings, and whether they are valid.

use feedmill_model::{Code, Error, Event, Route, closest};
use serde::{Deserialize, Serialize};

use crate::SinkConfig;

/// What a route changes about a job. It is stored with each message, so that a replay writes the same job.
#[derive(Default, Deserialize, Serialize)]
struct Job {
    job: Option<String>,
    retries: Option<u32>,
}

/// A route's job as [`EncodedMessage::job`](feedmill_model::EncodedMessage::job) has it.
pub fn route_job(route: &Route) -> Option<String> {
    let job = Job { job: route.job.clone(), retries: route.retries };
    serde_json::to_string(&job).ok().filter(|_| job.job.is_some() || job.retries.is_some())
}

impl SinkConfig {
    /// The name of each queue, the sink's first.
    pub fn queue_names(&self) -> Vec<&str> {
        let mut names = vec![self.queue_name()];
        for name in self.routes.iter().filter(|_| self.is_redis()).filter_map(|route| route.queue.as_deref())
        {
            names.extend(Some(name).filter(|name| !names.contains(name)));
        }
        names
    }

    /// The settings for one queue. Where several routes limit it, the lowest limit holds.
    pub fn for_queue(&self, name: &str) -> SinkConfig {
        let routes =
            self.routes.iter().filter(|route| route.queue.as_deref().unwrap_or(self.queue_name()) == name);
        let max_queued = routes.filter_map(|route| route.max_queued).min().unwrap_or(self.max_queued);
        SinkConfig { queue: Some(name.to_owned()), max_queued, routes: Vec::new(), ..self.clone() }
    }

    pub(crate) fn for_job(&self, job: &str) -> SinkConfig {
        let Job { job, retries } = serde_json::from_str(job).unwrap_or_default();
        SinkConfig { job: job.or(self.job.clone()), retries: retries.or(self.retries), ..self.clone() }
    }

    /// Returns every error in a route of this sink.
    pub fn check_route(&self, route: &Route) -> Vec<Error> {
        let routed = SinkConfig {
            queue: route.queue.clone().or(self.queue.clone()),
            max_queued: route.max_queued.unwrap_or(self.max_queued),
            ..self.for_job(&route_job(route).unwrap_or_default())
        };
        let mut errors = routed.check();
        let of_sink = self.check();
        errors.retain(|error| !of_sink.contains(error));
        errors.iter_mut().for_each(|error| error.message = error.message.replacen("`sink.", "`routes.", 1));
        let mut add = |key: &str, cause: &str, hint: &str| {
            errors.push(Error::new(Code::BadConfig, format!("`routes.{key}`: {cause}")).hint(hint));
        };
        if let Some(pattern) = route.unknown_type() {
            let meant = closest(pattern, Event::KINDS).map(|kind| format!("did you mean `{kind}`?"));
            let hint = meant.unwrap_or_else(|| format!("the types are {}", Event::KINDS.join(", ")));
            add("types", &format!("no message has a type like `{pattern}`"), &hint);
        }
        let lists = [("types", &route.types), ("feeds", &route.feeds), ("profiles", &route.profiles)];
        let lengths = lists.map(|(key, names)| (key, names.as_ref().map(|names| names.0.len())));
        for (key, length) in lengths.into_iter().chain([("reasons", route.reasons.as_ref().map(Vec::len))]) {
            if length == Some(0) {
                add(key, "no message fits an empty list", "leave it out to take any");
            }
        }
        if route.reasons.is_some() && !route.may_take_changes() {
            add("reasons", "only `changes` have a reason, and `types` leaves them out", "write two routes");
        }
        if route.drop && route.may_take_changes() {
            add("drop", "it would lose `changes`", "list the other types in `types`, or pause the feeds");
        } else if route.drop
            && (route.queue.is_some() || route.max_queued.is_some() || route_job(route).is_some())
        {
            add("drop", "a dropped message has no queue or job", "leave out either `drop` or those keys");
        }
        errors
    }
}
