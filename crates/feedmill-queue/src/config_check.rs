//! Validation of the `[sink]` table.

use feedmill_model::Error;

use crate::config::{SinkConfig, SinkKind, config_error};
use crate::connection::ConnectionOptions;
use crate::keys::{COMMAND_LIST, COMMAND_QUEUE};

impl SinkConfig {
    /// Returns every error in the table. It opens no files and no connections.
    pub fn check(&self) -> Vec<Error> {
        let mut errors = Vec::new();
        if self.is_redis() {
            errors.extend(ConnectionOptions::new(self).err());
            self.check_job(&mut errors);
        }
        let limits =
            [("batch", self.batch as u64), ("max_queued", self.max_queued), ("max_outbox", self.max_outbox)];
        for (key, _) in limits.iter().filter(|(_, limit)| *limit == 0) {
            errors.push(config_error(key, "0 would let no message through", "set it to 1 or more"));
        }
        for (key, name) in [("queue", &self.queue), ("job", &self.job), ("namespace", &self.namespace)] {
            if name.as_ref().is_some_and(|name| name.trim().is_empty()) {
                errors.push(config_error(key, "it is empty", "give a name, or leave the setting out"));
            }
        }
        if self.timeout.0.is_zero() {
            errors.push(config_error("timeout", "no reply is that fast", "set a time such as \"10s\""));
        }
        errors
    }

    fn check_job(&self, errors: &mut Vec<Error>) {
        use SinkKind::{Bullmq, Celery, Laravel, Resque, Rq, Sidekiq, Stream};
        let kind = self.kind();
        let uses: [(_, _, &[SinkKind], _); 5] = [
            ("job", self.job.is_some(), &[Resque, Sidekiq, Rq, Celery, Bullmq, Laravel], "a job system"),
            ("active_job", self.active_job, &[Resque, Sidekiq], "resque or sidekiq"),
            (
                "retries",
                self.retries.is_some(),
                &[Sidekiq, Rq, Bullmq, Laravel],
                "sidekiq, rq, bullmq or laravel",
            ),
            ("job_timeout", self.job_timeout.is_some(), &[Rq], "rq"),
            ("serializer", self.serializer.is_some(), &[Rq], "rq"),
        ];
        for (key, is_set, kinds, names) in uses {
            if is_set && !kinds.contains(&kind) {
                let hint = format!("leave `{key}` out, or set `kind` to {names}");
                errors.push(config_error(key, "this kind of sink has no use for it", &hint));
            }
        }
        if self.active_job_wrapper.is_some() && !self.active_job {
            errors.push(config_error(
                "active_job_wrapper",
                "it has no effect alone",
                "set `active_job = true`",
            ));
        }
        if self.job_timeout.is_some_and(|timeout| timeout.0.as_secs() == 0) {
            errors.push(config_error("job_timeout", "RQ counts whole seconds", "set a time such as \"3m\""));
        }
        match &self.job {
            None if kind != Stream => {
                let hint =
                    "name the class, function or task that takes a message, such as \"FeedChangesJob\"";
                errors.push(config_error("job", "it is missing", hint));
            }
            Some(job) if kind == Rq && !job.contains('.') => {
                let hint = "give the function with its module, such as \"feeds.apply\"";
                errors.push(config_error("job", "RQ could not import it", hint));
            }
            _ => {}
        }
        if kind == Bullmq && self.queue_name().contains(':') {
            errors.push(config_error("queue", "BullMQ allows no colon in it", "put a prefix in `namespace`"));
        }
        let commands = if matches!(kind, Resque | Sidekiq) { COMMAND_QUEUE } else { COMMAND_LIST };
        if self.queue.as_deref() == Some(commands) {
            let cause = "Feedmill reads its own commands from that queue";
            errors.push(config_error("queue", cause, "choose another name, such as \"feeds\""));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_makes_the_sink_a_stream_unless_told_otherwise() {
        let with_url = SinkConfig { url: Some("redis://cache.example/2".into()), ..SinkConfig::default() };
        let stdout = SinkConfig { kind: Some(SinkKind::Stdout), ..with_url.clone() };
        let lacking = SinkConfig { kind: Some(SinkKind::Stream), ..SinkConfig::default() };
        let seen = [SinkConfig::default(), with_url, stdout, lacking]
            .map(|sink| (sink.is_redis(), sink.check().len()));
        assert_eq!(seen, [(false, 0), (true, 0), (false, 0), (true, 1)]);
    }

    #[test]
    fn job_settings_must_suit_the_kind() {
        for (table, wrong) in [
            (r#""kind":"sidekiq","job":"A","active_job":true,"retries":3"#, None),
            (r#""kind":"rq","job":"a.b","serializer":"json","job_timeout":"5m""#, None),
            (r#""kind":"laravel","job":"A@b","retries":3"#, None),
            (r#""kind":"bullmq","job":"a","queue":"a:b""#, Some("queue")),
            (r#""kind":"celery""#, Some("job")),
            (r#""kind":"rq","job":"apply""#, Some("job")),
            (r#""kind":"rq","job":"a.b","active_job":true"#, Some("active_job")),
            (r#""kind":"rq","job":"a.b","job_timeout":"5ms""#, Some("job_timeout")),
            (r#""kind":"resque","job":"A","retries":1"#, Some("retries")),
            (r#""kind":"resque","job":"A","queue":"feedmill""#, Some("queue")),
            (r#""kind":"resque","job":"A","active_job_wrapper":"B""#, Some("active_job_wrapper")),
            (r#""queue":"feedmill:commands""#, Some("queue")),
            (r#""serializer":"json""#, Some("serializer")),
            (r#""ca_file":"roots.pem""#, Some("ca_file")),
        ] {
            let table = format!(r#"{{"url":"redis://cache.example",{table}}}"#);
            let errors = serde_json::from_str::<SinkConfig>(&table).unwrap().check();
            let keys: Vec<_> = errors.iter().map(|it| it.message.split(['.', '`']).nth(2).unwrap()).collect();
            assert_eq!(keys, Vec::from_iter(wrong), "{table}");
        }
    }

    #[test]
    fn every_error_is_reported_and_no_secret_is() {
        for url in
            ["ann:SECRET@cache.example", "redis://:SECRET@cache.example/x", "http://:SECRET@cache.example"]
        {
            let config = SinkConfig {
                url: Some(url.into()),
                batch: 0,
                queue: Some(String::new()),
                job: Some("FeedJob".into()),
                ..SinkConfig::default()
            };
            let errors = config.check();
            assert_eq!(errors.len(), 4, "{errors:#?}");
            assert!(!format!("{errors:?}").contains("SECRET"));
        }
    }
}
