//! How a command ends.

use feedmill_model::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// Also used for an unhealthy daemon, because Docker reserves exit code 2 of a health check.
    Differences = 1,
    Failed = 2,
    Held = 3,
}

pub struct Errors(pub Vec<Error>);

impl From<Error> for Errors {
    fn from(error: Error) -> Self {
        Errors(vec![error])
    }
}

pub type CommandResult = Result<Exit, Errors>;
