//! The connection to Redis: the only code that knows how the server is found and reached.
//!
//! A connection is kept only after a good reply. So a timeout, a cancelled call or a master that has become
//! a replica all lead to the same step, which is to connect afresh.

use std::time::Duration;

use feedmill_model::{Code, Failure, Span, mask_url, printable};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ErrorKind, FromRedisValue, Pipeline, RedisError, RedisResult,
};
use tokio::time::timeout;

use crate::SinkConfig;
use crate::config::mistake;

pub struct Link {
    client: Client,
    masked_url: String,
    timeout: Duration,
    connection: Option<MultiplexedConnection>,
}

impl Link {
    pub fn new(config: &SinkConfig) -> Result<Self, Failure> {
        let masked_url = mask_url(config.url.as_deref().unwrap_or_default());
        Ok(Self { client: client(config)?, masked_url, timeout: config.timeout.0, connection: None })
    }

    pub async fn command<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, Failure> {
        let mut connection = self.take_connection().await?;
        let reply = self.wait(command.query_async(&mut connection)).await?;
        self.connection = Some(connection);
        Ok(reply)
    }

    /// Fails if any of the commands does. The others still take effect.
    pub async fn pipeline(&mut self, pipeline: &Pipeline) -> Result<(), Failure> {
        let mut connection = self.take_connection().await?;
        self.wait(pipeline.exec_async(&mut connection)).await?;
        self.connection = Some(connection);
        Ok(())
    }

    async fn take_connection(&mut self) -> Result<MultiplexedConnection, Failure> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        // The crate's own timeouts are too short for a large batch, and `wait` has ours.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        self.wait(self.client.get_multiplexed_async_connection_with_config(&config)).await
    }

    async fn wait<T>(&self, reply: impl Future<Output = RedisResult<T>>) -> Result<T, Failure> {
        let failure = match timeout(self.timeout, reply).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => explain(error),
            Err(_) => {
                Failure::new(Code::Redis, format!("Redis did not answer within {}", Span(self.timeout)))
                    .hint("check that it is running and reachable, or raise `timeout` under [sink]")
            }
        };
        Err(failure.at(&self.masked_url))
    }
}

pub fn client(config: &SinkConfig) -> Result<Client, Failure> {
    const HINT: &str = "write it like \"redis://127.0.0.1:6379/0\"; rediss:// and unix:// also work, \
        and a password's special characters need percent-encoding";
    let url = config.url.as_deref().ok_or_else(|| mistake("url", "it is missing", HINT))?;
    // The URL is not quoted: where its password is cannot be known when it does not parse.
    Client::open(url).map_err(|_| mistake("url", "it is not a Redis URL", HINT))
}

fn explain(error: RedisError) -> Failure {
    // A pipeline's error lists every command that failed, and they nearly always fail alike.
    let first =
        error.clone().into_server_errors().and_then(|errors| errors.first().map(|(_, error)| error.clone()));
    let (code, cause) = match &first {
        Some(error) => (error.code(), format!("{} {}", error.code(), error.details().unwrap_or_default())),
        None => ("", error.to_string()),
    };
    let hint = match (code, error.kind()) {
        ("NOAUTH" | "WRONGPASS", _) | (_, ErrorKind::AuthenticationFailed) => {
            "check the user and password in `url` under [sink]"
        }
        ("NOPERM", _) => {
            "let this Redis user run scripts, and read and write the queue and the feedmill:* keys"
        }
        ("OOM", _) => "Redis is at `maxmemory`: raise it, or let the workers catch up",
        ("READONLY", _) => "this server is a replica: point `url` under [sink] at the master",
        ("WRONGTYPE", _) | (_, ErrorKind::Parse | ErrorKind::UnexpectedReturnType) => {
            "check that `url` leads to Redis, and that nothing else uses this `queue` or `namespace`"
        }
        ("", _) => "check that Redis is running, and `url` under [sink]",
        _ => "the Redis server's log may say more",
    };
    let what = if first.is_some() { "Redis refused" } else { "Redis could not be used" };
    Failure::new(Code::Redis, format!("{what}: {}", printable(&cause))).hint(hint)
}
