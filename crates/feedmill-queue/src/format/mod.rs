//! The formats in which streams and job systems expect to find a message in Redis.

mod active_job;
mod bullmq;
mod celery;
mod interface;
mod json;
mod laravel;
mod pickle;
mod resque;
mod rq;
mod sidekiq;
mod stream;

use feedmill_model::Error;

use crate::config::config_error;
use crate::keys::Keys;
use crate::{SinkConfig, SinkKind};
pub use interface::{Format, WriteCommand};

pub fn for_sink(config: &SinkConfig, keys: &Keys) -> Result<Box<dyn Format>, Error> {
    match config.kind() {
        SinkKind::Stream => Ok(Box::new(stream::Stream::new(config, keys))),
        SinkKind::Resque => Ok(Box::new(resque::Resque::new(config, keys))),
        SinkKind::Sidekiq => Ok(Box::new(sidekiq::Sidekiq::new(config, keys))),
        SinkKind::Rq => Ok(Box::new(rq::Rq::new(config, keys))),
        SinkKind::Celery => Ok(Box::new(celery::Celery::new(config, keys))),
        SinkKind::Bullmq => Ok(Box::new(bullmq::Bullmq::new(config, keys))),
        SinkKind::Laravel => Ok(Box::new(laravel::Laravel::new(config, keys))),
        SinkKind::Stdout => {
            Err(config_error("kind", "the sink is stdout, not Redis", "set `url` under [sink]"))
        }
    }
}
